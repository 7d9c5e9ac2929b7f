"""The order in which a comparison spends its trials or its minutes."""

import math
import statistics
from collections.abc import Sequence

from zoo.comparison.clock import Clock
from zoo.comparison.protocol import Protocol
from zoo.comparison.rows import Row, best_of
from zoo.comparison.trials import Trials

MOST_TRIALS = 8
HOPELESS_TRIALS = 2
# Of the time that is left, the most that a baseline's first trial may take.
BASELINE_SHARE = 0.6
SHORTEST_FIT = 2.0
# Where time is short, the first networks get this many seconds and the last ones none, lest all stay untrained.
USEFUL_FIT = 15.0


class Search:
    """A network's trials are judged on the first fold, and its best goes on to the others. A baseline's use all."""

    def __init__(self, models: Sequence[Trials], protocol: Protocol, clock: Clock) -> None:
        self._models, self._protocol, self._clock = models, protocol, clock
        self._networks = [model for model in models if model.is_network]
        self._constant = models[0]

    def with_trials(self, count: int, stops_early: bool = True) -> None:
        for model in self._models:
            self._complete_baseline(model, math.inf)
            while sum(bool(t.fits or t.error) for t in model.trials) < count and model.begin(math.inf, math.inf):
                self._complete_baseline(model, math.inf)
        for model, number in self._ranked_networks():
            while model.missing(number) and not (stops_early and self._is_hopeless(model, number)):
                model.advance(number, math.inf)

    def with_minutes(self) -> None:
        for model in self._models:
            is_constant, until = model is self._constant, BASELINE_SHARE * self._left
            if not any(trial.fits or trial.error for trial in model.trials):
                waiting = sum(not any(t.fits or t.error for t in network.trials) for network in self._networks)
                seconds = max(self._left / (waiting + 2), min(self._left / 3, USEFUL_FIT))
                self._try(model, seconds, math.inf if is_constant else until)
            elif not model.is_network:
                self._complete_baseline(model, math.inf if is_constant else until)
        exhausted = {self._constant}
        while self._left > SHORTEST_FIT:
            if self._advance_a_network():
                continue
            wanting = [model for model in self._models if model not in exhausted and self._deserves_a_trial(model)]
            if not wanting:
                break
            model = min(wanting, key=lambda model: sum(trial.seconds for trial in model.trials))
            if not self._try(model, 1.2 * self._fit_seconds(model, 0), self._left):
                exhausted.add(model)

    @property
    def _left(self) -> float:
        """Less the time that the table, Correct & Smooth and the report will take."""
        spreading = [
            model.trials[0].seconds for model in self._models if model.name == "label-propagation" and model.trials
        ]
        return self._clock.left - 2.5 - 0.04 * self._clock.total - 3 * sum(spreading)

    def _try(self, model: Trials, seconds: float, limit: float) -> bool:
        if model.is_network:
            return self._left > SHORTEST_FIT and model.begin(
                seconds, min(self._left, max(2 * seconds, 5 * SHORTEST_FIT))
            )
        end = self._clock.spent + limit
        began = model.begin(math.inf, limit)
        self._complete_baseline(model, end - self._clock.spent)
        return began

    def _complete_baseline(self, model: Trials, limit: float) -> None:
        end, number = self._clock.spent + limit, len(model.trials) - 1
        while not model.is_network and model.trials and (missing := model.missing(number)):
            # Without its last fit a baseline has no model, so that goes first once the others cannot all be made.
            is_short = (
                model.trials[number].fits and self._fit_seconds(model, number) * len(missing) > end - self._clock.spent
            )
            last = self._protocol.final(self._protocol.runs[0])
            model.advance(number, end - self._clock.spent, last if is_short and last in missing else None)

    def _fit_seconds(self, model: Trials, number: int) -> float:
        """The first fit pays for features and spectra, so it counts only while it is the only one."""
        seconds = list(model.trials[number].fits.values())
        return statistics.median(seconds[1:] or seconds or [math.inf])

    def _leader(self) -> Row:
        return best_of([model.row_of(number) for model in self._models if (number := model.best()) is not None])

    def _ranked_networks(self) -> list[tuple[Trials, int]]:
        """Each network with its best trial, the best on the first fold first."""
        found = [(model, number) for model in self._networks if (number := model.best()) is not None]
        return sorted(found, key=lambda pair: -pair[0].row_of(pair[1]).merit(self._protocol.fits[:1]))

    def _is_hopeless(self, model: Trials, number: int) -> bool:
        """The best network stays if it beats the constant, since an ensemble gains from an unlike member."""
        row = model.row_of(number)
        if model.is_network and model is self._ranked_networks()[0][0] and self._constant.row_of(0).loses_to(row):
            return False
        return row.loses_to(self._leader())

    def _advance_a_network(self) -> bool:
        for model, number in self._ranked_networks():
            if not (missing := model.missing(number)) or self._is_hopeless(model, number):
                continue
            seconds, last = 1.1 * self._fit_seconds(model, number), self._protocol.final(self._protocol.runs[0])
            if seconds * (len(missing) + 0.3) < self._left:
                return model.advance(number, self._left)
            if model.row_of(number) is self._leader() and 1.3 * seconds < self._left:
                return model.advance(number, self._left, last if last in missing else None)
        return False

    def _deserves_a_trial(self, model: Trials) -> bool:
        """If it could be completed in the time that is left."""
        if (number := model.best()) is None or not model.trials[0].fits:
            return False
        most = HOPELESS_TRIALS if self._is_hopeless(model, number) else MOST_TRIALS
        needed = 1.3 * self._fit_seconds(model, number) * len(self._protocol.fits)
        return len(model.trials) < most and needed < self._left
