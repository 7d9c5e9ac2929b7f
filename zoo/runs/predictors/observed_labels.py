"""Predicting with a model that takes known labels as an input, so that no node observes its own."""

from collections.abc import Iterator, Sequence

import numpy as np

from zoo.datasets.dataset import Dataset
from zoo.datasets.splits import Split

# The nodes whose labels are observed are predicted in so many passes, each of which hides its own.
PASSES = 5


def passes(dataset: Dataset, split: Split, items: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the nodes whose labels a pass observes, and the positions in `items` that it predicts.

    The training and the validation part are observed, but no node observes itself.
    """
    observed = np.concatenate([split.train, split.val])
    if dataset.has_context:  # an example is never in its own context
        yield observed, np.arange(len(items))
        return
    pass_of_node = np.full(max(observed.max(initial=0), items.max(initial=0)) + 1, -1)
    pass_of_node[observed] = np.arange(len(observed)) % PASSES
    for number in np.unique(pass_of_node[items]):
        yield observed[pass_of_node[observed] != number], np.flatnonzero(pass_of_node[items] == number)


def in_order(found: Sequence[tuple[np.ndarray, np.ndarray]], width: int) -> np.ndarray:
    """Join what each of the `passes` has found for its positions."""
    if len(found) < 2:
        return found[0][1] if found else np.zeros((0, width))
    positions, values = map(np.concatenate, zip(*found, strict=True))
    return values[np.argsort(positions)]


def observed_by(part: str, split: Split) -> Split:
    """Return the split whose labels are observed when the named part is scored."""
    return split._replace(val=split.val[:0]) if part == "val" else split
