"""``zoo compare``: a study of several models, from what the user asks for to its folder."""

import math
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from zoo.automl.predictors.splits import has_seen_any
from zoo.automl.request import CustomRequest
from zoo.automl.search.budgets import TimeBudget, TrialBudget, explaining_seconds
from zoo.automl.search.combinations import COMBINATIONS
from zoo.automl.search.network_space import VIRTUAL_NODE, NetworkSpace, Portfolio, Tuning, Variant
from zoo.automl.search.outcome import Outcome
from zoo.automl.search.protocol import FOLDS, EvaluationProtocol
from zoo.automl.search.spaces import GridSpace, Space, Trial
from zoo.automl.search.study import Study
from zoo.automl.search.trials import ComparedTrials
from zoo.datasets.catalog import is_unnamed
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.problem import encode
from zoo.models.registry import CONSTANT, REFERENCE_MODEL, baseline_entry, list_baselines, list_models
from zoo.recipes.settings import distinct_runs, flattened, grouped
from zoo.report.commands import command_line
from zoo.runs.experiment import Devices
from zoo.runs.folder import DEFAULT_PARENT, claimed
from zoo.runs.jobs import Jobs, check_jobs
from zoo.runs.predictors.loading import load_network
from zoo.runs.predictors.sources import list_pretrained
from zoo.runs.request import Request, make_request
from zoo.runs.result import Comparison
from zoo.runs.workers import Workers
from zoo.utils.cache import digest
from zoo.utils.console import counted, note, warn
from zoo.utils.devices import choose_device
from zoo.utils.errors import ZooError, unknown
from zoo.utils.files import write_record
from zoo.utils.formats import UNKNOWN_CODE, Record
from zoo.utils.paths import COMPARISON_FILE, REPORT_FILE, RESULT_FILE, without_secrets

DEFAULT_MINUTES = 5.0
# Workers take some seconds to start.
FEWEST_MINUTES_FOR_WORKERS = 0.5
STORED_TRIALS = TypeAdapter(dict[str, list[Trial]])

DESIGN_WORDS = {
    "data_digest": "data, or an earlier release read them otherwise",
    "runs": "splits or seeds",
    "budget": "kind of budget",
}


class Suite(NamedTuple):
    """The suite that a comparison is a part of. Then the official splits hold, and no model stops early."""

    title: str
    """Its name, and what was changed."""
    command: str
    tuning: Tuning
    column: str
    """The name of this dataset in its table."""
    variants: Mapping[str, Variant]


@dataclass(frozen=True, eq=False)
class ComparisonRequest:
    """Data, models and a budget, as the command or the function was given them."""

    data: Any
    models: Sequence[str] | None = None
    minutes: float | None = None
    trials: int | None = None
    parameters: int | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    splits: Sequence[int] | str | None = None
    seeds: Sequence[int] | None = None
    plugins: tuple[str, ...] = ()
    data_dir: Path | None = None
    suite: Suite | None = None
    jobs: int | None = None

    def __post_init__(self) -> None:
        if self.data is None:
            raise ZooError("Give the data to compare on: --dataset NAME, --nodes and --edges, or --smiles.")
        if self.minutes is not None and self.trials is not None:
            raise ZooError("Give --minutes or --trials, not both.")
        for flag, value in ("minutes", self.minutes), ("trials", self.trials), ("parameters", self.parameters):
            if value is not None and not 0 < value < math.inf:
                raise ZooError(f"--{flag} takes a number above 0, not {value:g}.")
        check_jobs(self.jobs)
        grouped(self.overrides)
        if self.parameters and "model.hidden" in self.overrides:
            raise ZooError("--parameters sets each model's width, so leave out model.hidden.")
        if isinstance(self.models, str):
            raise ZooError(f"models takes a list of names, such as {self.models.split(',')}.")
        known = [*list_baselines(), *COMBINATIONS, *list_models(), *list_pretrained(), *self.variants]
        for name in self.models or ():
            if name not in known and name.removesuffix(VIRTUAL_NODE) not in list_models():
                raise unknown("model", name, known)

    @property
    def time_in_minutes(self) -> float | None:
        return None if self.trials else self.minutes or DEFAULT_MINUTES

    @property
    def variants(self) -> Mapping[str, Variant]:
        return self.suite.variants if self.suite else {}

    @property
    def model_overrides(self) -> dict[str, Any]:
        return {key: value for key, value in self.overrides.items() if not key.startswith("data.")}

    @property
    def recorded_overrides(self) -> dict[str, Any]:
        """The `model_overrides` as files may hold them."""
        overrides = self.model_overrides
        return {key: without_secrets(value) if isinstance(value, str) else value for key, value in overrides.items()}


