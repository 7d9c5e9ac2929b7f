"""The candidates of a comparison: what each model predicted for held-out items, and how they rank."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from zoo.automl.predictors.loading import Member
from zoo.automl.search.intervals import Estimate, blocks_of, jackknife
from zoo.automl.search.protocol import EvaluationProtocol, Fold, RunKey
from zoo.datasets.tasks.base import Scores, Task
from zoo.datasets.tasks.metrics import selection_score

Predicted = tuple[np.ndarray, np.ndarray]
"""Some nodes or graphs, and the predictions for their labels."""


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
