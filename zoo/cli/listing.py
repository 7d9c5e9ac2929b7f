"""zoo list and zoo leaderboard"""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from zoo.cli import arguments
from zoo.utils.console import aligned
from zoo.utils.errors import ZooError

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
    from zoo.models.registry import learner_entry, list_baselines, list_models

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
    from zoo.models.registry import learner_entry
    from zoo.recipes.files import shipped_recipes

    if model:
        learner_entry(model)
    if dataset:
        data_options(dataset)
    recipes = [recipe for recipe in shipped_recipes(dataset) if not model or model in (recipe.models or [model])]
    rows = [(str(r.dataset), str(r.name), ", ".join(r.models) or "any other", r.about) for r in recipes]
    return [("DATASET", "RECIPE", "MODELS", "ABOUT"), *rows]


def _pretrained() -> Rows:
    from zoo.runs.predictors.sources import list_pretrained, pretrained_card

    rows: Rows = [("CHECKPOINT", "CARD")]
    for name in list_pretrained():
        card = pretrained_card(name)
        run = f"Recipe {card['recipe']}, split {card['split']}, seed {card['seed']}"
        rows.append((name, f"{run}: {card['metric']} {card['val']:.4f} in validation, {card['test']:.4f} in test"))
        rows += [("", f"Data: {card['data']}"), ("", f"Transfers: {card['transfers']}")]
    return rows


class Format(StrEnum):
    table = "table"
    markdown = "markdown"
    csv = "csv"
    json = "json"
    html = "html"
    ogb = "ogb"
    latex = "latex"


def leaderboard(
    runs: Annotated[
        list[Path] | None, typer.Argument(help="Your own runs' folders, or folders that hold them.")
    ] = None,
    dataset: arguments.Dataset = None,
    form: Annotated[
        Format, typer.Option("--format", help="ogb gives a submission's fields, and latex the suites.")
    ] = Format.table,
    shows_all: Annotated[
        bool, typer.Option("--all", help="Also warm-up stages, small sizes, other protocols and sampled modes.")
    ] = False,
    plugins: arguments.Plugins = None,
) -> None:
    """Rank the shipped results and your own, per dataset and protocol, beside published scores."""
    from zoo.datasets.catalog import data_options
    from zoo.report import submission, tables
    from zoo.report.boards import main_results, make_boards, shipped_results
    from zoo.report.suites import as_latex, suite_tables
    from zoo.runs.result import results_under

    arguments.load_plugins(plugins)
    own = list(results_under(runs or ()))
    if dataset and all(result.dataset != dataset for result in own):
        data_options(dataset)
    shipped = shipped_results()
    suites = [] if dataset else list(suite_tables([*shipped, *own]))
    if not dataset and form != Format.csv:  # the suites' tables have these
        shipped = [result for result in shipped if not result.suite]
    if not (shows_all or dataset or form in (Format.csv, Format.json)):
        shipped = main_results(shipped, own)
    if form == Format.latex:
        if not suites:
            raise ZooError("LaTeX is for suites, so leave out --dataset.")
        text = as_latex(suites)
    elif form == Format.ogb:
        text = submission.as_submissions([result for result in own if dataset in (None, result.dataset)])
    elif boards := make_boards(shipped, own, dataset):
        texts = {
            "table": tables.as_table,
            "markdown": tables.as_markdown,
            "json": tables.as_json,
            "html": tables.leaderboard_page,
        }
        text = tables.as_csv(boards) if form == Format.csv else texts[form](boards, suites)
    else:
        raise ZooError(f"There is no result on {dataset} yet. Train a model on it, and give its run's folder.")
    sys.stdout.buffer.write(text.encode())
