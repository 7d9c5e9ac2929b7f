"""Dividing items into training, validation and test parts. Parts are numbered 0, 1 and 2, and −1 is none."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.splits import TEST, TRAIN, VAL, Split, assign_groups, part_words, parts_of, scaffold_parts, split_of
from zoo.utils.cache import hashes_of
from zoo.utils.errors import ZooError

PART_NAMES = ("training", "validation", "test")
SHARES = (0.6, 0.2, 0.2)
# Each held-out link is missing from the graph that describes the others.
LINK_SHARES = (0.8, 0.1, 0.1)


def make_splits(problem: CustomProblem) -> tuple[Split, ...]:
    """Return the splits that the data brings, or else those that its settings ask for."""
    options, dataset = problem.custom_options, problem.dataset
    if dataset.splits:
        if options.folds or options.split_by == "scaffold":
            unused = "folds" if options.folds else "split_by"
            raise ZooError(f"The data brings its split, so data.{unused} needs --column ignore=split.")
        return dataset.splits
    strata = problem.strata
    if is_chronological(problem):
        return _chronological_splits(problem)
    groups = dataset.groups if options.group or options.split_by != "random" else None
    if dataset.task.level == "edge" and not (options.group or options.folds):
        assert dataset.groups is not None
        return (split_of(random_parts(dataset.groups, strata, options.seed, _shares(problem))),)
    if options.folds:
        folds = grouped_parts(problem.keys if groups is None else groups, strata, [1] * options.folds, options.seed)
        return rotate_folds(folds)
    if groups is None:
        parts = random_parts(problem.keys, strata, options.seed)
    elif options.split_by == "scaffold":
        parts = np.where(strata >= 0, scaffold_parts(groups), -1)
    else:
        parts = grouped_parts(groups, strata, SHARES, options.seed)
    return (split_of(parts),)


def is_chronological(problem: CustomProblem) -> bool:
    """Tell whether a drawn split goes by the time, which it does unless the settings name another way."""
    options = problem.custom_options
    return problem.dataset.times is not None and not options.group and options.split_by == "auto"


def _chronological_splits(problem: CustomProblem) -> tuple[Split, ...]:
    """Make periods that keep equal times together. Each fold tests on one, after validating on the one before."""
    dataset, options, has_label = problem.dataset, problem.custom_options, problem.strata >= 0
    assert dataset.times is not None
    if np.isnan(dataset.times[has_label]).any():
        raise ZooError(
            f"Some labelled rows have no {options.time}. Fill it in, or give --column ignore={options.time}."
        )
    shares = np.full(options.folds + 2, 1 / (options.folds + 2)) if options.folds else SHARES
    positions = (pd.Series(dataset.times[has_label]).rank().to_numpy() - 0.5) / has_label.sum()
    periods = np.full(len(has_label), -1)
    periods[has_label] = np.searchsorted(np.cumsum(shares[:-1]), positions)
    if len(np.unique(periods[has_label])) < len(shares):
        raise ZooError(
            f"The column {options.time} has too few distinct times for {len(shares)} periods of their usual sizes. "
            f"Give the parts in a column split, or --column ignore={options.time}."
        )
    folds = range(len(shares) - 2)
    return tuple(
        split_of(np.where((periods < 0) | (periods > first + TEST), -1, (periods - first).clip(0))) for first in folds
    )


def _shares(problem: CustomProblem) -> tuple[float, ...]:
    return LINK_SHARES if problem.dataset.task.finds_links else SHARES


def with_splits(problem: CustomProblem) -> CustomProblem:
    """Give training data its splits. Where they have no validation part, one is drawn from the training part."""
    splits = make_splits(problem)
    has_given_split = bool(problem.dataset.splits)
    has_given_validation = has_given_split and all(len(split.val) for split in splits)
    # Neither a later period nor the negatives of a link can be dealt into a comparison's folds.
    has_given_validation |= is_chronological(problem) or problem.dataset.task.finds_links
    splits = tuple(split if len(split.val) else _with_validation(problem, split) for split in splits)
    problem = problem.with_dataset(splits=splits, official_validation=has_given_validation)
    return replace(problem, has_drawn_split=not has_given_split)


def _with_validation(problem: CustomProblem, split: Split) -> Split:
    dataset, train = problem.dataset, split.train
    groups = problem.keys if dataset.groups is None else dataset.groups
    if len(set(groups[train])) < 2:
        return split
    if dataset.times is not None and is_chronological(problem):
        is_val, how = dataset.times[train] > np.nanquantile(dataset.times[train], 0.75), "the latest quarter"
    else:
        is_val = (
            assign_groups(groups[train], _shares(problem)[:2], problem.custom_options.seed, problem.strata[train])
            == VAL
        )
        how = "a ninth" if dataset.task.finds_links else "a quarter"
    dataset.diagnostics.note(f"The split has no validation part, so {how} of its training part is drawn for that")
    return Split(train[~is_val], train[is_val], split.test)


def random_parts(keys: np.ndarray, strata: np.ndarray, seed: int, shares: Sequence[float] = SHARES) -> np.ndarray:
    """Divide each stratum in the order of its keys' hashes. Equal keys share a part, and the stratum −1 gets none."""
    hashes = pd.Series(hashes_of(keys, seed))
    by_stratum = hashes.groupby(strata)
    positions = (by_stratum.rank(method="first") - 0.5) / by_stratum.transform("size")
    shared_places = positions.where(strata >= 0).groupby(hashes).transform("min")
    return np.where(strata >= 0, np.searchsorted(np.cumsum(shares[:2]), shared_places), -1)


def grouped_parts(groups: np.ndarray, strata: np.ndarray, shares: Sequence[float], seed: int) -> np.ndarray:
    """Make parts that keep each group whole. The stratum −1 gets none."""
    has_label = strata >= 0
    count = len(set(groups[has_label]))
    if count < len(shares):
        raise ZooError(f"{len(shares)} parts need as many groups of labelled rows, and there are {count}.")
    parts = np.full(len(groups), -1)
    parts[has_label] = assign_groups(groups[has_label], shares, seed, strata[has_label])
    return parts


def rotate_folds(folds: np.ndarray) -> tuple[Split, ...]:
    """Make a split for each fold, which tests on that fold, validates on the next and trains on the others."""
    count = folds.max() + 1
    splits = []
    for tested in range(count):
        conditions = [folds < 0, folds == tested, folds == (tested + 1) % count]
        splits.append(split_of(np.select(conditions, [-1, TEST, VAL], TRAIN)))
    return tuple(splits)


def split_table(problem: CustomProblem, split: Split) -> pd.DataFrame:
    """List each item with its part, in the order in which the user gave them, as ``split.csv`` does."""
    dataset = problem.dataset
    if problem.listing is not None:
        parts = np.append(parts_of(split, len(dataset.items)), -1)[problem.listing.items]
        return pd.DataFrame({**problem.listing.ids, "split": part_words(parts)})
    column = "graph" if len(dataset) > 1 and dataset.task.level == "node" else "id"
    names = dataset.items if problem.item_names is None else problem.item_names
    table = pd.DataFrame({column: names, "split": part_words(parts_of(split, len(dataset.items)))})
    if dataset.graphs.types is not None and dataset.item_name == "node":
        return table.assign(id=dataset.ids()["id"]).iloc[problem.row_order]
    return table if problem.item_lines is None else table.iloc[np.argsort(problem.item_lines)]
