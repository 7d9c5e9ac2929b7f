"""The candidates of a comparison: their held-out predictions, their scores with intervals, and how they rank."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from zoo.automl.predictors.loading import Member
from zoo.automl.search.protocol import EvaluationProtocol, Fold, RunKey
from zoo.datasets.dataset import Dataset
from zoo.datasets.tasks.base import Scores, Task
from zoo.datasets.tasks.metrics import CONFIDENCE, bounded_margin, selection_score, student_margin

Predicted = tuple[np.ndarray, np.ndarray]
"""Some nodes or graphs, and the predictions for their labels."""
BLOCKS = 20


class Estimate(NamedTuple):
    mean: float
    samples: np.ndarray
    """Their spread gives the standard error. They are the splits' scores, or the jackknife's pseudo-values."""
    items: int | None = None
    """For a score between 0 and 1, the number of items that it rests on."""

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's interval, if there are enough samples for one. That of a bounded score never has a width of 0."""
        margin = student_margin(self.samples)
        if margin is None or np.isnan(self.mean):
            return None
        if self.items is None:
            return self.mean - margin, self.mean + margin
        margin = bounded_margin(margin, self.mean, self.items)
        return max(self.mean - margin, 0), min(self.mean + margin, 1)

    def differs_from(self, other: "Estimate", tries: int = 1) -> bool:
        """Make a paired t-test, with Bonferroni's correction for `tries`. Both must be of the same items or splits."""
        margin = student_margin(self.samples - other.samples, 1 - (1 - CONFIDENCE) / tries)
        return margin is not None and abs(self.mean - other.mean) > margin + 1e-12


