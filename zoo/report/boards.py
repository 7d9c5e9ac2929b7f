"""One board per dataset and protocol. Scores are never ranked across boards."""

import functools
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from zoo.datasets.catalog import data_options, dataset_entry, is_unnamed, list_datasets
from zoo.datasets.tasks.metrics import LOWER_IS_BETTER, oriented
from zoo.recipes.files import Recipe, shipped_recipes
from zoo.recipes.settings import setting_text
from zoo.report.commands import command_of
from zoo.report.means import pooled
from zoo.runs.result import Result
from zoo.utils.console import counted, note

SHIPPED = Path(__file__).with_name("results")
PUBLISHED = Path(__file__).with_name("published.toml")
# These data settings steer training and leave what is scored alone.
NOT_PROTOCOL = ("max_configs", "step_configs")
SOME_SPLITS = re.compile(r"splits? [\d, ]+ of \d+")
SAMPLED_MODES = ("neighbor", "partition")


class Published(NamedTuple):
    dataset: str
    name: str
    mean: float
    source: str
    std: float | None = None
    model: str | None = None
    recipe: str | None = None
    """With `model`, what reproduces it here."""
    protocol: str = ""
    splits: str = ""
    """Those that it is the mean of, as a board's title names them, if they are not all."""
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Row:
    """A measured result, a published one, or both."""

    rank: int | None = None
    model: str
    recipe: str | None = None
    modified: tuple[str, ...] = ()
    trials: int | None = None
    """The size of the search that found the settings."""
    yours: bool = False
    mean: float | None = None
    std: float | None = None
    runs: int = 0
    failed: int = 0
    parameters: int | None = None
    seconds: float | None = None
    """Of one run, on average."""
    hardware: str = ""
    published_mean: float | None = None
    published_std: float | None = None
    source: str = ""
    command: str = ""
    ablation: bool = False
    recipe_note: str = ""
    """How the recipe's model or training data differs from the paper's."""
    commit: str = ""
    """Of the code that gave the result, if it is known."""


@dataclass
class Board:
    dataset: str
    protocol: str
    """How it departs from the official one; empty if it does not."""
    metric: str
    scored_on: str = "test"
    rows: list[Row] = field(default_factory=list)
    heading: str = ""
    """The protocol in words."""

    @property
    def lower_is_better(self) -> bool:
        return self.metric in LOWER_IS_BETTER

    @property
    def title(self) -> str:
        return f"{self.dataset}: {self.heading or self.protocol}" if self.protocol else self.dataset

    @property
    def caption(self) -> str:
        better = "lower" if self.lower_is_better else "higher"
        caveat = dataset_entry(self.dataset).caveat if self.dataset in list_datasets() else ""
        return f"{self.scored_on.capitalize()} {self.metric}; {better} is better. {caveat}".strip()


def shipped_results() -> list[Result]:
    return [Result.read(path) for path in sorted(SHIPPED.glob("*.json"))]


def published_scores() -> list[Published]:
    content = tomllib.loads(PUBLISHED.read_text(encoding="utf-8"))
    return [Published(**score, source=source["name"]) for source in content["source"] for score in source["scores"]]


def make_boards(shipped: Iterable[Result], own: Iterable[Result], dataset: str | None = None) -> list[Board]:
    """Sort results into boards. One that holds only published scores appears when its `dataset` is asked for."""
    groups: dict[tuple[str, str], dict[str, tuple[Result, bool]]] = {}
    for results, is_yours in (shipped, False), (own, True):
        for result in pooled(filter(_is_comparable, results), keeps_each=bool(dataset)):
            group = groups.setdefault((result.dataset, protocol_of(result)), {})
            group[result.model_dump_json()] = result, is_yours  # a copy of a result counts once
    published = published_scores()
    on_boards = {(name, _without_splits(protocol)) for name, protocol in groups}
    for score in published:
        if score.dataset == dataset and (score.dataset, score.protocol) not in on_boards:
            groups.setdefault((score.dataset, score.protocol), {})
    boards = []
    for name, protocol in sorted(key for key in groups if dataset in (None, key[0])):
        scores = [score for score in published if (score.dataset, score.protocol) == (name, _without_splits(protocol))]
        boards.append(_board(name, protocol, list(groups[name, protocol].values()), scores))
    return boards


def _without_splits(protocol: str) -> str:
    return "; ".join(part for part in protocol.split("; ") if not SOME_SPLITS.fullmatch(part))


def _is_comparable(result: Result) -> bool:
    if "metric" in result.own_code:
        note(f"{result.model} on {result.dataset} is left out, as it has a metric of your own, {result.metric}.")
    return "metric" not in result.own_code


def main_results(shipped: Iterable[Result], own: Iterable[Result]) -> list[Result]:
    """Keep the shipped results under each benchmark's main protocol, and those that rank against your `own`.

    Studies of a sampled mode are left out.
    """
    boards: dict[tuple[str, str], list[Result]] = {}
    for result in pooled(shipped, keeps_each=False):
        boards.setdefault((result.dataset, protocol_of(result)), []).append(result)
    for key, found in boards.items():
        whole = [result for result in found if result.settings.get("train", {}).get("mode") not in SAMPLED_MODES]
        boards[key] = whole or found
    wanted = {(result.dataset, protocol_of(result)) for result in pooled(own, keeps_each=False)}
    for dataset in {dataset for dataset, _ in boards}:
        runs = {key: sum(len(result.runs) for result in found) for key, found in boards.items() if key[0] == dataset}
        is_generated = dataset_entry(dataset).is_generated  # and so has toy sizes beside the official one
        wanted.add((dataset, "") if (dataset, "") in runs or is_generated else max(runs, key=runs.__getitem__))
    return [result for key, found in boards.items() if key in wanted for result in found]


