"""One board per dataset and protocol. Scores are never ranked across boards."""

import functools
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from zoo.datasets.catalog import OWN_DATA, data_options, dataset_entry, list_datasets
from zoo.datasets.tasks.metrics import LOWER_IS_BETTER
from zoo.leaderboard.means import over_graphs, over_sets
from zoo.leaderboard.records import Record, setting_text
from zoo.recipes.book import Recipe, shipped_recipes

PUBLISHED = Path(__file__).parent / "published.toml"
# These data settings steer training and leave what is scored alone.
NOT_PROTOCOL = ("max_configs", "step_configs")
DUPLICATES = "Duplicate nodes leak test labels into training; the filtered version removes them."
WARNINGS = {"chameleon": DUPLICATES, "squirrel": DUPLICATES}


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
        return (
            f"{self.scored_on.capitalize()} {self.metric}; {better} is better. {WARNINGS.get(self.dataset, '')}".strip()
        )


@functools.cache
def _recipes(dataset: str) -> list[Recipe]:
    return list(shipped_recipes(dataset))


def _in_words(record: Record, parts: list[str]) -> list[str]:
    """The suite's name, or the heading of a recipe with these data settings and the draw of the data."""
    if parts and record.suite and ";" not in record.suite:
        return [f"as in the suite {record.suite}"]
    draws = [f"draw {int(part[5:]) + 1}" for part in parts if part.startswith("seed=")]
    own = {key: value for key, value in record.settings["data"].items() if key != "seed"} if parts else {}
    for recipe in _recipes(record.dataset) if parts and record.dataset in list_datasets() else ():
        if (
            recipe.heading
            and own.items() <= data_options(record.dataset).parse(recipe.data).model_dump(mode="json").items()
        ):
            return [recipe.heading, *draws]
    return [part.partition("=")[2] if part.startswith(("city=", "target=")) else part for part in parts]


def protocol_of(record: Record, in_words: bool = False) -> str:
    fields = dataset_entry(record.dataset).options.model_fields if record.dataset in list_datasets() else {}
    defaults = {key: setting_text(info.default) for key, info in fields.items()}
    given = {key: setting_text(value) for key, value in record.settings.get("data", {}).items()}
    unsaid = {*NOT_PROTOCOL, *(departure.replace(" ", "_") for departure in record.departures)}
    parts = [f"{key}={text}" for key, text in given.items() if key not in unsaid and text != defaults.get(key)]
    if record.dataset == OWN_DATA:  # the content's digest covers what its settings do
        parts = []
    parts = _in_words(record, parts) if in_words else parts
    splits = sorted({run.split for run in record.runs})
    if len(splits) < record.official_splits:
        parts.append(f"split{'s' * (len(splits) > 1)} {', '.join(map(str, splits))} of {record.official_splits}")
    return "; ".join(
        [*record.departures, *parts, *([f"content {record.data_digest[:8]}"] if record.data_digest else [])]
    )


def published_scores() -> list[Published]:
    book = tomllib.loads(PUBLISHED.read_text(encoding="utf-8"))
    return [Published(**score, source=source["name"]) for source in book["source"] for score in source["scores"]]


def make_boards(shipped: Iterable[Record], own: Iterable[Record], dataset: str | None = None) -> list[Board]:
    """Boards that hold only published scores appear when their `dataset` is asked for."""
    groups: dict[tuple[str, str], dict[str, tuple[Record, bool]]] = {}
    for records, yours in ((shipped, False), (own, True)):
        for record in over_graphs(over_sets(records, keeps_each=bool(dataset)), keeps_each=bool(dataset)):
            groups.setdefault((record.dataset, protocol_of(record)), {})[record.model_dump_json()] = record, yours
    published = published_scores()
    for score in published:
        if score.dataset == dataset:
            groups.setdefault((score.dataset, score.protocol), {})
    return [
        _board(
            *key, list(groups[key].values()), [score for score in published if (score.dataset, score.protocol) == key]
        )
        for key in sorted(groups)
        if dataset in (None, key[0])
    ]


def _board(dataset: str, protocol: str, records: list[tuple[Record, bool]], published: list[Published]) -> Board:
    board = Board(dataset, protocol, records[0][0].metric if records else dataset_entry(dataset).metric)
    board.heading = protocol_of(records[0][0], in_words=True) if records else ""
    if any(record.finished for record, _ in records) and all(r.summary("test")[0] is None for r, _ in records):
        board.scored_on = "validation"
    sign = 1 if board.lower_is_better else -1
    rows, unmatched = [_measured(record, yours, board) for record, yours in records], list(published)
    # A mean over the runs that happened to survive is no score to rank by.
    ranked = [row for row in rows if row["mean"] is not None and not row["failed"] and not row["ablation"]]
    for row in ranked:
        row["rank"] = 1 + sum(sign * other["mean"] < sign * row["mean"] for other in ranked)
    for row in rows:
        for score in published:
            if (score.model, score.recipe) == (row["model"], row["recipe"]) and not row["modified"]:
                row |= _published_columns(score)
                unmatched = [other for other in unmatched if other != score]
    board.rows = [Row(**row) for row in sorted(rows, key=lambda row: row.get("rank", len(rows) + 1))]
    board.rows += [Row(model=s.name, **_published_columns(s)) for s in sorted(unmatched, key=lambda s: sign * s.mean)]
    return board


def _measured(record: Record, yours: bool, board: Board) -> dict[str, Any]:
    mean, std = record.summary("test" if board.scored_on == "test" else "val")
    times = [run.seconds for run in record.runs if run.seconds is not None]
    return {
        **record.model_dump(include={"model", "recipe", "modified", "trials", "parameters"}),
        "yours": yours,
        "mean": mean,
        "std": std,
        "runs": len(record.finished),
        "failed": len(record.runs) - len(record.finished),
        "seconds": round(sum(times) / len(times), 1) if times else None,
        "hardware": str(record.hardware or ""),
        "command": record.command(),
        "ablation": any(recipe.ablation and recipe.name == record.recipe for recipe in _recipes(record.dataset)),
        "commit": record.versions.get("commit", ""),
    }


def _published_columns(score: Published) -> Mapping[str, Any]:
    return {"published_mean": score.mean, "published_std": score.std, "source": score.source}
