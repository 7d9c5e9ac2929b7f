"""What would make a score on a user's data mislead: a part that cannot be scored, a rare class, a leak."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset
from zoo.datasets.tasks.classification import Classification
from zoo.datasets.tasks.multilabel import MultiLabel
from zoo.system.console import listed

PARTS = ("training", "validation", "test")
# A class is rare below this share of an equal share.
RARE = 0.2
# A column copies the label if it leaves at most this share of the constant answer's errors.
COPY_ERRORS = 0.02
COPY_CORRELATION = 0.9995
FEWEST_FOR_LEAKS, MOST_FOR_LEAKS = 15, 2000


def _targets(dataset: Dataset, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Each target's labels, with NaN for none."""
    if labels.ndim == 1:
        return {"the label": np.where(labels >= 0, labels, np.nan)}
    names = dataset.task.names or [f"target {index}" for index in range(labels.shape[1])]
    return dict(zip(names if labels.shape[1] > 1 else ["the label"], labels.T, strict=True))


def part_warnings(dataset: Dataset, number: int) -> Iterator[str]:
    """Of split `number`. Training labels that are all alike are refused."""
    task = dataset.task
    for part, ids in zip(PARTS, dataset.splits[number], strict=True):
        targets = _targets(dataset, dataset.labels[dataset.label_rows(ids)])
        values = {name: np.unique(column[~np.isnan(column)]) for name, column in targets.items()}
        if not (alike := [name for name, distinct in values.items() if len(distinct) < 2]) or not len(ids):
            continue
        what = f"one {'value' if task.kind == 'regression' else 'class'}"
        if len(alike) < len(values):
            yield f"The {part} part has only {what} of {listed(alike)}, so the score there says nothing of that target."
            continue
        if isinstance(task, Classification) and len(found := values["the label"]):
            what += f", {task.class_names[int(found[0])]}"
        if part == "training":
            raise ZooError(
                f"The training part has only {what}, so there is nothing to learn. Check the labels and the split."
            )
        if task.metric in ("roc-auc", "ap", "r2"):
            result = f"it has no {task.metric.upper().replace('-', ' ')}" + ", and the loss picks the epoch" * (
                part == "validation"
            )
        else:
            result = "a constant answer is perfect there" + ", which misleads the choice of the epoch" * (
                part == "validation"
            )
        yield f"The {part} part has only {what}, so {result}."


def class_warnings(dataset: Dataset) -> Iterator[str]:
    task, labels = dataset.task, dataset.labels[dataset.label_rows(dataset.splits[0].train)]
    if isinstance(task, Classification):
        counts = np.bincount(labels[labels >= 0], minlength=task.out_dim)
        rare = [
            f"{name} ({count:,})"
            for name, count in zip(task.class_names, counts, strict=True)
            if 0 < count < RARE * counts.mean()
        ]
        advice = " Accuracy hardly sees them; --set data.metric=balanced-accuracy does." * (task.metric == "accuracy")
        if rare:
            yield f"Rare classes, among {counts.sum():,} training labels: {listed(rare)}.{advice}"
    elif isinstance(task, MultiLabel):
        fewer = {
            name: min((column == 0).sum(), (column == 1).sum()) for name, column in _targets(dataset, labels).items()
        }
        if rare := [f"{name} ({count})" for name, count in fewer.items() if 0 < count < 5]:
            yield f"Rare labels, with few training examples of one answer: {listed(rare)}."


def leak_warnings(dataset: Dataset, names: Sequence[str], remedy: str) -> Iterator[str]:
    """Node features that copy a label, as the training rows show. `names` has one for each feature."""
    graphs, train = dataset.graphs, dataset.splits[0].train
    if dataset.task.level == "graph":  # a copy would be the same on all of a graph's nodes
        rows = train[graphs.sizes[train] > 0]
        nodes = graphs.node_starts[rows]
    else:
        nodes = rows = dataset.label_rows(train)
    every = slice(None, None, -(-len(rows) // MOST_FOR_LEAKS) or 1)
    features = dataset.node_values[nodes[every]]
    for target, labels in _targets(dataset, dataset.labels[rows[every]]).items():
        if (known := ~np.isnan(labels)).sum() < FEWEST_FOR_LEAKS or np.ptp(labels[known]) == 0:
            continue
        if dataset.task.kind == "regression":
            ranks = pd.DataFrame(features[known]).rank()
            copies = (
                ranks.loc[:, ranks.nunique() > 1].corrwith(pd.Series(labels[known]).rank()).abs() >= COPY_CORRELATION
            )
            found = list(copies.index[copies])
        else:
            found = [index for index, column in enumerate(features[known].T) if _decides(column, labels[known])]
        for index in found[:5]:
            finding = f"The feature {names[index]} copies {target}, so the score may say nothing of new data."
            yield f"{finding} {remedy.format(names[index])}"


def _decides(column: np.ndarray, labels: np.ndarray) -> bool:
    """Whether each of a few values goes with one class."""
    (codes, values), (classes, names) = pd.factorize(column), pd.factorize(labels)
    if len(values) > max(len(names), len(column) / 5) or (codes < 0).any():
        return False
    counts = np.bincount(codes * len(names) + classes, minlength=len(values) * len(names)).reshape(len(values), -1)
    return len(column) - counts.max(1).sum() <= COPY_ERRORS * (len(column) - counts.sum(0).max())
