"""Which rows of some data a fitted model has seen, and so which it may be scored on."""

from dataclasses import replace

import numpy as np
import pandas as pd

from zoo.datasets.catalog import CUSTOM_DATA, is_unnamed
from zoo.datasets.custom.context.dataset import ContextDataset
from zoo.datasets.custom.csv import read_csv
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.custom.splitters import is_chronological, make_splits
from zoo.datasets.diagnostics import Diagnostics
from zoo.datasets.problem import encode
from zoo.datasets.splits import TEST, TRAIN, VAL, Split, parts_of, split_of
from zoo.runs.predictors.card import Card
from zoo.runs.transfer import unseen_splits
from zoo.utils.errors import ZooError


def known_parts(card: Card, problem: CustomProblem) -> np.ndarray | None:
    """Return the part that each item had when the model was fitted, or −1. None means that the card cannot tell."""
    dataset = problem.dataset
    if card.seen is not None and dataset.is_custom:
        return card.seen.parts_in(problem, card.encoder.transform(problem))
    return card.benchmark_parts(problem)


def split_for_scoring(card: Card, problem: CustomProblem) -> Split:
    """Return the split that the data brings, with no seen row in a later part. Without one, new rows are test rows."""
    dataset = problem.dataset
    if not dataset.is_custom:
        return _benchmarks_split(card, problem)
    known = known_parts(card, problem)
    if card.own_loop:
        dataset.diagnostics.warn("The model was trained in your own loop, and does not know which rows it has seen.")
    elif known is None and is_unnamed(card.dataset):
        known = _listed_parts(card, problem)
        if known is None:
            known = _repeated_parts(card, problem)
        if known is None and not dataset.splits:
            raise ZooError(
                "This checkpoint is from a release that did not record its training rows, and this data differs from "
                "what it was trained on. Mark the rows that it has not seen as test, in a column named split."
            )
    if known is None and dataset.smiles is not None and not is_unnamed(card.dataset):
        dataset.diagnostics.warn(f"All rows count as new. The model does not know which of them are in {card.dataset}.")
    parts = _parts(card, problem, known, TEST)
    if isinstance(dataset, ContextDataset) and is_chronological(problem) and known is not None and not dataset.splits:
        parts = _without_early_rows(dataset, known, parts)
    if dataset.task.finds_links and dataset.times is None and (parts == TEST).all():
        raise ZooError(
            "The model knows none of these edges, and a link is scored from the others. Give its training edges too, "
            "or mark some as train and some as test in a column split."
        )
    if dataset.splits and (seen := (parts[_given_split(card, problem).test] < TEST).sum()):
        dataset.diagnostics.warn(f"{seen:,} rows of the test part are not scored, as the model has seen their labels.")
    return split_of(parts)


def other_folds(problem: CustomProblem, split: Split) -> tuple[Split, ...]:
    """Return all splits of a data's folds, if `split` is one of them. They share the negatives of their links."""
    if not problem.dataset.task.finds_links or problem.dataset.splits or not getattr(problem.options, "folds", None):
        return ()
    splits = make_splits(problem)
    return splits if any(np.array_equal(own.test, split.test) for own in splits) else ()


def split_for_predicting(card: Card, problem: CustomProblem) -> Split:
    """Return the split whose training labels a model observes. Held-out ones stay hidden."""
    if not problem.dataset.is_custom:
        return _benchmarks_split(card, problem)
    known = known_parts(card, problem)
    if known is None and is_unnamed(card.dataset) and not card.own_loop and (problem.strata >= 0).any():
        known = _repeated_parts(card, problem)
    return split_of(_parts(card, problem, known, TRAIN))


def without_seen_items(card: Card, problem: CustomProblem, start: str) -> CustomProblem:
    """Keep what the checkpoint named `start` has seen out of the held-out parts of the data to fine-tune it on."""
    known, before = _seen_by_start(card, problem), problem.dataset.splits
    if known is None:
        return problem
    splits, remedy = unseen_splits(before, known), "are not scored"
    if problem.has_drawn_split and len(before) == 1:
        split, remedy = _inherited_split(problem, known), "keep the part that they had there"
        splits = None if all(map(np.array_equal, split, before[0])) else (split,)
    if splits is None:
        return problem
    problem.dataset.diagnostics.warn(f"{start} was fitted on rows of this data, which {remedy}.")
    return problem.with_splits(splits).for_scoring(*splits)


