"""The order in which a study spends its trials or its minutes.

Under a number of trials, those of a network are judged on the first fold, and the best goes on to the others. Under a
time limit, a trial is finished before the next begins.
"""

import math
import statistics
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from zoo.automl.search.candidates import Candidate, best_of
from zoo.automl.search.importance import has_columns
from zoo.automl.search.study import Study
from zoo.automl.search.trials import ComparedTrials, Trials
from zoo.runs.workers import Coroutine

MOST_TRIALS = 8
HOPELESS_TRIALS = 2
# Of the time that is left, the most that a baseline's trial may take.
BASELINE_SHARE = 0.6
# The same for a trial of a network.
NETWORK_SHARE = 0.5
# A network is not begun with less than this share of the time that the quickest one so far took.
LEAST_OF_QUICKEST = 0.4
SHORTEST_FIT = 1.0
# Correct & Smooth spreads twice for each of validation and test, where label propagation spreads once.
CORRECTION_COST = 4


def explaining_seconds(seconds: float) -> float:
    """Return the part of a comparison's time in which it measures what the columns are worth."""
    return 0.5 + 0.04 * seconds


def judge_trials(models: Sequence[Trials], count: int) -> None:
    """Give each model `count` trials. Fit a network's on the first fold, and any other's on all folds."""
    while ready := [coroutine for model in models for coroutine in _ready_trials(model, count)]:
        models[0].workers.run(ready)


def _ready_trials(model: Trials, count: int) -> Iterator[Coroutine]:
    """Propose the trials that wait for no other's score, and yield the fitting of those that are not yet judged."""
    while len(model.trials) > count and not model.trials[-1].has_begun:
        model.trials.pop()  # a command with more trials proposed it
    unjudged: list[int] = []
    for number in range(max(count, len(model.trials))):
        if unjudged and unjudged[0] < model.space.waits_for(number):
            return
        list(model.propose(number))  # without a time limit it waits for no worker
        if number == len(model.trials):
            return
        if folds := [fold for fold in model.missing(number) if fold == model.folds[0] or not model.space.is_costly]:
            if model.first_alike(number) not in unjudged:
                yield model.advance(number, folds)
            unjudged.append(number)


class Budget:
    def __init__(self, study: Study) -> None:
        self._study, self._protocol = study, study.protocol

    def spend(self) -> None:
        """Run trials until the budget is spent, or until no more are worth it."""
        raise NotImplementedError

    def _ranked_networks(self) -> list[tuple[ComparedTrials, int]]:
        """List each costly model with its best trial, the best on the first fold first."""
        study, first = self._study, self._protocol.folds[:1]
        if not any(model.space.is_costly for model in study.models):
            return []
        trials = [(model, number) for model, number in study.best_trials() if model.space.is_costly]
        return sorted(trials, key=lambda trial: -study.candidate(*trial).selection_score(first))

    def _is_hopeless(self, model: ComparedTrials, number: int, leaders: Sequence[Candidate] = ()) -> bool:
        """Tell whether a trial is beyond the noise behind one of the `leaders`, by default the present one.

        The best network stays if it beats the constant, since an ensemble gains from an unlike member.
        """
        study = self._study
        candidate = study.candidate(model, number)
        if self._is_best_network(model, number) and study.candidate(study.models[0], 0).loses_to(candidate):
            return False
        return any(map(candidate.loses_to, leaders or [study.leader()]))

    def _is_best_network(self, model: ComparedTrials, number: int) -> bool:
        return model.space.is_costly and (model, number) == self._ranked_networks()[0]