@dataclass(eq=False)
class Candidate:
    """One trial of a model, or a combination of such trials."""

    model: str
    protocol: EvaluationProtocol
    status: Literal["finished", "stopped", "failed"] = "finished"
    note: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    trials: int = 0
    seconds: float = 0.0
    combined_seconds: float = 0.0
    """The time that the candidates took which it is made of."""
    parameters: int | None = None
    is_network: bool = False
    spreads_labels: bool = False
    """Whether it can predict only for the graph that it was fitted on."""
    reads_edges: bool = True
    first_fits: dict[Path, float] = field(default_factory=dict)
    """The files of its models of the first fold, with their weights."""
    val: dict[Fold, np.ndarray] = field(default_factory=dict)
    """Each fold's predictions for the items that it held out."""
    test: dict[RunKey, np.ndarray] = field(default_factory=dict)
    member: Member | None = None
    """Where its model of the first run is stored."""
    _known: dict[Any, Any] = field(default_factory=dict)

    def held_out(self, run: RunKey, folds: Sequence[Fold] | None = None) -> Predicted:
        """Join the predictions of a run's `folds`, by default of all that it has."""
        own = [fold for fold in folds or self.val if fold.run == run]
        items = np.concatenate([self.protocol.parts(fold).val for fold in own])
        return items, np.concatenate([self.val[fold] for fold in own])

    def tested(self, run: RunKey) -> Predicted:
        return self.protocol.dataset.split(run.split).test, self.test[run]

    def fitted_task(self, run: RunKey) -> Task:
        """Return the task by which a run is tested, with its choice of a class fitted to the held-out predictions."""
        dataset, (items, predictions) = self.protocol.dataset, self.held_out(run)
        return dataset.task.fitted_to(predictions, dataset.labels_of(items))

    def score(self, items: np.ndarray, predictions: np.ndarray, task: Task | None = None) -> Scores:
        dataset = self.protocol.dataset
        return (task or dataset.task).score_predictions(predictions, dataset.labels_of(items))

    def validation(self, folds: Sequence[Fold] | None = None, metric: str | None = None) -> Estimate:
        """Estimate the score on `folds`, by default on all that it has, and by default in the metric that chooses."""
        key = tuple(folds or self.val), metric or self.protocol.dataset.task.selection_metric
        if key not in self._known:
            self._known[key] = self._estimate(self._by_run(key[0]), key[1], {})
        return self._known[key]

    def testing(self) -> Estimate:
        tasks = {run: self.fitted_task(run) for run in self.test}
        return self._estimate({run: self.tested(run) for run in self.test}, self.protocol.dataset.metric, tasks)

    def selection_score(self, folds: Sequence[Fold] | None = None) -> float:
        """Return the validation score, with higher for better. Where it is undefined, the squared error decides."""
        key = tuple(folds or self.val)
        if key not in self._known:
            self._known[key] = float(np.mean([self._selection_score(*run) for run in self._by_run(key).values()]))
        return self._known[key]

    def folds_shared_with(self, other: "Candidate") -> list[Fold]:
        return [fold for fold in self.val if fold in other.val]

    def loses_to(self, other: "Candidate", tries: int = 1) -> bool:
        """Tell whether it is worse beyond the noise, on the folds that both have, than the best of `tries`."""
        folds = self.folds_shared_with(other)
        is_behind = self.selection_score(folds) < other.selection_score(folds)
        return is_behind and self.validation(folds).differs_from(other.validation(folds), tries)

    def _by_run(self, folds: Sequence[Fold]) -> dict[RunKey, Predicted]:
        return {run: self.held_out(run, folds) for run in dict.fromkeys(fold.run for fold in folds)}

    def _selection_score(self, items: np.ndarray, predictions: np.ndarray) -> float:
        dataset = self.protocol.dataset
        score = selection_score(dataset.metric, self.score(items, predictions))
        if score is None:
            return -np.nanmean(np.square(predictions - dataset.task.truth(dataset.labels_of(items))))
        return score

    def _estimate(self, runs: dict[RunKey, Predicted], metric: str, tasks: dict[RunKey, Task]) -> Estimate:
        """Estimate a score over the splits if there are several, and else over the items. `tasks` are fitted ones."""
        dataset = self.protocol.dataset
        splits = dict.fromkeys(run.split for run in runs)
        items = next(iter(runs.values()))[0]
        count = dataset.task.effective_size(metric, dataset.labels_of(items))
        if len(splits) > 1:
            by_split = [
                [self.score(*runs[run], tasks.get(run)).get(metric) for run in runs if run.split == split]
                for split in splits
            ]
            samples = np.array([np.array(scores, float).mean() for scores in by_split])
            return Estimate(samples.mean(), samples, count and count * len(splits))
        complete = [(tasks.get(run, dataset.task), runs[run][1]) for run in runs if len(runs[run][0]) == len(items)]
        return jackknife(metric, complete, dataset.labels_of(items), blocks_of(dataset, items))._replace(items=count)


def best_of(candidates: Sequence[Candidate]) -> Candidate:
    """Choose by validation alone, and the first among equals. One that lacks folds must win on those that it has."""
    usable = [candidate for candidate in candidates if candidate.val and candidate.member]
    best, *others = sorted(usable, key=lambda candidate: -len(candidate.val))
    for other in others:
        if other.selection_score() > best.selection_score(other.folds_shared_with(best)) + 1e-12:
            best = other
    return best


def blocks_of(dataset: Dataset, items: np.ndarray) -> np.ndarray:
    """Assign each label of these nodes or graphs a block of the jackknife. A graph or a group stays in one block."""
    return dataset.assign_folds(dataset.label_rows(items), BLOCKS, np.random.default_rng(0))


def jackknife(metric: str, runs: Sequence[tuple[Task, np.ndarray]], labels: np.ndarray, blocks: np.ndarray) -> Estimate:
    """Estimate the mean score of several runs' predictions for the same items, leaving out one block at a time."""
    from sklearn import config_context

    def score(kept: np.ndarray | slice) -> float:
        scores = [task.score_predictions(predictions[kept], labels[kept]).get(metric) for task, predictions in runs]
        return np.array(scores, float).mean()

    with config_context(assume_finite=True, skip_parameter_validation=True):
        whole = score(slice(None))
        without_each = np.array([score(blocks != block) for block in np.unique(blocks)])
    count = len(without_each)
    return Estimate(whole, count * whole - (count - 1) * without_each)
