"""The order in which a study spends its trials or its minutes.

Under a number of trials, those of a network are judged on the first fold, and the best goes on to the others. Under a
time limit, a trial is finished before the next begins.
"""

import math
import statistics
import time
from collections import Counter
from collections.abc import Sequence

from zoo.search.importance import has_columns
from zoo.search.study import Study
from zoo.search.trials import Trials

MOST_TRIALS = 8
HOPELESS_TRIALS = 2
# Of the time that is left, the most that a baseline's trial may take.
BASELINE_SHARE = 0.6
# The same for a trial of a network.
NETWORK_SHARE = 0.5
# A network is not begun with less than this share of the time that the quickest one so far took.
LEAST_OF_QUICKEST = 0.4
SHORTEST_FIT = 1.0


def explaining_seconds(seconds: float) -> float:
    """Return the part of a comparison's time in which it measures what the columns are worth."""
    return 0.5 + 0.04 * seconds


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
        is_best_network = model.space.is_costly and (model, number) == self._ranked_networks()[0]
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
    """The study ends `seconds` after `started`, a reading of ``time.monotonic``. Its first model is the constant.

    `order` names the model of each of the first trials. Without one, the user has named the models, and the networks
    among them share the time equally.
    """

    def __init__(self, study: Study, seconds: float, started: float, order: Sequence[str] | None) -> None:
        super().__init__(study)
        self._seconds, self._end = seconds, started + seconds
        self._shares_equally = order is None
        by_name = {model.name: model for model in study.models[1:]}
        self._queue = [by_name[name] for name in order or by_name if name in by_name]

    def spend(self) -> None:
        constant, *models = self._study.models
        if not constant.begun:
            constant.begin()
        self._finish(constant, 0, math.inf)
        turns: Counter[Trials] = Counter()
        for model in self._queue:
            number = turns[model]
            turns[model] += 1
            if number < model.begun:
                self._finish(model, number, BASELINE_SHARE * self._left)
            elif not number or self._deserves_a_trial(model):
                self._try(model)
        for model in models:  # what an earlier command left unfinished
            for number in range(turns[model], model.begun):
                self._finish(model, number, BASELINE_SHARE * self._left)
        while deserving := [model for model in models if self._deserves_a_trial(model)]:
            model = min(deserving, key=lambda model: model.seconds)
            if not self._try(model):
                models.remove(model)

    @property
    def _left(self) -> float:
        """The seconds left for trials, after reserving time for the combinations, the table and the report."""
        spreading = [
            model.trials[0].seconds for model in self._study.models if model.space.spreads_labels and model.trials
        ]
        reserved = 2 + 0.03 * self._seconds + 2 * sum(spreading)
        if has_columns(self._protocol.problem):
            reserved += explaining_seconds(self._seconds)
        return self._end - time.monotonic() - reserved

    def _try(self, model: Trials) -> bool:
        """Begin a trial and finish it, unless the time is too short for that. Return whether it was begun."""
        if self._left < SHORTEST_FIT:
            return False
        started, number = time.monotonic(), model.begun
        limit = self._share(model) * self._left
        seconds = limit / len(model.folds)
        if not model.space.is_costly:
            # The first fit of the first forest or kernel also pays for the features, which the others then share.
            is_first = not any(other.begun and not other.space.spreads_labels for other in self._study.models[1:])
            has_begun = model.begin(limit=limit if is_first or self._shares_equally else 1.5 * seconds)
        elif self._shares_equally or seconds >= LEAST_OF_QUICKEST * self._quickest_network():
            has_begun = model.begin(seconds, min(self._left, max(2 * seconds, 1.5 * limit, 5 * SHORTEST_FIT)))
        else:
            return False
        if has_begun:
            self._finish(model, number, limit - (time.monotonic() - started))
        return has_begun

    def _share(self, model: Trials) -> float:
        """Return the share of the time left that a new trial may take."""
        if not model.space.is_costly:
            return BASELINE_SHARE
        waiting = [other for other in self._study.models if other.space.is_costly and not other.begun]
        if self._shares_equally and model in waiting:
            return 1 / (len(waiting) + 0.3)
        return NETWORK_SHARE

    def _finish(self, model: Trials, number: int, limit: float) -> None:
        """Make a trial's missing fits: a baseline's within `limit` seconds, and a network's while it has a chance."""
        end = time.monotonic() + (self._left if model.space.is_costly else limit)
        final = self._protocol.final(self._protocol.runs[0])
        while missing := model.missing(number):
            left, has_fits = end - time.monotonic(), bool(model.trials[number].fits)
            seconds = self._fit_seconds(model, number)
            has_model = has_fits and self._study.candidate(model, number).member is not None
            if has_model and (seconds > left or (model.space.is_costly and self._is_hopeless(model, number))):
                return
            # Without its final fit a baseline has no model, so that goes first once the others cannot all be made.
            is_short = has_fits and not has_model and seconds * len(missing) > left
            model.advance(number, left, final if is_short and final in missing else None)

    def _fit_seconds(self, model: Trials, number: int) -> float:
        """Estimate the time of a fit. The first pays for features and spectra, so it counts only while it is alone."""
        seconds = list(model.trials[number].fits.values())
        return statistics.median(seconds[1:] or seconds or [math.inf])

    def _quickest_network(self) -> float:
        """Return the seconds of the quickest fit of a network so far, or 0 if there is none."""
        networks = [model for model in self._study.models if model.space.is_costly]
        return min(
            (seconds for model in networks for trial in model.trials for seconds in trial.fits.values()), default=0
        )

    def _deserves_a_trial(self, model: Trials) -> bool:
        """Tell whether a model has had few trials, and one more could be completed in the time that is left."""
        number = self._study.best_trial(model)
        if number is None or not model.trials[0].fits:
            return False
        most = HOPELESS_TRIALS if self._is_hopeless(model, number) else MOST_TRIALS
        needed = self._fit_seconds(model, number) * len(model.folds)
        return len(model.trials) < most and needed < self._share(model) * self._left
