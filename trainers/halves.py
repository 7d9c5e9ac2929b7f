"""A validation score that the choice of the epoch does not flatter.

The best of many epochs is partly the luckiest. So each half of the validation part picks an epoch too, and is scored
with the weights that the other half has picked.
"""

import numpy as np
import pandas as pd

from zoo.datasets.dataset import Dataset

HALVES = ("val-first-half", "val-second-half")


def halves_of(dataset: Dataset, val: np.ndarray) -> dict[str, np.ndarray]:
    """Divide a validation part, with each class in both halves and each group in one. One item has no halves."""
    groups = val if dataset.groups is None else dataset.groups[val]
    labels = dataset.labels_of(val)
    has_classes = labels.shape == val.shape
    order = np.argsort(labels, kind="stable") if has_classes else np.arange(len(val))
    is_first = np.empty(len(val), bool)
    is_first[order] = pd.factorize(groups[order])[0] % 2 == 0
    if is_first.all():  # one group
        is_first[order[1::2]] = False
    return {} if is_first.all() else dict(zip(HALVES, (val[is_first], val[~is_first]), strict=True))
