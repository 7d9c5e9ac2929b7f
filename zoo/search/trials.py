"""Running and storing the trials of one model."""

import math
import shutil
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo.assembly import Devices
from zoo.core.errors import WriteError, ZooError
from zoo.datasets.dataset import Split
from zoo.predictors.known_labels import shown_to
from zoo.predictors.predictor import Predictor
from zoo.runs.fit import fit, validation_scores
from zoo.runs.learners import Fit
from zoo.search.importance import has_columns
from zoo.search.protocol import Fold, Protocol
from zoo.search.spaces import Space, Trial
from zoo.storage.cache import Arrays
from zoo.storage.tensors import read_arrays, write_arrays
from zoo.system.console import format_score, note
from zoo.system.deadline import OutOfTime, check_deadline, time_limit

OUT_OF_TIME = "ran out of time"
# A fit during which the process died this often in a row is taken for the cause.
MOST_DEATHS = 2
DIED = "The process died twice while fitting it, perhaps for lack of memory."


@dataclass(frozen=True)
class Bench:
    """What the trials of all models in a study share."""

    protocol: Protocol
    devices: Devices
    folder: Path
    save: Callable[[], None]
    """Stores the trials of all models."""
    keeps_models: bool
    """Whether each fit's model and predictions are stored, or its validation score alone."""


