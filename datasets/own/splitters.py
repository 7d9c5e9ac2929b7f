"""Dividing items into training, validation and test parts. Parts are numbered 0, 1 and 2, and −1 is none."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Split
from zoo.datasets.problem import Problem
from zoo.storage.cache import hashes_of

TRAIN, VAL, TEST = range(3)
PART_NAMES = ("training", "validation", "test")
SHARES = (0.6, 0.2, 0.2)
# Each held-out link is missing from the graph that describes the others.
LINK_SHARES = (0.8, 0.1, 0.1)


def make_splits(problem: Problem) -> tuple[Split, ...]:
    """Return the splits that the data brings, or else those that its settings ask for."""
    options, dataset = problem.own_options, problem.dataset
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


def is_chronological(problem: Problem) -> bool:
    """Tell whether a drawn split goes by the time, which it does unless the settings name another way."""
    options = problem.own_options
    return problem.dataset.times is not None and not options.group and options.split_by == "auto"


def _chronological_splits(problem: Problem) -> tuple[Split, ...]:
    """Make periods that keep equal times together. Each fold tests on one, after validating on the one before."""
    dataset, options, has_label = problem.dataset, problem.own_options, problem.strata >= 0
    assert dataset.times is not None
    if np.isnan(dataset.times[has_label]).any():
        raise ZooError(
            f"Some labelled rows have no {options.time}. Fill it in, or give --column ignore={options.time}."
        )
    shares = np.full(options.folds + 2, 1 / (options.folds + 2)) if options.folds else SHARES
    places = (pd.Series(dataset.times[has_label]).rank().to_numpy() - 0.5) / has_label.sum()
    periods = np.full(len(has_label), -1)
    periods[has_label] = np.searchsorted(np.cumsum(shares[:-1]), places)
    if len(np.unique(periods[has_label])) < len(shares):
        raise ZooError(
            f"The column {options.time} has too few distinct times for {len(shares)} periods of their usual sizes. "
            f"Give the parts in a column split, or --column ignore={options.time}."
        )
    folds = range(len(shares) - 2)
    return tuple(
        split_of(np.where((periods < 0) | (periods > first + TEST), -1, (periods - first).clip(0))) for first in folds
    )


def _shares(problem: Problem) -> tuple[float, ...]:
    return LINK_SHARES if problem.dataset.task.kind == "links" else SHARES


def with_splits(problem: Problem) -> Problem:
    """Give training data its splits. Where they have no validation part, one is drawn from the training part."""
    splits = make_splits(problem)
    has_given_split = bool(problem.dataset.splits)
    has_given_validation = has_given_split and all(len(split.val) for split in splits)
    # Neither a later period nor the negatives of a link can be dealt into a comparison's folds.
    has_given_validation |= is_chronological(problem) or problem.dataset.task.kind == "links"
    splits = tuple(split if len(split.val) else _with_validation(problem, split) for split in splits)
    problem = problem.with_dataset(splits=splits, official_validation=has_given_validation)
    return replace(problem, has_drawn_split=not has_given_split)


def _with_validation(problem: Problem, split: Split) -> Split:
    dataset, train = problem.dataset, split.train
    groups = problem.keys if dataset.groups is None else dataset.groups
    if len(set(groups[train])) < 2:
        return split
    if dataset.times is not None and is_chronological(problem):
        is_val, how = dataset.times[train] > np.nanquantile(dataset.times[train], 0.75), "the latest quarter"
    else:
        is_val = (
            assign_groups(groups[train], _shares(problem)[:2], problem.own_options.seed, problem.strata[train]) == VAL
        )
        how = "a ninth" if dataset.task.kind == "links" else "a quarter"
    dataset.diagnostics.note(f"The split has no validation part, so {how} of its training part is drawn for that")
    return Split(train[~is_val], train[is_val], split.test)


def split_of(parts: np.ndarray) -> Split:
    """Turn each item's part into the items of each part."""
    return Split(*(np.flatnonzero(parts == part) for part in (TRAIN, VAL, TEST)))


def parts_of(split: Split, count: int) -> np.ndarray:
    """Invert `split_of`, for `count` items."""
    parts = np.full(count, -1)
    for number, members in enumerate(split):
        parts[members] = number
    return parts


def random_parts(keys: np.ndarray, strata: np.ndarray, seed: int, shares: Sequence[float] = SHARES) -> np.ndarray:
    """Divide each stratum in the order of its keys' hashes. Equal keys share a part, and the stratum −1 gets none."""
    hashes = pd.Series(hashes_of(keys, seed))
    by_stratum = hashes.groupby(strata)
    places = (by_stratum.rank(method="first") - 0.5) / by_stratum.transform("size")
    shared_places = places.where(strata >= 0).groupby(hashes).transform("min")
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


def assign_groups(
    groups: np.ndarray, shares: Sequence[float], seed: int, strata: np.ndarray | None = None
) -> np.ndarray:
    """Give each item a part, with about these `shares` of the items and of each stratum, and no group in two parts.

    Groups go in a seeded order, large ones first, each to the part that lacks most of its share.
    """
    codes, names = pd.factorize(groups)
    sizes = np.bincount(codes)
    wanted = np.asarray(shares) / sum(shares)
    stratum = np.zeros(len(names), np.int64) if strata is None else pd.Series(strata).groupby(codes).min().to_numpy()
    size_if_large = np.where(sizes > wanted.min() * len(codes) / 10, sizes, 0)
    parts = np.empty(len(names), np.int64)
    filled = np.zeros(len(wanted))
    for group in np.lexsort((hashes_of(names, seed), stratum, -size_if_large)):
        fullness = np.where(filled > 0, filled + sizes[group] / 2, 0) / wanted
        parts[group] = (fullness - 1e-9 * wanted).argmin()  # among equals, the largest part
        filled[parts[group]] += sizes[group]
    return parts[codes]


def scaffold_parts(scaffolds: np.ndarray) -> np.ndarray:
    """Split as OGB does. The largest groups go first, and the later among equals, to the first part with room."""
    codes = pd.factorize(scaffolds)[0]
    sizes = np.bincount(codes)
    parts = np.empty(len(sizes), np.int64)
    filled = [0, 0, 0]
    for group in np.argsort(sizes, kind="stable")[::-1]:
        if filled[TRAIN] + sizes[group] <= 0.8 * len(codes):
            parts[group] = TRAIN
        elif filled[TRAIN] + filled[VAL] + sizes[group] <= 0.9 * len(codes):
            parts[group] = VAL
        else:
            parts[group] = TEST
        filled[parts[group]] += sizes[group]
    return parts[codes]


def rotate_folds(folds: np.ndarray) -> tuple[Split, ...]:
    """Make a split for each fold, which tests on that fold, validates on the next and trains on the others."""
    count = folds.max() + 1
    splits = []
    for tested in range(count):
        conditions = [folds < 0, folds == tested, folds == (tested + 1) % count]
        splits.append(split_of(np.select(conditions, [-1, TEST, VAL], TRAIN)))
    return tuple(splits)


def part_words(parts: np.ndarray) -> np.ndarray:
    """Name each part as a split column does: ``train``, ``val``, ``test``, or nothing."""
    return np.array([*Split._fields, ""], object)[parts]


def split_table(problem: Problem, split: Split) -> pd.DataFrame:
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
