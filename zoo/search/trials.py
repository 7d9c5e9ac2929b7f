"""Running and storing the trials of one model."""

import math
import shutil
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from zoo.core.errors import ZooError
from zoo.recipes.settings import Plan
from zoo.runs.workers import Pending, Workers
from zoo.search.fitting import DIED, OUT_OF_TIME, Attempt, Order, Report, attempt, try_fit, try_timing
from zoo.search.protocol import Fold, Protocol
from zoo.search.spaces import Space, Trial
from zoo.storage.cache import Arrays
from zoo.storage.tensors import read_arrays
from zoo.system.console import format_score, note
from zoo.system.deadline import OutOfTime

# A fit during which the command's process died this often in a row is taken for the cause.
MOST_DEATHS = 2


@dataclass(frozen=True)
class Bench:
    """What the trials of all models in a study share."""

    protocol: Protocol
    workers: Workers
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

    def begin(self, seconds: float, limit: float) -> bool:
        """Make a new trial's first fit, in about `seconds` and at most `limit`. Return False if no trial is left."""
        started = time.monotonic()
        is_new = not self.trials or self.trials[-1].has_begun  # else the last one was interrupted
        number = len(self.trials) if is_new else len(self.trials) - 1
        if not self.propose(number, seconds, limit):
            return False
        self.advance(number, self.missing(number)[:1], limit - (time.monotonic() - started))
        return True

    def propose(self, number: int, seconds: float = math.inf, limit: float = math.inf) -> bool:
        """Give a trial its settings, unless it has them. Return False if no trial is left."""
        if number == len(self.trials):
            self.trials.append(Trial())
            shutil.rmtree(self.folder(number), ignore_errors=True)
        trial, end = self.trials[number], time.time() + limit
        if trial.settings is None and not trial.error:
            with self._guarding(number) as may_go_on:
                if may_go_on:
                    self._count(trial, attempt(end, self._propose, number, seconds, end))
        if trial.settings is None and not trial.error:
            self.trials.pop()
            self.bench.save()
            return False
        if not trial.has_begun and (first := self.first_alike(number)) != number:
            trial.val = self.trials[first].val  # a repeat needs no fit
        return True

    def first_alike(self, number: int) -> int:
        """Return the number of the first trial with the same settings."""
        return [trial.settings for trial in self.trials].index(self.trials[number].settings)

    def missing(self, number: int) -> list[Fold]:
        """List the folds that a trial has yet to be fitted on."""
        trial = self.trials[number]
        if trial.error or trial.settings is None or trial.val is not None:
            return []
        return [fold for fold in self.folds if str(fold) not in trial.fits]

    def advance(self, number: int, folds: Sequence[Fold], limit: float = math.inf) -> None:
        """Fit a trial on `folds`, side by side and within `limit` seconds. Fits after one that fails do not count."""
        end, workers = time.time() + limit, self.bench.workers
        judged = [fold for fold in folds if fold.number is not None]
        for group in judged, [fold for fold in folds if fold.number is None]:  # a refit needs the others' best epochs
            if self.trials[number].error:
                return
            orders = [self._order(number, fold) for fold in group]
            pending = [
                workers.submit(try_fit, order, end, is_baseline=not order.plan.settings.is_network) for order in orders
            ]
            for fold, fit in zip(group, pending, strict=True):
                if self.trials[number].error:
                    fit.cancel()
                    continue
                with self._guarding(number) as may_go_on:
                    if may_go_on:
                        self._record(number, fold, _outcome(fit))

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

    @contextmanager
    def _guarding(self, number: int) -> Iterator[bool]:
        """Store the trials around some work for one of them. Yields False if that work has killed the command twice."""
        trial = self.trials[number]
        if trial.deaths >= MOST_DEATHS:
            trial.error, trial.deaths = DIED, MOST_DEATHS - 1  # the next command tries once more
            yield False
        else:
            trial.deaths += 1  # stays on disk only if the process dies
            self.bench.save()
            try:
                yield True
            finally:
                trial.deaths = 0
                self.bench.save()
        if trial.error:
            note(f"{self.name}, trial {number + 1}: {trial.error}")

    @staticmethod
    def _count(trial: Trial, outcome: Attempt) -> None:
        trial.error = outcome.error
        trial.seconds += outcome.seconds

    def _propose(self, number: int, seconds: float, end: float) -> None:
        settings = self.space.propose(self.trials[:number])
        if settings is None:
            return
        if math.isfinite(seconds):
            settings = self.space.paced(settings, seconds, self._protocol, partial(self._time_epoch, end))
        self.trials[number].settings = settings
        self.space.plan(settings)  # refuses settings that do not go together

    def _time_epoch(self, end: float, plan: Plan, patience: float) -> float:
        seconds, error, _ = _outcome(self.bench.workers.submit(try_timing, plan, patience, end))
        if error:
            raise OutOfTime if error == OUT_OF_TIME else ZooError(error)
        return seconds

    def _order(self, number: int, fold: Fold) -> Order:
        trial, space, protocol = self.trials[number], self.space, self._protocol
        return Order(
            plan=space.final_plan(trial) if fold.number is None else space.plan(trial.settings or {}),
            fold=fold,
            sees_all=space.ignores_data and protocol.cross_validates,
            # A network that stops early is tested as the mean of its folds.
            is_tested=space.is_costly or space.is_bagged or fold == protocol.final(fold.run),
            state_folder=self._state_folder(number, fold),
            model_file=self.model_file(number, fold),
            predictions_file=self._predictions_file(number, fold) if self.bench.keeps_models else None,
        )

    def _record(self, number: int, fold: Fold, outcome: Attempt) -> None:
        trial = self.trials[number]
        self._count(trial, outcome)
        if outcome.error:
            return
        report: Report = outcome.value
        trial.fits[str(fold)], trial.parameters = outcome.seconds, report.parameters
        if report.best_epoch and fold.number is not None:
            trial.best_epochs.append(report.best_epoch)
        if report.selection_score is not None:
            trial.scores.append(report.selection_score)
        if trial.scores and not self.missing(number):
            trial.val = statistics.fmean(trial.scores)
        if report.score is not None and (self.space.is_costly or not self.bench.keeps_models):
            found = f"validation {self._protocol.dataset.metric} {format_score(report.score)}"
            note(f"{self.name}, trial {number + 1}: {found} after {len(trial.fits)} of {len(self.folds)} fits")

    def _state_folder(self, number: int, fold: Fold) -> Path:
        """Name the folder from which a stopped fit resumes."""
        if self.bench.keeps_models:
            return self.model_file(number, fold).with_suffix(".training")
        return self.folder(number) / f"split{fold.run.split}-seed{fold.run.seed}"


def _outcome(pending: Pending[Attempt]) -> Attempt:
    try:
        return pending.result()
    except BrokenExecutor:
        return Attempt(None, DIED, 0.0)
