"""Which items each fit of a study trains on, and which it is judged on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.dataset import Dataset
from zoo.datasets.problem import encode
from zoo.datasets.splits import Split, assign_groups
from zoo.datasets.tasks.base import is_labelled
from zoo.utils.errors import ZooError

FOLDS = 5
FEWEST_LABELS = 20
# One validation part of fewer labels than about a fifth of this is too noisy to choose by.
MOST_FOR_FOLDS = 10_000


class RunKey(NamedTuple):
    split: int
    seed: int


class Fold(NamedTuple):
    """What one fit is made on. Without a `number` it is a refit on all but the test part."""

    run: RunKey
    number: int | None

    def __str__(self) -> str:
        ending = "final" if self.number is None else f"fold{self.number}"
        return f"split{self.run.split}-seed{self.run.seed}-{ending}"


@dataclass(frozen=True, eq=False)
class EvaluationProtocol:
    problem: CustomProblem
    runs: tuple[RunKey, ...]
    divisions: dict[int, list[Split]]
    """For each split: itself alone, or the folds of a cross-validation, each with the split's test part."""
    cross_fits: bool = False
    """Whether the choice of the epoch is cross-fitted on a benchmark too, as it always is on custom data."""
    refits: bool = False
    """Whether the model that is tested has also been fitted to the validation rows."""

    @classmethod
    def of_splits(cls, problem: CustomProblem, splits: Sequence[int], seeds: Sequence[int]) -> Self:
        """Judge each fit on its split's validation part."""
        divisions = {number: [problem.dataset.split(number)] for number in splits}
        return cls(problem, tuple(RunKey(*pair) for pair in product(splits, seeds)), divisions)

    @classmethod
    def for_comparison(
        cls, problem: CustomProblem, splits: Sequence[int], seeds: Sequence[int], is_official: bool
    ) -> Self:
        """Cross-validate one split of few labels, unless it `is_official` or the user gave its validation part."""
        dataset = problem.dataset
        if not dataset.task.has_table:
            raise ZooError("This dataset ranks links or configurations, which zoo compare does not. Use zoo sweep.")
        has_users_validation = dataset.is_custom and dataset.official_validation
        may_fold = len(splits) == 1 and not is_official and not has_users_validation
        divisions = {number: _divide(problem, dataset.split(number), may_fold) for number in splits}
        first = divisions[splits[0]]
        has_few_labels = len(first[0].train) + len(first[0].val) < MOST_FOR_FOLDS
        # The validation period is the latest, and so the most like the rows to come.
        gains = (problem.is_one_custom_graph and has_few_labels) or (
            dataset.times is not None and not dataset.task.finds_links
        )
        refits = len(first) > 1 or (gains and len(splits) == 1 and not is_official)
        return cls(problem, tuple(RunKey(*pair) for pair in product(splits, seeds)), divisions, not is_official, refits)

    @cached_property
    def dataset(self) -> Dataset:
        """The data with the labels and the task that all models are scored by."""
        return encode(self.problem, self.problem.dataset.split(self.runs[0].split).train)[1]

    @property
    def cross_validates(self) -> bool:
        return len(self.divisions[self.runs[0].split]) > 1

    @cached_property
    def folds(self) -> list[Fold]:
        """All that a trial may be fitted on, in their order."""
        return [*self.judged_folds, *map(self.final, self.runs)] if self.refits else self.judged_folds

    @cached_property
    def judged_folds(self) -> list[Fold]:
        """Those that have a validation part."""
        return [Fold(run, number) for run in self.runs for number in range(len(self.divisions[run.split]))]

    def folds_of(self, is_bagged: bool) -> list[Fold]:
        """Return those that make a trial complete. A bag of cross-validated fits has seen all rows without a refit."""
        return self.judged_folds if is_bagged and self.cross_validates else self.folds

    def final(self, run: RunKey) -> Fold:
        """Return the fold whose model is tested."""
        return Fold(run, None if self.refits else 0)

    def parts(self, fold: Fold) -> Split:
        train, val, test = self.divisions[fold.run.split][fold.number or 0]
        return Split(np.union1d(train, val), val[:0], test) if fold.number is None else Split(train, val, test)


def _divide(problem: CustomProblem, split: Split, may_fold: bool) -> list[Split]:
    dataset = problem.dataset
    pool = np.union1d(split.train, split.val)
    count = is_labelled(dataset.labels_of(pool)).sum()
    if count < FEWEST_LABELS:
        raise ZooError(
            f"Outside the test part there are {count} labels, and a comparison needs {FEWEST_LABELS} or more to tell "
            "models apart. Label more, or train one model with zoo run."
        )
    groups = pool if dataset.groups is None else dataset.groups[pool]
    distinct = len(set(groups))
    should_fold = may_fold and count < MOST_FOR_FOLDS and distinct >= FOLDS
    if not should_fold and len(split.val) and len(split.train):
        return [split]
    if distinct < FOLDS:
        raise ZooError(f"There is no validation part, and {distinct} groups are too few for {FOLDS} folds. Give one.")
    fold_of = assign_groups(groups, [1] * FOLDS, 0, problem.strata[pool])
    # Trials are judged on the first fold, which must not be one large group.
    order = sorted(range(FOLDS), key=lambda fold: -len(set(groups[fold_of == fold])))
    folds = [Split(pool[fold_of != fold], pool[fold_of == fold], split.test) for fold in order]
    return folds if should_fold else folds[:1]