class Trials:
    """Runs the trials of one model. A trial's number is its place in `trials`."""

    def __init__(self, space: Space, trials: list[Trial], bench: Bench) -> None:
        self.space, self.name, self.trials, self.bench = space, space.name, trials, bench
        self._protocol = bench.protocol
        self.folds = bench.protocol.folds_of(space.is_bagged)
        while trials and trials[-1].error and not trials[-1].fits:
            trials.pop()  # its cause may be gone
        for trial in trials:
            if trial.error in (OUT_OF_TIME, DIED):
                trial.error = None

    @property
    def begun(self) -> int:
        return sum(trial.has_begun for trial in self.trials)

    @property
    def seconds(self) -> float:
        return sum(trial.seconds for trial in self.trials)

    def begin(self, seconds: float = math.inf, limit: float = math.inf) -> bool:
        """Make a new trial's first fit, in about `seconds` and at most `limit`. Return False if no trial is left."""
        if not self.trials or self.trials[-1].has_begun:  # else the last one was interrupted
            self.trials.append(Trial())
            shutil.rmtree(self.folder(len(self.trials) - 1), ignore_errors=True)
        number, started = len(self.trials) - 1, time.monotonic()
        trial = self.trials[number]
        if trial.settings is None:
            self._attempt(number, limit, lambda: self._propose(trial, seconds))
        if trial.settings is None and not trial.error:
            self.trials.pop()
            self.bench.save()
            return False
        if self.missing(number):
            self.advance(number, limit - (time.monotonic() - started))
        return True

    def missing(self, number: int) -> list[Fold]:
        """List the folds that a trial has yet to be fitted on."""
        trial = self.trials[number]
        if trial.error or trial.settings is None or trial.val is not None:
            return []
        return [fold for fold in self.folds if str(fold) not in trial.fits]

    def advance(self, number: int, limit: float = math.inf, fold: Fold | None = None) -> None:
        """Make a trial's next fit, or that on `fold`, in at most `limit` seconds."""
        chosen = fold or self.missing(number)[0]
        self._attempt(number, limit, lambda: self._fit(number, chosen))

    def folder(self, number: int) -> Path:
        if self.bench.keeps_models:
            return self.bench.folder / self.name / f"trial{number + 1}"
        return self.bench.folder / f".trial{number + 1}"

    def model_file(self, number: int, fold: Fold) -> Path:
        return self.folder(number) / f"{fold}-model.safetensors"

    def predictions(self, number: int) -> dict[Fold, Arrays]:
        """Read what each fit of a trial predicted: ``val`` and ``test``.

        A network on one graph has the predictions for all ``nodes`` too, and ``tested-nodes`` if the labels that it is
        shown in the test change them.
        """
        made = [fold for fold in self._protocol.folds if str(fold) in self.trials[number].fits]
        return {fold: read_arrays(self._predictions_file(number, fold)) for fold in made}

    def _predictions_file(self, number: int, fold: Fold) -> Path:
        return self.folder(number) / f"{fold}-expected.safetensors"

    def _attempt(self, number: int, limit: float, work: Callable[[], None]) -> None:
        """Do some work for a trial. If it fails, the trial gets its error, and the other trials go on."""
        trial, started = self.trials[number], time.monotonic()
        if trial.deaths >= MOST_DEATHS:
            trial.error, trial.deaths = DIED, MOST_DEATHS - 1  # the next command tries once more
        else:
            trial.deaths += 1  # stays on disk only if the process dies
            self.bench.save()
            try:
                with time_limit(limit):
                    check_deadline()
                    work()
            except WriteError:
                raise
            except OutOfTime:
                trial.error = OUT_OF_TIME
            except MemoryError:
                trial.error = "Out of memory."
            except Exception as error:
                trial.error = str(error) if isinstance(error, ZooError) else f"{type(error).__name__}: {error}"
            finally:
                trial.deaths = 0
                trial.seconds += time.monotonic() - started
                self.bench.save()
        if trial.error:
            note(f"{self.name}, trial {number + 1}: {trial.error}")

    def _propose(self, trial: Trial, seconds: float) -> None:
        earlier = self.trials[:-1]
        settings = self.space.propose(earlier)
        if settings is not None and math.isfinite(seconds):
            settings = self.space.paced(settings, seconds, self._protocol, self.bench.devices)
        trial.settings = settings
        trial.val = next((other.val for other in earlier if other.settings == settings), None)  # a repeat needs no fit

    def _fit(self, number: int, fold: Fold) -> None:
        trial, protocol, started = self.trials[number], self._protocol, time.monotonic()
        plan = self.space.final_plan(trial) if fold.number is None else self.space.plan(trial.settings or {})
        split = protocol.parts(fold)
        if self.space.ignores_data and protocol.cross_validates:
            split = protocol.parts(protocol.final(fold.run))
        place = self._state_folder(number, fold)
        whole = protocol.parts(protocol.final(fold.run))
        fitted = fit(plan, protocol.problem, split, *fold.run, self.bench.devices, place, (), protocol.holds_out, whole)
        if not fitted.is_usable or (fitted.failed and not self.bench.keeps_models):
            raise ZooError("Its outputs stopped being finite.")
        score = self._keep(number, fold, fitted) if self.bench.keeps_models else self._score(trial, fold, fitted)
        trial.fits[str(fold)] = time.monotonic() - started
        trial.parameters = fitted.parameters
        if fitted.position.best_epoch and fold.number is not None:
            trial.best_epochs.append(fitted.position.best_epoch)
        if trial.scores and not self.missing(number):
            trial.val = statistics.fmean(trial.scores)
        shutil.rmtree(place, ignore_errors=True)
        if score is not None and (self.space.is_costly or not self.bench.keeps_models):
            found = f"validation {protocol.dataset.metric} {format_score(score)}"
            note(f"{self.name}, trial {number + 1}: {found} after {len(trial.fits)} of {len(self.folds)} fits")

    def _state_folder(self, number: int, fold: Fold) -> Path:
        """Name the folder from which a stopped fit resumes."""
        if self.bench.keeps_models:
            return self.model_file(number, fold).with_suffix(".training")
        return self.folder(number) / f"split{fold.run.split}-seed{fold.run.seed}"

    def _score(self, trial: Trial, fold: Fold, fitted: Fit) -> float | None:
        """Record a fit's validation score in the metric that chooses, and return it."""
        protocol = self._protocol
        scores = validation_scores(fitted, protocol.problem, protocol.parts(fold))
        score = scores.get(protocol.dataset.task.selection_metric)
        if score is None:
            raise ZooError("It has no validation score.")
        trial.scores.append(score)
        return scores[protocol.dataset.metric]

    def _keep(self, number: int, fold: Fold, fitted: Fit) -> float | None:
        """Store a fit's predictions, and its model if that may be chosen. Return its validation score."""
        protocol, predictor = self._protocol, fitted.predictor
        dataset, split = protocol.dataset, protocol.parts(fold)
        whole = protocol.parts(protocol.final(fold.run))
        # A network that stops early is tested as the mean of its folds.
        is_tested = self.space.is_costly or self.space.is_bagged or fold == protocol.final(fold.run)
        parts = {"val": split.val, "test": split.test} if is_tested else {"val": split.val}
        if self.space.is_costly and dataset.is_one_graph and dataset.task.kind == "classification":
            arrays = self._for_all_nodes(predictor, split, whole)
        elif predictor.reads_labels and is_tested:
            arrays = predictor.predict_parts(protocol.problem, split, {"val": split.val})
            arrays["test"] = predictor.predictions(protocol.problem, whole, split.test)
        else:
            arrays = predictor.predict_parts(protocol.problem, split, parts)
        if fitted.held_out:
            arrays["val"] = fitted.held_out.predictions
            if "nodes" in arrays:
                arrays["nodes"][split.val] = arrays["val"]
        if not all(np.isfinite(predictions).all() for predictions in arrays.values()):
            raise ZooError("Its predictions are not finite.")
        write_arrays(self._predictions_file(number, fold), arrays)
        is_explained = fold == protocol.folds[0] and has_columns(protocol.problem)
        if is_explained or (is_tested and fold.run == protocol.runs[0]):
            predictor.store(self.model_file(number, fold))
        return dataset.task.score_predictions(arrays["val"], dataset.labels_of(split.val)).get(dataset.metric)

    def _for_all_nodes(self, network: Predictor, split: Split, whole: Split) -> dict[str, np.ndarray]:
        """Predict all nodes, which Correct & Smooth needs."""
        problem = self._protocol.problem
        arrays = {"nodes": network.predictions(problem, shown_to("val", split), problem.dataset.items)}
        if network.reads_labels:
            arrays["tested-nodes"] = network.predictions(problem, whole, problem.dataset.items)
        tested = arrays.get("tested-nodes", arrays["nodes"])
        return arrays | {"val": arrays["nodes"][split.val], "test": tested[split.test]}