class TrialBudget(Budget):
    """Every model gets `count` trials. With `stops_early`, a hopeless network is not fitted on its other folds.

    No decision depends on which fit ends first, so any number of jobs gives the same trials.
    """

    def __init__(self, study: Study, count: int, stops_early: bool) -> None:
        super().__init__(study)
        self._count, self._stops_early = count, stops_early

    def spend(self) -> None:
        study = self._study
        judge_trials(study.models, self._count)
        networks = self._ranked_networks()
        leaders = self._leaders(networks) if self._stops_early and networks else []
        study.workers.run(self._complete(*trial, leaders) for trial in networks)

    def _leaders(self, networks: Sequence[tuple[ComparedTrials, int]]) -> list[Candidate]:
        """Return the best baseline, and the best network as it stood after its first fold."""
        study, first = self._study, self._protocol.folds[0]
        baselines = [study.candidate(*trial) for trial in study.best_trials() if not trial[0].space.is_costly]
        best = study.candidate(*networks[0])
        return [best_of(baselines), Candidate(best.model, self._protocol, val={first: best.val[first]})]

    def _complete(self, model: ComparedTrials, number: int, leaders: Sequence[Candidate]) -> Coroutine:
        constant = self._study.candidate(self._study.models[0], 0)
        if not leaders or (self._is_best_network(model, number) and constant.loses_to(leaders[-1])):
            yield from model.advance(number, model.missing(number))
        while model.missing(number) and not self._is_hopeless(model, number, leaders):
            yield from model.advance(number, model.missing(number)[:1])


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
        self._deserving = list(study.models[1:])
        self._turns: Counter[ComparedTrials] = Counter()
        self._busy: set[ComparedTrials] = set()

    def spend(self) -> None:
        study, constant = self._study, self._study.models[0]
        if not constant.begun:
            study.workers.run([constant.begin(math.inf, math.inf)])
        study.workers.run([self._finish(constant, 0, math.inf)])
        study.workers.run(self._work() for _ in range(study.workers.count))

    def _work(self) -> Coroutine:
        """Take one model's turn after another, as each job does. No two work on one model."""
        while model := self._next_model():
            self._busy.add(model)
            yield from self._take_turn(model)
            self._busy.remove(model)

    def _next_model(self) -> ComparedTrials | None:
        """Follow the order, then finish what an earlier command left, and then give the least tried model more."""
        unfinished = [model for model in self._study.models[1:] if self._turns[model] < model.begun]
        if waiting := [model for model in (*self._queue, *unfinished) if model not in self._busy]:
            return waiting[0]
        deserving = [model for model in self._deserving if model not in self._busy and self._deserves_a_trial(model)]
        return min(deserving, key=lambda model: model.seconds, default=None)

    def _take_turn(self, model: ComparedTrials) -> Coroutine:
        number, is_listed = self._turns[model], model in self._queue
        self._turns[model] += 1
        if is_listed:
            self._queue.remove(model)
        if number < model.begun:
            yield from self._finish(model, number, BASELINE_SHARE * self._left)
        elif is_listed and (not number or self._deserves_a_trial(model)):
            yield from self._try(model)
        elif not is_listed and not (yield from self._try(model)):
            self._deserving.remove(model)

    @property
    def _left(self) -> float:
        """The seconds left for trials, after reserving time for the combinations, the table and the report."""
        spreading = [
            model.trials[0].seconds for model in self._study.models if model.space.spreads_labels and model.trials
        ]
        reserved = 2 + 0.03 * self._seconds + CORRECTION_COST * sum(spreading)
        if has_columns(self._protocol.problem):
            reserved += explaining_seconds(self._seconds)
        return self._end - time.monotonic() - reserved

    def _try(self, model: ComparedTrials) -> Coroutine:
        """Begin a trial and finish it, unless the time is too short for that. Return whether it was begun."""
        if self._left < SHORTEST_FIT:
            return False
        started, number = time.monotonic(), model.begun
        limit = self._share(model) * self._left
        seconds = limit / len(model.folds)
        if not model.space.is_costly:
            # The first fit of the first forest or kernel also pays for the features, which the others then share.
            is_first = not any(other.begun and not other.space.spreads_labels for other in self._study.models[1:])
            is_first |= self._study.workers.count > 1  # each worker has its own
            has_begun = yield from model.begin(math.inf, limit if is_first or self._shares_equally else 1.5 * seconds)
        elif self._shares_equally or seconds >= LEAST_OF_QUICKEST * self._quickest_network():
            has_begun = yield from model.begin(
                seconds, min(self._left, max(2 * seconds, 1.5 * limit, 5 * SHORTEST_FIT))
            )
        else:
            return False
        if has_begun:
            yield from self._finish(model, number, limit - (time.monotonic() - started))
        return has_begun

    def _share(self, model: ComparedTrials) -> float:
        """Return the share of the time left that a new trial may take."""
        if not model.space.is_costly:
            return BASELINE_SHARE
        waiting = [other for other in self._study.models if other.space.is_costly and not other.begun]
        if self._shares_equally and model in waiting:
            return 1 / (math.ceil(len(waiting) / self._study.workers.count) + 0.3)
        return NETWORK_SHARE

    def _finish(self, model: ComparedTrials, number: int, limit: float) -> Coroutine:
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
            yield from model.advance(number, [final] if is_short and final in missing else missing[:1], left)

    def _fit_seconds(self, model: ComparedTrials, number: int) -> float:
        """Estimate the time of a fit. The first pays for features and spectra, so it counts only while it is alone."""
        seconds = list(model.trials[number].fits.values())
        return statistics.median(seconds[1:] or seconds or [math.inf])

    def _quickest_network(self) -> float:
        """Return the seconds of the quickest fit of a network so far, or 0 if there is none."""
        networks = [model for model in self._study.models if model.space.is_costly]
        return min(
            (seconds for model in networks for trial in model.trials for seconds in trial.fits.values()), default=0
        )

    def _deserves_a_trial(self, model: ComparedTrials) -> bool:
        """Tell whether a model has had few trials, and one more could be completed in the time that is left."""
        number = self._study.best_trial(model)
        if number is None or not model.trials[0].fits:
            return False
        most = HOPELESS_TRIALS if self._is_hopeless(model, number) else MOST_TRIALS
        needed = self._fit_seconds(model, number) * len(model.folds)
        return len(model.trials) < most and needed < self._share(model) * self._left
