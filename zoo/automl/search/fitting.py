"""One fit of a trial. It may be made in a worker, so it gets all that it needs and changes nothing of the study."""

import shutil
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from zoo.automl.fitting import CustomFitting
from zoo.automl.search.importance import has_columns
from zoo.automl.search.protocol import EvaluationProtocol, Fold
from zoo.datasets.problem import Problem, encode
from zoo.datasets.splits import Split
from zoo.nn.model import count_parameters
from zoo.recipes.settings import Plan
from zoo.runs.experiment import Devices
from zoo.runs.fit import Fitting
from zoo.runs.learners import NetworkLearner
from zoo.runs.predictors.loading import load_network
from zoo.runs.predictors.network import NetworkPredictor
from zoo.runs.predictors.observed_labels import observed_by
from zoo.runs.predictors.predictor import Predictor
from zoo.trainers.loop import Trainer
from zoo.trainers.source import feed
from zoo.utils.deadline import OutOfTime, check_deadline, time_limit
from zoo.utils.devices import memory_advice
from zoo.utils.errors import WriteError, ZooError
from zoo.utils.files import write_record
from zoo.utils.paths import HISTORY_ENDING
from zoo.utils.tensors import write_arrays

OUT_OF_TIME = "ran out of time"
DIED = "The process died twice while fitting it, perhaps for lack of memory."

NOT_FINITE = "Its outputs stopped being finite."

MOST_TIMED_STEPS = 7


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


class FitSummary(NamedTuple):
    score: float | None
    """The validation score in the dataset's metric; in a sweep, in the metric that selects."""
    parameters: int | None
    best_epoch: int | None


def attempt_in_worker(
    protocol: EvaluationProtocol, devices: Devices, end: float, work: Callable[..., Any], *arguments: Any
) -> Attempt:
    return attempt(end, work, protocol, devices, *arguments)


def fit_and_score(protocol: EvaluationProtocol, devices: Devices, plan: Plan, fold: Fold, folder: Path) -> FitSummary:
    """Make one fit of a sweep, and keep only its validation score. A stopped fit resumes from `folder`."""
    kind = CustomFitting if protocol.dataset.is_custom else Fitting
    fitting = kind(plan, protocol.problem, protocol.parts(fold), fold.run.split, fold.run.seed, devices, folder)
    fitted = fitting.run()
    if fitted.failed:
        raise ZooError(NOT_FINITE)
    score = fitting.validation_scores(fitted).get(protocol.dataset.task.selection_metric)
    if score is None:
        raise ZooError("It has no validation score.")
    shutil.rmtree(folder, ignore_errors=True)
    return FitSummary(score, fitted.parameters, fitted.position.best_epoch)


def fit_and_store(
    protocol: EvaluationProtocol, devices: Devices, plan: Plan, fold: Fold, file: Path, sees_all: bool, is_tested: bool
) -> FitSummary:
    """Make one fit of a comparison. Store its predictions, and its model as `file` if that may be needed.

    One that `sees_all` is fitted on all but the test part, whatever its fold.
    """
    problem, dataset, folder = protocol.problem, protocol.dataset, file.with_suffix(".training")
    split, whole = protocol.parts(fold), protocol.parts(protocol.final(fold.run))
    arguments = plan, problem, whole if sees_all else split, fold.run.split, fold.run.seed, devices, folder
    fitting = CustomFitting(*arguments, cross_fits=protocol.cross_fits or dataset.is_custom, whole=whole)
    fitted = fitting.run()
    if not fitted.is_usable:
        raise ZooError(NOT_FINITE)
    arrays = _predictions(fitted.predictor, problem, split, whole, is_tested)
    if (outputs := fitting.cross_fitted_outputs(fitted)) is not None:
        arrays["val"] = dataset.task.predictions(outputs)
        if "nodes" in arrays:
            arrays["nodes"][split.val] = arrays["val"]
    if not all(np.isfinite(predictions).all() for predictions in arrays.values()):
        raise ZooError("Its predictions are not finite.")
    write_arrays(predictions_file(file), arrays)
    if fitted.position.history and fold.number is not None:
        curves = {"history": fitted.position.history, "best_epoch": fitted.position.best_epoch}
        write_record(file.with_name(f"{fold}{HISTORY_ENDING}"), "run record", curves)
    is_explained = fold == protocol.folds[0] and has_columns(problem)
    if is_explained or (is_tested and fold.run == protocol.runs[0]):
        fitted.predictor.store(file)
    shutil.rmtree(folder, ignore_errors=True)
    score = dataset.task.score_predictions(arrays["val"], dataset.labels_of(split.val)).get(dataset.metric)
    return FitSummary(score, fitted.parameters, fitted.position.best_epoch)


