"""A row of a comparison: what one model predicted, and its scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from zoo.comparison.intervals import Estimate, blocks_of, jackknife, scores_of
from zoo.comparison.protocol import Fit, Protocol, Run


class Member(BaseModel):
    """A stored model: a network or a baseline in `file`, or a weighted mean of `parts`, or a step after one part."""

    kind: str
    file: str = ""
    weight: float = 1.0
    parts: list["Member"] = []


@dataclass(eq=False)
class Row:
    model: str
    protocol: Protocol
    status: Literal["finished", "stopped", "failed"] = "finished"
    note: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    trials: int = 0
    seconds: float = 0.0
    parameters: int | None = None
    val: dict[Fit, np.ndarray] = field(default_factory=dict)
    """Each fold's expected values for its held-out rows."""
    test: dict[Run, np.ndarray] = field(default_factory=dict)
    member: Member | None = None
    """What predicts, in the first run."""
    _estimates: dict[Any, Estimate] = field(default_factory=dict)

    def held_out(self, run: Run, fits: Sequence[Fit] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The nodes or graphs that a run's folds held out, and the expected values for their labels."""
        own = [fit for fit in fits or self.val if fit.run == run]
        return np.concatenate([self.protocol.parts(fit).val for fit in own]), np.concatenate([self.val[f] for f in own])

    def tested(self, run: Run) -> tuple[np.ndarray, np.ndarray]:
        return self.protocol.dataset.split(run.split).test, self.test[run]

    def score(self, ids: np.ndarray, expected: np.ndarray) -> dict[str, float | None]:
        dataset = self.protocol.dataset
        return scores_of(dataset.task, expected, dataset.labels[dataset.label_rows(ids)])

    def validation(self, fits: Sequence[Fit] | None = None, metric: str | None = None) -> Estimate:
        """On these `fits`, by default all that it has, and by default in the metric that chooses."""
        fits, metric = tuple(fits or self.val), metric or self.protocol.dataset.task.selection_metric
        if (fits, metric) not in self._estimates:
            found = {run: self.held_out(run, fits) for run in dict.fromkeys(fit.run for fit in fits)}
            self._estimates[fits, metric] = self._estimate(found, metric)
        return self._estimates[fits, metric]

    def testing(self) -> Estimate:
        return self._estimate({run: self.tested(run) for run in self.test}, self.protocol.dataset.metric)

    def merit(self, fits: Sequence[Fit] | None = None) -> float:
        """The validation score, with higher for better. Where the metric is undefined, the squared error decides."""
        dataset, fits, merits = self.protocol.dataset, tuple(fits or self.val), []
        for run in dict.fromkeys(fit.run for fit in fits):
            ids, expected = self.held_out(run, fits)
            if (score := self.score(ids, expected).get(dataset.task.selection_metric)) is None:
                merits.append(
                    -np.nanmean(np.square(expected - dataset.task.truth(dataset.labels[dataset.label_rows(ids)])))
                )
            else:
                merits.append(-score if dataset.task.lower_is_better else score)
        return float(np.mean(merits))

    def loses_to(self, other: "Row") -> bool:
        """Beyond the noise, on the folds that both have."""
        fits = [fit for fit in self.val if fit in other.val]
        return self.merit(fits) < other.merit(fits) and self.validation(fits).differs_from(other.validation(fits))

    def _estimate(self, runs: dict[Run, tuple[np.ndarray, np.ndarray]], metric: str) -> Estimate:
        """Over the splits if there are several, and else over the items."""
        dataset = self.protocol.dataset
        if len(splits := dict.fromkeys(run.split for run in runs)) > 1:
            each = [[self.score(*runs[run]).get(metric) for run in runs if run.split == split] for split in splits]
            samples = np.array([np.array(scores, float).mean() for scores in each])
            return Estimate(samples.mean(), samples)
        ids = next(iter(runs.values()))[0]
        whole = [expected for own, expected in runs.values() if len(own) == len(ids)]
        return jackknife(dataset.task, metric, whole, dataset.labels[dataset.label_rows(ids)], blocks_of(dataset, ids))


def best_of(rows: Sequence[Row]) -> Row:
    """By validation alone; the first among equals. A row that lacks folds must win on those that it has."""
    best, *others = sorted((row for row in rows if row.val and row.member), key=lambda row: -len(row.val))
    for row in others:
        if row.merit() > best.merit([fit for fit in row.val if fit in best.val]) + 1e-12:
            best = row
    return best
