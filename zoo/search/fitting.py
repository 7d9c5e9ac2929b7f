"""One fit of a trial. It may be made in a worker, so it gets all that it needs and changes nothing of the study."""

import shutil
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo.assembly import Devices
from zoo.core.errors import WriteError, ZooError
from zoo.datasets.dataset import Split
from zoo.datasets.own.encoder import encode
from zoo.datasets.problem import Problem
from zoo.predictors.known_labels import shown_to
from zoo.predictors.predictor import Predictor
from zoo.recipes.settings import Plan
from zoo.runs.fit import fit, validation_scores
from zoo.runs.learners import Fit, NetworkLearner
from zoo.search.importance import has_columns
from zoo.search.protocol import Fold, Protocol
from zoo.storage.tensors import write_arrays
from zoo.system.deadline import OutOfTime, check_deadline, time_limit

OUT_OF_TIME = "ran out of time"
DIED = "The process died twice while fitting it, perhaps for lack of memory."


class Attempt(NamedTuple):
    value: Any
    error: str | None
    seconds: float


def attempt(end: float, work: Callable[..., Any], *arguments: Any) -> Attempt:
    """Do some work before the clock time `end`. A failure is an answer too, so that the other trials go on."""
    started, value, error = time.monotonic(), None, None
    try:
        with time_limit(end - time.time()):
            check_deadline()
            value = work(*arguments)
    except WriteError:
        raise
    except OutOfTime:
        error = OUT_OF_TIME
    except MemoryError:
        error = "Out of memory."
    except BrokenExecutor:
        error = DIED
    except Exception as fault:
        error = str(fault) if isinstance(fault, ZooError) else f"{type(fault).__name__}: {fault}"
    return Attempt(value, error, time.monotonic() - started)


class Order(NamedTuple):
    """A fit to make, and where its files go."""

    plan: Plan
    fold: Fold
    sees_all: bool
    """Whether it is fitted on all but the test part, whatever its fold."""
    is_tested: bool
    state_folder: Path
    model_file: Path
    predictions_file: Path | None
    """Without one, its validation score alone is kept."""


class Report(NamedTuple):
    score: float | None
    selection_score: float | None
    """The validation score in the metric that chooses, where no predictions are kept."""
    parameters: int | None
    best_epoch: int | None


def try_fit(protocol: Protocol, devices: Devices, order: Order, end: float) -> Attempt:
    return attempt(end, _fit, protocol, devices, order)


def try_timing(protocol: Protocol, devices: Devices, plan: Plan, patience: float, end: float) -> Attempt:
    """Estimate the seconds of a network's epoch on the first fold, in about `patience` seconds."""

    def measure() -> float:
        split = protocol.parts(protocol.folds[0])
        encoder, dataset = encode(protocol.problem, split.train)
        return NetworkLearner(plan, dataset, encoder, devices).seconds_per_epoch(split, patience)

    return attempt(end, measure)


def _fit(protocol: Protocol, devices: Devices, order: Order) -> Report:
    problem, dataset, fold = protocol.problem, protocol.dataset, order.fold
    whole = protocol.parts(protocol.final(fold.run))
    split = whole if order.sees_all else protocol.parts(fold)
    fitted = fit(order.plan, problem, split, *fold.run, devices, order.state_folder, (), protocol.holds_out, whole)
    if not fitted.is_usable or (fitted.failed and not order.predictions_file):
        raise ZooError("Its outputs stopped being finite.")
    if order.predictions_file:
        arrays = _predictions(protocol, order, fitted)
        write_arrays(order.predictions_file, arrays)
        is_explained = fold == protocol.folds[0] and has_columns(problem)
        if is_explained or (order.is_tested and fold.run == protocol.runs[0]):
            fitted.predictor.store(order.model_file)
        scores = dataset.task.score_predictions(arrays["val"], dataset.labels_of(protocol.parts(fold).val))
        selection_score = None
    else:
        scores = validation_scores(fitted, problem, split)
        selection_score = scores.get(dataset.task.selection_metric)
        if selection_score is None:
            raise ZooError("It has no validation score.")
    shutil.rmtree(order.state_folder, ignore_errors=True)
    return Report(scores.get(dataset.metric), selection_score, fitted.parameters, fitted.position.best_epoch)


def _predictions(protocol: Protocol, order: Order, fitted: Fit) -> dict[str, np.ndarray]:
    problem, dataset, predictor = protocol.problem, protocol.dataset, fitted.predictor
    split, whole = protocol.parts(order.fold), protocol.parts(protocol.final(order.fold.run))
    if order.plan.settings.is_network and dataset.is_one_graph and dataset.task.kind == "classification":
        arrays = _for_all_nodes(predictor, problem, split, whole)
    elif predictor.reads_labels and order.is_tested:
        arrays = predictor.predict_parts(problem, split, {"val": split.val})
        arrays["test"] = predictor.predictions(problem, whole, split.test)
    else:
        parts = {"val": split.val, "test": split.test} if order.is_tested else {"val": split.val}
        arrays = predictor.predict_parts(problem, split, parts)
    if fitted.held_out:
        arrays["val"] = fitted.held_out.predictions
        if "nodes" in arrays:
            arrays["nodes"][split.val] = arrays["val"]
    if not all(np.isfinite(predictions).all() for predictions in arrays.values()):
        raise ZooError("Its predictions are not finite.")
    return arrays


def _for_all_nodes(network: Predictor, problem: Problem, split: Split, whole: Split) -> dict[str, np.ndarray]:
    """Predict all nodes, which Correct & Smooth needs."""
    arrays = {"nodes": network.predictions(problem, shown_to("val", split), problem.dataset.items)}
    if network.reads_labels:
        arrays["tested-nodes"] = network.predictions(problem, whole, problem.dataset.items)
    tested = arrays.get("tested-nodes", arrays["nodes"])
    return arrays | {"val": arrays["nodes"][split.val], "test": tested[split.test]}