def protocol_of(result: Result, in_words: bool = False) -> str:
    """Describe how a result departs from the official protocol. `in_words` puts a heading in place of settings."""
    settings = _changed_data_settings(result)
    parts = [*result.protocol_changes, *(_in_words(result, settings) if in_words and settings else settings)]
    splits = sorted({run.split for run in result.runs})
    if len(splits) < result.official_splits:
        noun = counted(len(splits), "split").split()[1]
        parts.append(f"{noun} {', '.join(map(str, splits))} of {result.official_splits}")
    if result.data_digest:
        parts.append(f"content {result.data_digest[:8]}")
    return "; ".join(parts)


@functools.cache
def _recipes(dataset: str) -> list[Recipe]:
    return list(shipped_recipes(dataset))


def _changed_data_settings(result: Result) -> list[str]:
    if is_unnamed(result.dataset):  # the content's digest covers what its settings do
        return []
    fields = dataset_entry(result.dataset).options.model_fields if result.dataset in list_datasets() else {}
    defaults = {key: setting_text(info.default) for key, info in fields.items()}
    given = {key: setting_text(value) for key, value in result.settings.get("data", {}).items()}
    unsaid = {*NOT_PROTOCOL, *(change.replace(" ", "_") for change in result.protocol_changes)}
    return [f"{key}={text}" for key, text in given.items() if key not in unsaid and text != defaults.get(key)]


def _in_words(result: Result, settings: list[str]) -> list[str]:
    """Name the suite, or give the heading of a recipe with these data settings, and the draw of the data."""
    if result.suite and ";" not in result.suite:
        return [f"as in the suite {result.suite}"]
    data = dict(result.settings["data"])
    seed = data.pop("seed", 0)
    for recipe in _recipes(result.dataset) if result.dataset in list_datasets() else ():
        options = data_options(result.dataset).parse(recipe.each_stage()[-1].data)
        if recipe.heading and data.items() <= options.model_dump(mode="json").items():
            return [recipe.heading, f"draw {seed + 1}"] if seed else [recipe.heading]
    return [text.partition("=")[2] if text.startswith(("city=", "target=")) else text for text in settings]


def _board(dataset: str, protocol: str, results: list[tuple[Result, bool]], published: list[Published]) -> Board:
    board = Board(dataset, protocol, results[0][0].metric if results else dataset_entry(dataset).metric)
    board.heading = protocol_of(results[0][0], in_words=True) if results else ""
    if any(result.finished for result, _ in results) and all(result.test_mean is None for result, _ in results):
        board.scored_on = "validation"
    rows = [_measured(result, is_yours, board) for result, is_yours in results]
    # A mean over the runs that happened to survive is no score to rank by.
    ranked = [row for row in rows if row["mean"] is not None and not row["failed"] and not row["ablation"]]
    scores = [oriented(board.metric, row["mean"]) for row in ranked]
    for row, score in zip(ranked, scores, strict=True):
        row["rank"] = 1 + len([other for other in scores if other > score])
    unmatched, splits = [], "".join(SOME_SPLITS.findall(protocol))
    for entry in published:
        same = [row for row in rows if (row["model"], row["recipe"]) == (entry.model, entry.recipe)]
        same = [row for row in same if not row["modified"] and entry.splits == splits]
        for row in same:
            row |= _published_columns(entry)
        if not same:
            unmatched.append(entry)
    unmatched.sort(key=lambda entry: -oriented(board.metric, entry.mean))
    board.rows = [Row(**row) for row in sorted(rows, key=lambda row: row.get("rank", len(rows) + 1))]
    for entry in unmatched:
        remarks = [entry.splits or "all splits"] * (entry.splits != splits) + [entry.note] * bool(entry.note)
        name = f"{entry.name} ({'; '.join(remarks)})" if remarks else entry.name
        board.rows.append(Row(model=name, **_published_columns(entry)))
    return board


def _measured(result: Result, is_yours: bool, board: Board) -> dict[str, Any]:
    mean, std = result.summary("test" if board.scored_on == "test" else "val")
    times = [run.seconds for run in result.runs if run.seconds is not None]
    recipes = [recipe for recipe in _recipes(result.dataset) if recipe.name == result.recipe]
    recipes = [recipe for recipe in recipes if result.model in recipe.models]
    return {
        **result.model_dump(include={"model", "recipe", "modified", "trials", "parameters"}),
        "yours": is_yours,
        "mean": mean,
        "std": std,
        "runs": len(result.finished),
        "failed": len(result.runs) - len(result.finished),
        "seconds": round(sum(times) / len(times), 1) if times else None,
        "hardware": str(result.hardware or ""),
        "command": command_of(result),
        "ablation": any(recipe.ablation for recipe in recipes),
        "recipe_note": next((recipe.note for recipe in recipes if recipe.note), ""),
        "commit": result.versions.get("commit", ""),
    }


def _published_columns(score: Published) -> Mapping[str, Any]:
    return {"published_mean": score.mean, "published_std": score.std, "source": score.source}
