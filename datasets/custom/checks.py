"""What would make a score on a user's data mislead: a part that cannot be scored, or a rare class."""

from collections.abc import Iterator

import numpy as np

from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.custom.splitters import PART_NAMES
from zoo.datasets.dataset import Dataset
from zoo.datasets.problem import encode
from zoo.datasets.tasks.classification import MultiLabel
from zoo.utils.console import listed
from zoo.utils.errors import ZooError

# A class is rare below this share of an equal share.
RARE = 0.2


def check_training_data(problem: CustomProblem) -> None:
    """Add the warnings about data to train on to its diagnostics, and refuse data from which nothing can be learned."""
    dataset = encode(problem)[1]
    check_parts(dataset)
    for warning in _rare_classes(dataset):
        dataset.diagnostics.warn(warning)


def check_parts(dataset: Dataset) -> None:
    """Warn of parts whose labels are all alike, and refuse such a training part."""
    for number, split in enumerate(() if dataset.task.finds_links else dataset.splits):
        prefix = f"Split {number}: " if len(dataset.splits) > 1 else ""
        for part, items in zip(PART_NAMES, split, strict=True):
            if len(items) and (warning := _uniform_labels(dataset, part, items)):
                dataset.diagnostics.warn(prefix + warning)


def labels_by_target(dataset: Dataset, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Return each target's labels under its name, with NaN for none."""
    if labels.ndim == 1:
        return {"the label": np.where(labels >= 0, labels, np.nan)}
    if labels.shape[1] == 1:
        return {"the label": labels[:, 0]}
    names = dataset.task.names or [f"target {index}" for index in range(labels.shape[1])]
    return dict(zip(names, labels.T, strict=True))


def _uniform_labels(dataset: Dataset, part: str, items: np.ndarray) -> str | None:
    task = dataset.task
    targets = labels_by_target(dataset, dataset.labels_of(items))
    values = {name: np.unique(labels[~np.isnan(labels)]) for name, labels in targets.items()}
    uniform = [name for name, distinct in values.items() if len(distinct) < 2]
    if not uniform:
        return None
    what = "one value" if task.is_continuous else "one class"
    if len(uniform) < len(values):
        return f"The {part} part has only {what} of {listed(uniform)}, so the score there says nothing of that target."
    if task.has_classes and len(values["the label"]):
        what += f", {task.class_names[int(values['the label'][0])]}"
    if part == "training":
        raise ZooError(
            f"The training part has only {what}, so there is nothing to learn. Check the labels and the split."
        )
    if task.metric in ("roc-auc", "ap", "r2"):
        effect = f"it has no {task.metric.upper().replace('-', ' ')}"
        effect_on_epoch = "and the loss picks the epoch"
    else:
        effect = "a constant answer is perfect there"
        effect_on_epoch = "which misleads the choice of the epoch"
    if part == "validation":
        effect += f", {effect_on_epoch}"
    return f"The {part} part has only {what}, so {effect}."


def _rare_classes(dataset: Dataset) -> Iterator[str]:
    task = dataset.task
    labels = dataset.labels_of(dataset.splits[0].train)
    if task.has_classes:
        counts = np.bincount(labels[labels >= 0], minlength=task.out_dim)
        is_rare = (counts > 0) & (counts < RARE * counts.mean())
        rare = [f"{task.class_names[number]} ({counts[number]:,})" for number in np.flatnonzero(is_rare)]
        if rare and task.metric == "accuracy":
            hint = "Accuracy hardly sees them; --set data.metric=ap or balanced-accuracy does."
            yield f"Rare classes, among {counts.sum():,} training labels: {listed(rare)}. {hint}"
    elif isinstance(task, MultiLabel):
        targets = labels_by_target(dataset, labels)
        fewest = {name: min((column == 0).sum(), (column == 1).sum()) for name, column in targets.items()}
        if rare := [f"{name} ({count})" for name, count in fewest.items() if 0 < count < 5]:
            yield f"Rare labels, with few training examples of one answer: {listed(rare)}."
