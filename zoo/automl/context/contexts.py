"""Which edges and labels each example may observe. No other module decides that.

Without time, an example that others may observe gets its features in a pass that hides it, together with a tenth of the
others. With time, an example observes the latest snapshot before it, and the history up to its own time.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from zoo.automl.context.snapshot import Snapshot, snapshot_of
from zoo.datasets.custom.context.dataset import ContextDataset
from zoo.datasets.custom.context.links import MissingLinksDataset, passes_of
from zoo.datasets.tasks.base import is_labelled

# The snapshots hold the first so many edges, with all others of the last one's time. Later edges do not move them.
SNAPSHOT_SIZES = np.concatenate([[0], (32 * 1.25 ** np.arange(90)).astype(np.int64)])


@dataclass(frozen=True, eq=False)
class Context:
    """All that some rows of a dataset may see."""

    dataset: ContextDataset
    snapshot: Snapshot
    labelled: np.ndarray
    """The items whose labels may be read, once they are known."""
    last_time: float = 0.0
    """The time of the snapshot's latest edge."""

    @property
    def label_times(self) -> np.ndarray:
        """When each of those labels became known."""
        dataset = self.dataset
        if dataset.times is None:
            return np.zeros(len(self.labelled))
        return (dataset.times if dataset.known is None else np.maximum(dataset.times, dataset.known))[self.labelled]

    def horizons(self, items: np.ndarray) -> np.ndarray:
        """Return for each item the time before which a label must be known to describe it.

        Unless the data says when labels became known, held-out rows have only the older ones of the training period.
        So a training row goes without those since its snapshot, or a model would learn to count on them.
        """
        dataset = self.dataset
        if dataset.times is None or dataset.observed is None:
            return np.ones(len(items))
        if dataset.known is not None:
            return dataset.times[items]
        return np.where(dataset.observed[items], np.nextafter(self.last_time, np.inf), dataset.times[items])


def contexts(dataset: ContextDataset, rows: np.ndarray) -> Iterator[tuple[Context, np.ndarray]]:
    """Yield each context that some `rows` of the labels have, with the indices of those rows."""
    assert dataset.observed is not None
    items = dataset.item_index[rows]
    if dataset.times is None or dataset.edge_times is None:
        yield from _in_passes(dataset, dataset.observed, items)
        return
    times = np.concatenate([[-np.inf], np.sort(dataset.edge_times)])
    earlier = np.searchsorted(times[1:], dataset.times[items])
    last_times = times[SNAPSHOT_SIZES[np.searchsorted(SNAPSHOT_SIZES, earlier, "right") - 1]]
    labelled = _labelled(dataset, dataset.observed if dataset.known is None else np.ones_like(dataset.observed))
    for last_time in np.unique(last_times):
        snapshot = snapshot_of(dataset, np.flatnonzero(dataset.edge_times <= last_time))
        yield Context(dataset, snapshot, labelled, last_time), np.flatnonzero(last_times == last_time)


def empty_context(dataset: ContextDataset) -> Context:
    """Return a context without edges and labels, for counting the feature columns."""
    nothing = np.zeros(0, np.int64)
    return Context(dataset.observing(nothing), Snapshot(dataset.graphs, nothing, dataset.directed), nothing)


def _in_passes(
    dataset: ContextDataset, observed: np.ndarray, items: np.ndarray
) -> Iterator[tuple[Context, np.ndarray]]:
    assert dataset.groups is not None
    passes = passes_of(dataset.groups)
    own = np.where(np.isin(dataset.groups[items], dataset.groups[observed]), passes[items], -1)
    for number in np.unique(own):
        is_seen = observed & (passes != number)
        edges = _seen_edges(dataset, is_seen)
        yield Context(dataset, snapshot_of(dataset, edges), _labelled(dataset, is_seen)), np.flatnonzero(own == number)


def _seen_edges(dataset: ContextDataset, is_seen: np.ndarray) -> np.ndarray:
    """List the edges of a pass: all but the links that it hides."""
    return dataset.visible_edges(is_seen) if isinstance(dataset, MissingLinksDataset) else dataset.items


def _labelled(dataset: ContextDataset, is_usable: np.ndarray) -> np.ndarray:
    if isinstance(dataset, MissingLinksDataset):
        return np.zeros(0, np.int64)
    return np.flatnonzero(is_usable & is_labelled(dataset.labels))
