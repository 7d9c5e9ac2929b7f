"""Giving a problem's task the user's own loss and metric."""

from dataclasses import replace

import numpy as np
import torch

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset
from zoo.datasets.problem import Problem
from zoo.datasets.tasks.own import OwnMetric
from zoo.recipes.own_code import OwnCode


def with_own_code(problem: Problem, code: OwnCode) -> Problem:
    if not code.deciding:
        return problem
    metric = None if code.metric is None else _own_metric(code, problem.dataset)
    return problem.with_dataset(task=replace(problem.dataset.task, own_loss=code.loss, own_metric=metric))


def _own_metric(code: OwnCode, dataset: Dataset) -> OwnMetric:
    """Unless the metric says whether higher is better, compare its scores of right and of wrong answers."""
    assert code.metric is not None
    if dataset.ranks:
        raise ZooError("This dataset ranks links or configurations, and keeps its own metric. Leave out metric.")
    task, name = dataset.task, code.names["metric"]
    metric = OwnMetric(f"own-{name}" if name in ("loss", task.metric) else name, code.metric)
    if (said := getattr(code.metric, "higher_is_better", None)) is not None:
        return metric._replace(higher_is_better=bool(said))
    labels = dataset.labels_of(dataset.splits[0].val)
    truth = np.nan_to_num(task.truth(labels))
    answers: tuple[np.ndarray, ...] = (
        truth,
        np.random.default_rng(0).permutation(truth),
        np.tile(truth.mean(0), (len(truth), 1)),
    )
    if task.kind != "regression":
        answers = tuple(0.01 + 0.98 * answer for answer in answers)
    logits = (
        task.outputs_for(answer) if task.kind != "links" else torch.from_numpy(answer).logit() for answer in answers
    )
    right, *wrong = (metric(*task.for_own_code(found.float(), dataset.as_tensor(labels))) for found in logits)
    signs = {np.sign(right - score) for score in wrong if right is not None and score is not None} - {0}
    if len(signs) != 1:
        raise ZooError(f"It is unclear whether a higher {name} is better. Set {name}.higher_is_better = True or False.")
    return metric._replace(higher_is_better=signs == {1})
