"""Running and storing the trials of one model. Methods that wait for a fit are coroutines for `Workers.run`."""

import math
import shutil
import statistics
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.automl.search.fitting import (
    DIED,
    OUT_OF_TIME,
    Attempt,
    attempt,
    attempt_in_worker,
    fit_and_score,
    fit_and_store,
    predict_and_store,
    predictions_file,
    seconds_per_epoch,
)
from zoo.automl.search.protocol import EvaluationProtocol, Fold
from zoo.automl.search.spaces import Space, Trial
from zoo.runs.workers import Coroutine, Workers
from zoo.utils.cache import Arrays
from zoo.utils.console import format_score, note
from zoo.utils.tensors import read_arrays

# A fit during which the command's process died this often in a row is taken for the cause.
MOST_DEATHS = 2


@dataclass(eq=False)
class Trials:
    """The trials of a sweep, which keep only their validation scores. A trial's number is its index in `trials`."""

    space: Space
    trials: list[Trial]
    protocol: EvaluationProtocol
    workers: Workers
    parent: Path
    """The study's folder."""
    save: Callable[[], None]
    """Stores the trials of all models."""

    def __post_init__(self) -> None:
        self.name, self.folds = self.space.name, self.protocol.folds_of(self.space.is_bagged)
        while self.trials and self.trials[-1].error and not self.trials[-1].fits:
            self.trials.pop()  # its cause may be gone
        for trial in self.trials:
            if trial.error in (OUT_OF_TIME, DIED):
                trial.error = None

    @property
    def begun(self) -> int:
        return sum(trial.has_begun for trial in self.trials)

    @property
    def seconds(self) -> float:
        return sum(trial.seconds for trial in self.trials)

    def begin(self, seconds: float, limit: float) -> Coroutine:
        """Make a new trial's first fit, in about `seconds` and at most `limit`. Return False if no trial is left."""
        started = time.monotonic()
        is_new = not self.trials or self.trials[-1].has_begun  # else the last one was interrupted
        number = len(self.trials) if is_new else len(self.trials) - 1
        yield from self.propose(number, seconds, limit)
        if number == len(self.trials):
            return False
        yield from self.advance(number, self.missing(number)[:1], limit - (time.monotonic() - started))
        return True

    def propose(self, number: int, seconds: float = math.inf, limit: float = math.inf) -> Coroutine:
        """Give a trial settings with which a fit takes about `seconds` at most. If none are left, add no trial."""
        if number == len(self.trials):
            self.trials.append(Trial())
            shutil.rmtree(self.folder(number), ignore_errors=True)
        trial, end = self.trials[number], time.time() + limit
        if trial.settings is None and not trial.error:
            with self._guarding(number) as may_go_on:
                settings = (
                    _counted(trial, attempt(end, self.space.propose, self.trials[:number])) if may_go_on else None
                )
                plan = None if settings is None else _counted(trial, attempt(end, self.space.plan, settings))
                if plan and self.space.is_paced and math.isfinite(seconds):
                    timing = yield from _finished(
                        self.workers.submit(attempt_in_worker, end, seconds_per_epoch, plan, seconds / 10)
                    )
                    if _counted(trial, timing):
                        settings = _counted(
                            trial, attempt(end, self.space.paced, settings, seconds, timing, self.protocol)
                        )
                trial.settings = settings
        if trial.settings is None and not trial.error:
            self.trials.pop()
            self.save()
        elif not trial.has_begun and (first := self.first_alike(number)) != number:
            trial.val = self.trials[first].val  # a repeat needs no fit

    def first_alike(self, number: int) -> int:
        """Return the number of the first trial with the same settings."""
        return [trial.settings for trial in self.trials].index(self.trials[number].settings)

    def missing(self, number: int) -> list[Fold]:
        """List the folds that a trial has yet to be fitted on."""
        trial = self.trials[number]
        if trial.error or trial.settings is None or trial.val is not None:
            return []
        return [fold for fold in self.folds if str(fold) not in trial.fits]

    def advance(self, number: int, folds: Sequence[Fold], limit: float = math.inf) -> Coroutine:
        """Fit a trial on `folds`, side by side and within `limit` seconds. Fits after one that fails do not count."""
        trial, end = self.trials[number], time.time() + limit
        judged = [fold for fold in folds if fold.number is not None]
        for group in judged, [fold for fold in folds if fold.number is None]:  # a refit needs the others' best epochs
            futures = {} if trial.error else {fold: self._submit(number, fold, end) for fold in group}
            for fold, future in futures.items():
                if not trial.error:
                    with self._guarding(number) as may_go_on:
                        if may_go_on:
                            self._record(number, fold, (yield from _finished(future)))
                future.cancel()

    def folder(self, number: int) -> Path:
        return self.parent / f".trial{number + 1}"

    def _submit(self, number: int, fold: Fold, end: float) -> Future:
        trial = self.trials[number]
        plan = self.space.final_plan(trial) if fold.number is None else self.space.plan(trial.settings or {})
        work, *arguments = self._work(number, fold)
        is_baseline = not plan.settings.is_network
        return self.workers.submit(attempt_in_worker, end, work, plan, fold, *arguments, is_baseline=is_baseline)

    def _work(self, number: int, fold: Fold) -> tuple[Any, ...]:
        """Return the function that makes a fit, and its arguments after the plan and the fold."""
        return fit_and_score, self.folder(number) / f"split{fold.run.split}-seed{fold.run.seed}"

    def _record(self, number: int, fold: Fold, outcome: Attempt) -> None:
        trial = self.trials[number]
        if summary := _counted(trial, outcome):
            trial.fits[str(fold)], trial.parameters = outcome.seconds, summary.parameters
            if summary.best_epoch and fold.number is not None:
                trial.best_epochs.append(summary.best_epoch)
            if summary.score is not None:
                self._tell(number, summary.score)

    def _tell(self, number: int, score: float) -> None:
        """Take in the validation score of a trial's latest fit."""
        trial = self.trials[number]
        trial.scores.append(score)
        if not self.missing(number):
            trial.val = statistics.fmean(trial.scores)
        self._announce(number, self.protocol.dataset.task.selection_metric, score)

    def _announce(self, number: int, metric: str, score: float) -> None:
        fits = f"{len(self.trials[number].fits)} of {len(self.folds)} fits"
        note(f"{self.name}, trial {number + 1}: validation {metric} {format_score(score)} after {fits}")

    @contextmanager
    def _guarding(self, number: int) -> Iterator[bool]:
        """Store the trials around some work for one of them. Yields False if that work has killed the command twice."""
        trial = self.trials[number]
        if trial.deaths >= MOST_DEATHS:
            trial.error, trial.deaths = DIED, MOST_DEATHS - 1  # the next command tries once more
            yield False
        else:
            trial.deaths += 1  # stays on disk only if the process dies
            self.save()
            try:
                yield True
            finally:
                trial.deaths = 0
                self.save()
        if trial.error:
            note(f"{self.name}, trial {number + 1}: {trial.error}")


