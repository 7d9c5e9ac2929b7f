"""Reading result.json files, and the command that gives each again."""

import json
import shlex
import statistics
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from zoo.core.errors import ZooError
from zoo.datasets.catalog import OWN_DATA
from zoo.datasets.options import OwnOptions
from zoo.experiment.folder import RESULT_FILE
from zoo.experiment.plan import WITHOUT_EFFECT, make_plan
from zoo.recipes.book import is_file
from zoo.storage.files import read_json
from zoo.storage.formats import upgraded_settings

SHIPPED = Path(__file__).parent / "results"


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Run(_Stored):
    split: int
    seed: int
    status: Literal["finished", "failed"]
    val: float | None
    test: float | None
    seconds: float | None
    ranks: int


class Hardware(_Stored):
    cpu: str
    threads: int
    gpu: str | None

    def __str__(self) -> str:
        return self.gpu or f"{self.cpu}, {self.threads} thread{'s' * (self.threads > 1)}"


class Record(_Stored):
    model: str
    dataset: str
    recipe: str | None
    modified: tuple[str, ...]
    trials: int | None = None
    files: dict[str, str] = Field(default_factory=dict)
    plugins: tuple[str, ...] = ()
    metric: str
    parameters: int | None
    """None for predictions that were made elsewhere."""
    runs: tuple[Run, ...] = Field(min_length=1)
    official_splits: int
    departures: tuple[str, ...]
    data_digest: str | None
    settings: dict[str, dict[str, Any]]
    versions: dict[str, str]
    hardware: Hardware | None
    suite: str | None = None
    compared_by: str | None = Field(None, alias="command")
    """For a row of a comparison, its command."""

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.status == "finished"]

    def summary(self, part: Literal["val", "test"]) -> tuple[float | None, float | None]:
        """The mean and the sample deviation of the finished runs."""
        scores = [score for run in self.finished if (score := getattr(run, part)) is not None]
        return statistics.fmean(scores) if scores else None, statistics.stdev(scores) if len(scores) > 1 else None

    def command(self) -> str:
        """It spells out what differs from today's recipe, so it stays right if that changes."""
        if self.compared_by is not None:
            return self.compared_by
        if (self.dataset == OWN_DATA and not self.files) or self.parameters is None:
            return ""
        unnamed = "plain" if self.dataset == OWN_DATA else None
        recipe = unnamed if self.recipe is None or is_file(self.recipe) else self.recipe
        groups = upgraded_settings({"dataset": self.dataset, "settings": self.settings})
        stored = {f"{group}.{key}": value for group, values in groups.items() for key, value in values.items()}
        splits, seeds = (sorted({getattr(run, key) for run in self.runs}) for key in ("split", "seed"))
        data = data_flags(self.dataset, self.files)
        flags = [("model", self.model), *(("plugin", path) for path in self.plugins), *data.items(), ("recipe", recipe)]
        words = [word for flag, value in flags if value for word in (f"--{flag}", value)]
        try:
            plan = make_plan(self.model, self.dataset, recipe)
            today = plan.settings.deciding()
            changed = [key for key in today if key in self.modified or stored.get(key, today[key]) != today[key]]
            usual = list(range(self.official_splits) if plan.splits == "all" else plan.splits), list(plan.seeds)
        except ZooError:  # a plugin's model
            known = [*self.modified, *self._own_data_keys()] if recipe == self.recipe else stored
            changed, usual = [key for key in known if key in stored and key not in WITHOUT_EFFECT], ([], [])
        words += [word for key in changed for word in ("--set", f"{key}={setting_text(stored[key])}")]
        for flag, numbers, default in zip(("--splits", "--seeds"), (splits, seeds), usual, strict=True):
            words += [] if numbers == default else [flag, ",".join(map(str, numbers))]
        ranks = self.runs[0].ranks
        launch = ["zoo", "run"] if ranks == 1 else ["torchrun", "--nproc-per-node", str(ranks), "-m", "zoo.run"]
        return shlex.join([*launch, *words])

    def _own_data_keys(self) -> list[str]:
        defaults = OwnOptions().model_dump(mode="json") if self.dataset == OWN_DATA else {}
        return [f"data.{key}" for key, value in defaults.items() if self.settings["data"].get(key, value) != value]


def data_flags(dataset: str, files: Mapping[str, str]) -> dict[str, str]:
    return {role.replace("folder", "dataset"): path for role, path in files.items()} or {"dataset": dataset}


def setting_text(value: Any) -> str:
    """As --set reads it."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}={json.dumps(item)}" for key, item in value.items()) + "}"
    return "none" if value is None else value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def read_record(path: Path) -> Record:
    try:
        return Record.model_validate(read_json(path, "result"))
    except ValidationError as error:
        fault = error.errors()[0]
        raise ZooError(f"The result {path} is damaged at {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None


def shipped_records() -> list[Record]:
    return [read_record(path) for path in sorted(SHIPPED.glob("*.json"))]


def records_under(paths: Iterable[Path]) -> Iterator[Record]:
    """Each path is a result file, or a folder with some at any depth."""
    for path in paths:
        found = [path] if path.is_file() else sorted(path.rglob(RESULT_FILE))
        if not found:
            raise ZooError(f"There is no {RESULT_FILE} in {path}. Give a run's folder, or one that holds several.")
        yield from map(read_record, found)
