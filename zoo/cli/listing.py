"""zoo list"""

from enum import StrEnum
from typing import Annotated

import typer

from zoo.cli import arguments
from zoo.system.console import aligned

Rows = list[tuple[str, ...]]


class Subject(StrEnum):
    models = "models"
    datasets = "datasets"
    recipes = "recipes"
    pretrained = "pretrained"


def list_things(
    subject: Annotated[Subject | None, typer.Argument(help="Without one, models and datasets.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Only this model's recipes.")] = None,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="Only this dataset's recipes.")] = None,
    plugins: arguments.Plugins = None,
) -> None:
    """List the models, datasets, recipes or pretrained checkpoints."""
    arguments.load_plugins(plugins)
    tables = {
        "models": _models,
        "datasets": _datasets,
        "recipes": lambda: _recipes(model, dataset),
        "pretrained": _pretrained,
    }
    default = ["recipes"] if model or dataset else ["models", "datasets"]
    print("\n\n".join(aligned(tables[name]()) for name in ([subject.value] if subject else default)))


def _models() -> Rows:
    from zoo.registry import learner_entry, list_baselines, list_models

    entries = {name: learner_entry(name) for name in (*list_models(), *list_baselines())}
    rows = [(name, entry.quick_start, entry.about) for name, entry in entries.items()]
    return [("MODEL", "QUICK START", "ABOUT"), *rows]


def _datasets() -> Rows:
    from zoo.datasets.catalog import dataset_entry, list_datasets

    entries = {name: dataset_entry(name) for name in list_datasets()}
    rows = [(name, entry.kind or "", entry.metric, entry.about) for name, entry in entries.items()]
    return [("DATASET", "PREDICTS", "METRIC", "ABOUT"), *rows]


def _recipes(model: str | None, dataset: str | None) -> Rows:
    from zoo.datasets.catalog import data_options
    from zoo.recipes.book import shipped_recipes
    from zoo.registry import learner_entry

    if model:
        learner_entry(model)
    if dataset:
        data_options(dataset)
    recipes = [recipe for recipe in shipped_recipes(dataset) if not model or model in (recipe.models or [model])]
    rows = [(str(r.dataset), str(r.name), ", ".join(r.models) or "any other", r.about) for r in recipes]
    return [("DATASET", "RECIPE", "MODELS", "ABOUT"), *rows]


def _pretrained() -> Rows:
    from zoo.predictors.sources import list_pretrained, pretrained_card

    rows: Rows = [("CHECKPOINT", "CARD")]
    for name in list_pretrained():
        card = pretrained_card(name)
        run = f"Recipe {card['recipe']}, split {card['split']}, seed {card['seed']}"
        rows.append((name, f"{run}: {card['metric']} {card['val']:.4f} in validation, {card['test']:.4f} in test"))
        rows += [("", f"Data: {card['data']}"), ("", f"Transfers: {card['transfers']}")]
    return rows