class ComparedTrials(Trials):
    """The trials of one model in a comparison. Each fit keeps its model and its predictions."""

    def folder(self, number: int) -> Path:
        return self.parent / self.name / f"trial{number + 1}"

    def model_file(self, number: int, fold: Fold) -> Path:
        return self.folder(number) / f"{fold}-model.safetensors"

    def predictions(self, number: int) -> dict[Fold, Arrays]:
        """Read what each fit of a trial predicted: ``val`` and ``test``.

        A network on one graph has the predictions for all ``nodes`` too, and ``tested-nodes`` if the labels that it
        observes in the test change them.
        """
        made = [fold for fold in self.protocol.folds if str(fold) in self.trials[number].fits]
        return {fold: read_arrays(predictions_file(self.model_file(number, fold))) for fold in made}

    def _work(self, number: int, fold: Fold) -> tuple[Any, ...]:
        space, protocol = self.space, self.protocol
        if space.is_fitted:
            return predict_and_store, self.model_file(number, fold)
        # A network that stops early is tested as the mean of its folds.
        is_tested = space.is_costly or space.is_bagged or fold == protocol.final(fold.run)
        return fit_and_store, self.model_file(number, fold), space.ignores_data and protocol.cross_validates, is_tested

    def _tell(self, number: int, score: float) -> None:
        if self.space.is_costly:
            self._announce(number, self.protocol.dataset.metric, score)


def _finished(future: Future) -> Generator[Future, None, Attempt]:
    yield future
    try:
        return future.result()
    except BrokenExecutor:
        return Attempt(None, DIED, 0.0)


def _counted(trial: Trial, outcome: Attempt) -> Any:
    """Charge an attempt's time and error to a trial, and return its value."""
    trial.error = outcome.error
    trial.seconds += outcome.seconds
    return outcome.value
