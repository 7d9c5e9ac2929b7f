"""Which items each fit of a comparison trains on, and which it is judged on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset, Split
from zoo.datasets.grouping import dealt
from zoo.datasets.own.labels import is_labelled
from zoo.datasets.own.splits import strata_of

FOLDS = 5
FEWEST_LABELS = 20
# One validation part of fewer labels than about a fifth of this is too noisy to choose by.
MOST_FOR_FOLDS = 10_000


class Run(NamedTuple):
    split: int
    seed: int


class Fit(NamedTuple):
    """One training. Without a `fold` it is the last of a cross-validation, on all that is not test data."""

    run: Run
    fold: int | None

    def __str__(self) -> str:
        return f"split{self.run.split}-seed{self.run.seed}-" + ("final" if self.fold is None else f"fold{self.fold}")


@dataclass(frozen=True, eq=False)
class Protocol:
    dataset: Dataset
    runs: tuple[Run, ...]
    folds: dict[int, list[Split]]
    """For each split, its folds: itself alone, or those of a cross-validation with its test part."""

    @classmethod
    def of(cls, dataset: Dataset, splits: Sequence[int], seeds: Sequence[int], may_fold: bool = True) -> "Protocol":
        if dataset.task.level == "link" or dataset.signature.config_dim:
            raise ZooError("This dataset ranks links or configurations, which zoo compare does not. Use zoo sweep.")
        folds = {number: _folds(dataset, dataset.split(number), may_fold and len(splits) == 1) for number in splits}
        return cls(dataset, tuple(Run(*pair) for pair in product(splits, seeds)), folds)

    @property
    def cross_validates(self) -> bool:
        return len(self.folds[self.runs[0].split]) > 1

    @cached_property
    def fits(self) -> list[Fit]:
        """All that make a trial complete, in the order in which they are made."""
        last = [Fit(run, None) for run in self.runs if self.cross_validates]
        return [Fit(run, fold) for run in self.runs for fold in range(len(self.folds[run.split]))] + last

    def final(self, run: Run) -> Fit:
        """The fit whose model is tested."""
        return Fit(run, None if self.cross_validates else 0)

    def parts(self, fit: Fit) -> Split:
        train, val, test = self.folds[fit.run.split][fit.fold or 0]
        return Split(np.union1d(train, val), val[:0], test) if fit.fold is None else Split(train, val, test)

    def rows(self, fit: Fit) -> Split:
        """The parts as rows of the labels."""
        return Split(*map(self.dataset.label_rows, self.parts(fit)))

    @cached_property
    def _shown(self) -> dict[int, Dataset]:
        return {}

    def shown(self, split: int) -> Dataset:
        """The dataset as a model gets it: with no label but those that train or validate."""
        if split not in self._shown:
            dataset, (train, val, _) = self.dataset, self.folds[split][0]
            labels = dataset.task.no_labels(len(dataset.labels)).astype(dataset.labels.dtype)
            known = dataset.label_rows(np.concatenate([train, val]))
            labels[known] = dataset.labels[known]
            self._shown.clear()
            self._shown[split] = replace(dataset, labels=labels)
        return self._shown[split]


def _folds(dataset: Dataset, split: Split, may_fold: bool) -> list[Split]:
    pool = np.union1d(split.train, split.val)
    labelled = is_labelled(labels := dataset.labels[dataset.label_rows(pool)])
    if (count := labelled.sum()) < FEWEST_LABELS:
        raise ZooError(
            f"Outside the test part there are {count} labels, and a comparison needs {FEWEST_LABELS} or more to tell "
            "models apart. Label more, or train one model with zoo run."
        )
    groups = pool if dataset.groups is None else dataset.groups[pool]
    if (not may_fold or count >= MOST_FOR_FOLDS or len(set(groups)) < FOLDS) and len(split.val) and len(split.train):
        return [split]
    if (distinct := len(set(groups))) < FOLDS:
        raise ZooError(f"There is no validation part, and {distinct} groups are too few for {FOLDS} folds. Give one.")
    folds = dealt(groups, [1] * FOLDS, 0, strata_of(labels, labelled) if len(labels) == len(pool) else None)
    # Trials are judged on the first fold, which must not be one large group.
    order = sorted(range(FOLDS), key=lambda fold: -len(set(groups[folds == fold])))
    found = [Split(pool[folds != fold], pool[folds == fold], split.test) for fold in order]
    return found if may_fold and count < MOST_FOR_FOLDS else found[:1]