def run_comparison(asked: ComparisonRequest, device: str, out: Path | None, started: float) -> tuple[Comparison, Path]:
    """Compare, or resume. The minutes count from `started`, a reading of ``time.monotonic``."""
    devices = Devices(choose_device(device))
    request = _request_for_data(asked)
    request.plan()
    problem = CustomProblem.of(request.problem)
    _check_start(asked, problem)
    protocol = _protocol(asked, problem)
    design = _design(asked, protocol)
    protocol.dataset.check()
    portfolio = Portfolio.of(problem)
    names = list(dict.fromkeys(asked.models or [*portfolio.order, *COMBINATIONS]))
    spaces = _spaces(names, asked, problem, asked.suite.tuning if asked.suite else portfolio.tuning)
    for space in spaces:
        if isinstance(space, NetworkSpace):
            space.check_start(protocol)
    code = {space.name: space.plan({}).code_digest for space in spaces}
    code |= {name: digest(code[name], variant.model_dump()) for name, variant in asked.variants.items() if name in code}
    users_code = sorted(filter(None, code.values()))
    folder = out or DEFAULT_PARENT / f"compare-{problem.name}-{digest(design, *users_code)[:8]}"
    _introduce(request, protocol, folder)
    new = {"design": design, "code": code, "seconds": 0.0, "trials": {}}
    with ExitStack() as stack:
        record = stack.enter_context(claimed(folder, "comparison", new, partial(_differences, new), ["[!.]*"]))
        stack.callback(problem.dataset.memo.clear)
        if record is not new:
            note(f"Resuming after {record['seconds']:,.0f} s.")
        for name in _redefined(code, record["code"]):  # only a suite's folder is not refused for that
            _set_aside(name, record, folder)
        record["code"], trials = record["code"] | code, STORED_TRIALS.validate_python(record["trials"])
        started -= record["seconds"]

        def save(**more: Any) -> None:
            record.pop("finished", None)  # until the table has been written anew
            progress = {"seconds": time.monotonic() - started, "trials": STORED_TRIALS.dump_python(trials, mode="json")}
            write_record(folder / COMPARISON_FILE, "comparison", record | progress | more)

        jobs = _jobs(asked, protocol, device, spaces, bool(users_code))
        workers = stack.enter_context(Workers(jobs, protocol, devices, folder))
        study = Study(
            [
                ComparedTrials(space, trials.setdefault(space.name, []), protocol, workers, folder, save)
                for space in spaces
            ]
        )
        minutes, named = asked.time_in_minutes, names if asked.models else None
        if asked.trials:
            TrialBudget(study, asked.trials, stops_early=not asked.suite).spend()
        elif minutes and not _has_finished(record, minutes, named):
            TimeBudget(study, 60 * minutes, started, None if asked.models else portfolio.order).spend()
        workers.close()
        has_files = all((folder / file).exists() for file in (RESULT_FILE, REPORT_FILE))
        if has_files and _has_finished(record, minutes, named):
            return Comparison.read(folder / RESULT_FILE), folder
        rows = list(map(study.row, study.models))
        for combination in (name for name in COMBINATIONS if name in names):
            rows += filter(None, [COMBINATIONS[combination](combination, study, rows, folder)])
        budget = counted(asked.trials, "trial") if asked.trials else counted(minutes or 0, "minute")
        place = (asked.suite.title, asked.suite.column) if asked.suite else (None, None)
        outcome = Outcome(rows, devices.device, budget, _command(asked, protocol), *place)
        result = outcome.write(folder, explaining_seconds(60 * minutes) if minutes else math.inf)
        record.pop("unassembled", None)
        record |= outcome.models()
        save(finished=[minutes, names])
        study.prune()
    return result, folder


