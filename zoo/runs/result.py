"""What runs, sweeps and comparisons report, as ``result.json`` holds it. This imports no PyTorch."""

import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, computed_field

from zoo.utils.console import counted
from zoo.utils.errors import ZooError
from zoo.utils.files import read_record, write_record
from zoo.utils.formats import FORMATS
from zoo.utils.paths import RESULT_FILE

Scores = dict[str, float | None]


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, populate_by_name=True)


class Run(_Stored):
    """One fit, on one split with one seed."""

    split: int
    seed: int
    status: Literal["finished", "failed"]
    val: float | None
    test: float | None
    best_epoch: int | None = None
    epochs: int | None = None
    seconds: float | None = None
    checkpoint: str | None = None
    """Its file, within the result's folder."""
    scores: dict[str, Scores] = {}
    """All scores, by part."""
    ranks: int = 1
    """The number of ranks that it began on."""
    constant: Scores | None = None
    """On a user's own data, the ``val`` and ``test`` score of the best constant answer."""


class Hardware(_Stored):
    cpu: str
    threads: int
    memory_gb: int | None = None
    gpu: str | None

    def __str__(self) -> str:
        return self.gpu or f"{self.cpu}, {counted(self.threads, 'thread')}"


class Result(_Stored):
    """One model with one choice of settings on one dataset, over its splits and seeds."""

    model: str
    dataset: str
    recipe: str | None = None
    modified: tuple[str, ...] = ()
    """The keys that differ from the recipe."""
    trials: int | None = None
    """The size of the sweep that found the settings."""
    files: dict[str, str] = {}
    plugins: tuple[str, ...] = ()
    own_code: dict[str, str] = {}
    """The names of the user's own loss, metric and callbacks."""
    command: str | None = None
    """The command that repeats it, where its settings do not tell: for a row of a comparison."""
    suite: str | None = None
    suite_column: str | None = None
    """The name of its data in the suite's table, by default the dataset's."""
    metric: str
    parameters: int | None = None
    runs: tuple[Run, ...] = Field(min_length=1)
    warnings: tuple[str, ...] = ()
    official_splits: int
    protocol_changes: tuple[str, ...] = Field(validation_alias="departures", serialization_alias="departures")
    """How the data or the fit differs from the official benchmark."""
    data_digest: str | None = None
    settings: dict[str, dict[str, Any]]
    earlier_stages: tuple[dict[str, dict[str, Any]], ...] = ()
    """For a recipe in stages, the settings of all but the last."""
    versions: dict[str, str]
    hardware: Hardware | None = None
    """None for predictions that were made elsewhere."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def test_mean(self) -> float | None:
        return self.summary("test")[0]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def test_std(self) -> float | None:
        return self.summary("test")[1]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def constant_mean(self) -> float | None:
        return mean_and_deviation((run.constant or {}).get("test") for run in self.runs)[0]

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.status == "finished"]

    def summary(self, part: Literal["val", "test"]) -> tuple[float | None, float | None]:
        """Return the mean and the sample deviation of the finished runs."""
        return mean_and_deviation(getattr(run, part) for run in self.finished)

    def as_dict(self) -> dict[str, Any]:
        runs = [run.model_dump(mode="json", exclude_unset=True) for run in self.runs]
        return {"format": FORMATS["result"], **self.model_dump(mode="json", by_alias=True), "runs": runs}

    def write(self, folder: Path) -> None:
        write_record(folder / RESULT_FILE, "result", self.as_dict())

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(read_record(path, "result"))
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise ZooError(f"The result {path} is damaged at {place}: {fault['msg']}.") from None


class ComparisonRow(_Stored):
    """One model in the table of a comparison. Intervals are at 95%."""

    model: str
    status: Literal["finished", "stopped", "failed"]
    val_mean: float | None
    val_interval: tuple[float, float] | None
    test_mean: float | None
    test_std: float | None
    test_interval: tuple[float, float] | None
    within_noise: bool | None
    """Whether a paired test cannot tell it from the chosen row."""
    parameters: int | None
    trials: int
    seconds: float
    note: str
    settings: dict[str, Any]
    checkpoint: str | None
    """Its file within the comparison's folder if it is a network, and for a bag of networks that of the first."""


class Comparison(Result):
    """The result of a comparison's chosen model, with the table of all models."""

    chosen: str
    val_mean: float | None
    rows: tuple[ComparisonRow, ...]
    folds: int | None
    """The number of folds, if cross-validation chose."""
    coverage: dict[str, float] | None
    """The coverage that was ``asked`` of conformal answers, the share of test labels ``covered``, their ``size``."""
    labels: tuple[str, ...] = ()
    """The columns that are predicted, as the user's table spells them."""
    refitted: bool = False
    """Whether the tested models were also fitted to the validation rows."""
    importance: dict[str, float | None] = {}
    """How much validation score is lost when a column is shuffled, the most first; None if there was no time."""
    without_edges: str | None = None
    """The best row that reads no edge."""
    edges_help: bool | None = None
    """Whether the best single model beats that row beyond the noise."""


def mean_and_deviation(scores: Iterable[float | None]) -> tuple[float | None, float | None]:
    """Return the mean and the sample deviation of the scores that are defined."""
    known = [score for score in scores if score is not None]
    return statistics.fmean(known) if known else None, statistics.stdev(known) if len(known) > 1 else None


def results_under(paths: Iterable[Path]) -> Iterator[Result]:
    """Read result files, or those at any depth in visible folders. Within a folder the newest comes last."""
    for path in paths:
        visible = (file for file in path.rglob(RESULT_FILE) if "/." not in f"/{file.relative_to(path).as_posix()}")
        files = [path] if path.is_file() else sorted(visible, key=lambda file: file.stat().st_mtime_ns)
        if not files:
            raise ZooError(f"There is no {RESULT_FILE} in {path}. Give a run's folder, or one that holds several.")
        yield from map(Result.read, files)
