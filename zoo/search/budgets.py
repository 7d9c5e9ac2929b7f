"""The order in which a study spends its trials or its minutes.

The trials of a costly model, a network in a comparison, are judged on the first fold, and the best goes on to the
others. Every other trial is fitted on all folds.
"""

import math
import statistics
import time

from zoo.search.study import Study
from zoo.search.trials import Trials

MOST_TRIALS = 8
HOPELESS_TRIALS = 2
# Of the time that is left, the most that a baseline's first trial may take.
BASELINE_SHARE = 0.6
SHORTEST_FIT = 2.0
# Where time is short, the first networks get this many seconds and the last ones none, lest all stay untrained.
USEFUL_FIT = 15.0


class Budget:
    def __init__(self, study: Study) -> None:
        self._study, self._protocol = study, study.protocol

    def spend(self) -> None:
        """Run trials until the budget is spent, or until no more are worth it."""
        raise NotImplementedError

    def _ranked_networks(self) -> list[tuple[Trials, int]]:
        """List each costly model with its best trial, the best on the first fold first."""
        study, first = self._study, self._protocol.folds[:1]
        if not any(model.space.is_costly for model in study.models):
            return []
        trials = [(model, number) for model, number in study.best_trials() if model.space.is_costly]
        return sorted(trials, key=lambda trial: -study.candidate(*trial).selection_score(first))

    def _is_hopeless(self, model: Trials, number: int) -> bool:
        """Tell whether a trial is behind the leader beyond the noise.

        The best network stays if it beats the constant, since an ensemble gains from an unlike member.
        """
        study = self._study
        candidate = study.candidate(model, number)
        is_best_network = model.space.is_costly and model is self._ranked_networks()[0][0]
        if is_best_network and study.candidate(study.models[0], 0).loses_to(candidate):
            return False
        return candidate.loses_to(study.leader())


class TrialBudget(Budget):
    """Every model gets `count` trials. With `stops_early`, a hopeless network is not fitted on its other folds."""

    def __init__(self, study: Study, count: int, stops_early: bool) -> None:
        super().__init__(study)
        self._count, self._stops_early = count, stops_early

    def spend(self) -> None:
        for model in self._study.models:
            self._complete(model)
            while model.begun < self._count and model.begin():
                self._complete(model)
        for model, number in self._ranked_networks():
            while model.missing(number) and not (self._stops_early and self._is_hopeless(model, number)):
                model.advance(number)

    def _complete(self, model: Trials) -> None:
        for number in range(0 if model.space.is_costly else len(model.trials)):
            while model.missing(number):
                model.advance(number)


class TimeBudget(Budget):
    """The study ends `seconds` after `started`, a reading of ``time.monotonic``. Its first model is the constant."""

    def __init__(self, study: Study, seconds: float, started: float) -> None:
        super().__init__(study)
        self._seconds, self._end = seconds, started + seconds

    def spend(self) -> None:
        constant, *models = self._study.models
        if not constant.begun:
            constant.begin()
        self._complete(constant, math.inf)
        for model in models:
            self._start(model)
        exhausted: set[Trials] = set()
        while self._left > SHORTEST_FIT:
            if self._advance_a_network():
                continue
            deserving = [model for model in models if model not in exhausted and self._deserves_a_trial(model)]
            if not deserving:
                break
            model = min(deserving, key=lambda model: model.seconds)
            if not self._try(model, 1.2 * self._fit_seconds(model, 0), self._left):
                exhausted.add(model)

    @property
    def _left(self) -> float:
        """The seconds left for trials, after reserving time for the table, Correct & Smooth and the report."""
        spreading = [
            model.trials[0].seconds for model in self._study.models if model.space.spreads_labels and model.trials
        ]
        reserved = 2.5 + 0.04 * self._seconds + 3 * sum(spreading)
        return self._end - time.monotonic() - reserved

    def _start(self, model: Trials) -> None:
        """Give a model its first trial, or let a baseline finish the one that it has."""
        limit = BASELINE_SHARE * self._left
        if model.begun:
            self._complete(model, limit)
            return
        waiting = sum(other.space.is_costly and not other.begun for other in self._study.models)
        self._try(model, max(self._left / (waiting + 2), min(self._left / 3, USEFUL_FIT)), limit)

    def _try(self, model: Trials, seconds: float, limit: float) -> bool:
        """Begin a trial: a network's with fits of about `seconds`, or a baseline's with all fits within `limit`."""
        if model.space.is_costly:
            limit = min(self._left, max(2 * seconds, 5 * SHORTEST_FIT))
            return self._left > SHORTEST_FIT and model.begin(seconds, limit)
        started = time.monotonic()
        has_begun = model.begin(limit=limit)
        self._complete(model, limit - (time.monotonic() - started))
        return has_begun

    def _complete(self, model: Trials, limit: float) -> None:
        """Make the missing fits of a baseline's last trial, within `limit` seconds."""
        if model.space.is_costly or not model.trials:
            return
        number, end = len(model.trials) - 1, time.monotonic() + limit
        final = self._protocol.final(self._protocol.runs[0])
        while missing := model.missing(number):
            left = end - time.monotonic()
            # Without its final fit a baseline has no model, so that goes first once the others cannot all be made.
            is_short = bool(model.trials[number].fits) and self._fit_seconds(model, number) * len(missing) > left
            model.advance(number, left, final if is_short and final in missing else None)

    def _fit_seconds(self, model: Trials, number: int) -> float:
        """Estimate the time of a fit. The first pays for features and spectra, so it counts only while it is alone."""
        seconds = list(model.trials[number].fits.values())
        return statistics.median(seconds[1:] or seconds or [math.inf])

    def _advance_a_network(self) -> bool:
        """Make one more fit of the best network that can still be completed, or the leader's final fit."""
        study, final = self._study, self._protocol.final(self._protocol.runs[0])
        for model, number in self._ranked_networks():
            missing = model.missing(number)
            if not missing or self._is_hopeless(model, number):
                continue
            seconds = 1.1 * self._fit_seconds(model, number)
            if seconds * (len(missing) + 0.3) < self._left:
                model.advance(number, self._left)
                return True
            if study.candidate(model, number) is study.leader() and 1.3 * seconds < self._left:
                model.advance(number, self._left, final if final in missing else None)
                return True
        return False

    def _deserves_a_trial(self, model: Trials) -> bool:
        """Tell whether a model has had few trials, and one more could be completed in the time that is left."""
        number = self._study.best_trial(model)
        if number is None or not model.trials[0].fits:
            return False
        most = HOPELESS_TRIALS if self._is_hopeless(model, number) else MOST_TRIALS
        needed = 1.3 * self._fit_seconds(model, number) * len(self._protocol.folds)
        return len(model.trials) < most and needed < self._left
