"""Going on with a folder that an earlier release began, on the data as that release encoded it.

`zoo.storage.migrate` marks such a folder's record as ``earlier``. The record has a hash of the encoded data, and no
encoder. So the encoder is made again here, and is taken only if it gives that very hash.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.checks import check_training_data
from zoo.datasets.own.columns import Column, categories_first, fit_categories, fit_numbers
from zoo.datasets.own.encoder import Encoder, encode
from zoo.datasets.own.numbering import is_named_id
from zoo.datasets.own.read import read_as_given
from zoo.datasets.own.splitters import make_splits
from zoo.datasets.problem import Features, Problem
from zoo.datasets.tasks.classification import Classification
from zoo.graph.packed import PackedGraphs
from zoo.predictors.card import Card
from zoo.recipes.settings import flattened, grouped
from zoo.runs.folder import DEFAULT_PARENT
from zoo.runs.request import Request
from zoo.storage.files import read_record
from zoo.storage.layout import RESULT_FILE, STATE_FILE
from zoo.storage.tensors import kind_of, read_tensors
from zoo.system.console import listed

Record = dict[str, Any]


def resume_earlier(
    request: Request,
    out: Path | None,
    name_pattern: str,
    record_file: tuple[str, str],
    has_same_settings: Callable[[Request, Record], bool],
) -> tuple[Request, Path | None]:
    """Return the request and the folder to go on with. Both stay as they are, unless an earlier release began this.

    Without `out`, the default folders whose names match `name_pattern` are searched. `record_file` has the name and
    the kind of the file that says what a folder holds.
    """
    folders = [out] if out else sorted(DEFAULT_PARENT.glob(f"{name_pattern}-{'[0-9a-f]' * 8}"))
    for folder in folders:
        with suppress(ZooError, KeyError):
            record = read_record(folder / record_file[0], record_file[1])
            if "earlier" not in record:
                if _has_guessed(request, record, has_same_settings) and (out or not _is_finished(folder, record)):
                    _keep_guesses(request.problem, folder)
                    return request, folder
                continue
            earlier = record["earlier"]
            given = flattened({group: request.given(group) for group in grouped({})})
            implied = {key: value for key, value in earlier["implied"].items() if key not in given}
            as_begun = replace(request, overrides=implied | dict(request.overrides))
            if has_same_settings(
                replace(as_begun, known_problem=replace(request.problem, was_begun_earlier=True)), record
            ):
                problem = _stored_problem(as_begun, folder, earlier)
                if problem is None:
                    continue
                changes = _changes_in_reading(problem, request.problem)
                if request.problem.is_one_own_graph and request.recipe is None:
                    changes.append("models without label input")
                if "model.rest" in implied:
                    changes.append("truncated operator")
                if changes and out is None and _is_finished(folder, record):
                    continue  # a new folder gets today's answer, and this one keeps its own
                if changes:
                    problem.dataset.diagnostics.warn(
                        f"An earlier release began {folder}, so it keeps that release's {listed(changes)}. Choose "
                        "another --out for today's, which are better and guard against misleading scores."
                    )
                return replace(as_begun, known_problem=replace(problem, was_begun_earlier=True)), folder
    return request, out


def _has_guessed(request: Request, record: Record, has_same_settings: Callable[[Request, Record], bool]) -> bool:
    """Tell whether a folder was begun on this very data, by a release that did not ask today's questions."""
    if not (request.is_own and request.problem.dataset.diagnostics.questions):
        return False
    has_same_data = record.get("design", record)["data_digest"] == request.problem.users_digest
    return has_same_data and has_same_settings(request, record)


def _keep_guesses(problem: Problem, folder: Path) -> None:
    diagnostics = problem.dataset.diagnostics
    for question in diagnostics.questions:
        diagnostics.warn(f"An earlier release began {folder} without asking this. For another --out: {question}")
    diagnostics.questions.clear()


def _is_finished(folder: Path, record: Record) -> bool:
    if "design" in record:
        return "chosen" in record
    return any(folder.rglob(RESULT_FILE)) and not any(folder.rglob(STATE_FILE))


def _changes_in_reading(earlier: Problem, today: Problem) -> list[str]:
    """Name what today's defaults make otherwise of the same data."""

    def facts(problem: Problem) -> dict[str, Any]:
        encoder, dataset = encode(problem)
        names = dataset.items if problem.item_names is None else problem.item_names
        return {
            "edges": len(dataset.graphs.sources),
            "features": (dataset.signature, [column.name for column in encoder.nodes or ()]),
            "split": [sorted(names[part]) for split in dataset.splits for part in split],
            "metric": dataset.metric,
        }

    if not today.dataset.is_own:
        return []
    before, now = facts(earlier), facts(today)
    return [name for name in now if before[name] != now[name]]