def _jobs(
    asked: ComparisonRequest, protocol: EvaluationProtocol, device: str, spaces: Sequence[Space], has_user_code: bool
) -> Jobs:
    minutes, models = asked.time_in_minutes, len(spaces) - 1
    if minutes is None:
        most = models * (asked.trials or 1) * len(protocol.folds)
    else:
        most = models if asked.jobs or minutes >= FEWEST_MINUTES_FOR_WORKERS else 1

    def jobs_on(place: str) -> Jobs:
        return Jobs.choose(asked.jobs, place, protocol.problem, most, has_user_code, repeatable=minutes is None)

    networks = sum(isinstance(space, NetworkSpace) for space in spaces)
    if not networks:
        return jobs_on("cpu")
    # Under a budget of minutes, a network's time would run out while it waited for a GPU.
    return jobs_on(device).beside(jobs_on("cpu")) if minutes is None and networks < models else jobs_on(device)


def _has_finished(record: Mapping[str, Any], minutes: float | None, named: Sequence[str] | None) -> bool:
    """Tell whether a comparison has spent these very minutes: on the `named` models, or on all that it had then."""
    spent, names = record.get("finished", (None, None))
    return spent == minutes and (names == named if named else set(COMBINATIONS) <= set(names))


def _request_for_data(asked: ComparisonRequest) -> Request:
    """Make the request that reads the data, with the settings that decide how."""
    overrides = {key: value for key, value in asked.overrides.items() if key.startswith(("data.", "model.direction"))}
    bases = {name: variant.base for name, variant in asked.variants.items()}
    named = [bases.get(name, name.removesuffix(VIRTUAL_NODE)) for name in asked.models or ()]
    request = make_request(REFERENCE_MODEL, asked.data, overrides=overrides, data_dir=asked.data_dir)
    return replace(request, named_models=named) if isinstance(request, CustomRequest) else request


def _check_start(asked: ComparisonRequest, problem: CustomProblem) -> None:
    start = asked.overrides.get("train.init_from", "none")
    if start not in (None, "none") and has_seen_any(load_network(str(start)).card, problem):
        raise ZooError(
            f"{without_secrets(str(start))} was fitted on rows of this data, which would bias its score beside the "
            "other models. Fine-tune it with zoo run --init-from."
        )


def _protocol(asked: ComparisonRequest, problem: CustomProblem) -> EvaluationProtocol:
    splits, seeds = distinct_runs("all" if asked.splits is None else asked.splits, asked.seeds or (0,))
    numbers = range(len(problem.dataset.splits)) if splits == "all" else splits
    return EvaluationProtocol.for_comparison(problem, numbers, seeds, is_official=bool(asked.suite))


def _design(asked: ComparisonRequest, protocol: EvaluationProtocol) -> dict[str, Any]:
    """Return all that a folder's trials depend on, beside each model's code."""
    problem = protocol.problem
    design = {
        "dataset": problem.name,
        "data_digest": problem.digest,
        "group": getattr(problem.options, "group", None),
        "settings": asked.recorded_overrides,
        "parameters": asked.parameters,
        "runs": [list(run) for run in protocol.runs],
        "suite": asked.suite and asked.suite.title,
        "budget": "trials" if asked.trials else "minutes",
    }
    if asked.suite:
        design["tuning"] = asdict(asked.suite.tuning)
    return design