def predict_and_store(protocol: EvaluationProtocol, devices: Devices, plan: Plan, fold: Fold, file: Path) -> FitSummary:
    """Store the predictions of the checkpoint that `plan` starts from, which was fitted to this very split."""
    predictor, split = load_network(str(plan.settings.train.init_from), str(devices.device)), protocol.parts(fold)
    arrays = _predictions(predictor, protocol.problem, split, split, is_tested=True)
    write_arrays(predictions_file(file), arrays)
    predictor.store(file)
    dataset = protocol.dataset
    score = dataset.task.score_predictions(arrays["val"], dataset.labels_of(split.val)).get(dataset.metric)
    return FitSummary(score, count_parameters(predictor.model), predictor.card.best_epoch)


def predictions_file(model_file: Path) -> Path:
    return model_file.with_name(model_file.name.replace("-model.", "-expected."))


def seconds_per_epoch(protocol: EvaluationProtocol, devices: Devices, plan: Plan, patience: float) -> float:
    """Estimate the time of an epoch with its validation, from a few steps that take about `patience` seconds."""
    split = protocol.parts(protocol.folds[0])
    preprocessor, dataset = encode(protocol.problem, split.train)
    learner = NetworkLearner(plan, dataset, preprocessor, devices)
    experiment = learner.experiment
    times: list[float] = []
    with torch.random.fork_rng([]), memory_advice(experiment.memory_advice):
        model = learner.new_model(split, 0)
        source = experiment.source(model, split, 0)
        trainer = Trainer(model, source, Path())
        with closing(feed(source, 0)) as steps:
            for _ in range(min(MOST_TIMED_STEPS, experiment.settings.train.epochs * source.steps_per_epoch)):
                check_deadline()
                started = time.monotonic()
                trainer.update(steps)
                float(trainer.state.loss_sums[0])  # waits for the device
                times.append(time.monotonic() - started)
                if len(times) > 1 and sum(times) > patience:
                    break
    validation = experiment.validation_cost(split, source) / plan.settings.train.eval_every
    return float(np.mean(times[1:] or times)) * source.steps_per_epoch * (1 + validation)


def _predictions(
    predictor: Predictor, problem: Problem, split: Split, whole: Split, is_tested: bool
) -> dict[str, np.ndarray]:
    """Predict the validation part of `split`, and if it `is_tested` the test part, with the labels of `whole`."""
    dataset = problem.dataset
    if isinstance(predictor, NetworkPredictor) and dataset.is_one_graph and dataset.task.has_classes:
        arrays = {
            "nodes": predictor.predictions(problem, observed_by("val", split), dataset.items)
        }  # for Correct & Smooth
        if predictor.reads_labels:
            arrays["tested-nodes"] = predictor.predictions(problem, whole, dataset.items)
        tested = arrays.get("tested-nodes", arrays["nodes"])
        return arrays | {"val": arrays["nodes"][split.val], "test": tested[split.test]}
    if predictor.reads_labels and is_tested:
        arrays = predictor.predict_parts(problem, split, {"val": split.val})
        return arrays | {"test": predictor.predictions(problem, whole, split.test)}
    return predictor.predict_parts(problem, split, {"val": split.val} | ({"test": split.test} if is_tested else {}))
