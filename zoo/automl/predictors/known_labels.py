"""The labels that a model observes when it predicts: those that it was fitted with, and those that the data adds."""

import numpy as np

from zoo.datasets.custom.context.dataset import ContextDataset
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.splits import TEST, Split, parts_of
from zoo.datasets.tasks.base import is_labelled
from zoo.runs.predictors.card import Card
from zoo.utils.cache import hashes_of
from zoo.utils.console import counted, note, warn
from zoo.utils.errors import ZooError


def check_history(card: Card, problem: CustomProblem) -> None:
    """Refuse rows in time that come without the earlier rows which describe them."""
    dataset, rows = problem.dataset, card.seen
    if (
        not isinstance(dataset, ContextDataset)
        or dataset.times is None
        or rows is None
        or not problem.custom_options.history
    ):
        return
    times = dataset.times[dataset.is_predicted & np.isfinite(dataset.times)]
    if not len(times):
        return
    if rows.period is None:  # an earlier release did not record it
        is_missing = (rows.parts_in(problem, card.encoder.transform(problem)) < 0).all() and not (
            dataset.task.finds_links or is_labelled(dataset.labels).any()
        )
    else:
        has_few_old = (times <= rows.period[-1]).sum() < len(rows.ids) / 2 and np.median(times) > rows.period[-1]
        is_missing = times.min() > rows.period[0] or has_few_old
    if is_missing:
        raise ZooError(
            "This model describes a row by the rows before it, and this data lacks earlier rows that it was trained "
            "on. Give the old rows with the new ones. If there are no earlier ones, give --set data.history=false."
        )


def with_stored_labels(
    card: Card, problem: CustomProblem, split: Split, reads_labels: bool
) -> tuple[CustomProblem, Split]:
    """Fill in the labels that a model holds and the data lacks, and add their nodes to the parts that they had.

    Those parts come in the stored order, so that neither ids nor the rows' order decide a node's pass.
    """
    rows, dataset = card.seen, problem.dataset
    if rows is None or not reads_labels or dataset.item_name == "graph" or dataset.task.finds_links:
        return problem, split
    positions = rows.positions_in(problem, card.encoder.transform(problem))
    held = dataset.labels[:0] if rows.labels is None else rows.labels
    stored = np.flatnonzero((positions >= 0) & (positions < len(held)))
    labels = dataset.labels.astype(np.result_type(dataset.labels, held))
    is_missing = labels[stored] < 0 if labels.ndim == 1 else np.isnan(labels[stored])
    labels[stored] = np.where(is_missing, held[positions[stored]], labels[stored])
    parts = parts_of(split, len(positions))
    added = stored[(parts[stored] < 0) & is_labelled(labels[stored])]
    parts[added] = rows.parts[positions[added]]
    ties = dataset.items if dataset.has_context else hashes_of(problem.keys)  # a context has no passes
    order = np.lexsort((ties, np.where(positions < 0, len(rows.ids), positions)))
    train, val = (order[parts[order] == part] for part in range(TEST))
    split = Split(train, val, split.test)
    _say_how_many(len(split.train) + len(split.val), int((is_labelled(held) if len(held) else rows.parts < TEST).sum()))
    return problem.with_dataset(labels=labels), split


def _say_how_many(observed: int, in_training: int) -> None:
    if not observed:
        warn(
            "No row of this graph has a known label, so the model goes by the features and the edges alone. Its "
            "scores and intervals were measured with the neighbours' labels, and do not hold here. Give the labels "
            "that you know in the label column."
        )
    elif observed != in_training:
        note(f"The model reads {counted(observed, 'known label')}. It was scored with {in_training:,}.")