def _stored_problem(request: Request, folder: Path, earlier: Record) -> Problem | None:
    """Return the data as the folder's release read it, or None if this is other data."""
    problem = request.problem
    if earlier["data_digest"] is None:
        return problem
    if request.is_own and not isinstance(request.data, Dataset):
        card = _any_card(folder)
        found = None if card is None else card.make_task()  # with the classes that it found
        problem = read_as_given(request.data, OwnOptions.parse(request.given("data"), "data."), found, "required")
        if earlier["release"] == 1 and problem.dataset.smiles is not None:
            problem = _molecules_as_spelt(problem)
        if earlier["release"] > 1 and problem.nodes and problem.edges:
            problem = replace(
                problem, nodes=_without_ids(problem, problem.nodes), edges=_without_ids(problem, problem.edges)
            )
        problem = problem.with_splits(make_splits(problem))
    task = problem.dataset.task
    if isinstance(task, Classification):
        task = replace(task, shares=(), offsets=())
    if problem.dataset.is_own:
        problem = problem.with_dataset(task=task, official_validation=False)
    for encoder in _encoders(problem, earlier["release"]):
        if encoder.digest(problem) == earlier["data_digest"]:
            problem = replace(problem, stored_encoder=encoder)
            if problem.item_keys is not None:
                check_training_data(problem)
            return problem
    return None


def _without_ids(problem: Problem, features: Features) -> Features:
    """Leave out the columns that the second release did: those named like an id, and none that only counts rows."""
    table, options = features.table, problem.own_options
    kept = (*options.numeric, *options.categorical)
    return Features(table, tuple(name for name in features.columns if name in kept or not is_named_id(table, name)))


def _any_card(folder: Path) -> Card | None:
    for path in sorted(folder.rglob("*model.safetensors")):
        if kind_of(path) == "checkpoint":
            return Card.parse(read_tensors(path, "checkpoint")[1], path)
    return None


def _encoders(problem: Problem, release: int) -> Iterator[Encoder]:
    """Yield the encoders that a release may have had. Each fitted one, to the first split, for all splits."""
    train = problem.dataset.splits[0].train
    features = filter(None, (problem.nodes, problem.edges))
    texts = [name for table, names in features for name in names if table.holds_text(name)]
    as_categories = problem.with_options(categorical=(*problem.own_options.categorical, *texts))
    encoder = Encoder.fit(as_categories, train).model_copy(update={"summaries": 0})
    if release > 1:
        yield encoder
        yield encoder.model_copy(update={"double": not encoder.double})  # it looked at all rows to decide
    elif problem.nodes and problem.edges:
        is_node, is_edge = problem.dataset.training_masks(train)
        nodes = _first_columns(problem, problem.nodes, is_node)
        yield Encoder(nodes=nodes, edges=_first_columns(problem, problem.edges, is_edge), weighted=encoder.weighted)
    else:
        yield Encoder()


def _first_columns(problem: Problem, features: Features, is_training: np.ndarray) -> tuple[Column, ...]:
    """Fit columns as the first release did: dates are categories, ids stay, and a role holds in both tables."""
    assert problem.nodes and problem.edges and isinstance(problem.options, OwnOptions)
    roles = {name for table, kept in (problem.nodes, problem.edges) for name in table.frame if name not in kept}
    table, names = features
    columns = []
    for name in (name for name in names if name not in roles):
        if name in problem.options.categorical or table.holds_dates(name) or not table.holds_numbers(name):
            columns.append(fit_categories(name, table.names(name)[is_training]))
        else:
            columns.append(fit_numbers(table, name, is_training))
    return categories_first(columns)


def _molecules_as_spelt(problem: Problem) -> Problem:
    """Read molecules as the first release did, by their SMILES as they are spelt."""
    from zoo.datasets.own.adapters.smiles import molecule_graphs

    assert problem.dataset.smiles is not None
    arrays = molecule_graphs(problem.dataset.smiles, canonical=False)
    dataset: Dataset = replace(
        problem.dataset,
        graphs=PackedGraphs.from_arrays(arrays, symmetric=True),
        node_values=arrays["node_values"],
        edge_values=arrays["edge_values"],
    )
    return replace(problem, dataset=dataset, item_keys=dataset.smiles)