def _differences(new: Record, stored: Record) -> list[str]:
    """Say how the record of a new comparison differs from a stored one."""
    STORED_TRIALS.validate_python(stored["trials"])
    design, code = stored["design"], stored["code"]
    keys = [key for key, value in new["design"].items() if key in design and digest(design[key]) != digest(value)]
    changed = [DESIGN_WORDS.get(key, key) for key in keys]
    if not design.get("suite"):
        changed += [f"definition of {name}" for name in _redefined(new["code"], code)]
    return [f"it differs in its {words}" for words in changed[:1]]


def _redefined(new: Mapping[str, Any], stored: Mapping[str, Any]) -> list[str]:
    """List the rows whose code or variant has changed."""
    return [name for name, own in new.items() if stored.get(name, own) not in (own, UNKNOWN_CODE)]


def _set_aside(name: str, record: Record, folder: Path) -> None:
    """Start a row anew. Its earlier files move to a hidden folder."""
    record["trials"].pop(name, None)
    record.pop("finished", None)
    if (folder / name).exists():
        kept = Path(tempfile.mkdtemp(prefix=f".{name}-", dir=folder))
        (folder / name).rename(kept / name)
        note(f"{name} has changed, so it is trained again. Its earlier runs are in {kept}.")


def _spaces(
    names: Sequence[str], asked: ComparisonRequest, problem: CustomProblem, tuning: Tuning
) -> list[GridSpace | NetworkSpace]:
    """Make each model's space: first the constant's, then those of the other baselines and of the networks."""
    overrides = asked.model_overrides
    spaces: list[GridSpace | NetworkSpace] = []
    for name in (name for name in list_baselines() if name in (CONSTANT, *names)):
        if reason := baseline_entry(name).baseline.unsupported_reason(encode(problem)[1]):
            raise ZooError(f"{name} {reason}. Leave it out of --models.")
        spaces.append(GridSpace(name, problem, overrides))
    networks = [name for name in names if name not in (*list_baselines(), *COMBINATIONS)]
    spaces += [
        NetworkSpace(name, problem, overrides, asked.parameters, tuning, asked.variants.get(name)) for name in networks
    ]
    known = sorted({key for space in spaces for key in space.keys})
    for key in overrides:
        if networks and key.startswith("model.") and key not in known:
            raise unknown("setting of these models", key, known)
    return spaces


def _introduce(request: Request, protocol: EvaluationProtocol, folder: Path) -> None:
    request.introduce()
    if not isinstance(request, CustomRequest):
        note(str(protocol.dataset))
    for warning in protocol.dataset.warnings:
        warn(warning)
    how = f"{FOLDS}-fold cross-validation outside the test part" if protocol.cross_validates else "the validation part"
    note(f"Comparing by {how}, in {folder}")


def _command(asked: ComparisonRequest, protocol: EvaluationProtocol) -> str:
    """Write the command that repeats a comparison. There is none for data from Python."""
    problem = protocol.problem
    if asked.suite:
        return asked.suite.command
    if is_unnamed(problem.name) and not problem.files:
        return ""
    settings = flattened({"data": problem.options.model_dump(mode="json", exclude_defaults=True)})
    splits, seeds = (list(dict.fromkeys(numbers)) for numbers in zip(*protocol.runs, strict=True))
    return command_line(
        "zoo compare",
        data=problem.files or problem.name,
        plugin=asked.plugins,
        set=settings | asked.recorded_overrides,
        models=list(asked.models or ()),
        trials=asked.trials,
        minutes=asked.time_in_minutes and f"{asked.time_in_minutes:g}",
        parameters=asked.parameters,
        splits=splits if len(splits) < len(problem.dataset.splits) else None,
        seeds=None if seeds == [0] else seeds,
    )
