"""The table of experiments, and the records of our own runs of them. This imports no PyTorch."""

import json
import tomllib
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field

from zoo.report.boards import SHIPPED
from zoo.runs.request import Request
from zoo.runs.result import Result
from zoo.utils.errors import unknown
from zoo.utils.formats import migrate
from zoo.utils.options import Options

TABLE = Path(__file__).with_name("experiments.toml")
RECORDS = Path(__file__).with_name("records")


class Arm(Options):
    """One model with one choice of settings. What it leaves out, it takes from its experiment's ``shared``."""

    label: str = ""
    model: str
    dataset: str
    recipe: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    splits: tuple[int, ...] | None = None
    seeds: tuple[int, ...] | None = None
    draws: tuple[int, ...] = ()
    """Seeds of a generator, whose runs are pooled."""
    record: str | None = None
    """The pattern of our results on the leaderboard, if they are there."""
    line: str = ""
    x: float | None = None
    """In a series, its line and its place on the axis."""

    def requests(self, data_dir: Path | None = None) -> list[Request]:
        each = [self.settings | {"data.seed": seed} for seed in self.draws] or [self.settings]
        return [
            Request(self.model, self.dataset, self.recipe, own, self.splits, self.seeds, (), data_dir) for own in each
        ]


class Axis(Options):
    """A setting that each arm is run at several values of."""

    name: str
    key: str | None = None
    """Without it, the values only fill the ``{x}`` in an arm's recipe."""
    values: tuple[int | float, ...]
    logarithmic: bool = False


class Experiment(Options):
    name: str
    paper: Literal["S²GNN", "FLODE"]
    place: str
    claim: str
    published: str = ""
    """The paper's figure in words, if it is none of the leaderboard's."""
    score_of: tuple[str, str, str] | None = None
    """The dataset, model and recipe of a published score that the first arm is held to."""
    ahead: tuple[tuple[str, str], ...] = ()
    """Pairs of arms, of which the first is claimed to be better."""
    reaches: float | None = None
    """A mean that every arm must reach for the task to count as solved."""
    analysis: str | None = None
    """A function, ``module:name`` in this package, that draws the figure and measures the claim."""
    departure: str = ""
    """How our run differs from the paper's."""
    other_model: bool = False
    missing_data: bool = False
    cost: str = ""
    """Its CPU time, where there is no record to tell."""
    shared: dict[str, Any] = Field(default_factory=dict)
    arms: tuple[dict[str, Any], ...] = ()
    axis: Axis | None = None

    def each_arm(self) -> list[Arm]:
        """Lay each arm over what they share, and repeat it along the axis."""
        found = []
        for own in self.arms or ([{}] if self.shared else []):
            values = self.shared | own | {"settings": self.shared.get("settings", {}) | own.get("settings", {})}
            found += [Arm.parse(values)] if self.axis is None else _along(Arm.parse(values), self.axis)
        return found


def _along(arm: Arm, axis: Axis) -> list[Arm]:
    arms = []
    for x in axis.values:
        texts = {name: text.format(x=x) for name in ("recipe", "record") if (text := getattr(arm, name))}
        settings = arm.settings | ({axis.key: x} if axis.key and "{x}" not in (arm.recipe or "") else {})
        label = f"{arm.label}, {x}" if arm.label else str(x)
        arms.append(arm.model_copy(update=texts | {"settings": settings, "label": label, "line": arm.label, "x": x}))
    return arms


class Finding(NamedTuple):
    """What an analysis has measured."""

    text: str
    holds: bool | None = None


class Outcome(NamedTuple):
    """One run of an experiment, ours or a user's."""

    results: dict[str, list[Result]]
    """By the arms' labels, one for each draw."""
    finding: Finding | None = None
    seconds: float = 0.0
    """Of the analysis."""

    def scores(self, label: str) -> dict[tuple[int, int, int], float]:
        """Return an arm's test scores by draw, split and seed."""
        runs = (
            (result.settings["data"].get("seed", 0), run) for result in self.results[label] for run in result.finished
        )
        return {(draw, run.split, run.seed): run.test for draw, run in runs if run.test is not None}

    def as_dict(self) -> dict[str, Any]:
        results = {label: [result.as_dict() for result in found] for label, found in self.results.items()}
        return {"results": results, "finding": self.finding, "seconds": round(self.seconds, 1)}


def list_experiments() -> list[Experiment]:
    return list(map(Experiment.parse, tomllib.loads(TABLE.read_text(encoding="utf-8"))["experiment"]))


def find_experiment(name: str) -> Experiment:
    experiments = {experiment.name: experiment for experiment in list_experiments()}
    if name not in experiments:
        raise unknown("experiment", name, experiments)
    return experiments[name]


def recorded(experiment: Experiment) -> Outcome | None:
    """Return our own outcome, if all of it has been recorded."""
    path = RECORDS / f"{experiment.name}.json"
    stored = json.loads(path.read_bytes()) if path.exists() else {"results": {}, "finding": None, "seconds": 0}
    results = {}
    for arm in experiment.each_arm():
        if arm.record:
            results[arm.label] = list(map(Result.read, sorted(SHIPPED.glob(f"{arm.record}.json"))))
        else:
            own = stored["results"].get(arm.label, ())
            results[arm.label] = [Result.model_validate(migrate(record, path, "result")) for record in own]
    if not all(results.values()) or (experiment.analysis and not stored["finding"]) or experiment.missing_data:
        return None
    return Outcome(results, stored["finding"] and Finding(*stored["finding"]), stored["seconds"])