def has_seen_any(card: Card, problem: CustomProblem) -> bool:
    known = _seen_by_start(card, problem)
    return known is not None and bool(((known == TRAIN) | (known == VAL)).any())


def _seen_by_start(card: Card, problem: CustomProblem) -> np.ndarray | None:
    """Return the `known_parts` for data whose columns may differ from the checkpoint's."""
    if not problem.dataset.is_custom:
        return known_parts(card, problem)
    if card.seen is not None:
        return card.seen.parts_in(problem, encode(problem)[1])
    if not is_unnamed(card.dataset) or card.own_loop:
        return None
    listed = _listed_parts(card, problem)
    if listed is not None:
        return listed
    as_it_read = replace(problem.with_splits(()), options=card.data_options(CUSTOM_DATA, {}, is_new=False))
    return _repeated_parts(card, as_it_read) if problem.has_drawn_split else None


def _inherited_split(problem: CustomProblem, known: np.ndarray) -> Split:
    """Give known rows their old part, and with them the new rows of their groups."""
    dataset = problem.dataset
    groups = dataset.items if dataset.groups is None else dataset.groups
    of_group = pd.Series(np.where(known >= 0, known, np.nan)).groupby(groups).transform("min").to_numpy()
    drawn = parts_of(dataset.splits[0], len(known))
    parts = np.where(np.isnan(of_group) | (drawn < 0), drawn, of_group)
    if not (parts == VAL).any():  # the checkpoint was cross-validated, and so has seen all but its test part
        tested = np.flatnonzero(parts == TEST)
        parts[tested[pd.factorize(groups[tested])[0] % 2 == 0]] = VAL
    return split_of(parts)


def _parts(card: Card, problem: CustomProblem, known: np.ndarray | None, of_new_rows: int) -> np.ndarray:
    """Give each labelled item the earlier of the part that it had and the part that the data gives it."""
    dataset = problem.dataset
    if known is None:
        known = np.full(len(dataset.items), -1)
    if dataset.splits:
        given = parts_of(_given_split(card, problem), len(known))
        parts = np.where(known >= 0, np.minimum(known, given), given)
    else:
        parts = np.where(known >= 0, known, of_new_rows)
    return np.where(problem.strata >= 0, parts, -1)


def _without_early_rows(dataset: ContextDataset, known: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Do not score the new rows from before the test period, as the model has learned from their future."""
    assert dataset.times is not None
    start = (
        dataset.times[known == TEST].min() if (known == TEST).any() else dataset.times[known >= 0].max(initial=-np.inf)
    )
    is_early = (known < 0) & (parts == TEST) & (dataset.times < start)
    if is_early.any():
        dataset.diagnostics.note(f"{is_early.sum():,} rows are not scored, as they are from before the test period")
    return np.where(is_early, TRAIN, parts)


def _given_split(card: Card, problem: CustomProblem) -> Split:
    return problem.dataset.split(card.split_number(problem.dataset))


def _benchmarks_split(card: Card, problem: CustomProblem) -> Split:
    split = _given_split(card, problem)
    return split._replace(train=np.union1d(split.train, split.val)) if card.cross_validated else split


def _repeated_parts(card: Card, problem: CustomProblem) -> np.ndarray | None:
    """Draw the split of a checkpoint that records no rows again, if the ids and the classes are what they were."""
    dataset = problem.dataset
    candidates = [problem]
    if dataset.smiles is not None:
        candidates.append(replace(problem, item_keys=dataset.smiles))  # as checkpoints of format 1 know molecules
    for candidate in candidates:
        is_same = candidate.item_keys is None if card.fingerprint is None else candidate.fingerprint == card.fingerprint
        if is_same:
            splits = make_splits(candidate)
            return card.as_fitted(parts_of(splits[min(card.split, len(splits) - 1)], len(dataset.items)))
    return None


def _listed_parts(card: Card, problem: CustomProblem) -> np.ndarray | None:
    """Read the parts of a checkpoint that records no rows from the ``split.csv`` of its folder, by their ids."""
    if card.split_file is None or not card.split_file.exists():
        return None
    (table,) = read_csv(card.split_file, ["split"], Diagnostics())
    listed = pd.Series(table.names("split"), table.names(table.frame.columns[0]))
    numbers = listed.map({name: part for part, name in enumerate(Split._fields)}).dropna().groupby(level=0).min()
    names = problem.dataset.items if problem.item_names is None else problem.item_names
    return card.as_fitted(numbers.reindex(list(map(str, names))).fillna(-1).to_numpy(np.int64))
