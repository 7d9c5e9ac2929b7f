"""The labels that a model is shown when it predicts: those that it was fitted with, and those that the data adds."""

from collections.abc import Iterator, Sequence

import numpy as np

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset, Split
from zoo.datasets.own.splitters import TEST, parts_of
from zoo.datasets.problem import Problem
from zoo.datasets.rows.dataset import RowDataset
from zoo.datasets.tasks.base import is_labelled
from zoo.predictors.card import Card
from zoo.storage.cache import hashes_of
from zoo.system.console import counted, note, warn

# The nodes whose labels are shown are predicted in so many passes, each of which hides its own.
PASSES = 5


def passes(dataset: Dataset, split: Split, items: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the nodes whose labels a pass shows, and the places in `items` that it predicts.

    The training and the validation part are shown, but no node to itself.
    """
    shown = np.concatenate([split.train, split.val])
    if isinstance(dataset, RowDataset):  # whose views hide each row from itself
        yield shown, np.arange(len(items))
        return
    pass_of_node = np.full(max(shown.max(initial=0), items.max(initial=0)) + 1, -1)
    pass_of_node[shown] = np.arange(len(shown)) % PASSES
    for number in np.unique(pass_of_node[items]):
        yield shown[pass_of_node[shown] != number], np.flatnonzero(pass_of_node[items] == number)


def in_order(found: Sequence[tuple[np.ndarray, np.ndarray]], width: int) -> np.ndarray:
    """Join what each of the `passes` has found for its places."""
    if len(found) < 2:
        return found[0][1] if found else np.zeros((0, width))
    places, values = map(np.concatenate, zip(*found, strict=True))
    return values[np.argsort(places)]


def shown_to(part: str, split: Split) -> Split:
    """Return the split whose labels are shown when the named part is scored."""
    return split._replace(val=split.val[:0]) if part == "val" else split


def check_history(card: Card, problem: Problem) -> None:
    """Refuse rows in time that come without the earlier rows which describe them."""
    dataset, rows = problem.dataset, card.rows
    if not isinstance(dataset, RowDataset) or dataset.times is None or rows is None or not problem.own_options.history:
        return
    times = dataset.times[dataset.is_predicted & np.isfinite(dataset.times)]
    if not len(times):
        return
    if rows.period is None:  # an earlier release did not record it
        is_missing = (rows.parts_in(problem, card.encoder.transform(problem)) < 0).all() and not (
            dataset.task.kind == "links" or is_labelled(dataset.labels).any()
        )
    else:
        has_few_old = (times <= rows.period[-1]).sum() < len(rows.ids) / 2 and np.median(times) > rows.period[-1]
        is_missing = times.min() > rows.period[0] or has_few_old
    if is_missing:
        raise ZooError(
            "This model describes a row by the rows before it, and this data lacks earlier rows that it was trained "
            "on. Give the old rows with the new ones. If there are no earlier ones, give --set data.history=false."
        )


def with_stored_labels(card: Card, problem: Problem, split: Split, reads_labels: bool) -> tuple[Problem, Split]:
    """Fill in the labels that a model holds and the data lacks, and add their nodes to the parts that they had.

    Those parts come in the stored order, so that neither ids nor the rows' order decide a node's pass.
    """
    rows, dataset = card.rows, problem.dataset
    if rows is None or not reads_labels or dataset.item_name == "graph" or dataset.task.kind == "links":
        return problem, split
    places = rows.places_in(problem, card.encoder.transform(problem))
    held = dataset.labels[:0] if rows.labels is None else rows.labels
    stored = np.flatnonzero((places >= 0) & (places < len(held)))
    labels = dataset.labels.astype(np.result_type(dataset.labels, held))
    is_missing = labels[stored] < 0 if labels.ndim == 1 else np.isnan(labels[stored])
    labels[stored] = np.where(is_missing, held[places[stored]], labels[stored])
    parts = parts_of(split, len(places))
    added = stored[(parts[stored] < 0) & is_labelled(labels[stored])]
    parts[added] = rows.parts[places[added]]
    order = np.lexsort((hashes_of(problem.keys), np.where(places < 0, len(rows.ids), places)))
    train, val = (order[parts[order] == part] for part in range(TEST))
    split = Split(train, val, split.test)
    _say_how_many(len(split.train) + len(split.val), int((is_labelled(held) if len(held) else rows.parts < TEST).sum()))
    return problem.with_dataset(labels=labels), split


def _say_how_many(shown: int, in_training: int) -> None:
    if not shown:
        warn(
            "No row of this graph has a known label, so the model goes by the features and the edges alone. Its "
            "scores and intervals were measured with the neighbours' labels, and do not hold here. Give the labels "
            "that you know in the label column."
        )
    elif shown != in_training:
        note(f"The model reads {counted(shown, 'known label')}. It was scored with {in_training:,}.")
