"""A comparison, from what the user asks for to its folder."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from zoo.comparison.baselines.catalog import BASELINES, CORRECTED, ENSEMBLE
from zoo.comparison.candidates import VIRTUAL_NODE, BaselineCandidate, Candidate, Common, NetworkCandidate, Tuning
from zoo.comparison.clock import Clock
from zoo.comparison.combinations import correct_and_smooth, ensemble
from zoo.comparison.outcome import Outcome, SuiteName
from zoo.comparison.protocol import FOLDS, Protocol
from zoo.comparison.rows import Row, best_of
from zoo.comparison.search import Search
from zoo.comparison.trials import Trial, Trials
from zoo.core.errors import ZooError, unknown
from zoo.datasets.dataset import Dataset
from zoo.datasets.own.summary import summary
from zoo.experiment.folder import COMPARISON_FILE, RunFolder
from zoo.experiment.plan import grouped
from zoo.experiment.pretrained import list_pretrained
from zoo.experiment.request import Request
from zoo.experiment.runner import load_for
from zoo.recipes.book import Recipe
from zoo.registry import list_models
from zoo.storage.cache import digest
from zoo.storage.files import read_json, write_record
from zoo.system.console import note
from zoo.system.devices import choose_device

DEFAULT_MINUTES = 5.0
STORED_TRIALS = TypeAdapter(dict[str, list[Trial]])


@dataclass(frozen=True, eq=False)
class Comparison:
    data: Any
    """A dataset's name, or a user's data."""
    models: Sequence[str] | None = None
    minutes: float | None = None
    trials: int | None = None
    parameters: int | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    splits: Sequence[int] | str | None = None
    seeds: Sequence[int] | None = None
    plugins: tuple[str, ...] = ()
    suite: SuiteName | None = None
    """The suite that it is a part of. Then the official splits hold, and no model stops early."""
    tuning: Tuning = field(default_factory=Tuning)

    def __post_init__(self) -> None:
        if self.data is None:
            raise ZooError("Give the data to compare on: --dataset NAME, --nodes and --edges, or --smiles.")
        if self.minutes is not None and self.trials is not None:
            raise ZooError("Give --minutes or --trials, not both.")
        for flag in "minutes", "trials", "parameters":
            if (value := getattr(self, flag)) is not None and not 0 < value < float("inf"):
                raise ZooError(f"--{flag} takes a number above 0, not {value:g}.")
        grouped(self.overrides)
        if self.parameters and "model.hidden" in self.overrides:
            raise ZooError("--parameters sets each model's width, so leave out model.hidden.")
        for name in self.models or ():
            if name.removesuffix(VIRTUAL_NODE) not in (
                known := [*BASELINES, CORRECTED, ENSEMBLE, *list_models(), *list_pretrained()]
            ):
                raise unknown("model", name, known)


def suited_models(dataset: Dataset) -> list[str]:
    """The baselines that fit, then networks from the cheapest on."""
    directed, has_edges = not dataset.graphs.symmetric, dataset.edge_values is not None
    if dataset.smiles is not None:
        networks = ["s2gine.molecules", "s2gine"]
    elif dataset.is_one_graph:
        networks = ["mlp", "gcn", "s2gcn", "sage", *["dir-gnn", "s2dirgcn"] * directed, *["gine"] * has_edges]
        networks += ["flode-heat", "s2gat"]
    else:
        networks = ["gcn", "s2gcn", "gine", "s2gine", *["s2dirgcn"] * directed, "gps"]
    return [*(name for name, kind in BASELINES.items() if not kind.misfit(dataset)), *networks, CORRECTED, ENSEMBLE]


def _candidates(names: Sequence[str], protocol: Protocol, common: Common) -> list[Candidate]:
    found: list[Candidate] = []
    for name, kind in BASELINES.items():
        if name in names and (reason := kind.misfit(protocol.dataset)):
            raise ZooError(f"{name} {reason}. Leave it out of --models.")
        found += [BaselineCandidate(name, kind, protocol)] if name in ("constant", *names) else []
    networks = [
        NetworkCandidate(name, protocol, common) for name in names if name not in (*BASELINES, CORRECTED, ENSEMBLE)
    ]
    known = {f"model.{key}" for network in networks for key in network.fields}
    for key in common.overrides:
        if networks and key.startswith("model.") and key not in known:
            raise unknown("setting of these models", key, sorted(known))
    for network in networks:
        network.parsed({})
    return [*found, *networks]


def run_comparison(
    asked: Comparison, device: str, out: Path | None, data_dir: Path | None, started: float
) -> dict[str, Any]:
    """Compare, or resume. `started` is the reading of ``time.monotonic`` from which the minutes count."""
    of_data = {key: value for key, value in asked.overrides.items() if key.startswith("data.")}
    request, chosen = Request("gcn", asked.data, overrides=of_data), choose_device(device)
    plan = request.plan()
    dataset = request.own_data or load_for(plan, data_dir)
    dataset.check()
    runs = Recipe.parse({"splits": "all" if asked.splits is None else asked.splits, "seeds": asked.seeds or (0,)})
    splits = range(len(dataset.splits)) if runs.splits == "all" else dict.fromkeys(runs.splits)
    protocol = Protocol.of(dataset, list(splits), list(dict.fromkeys(runs.seeds)), may_fold=not asked.suite)
    others = {key: value for key, value in asked.overrides.items() if key not in of_data}
    common = Common(
        plan.settings.dataset_name, plan.settings.data, plan.files, others, asked.parameters, chosen, asked.tuning
    )
    names = list(dict.fromkeys(asked.models or suited_models(dataset)))
    candidates = _candidates(names, protocol, common)
    design = {
        "dataset": common.dataset,
        "data_digest": dataset.digest(),
        "settings": others,
        "parameters": asked.parameters,
        "runs": [list(run) for run in protocol.runs],
        "suite": asked.suite and asked.suite.title,
        "budget": "trials" if asked.trials else "minutes",
    } | ({"tuning": asdict(asked.tuning)} if asked.suite else {})
    folder = RunFolder(out or Path("runs", f"compare-{common.dataset}-{digest(design)[:8]}"))
    _introduce(dataset, protocol, request.is_own, folder.path)
    folder.lock()
    try:
        record, trials = _stored(folder.path, design)
        minutes = None if asked.trials else asked.minutes or DEFAULT_MINUTES
        clock = Clock(minutes and 60 * minutes, started - record["seconds"])

        def save() -> None:
            record.update(seconds=clock.spent, trials=STORED_TRIALS.dump_python(trials, mode="json"))
            write_record(folder.path / COMPARISON_FILE, "comparison", record)

        models = [Trials(c, protocol, folder.path, trials.setdefault(c.name, []), save) for c in candidates]
        search = Search(models, protocol, clock)
        if asked.trials:
            search.with_trials(asked.trials, stops_early=not asked.suite)
        elif record.get("finished") != [minutes, names]:
            search.with_minutes()
        outcome = Outcome(
            _rows(models, names, folder.path), common, minutes, asked.trials, asked.models, asked.plugins, asked.suite
        )
        result = outcome.write(folder.path)
        record |= outcome.stored() | {"finished": [minutes, names]}
        save()
        for model in models:
            model.prune()
        return result
    finally:
        folder.release()


def _introduce(dataset: Dataset, protocol: Protocol, is_own: bool, folder: Path) -> None:
    for line in [*(summary(dataset) if is_own else [str(dataset)]), *(f"Warning: {text}" for text in dataset.warnings)]:
        note(line)
    how = f"{FOLDS}-fold cross-validation outside the test part" if protocol.cross_validates else "the validation part"
    note(f"Comparing by {how}, in {folder}")


def _stored(folder: Path, design: dict[str, Any]) -> tuple[dict[str, Any], dict[str, list[Trial]]]:
    if not (path := folder / COMPARISON_FILE).exists():
        if others := [entry.name for entry in folder.iterdir() if not entry.name.startswith(".")]:
            raise ZooError(f"{folder} holds {others[0]}, and no comparison. Choose another --out.")
        return {"design": design, "seconds": 0.0}, {}
    record = read_json(path, "comparison")
    try:
        if changed := [key for key in design if digest(record["design"].get(key)) != digest(design[key])]:
            what = {"data_digest": "data", "runs": "splits or seeds", "budget": "kind of budget"}.get(
                changed[0], changed[0]
            )
            raise ZooError(f"{folder} holds a comparison that differs in its {what}. Choose another --out.")
        note(f"Resuming after {record['seconds']:,.0f} s.")
        return record, STORED_TRIALS.validate_python(record["trials"])
    except (AttributeError, KeyError, TypeError, ValidationError) as error:
        raise ZooError(f"{path} is damaged. Remove its folder, or choose another --out.") from error


def _rows(models: Sequence[Trials], names: Sequence[str], folder: Path) -> list[Row]:
    rows = [model.row() for model in models]
    dataset = rows[0].protocol.dataset
    networks = {row: model for row, model in zip(rows, models, strict=True) if model.is_network and row.member}
    if CORRECTED in names and networks and dataset.is_one_graph and dataset.task.kind == "classification":
        whole = [row for row in networks if row.status == "finished"]
        rows.append(correct_and_smooth(networks[best_of(whole or list(networks))], folder))
    members = [row for row in rows[1:] if row.status == "finished"]
    return [*rows, ensemble(members)] if ENSEMBLE in names and len(members) > 1 else rows
