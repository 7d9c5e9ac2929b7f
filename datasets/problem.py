"""A dataset with the settings that it was loaded with, and the preprocessing that is fitted to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from zoo.datasets.catalog import load_dataset
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import DataOptions
from zoo.datasets.splits import Split
from zoo.utils import extensions
from zoo.utils.cache import digest
from zoo.utils.options import Options

# Those of a comparison's folds, of its last fit and of its split.
KEPT_PREPROCESSORS = 7

LabelUse = Literal["ignored", "optional", "required"]
"""Whether the labels of some data are read: never, if it has any, or always."""


@dataclass(frozen=True, eq=False)
class Problem:
    """What a run trains on. Custom data has a subclass, which also holds its tables."""

    dataset: Dataset
    name: str
    options: DataOptions
    files: Mapping[str, str] = field(default_factory=dict)
    """The user's files by their roles."""
    class_values: tuple[Any, ...] = ()
    """The classes with their types, if the labels came from Python and are not text."""

    @property
    def custom_digest(self) -> str | None:
        """A hash of custom data. A built-in dataset has none, as its name and its settings identify it."""
        return None

    def has_digest(self, stored: str | None) -> bool:
        """Tell whether a stored `custom_digest` is that of this data."""
        return stored == self.custom_digest

    def node_names(self) -> np.ndarray | None:
        """Return the user's own id of each node, if the nodes came in tables."""
        return None

    def with_splits(self, splits: tuple[Split, ...]) -> Self:
        return self.with_dataset(splits=splits)

    def for_scoring(self, *splits: Split) -> Self:
        """Return the data on which the held-out parts of these splits are scored."""
        dataset = self.dataset.for_scoring(splits)
        return self if dataset is self.dataset else replace(self, dataset=dataset)

    def with_dataset(self, **changes: Any) -> Self:
        return replace(self, dataset=replace(self.dataset, **changes))


class Preprocessor(Options):
    """The feature preprocessing that a checkpoint carries. Benchmarks need none, and custom data has a subclass."""

    def transform(self, problem: Problem) -> Dataset:
        """Return the arrays that a model reads."""
        return extensions.CustomPreprocessor().transform(problem) if problem.dataset.is_custom else problem.dataset

    def tensors(self) -> dict[str, Any]:
        """Return the arrays that a checkpoint stores beside its record."""
        return {}

    def without_target_scales(self) -> Self:
        """Return it for a model that has got other targets."""
        return self.model_copy(update={"scales": ()}) if "scales" in vars(self) else self

    def columns(self, side: str) -> Sequence[Any]:
        """List the fitted table columns of the ``nodes``, the ``edges`` or a molecule's ``conditions``."""
        return ()

    def feature_sources(self, problem: Any) -> list[str]:
        """Name for each encoded feature of the nodes the column that it comes from, if the columns have names."""
        return []

    def reads_like(self, other: "Preprocessor", side: str) -> bool:
        """Tell whether the features of the ``nodes`` or the ``edges`` are known to mean what those of `other` do."""
        return type(other) is Preprocessor or other.reads_like(self, side)


def load_problem(name: str, options: DataOptions, data_dir: Path | None = None) -> Problem:
    """Load a built-in or registered dataset."""
    dataset = load_dataset(name, data_dir=data_dir, **options.model_dump())
    return (extensions.CustomProblem if dataset.is_custom else Problem)(dataset, name, options)


def encode(problem: Problem, train: np.ndarray | None = None) -> tuple[Any, Dataset]:
    """Fit a `Preprocessor` to the items `train`, by default those of the first split. Return it and its output."""
    dataset, preprocessor = problem.dataset, Preprocessor()
    if dataset.is_custom:
        items = dataset.splits[0].train if train is None else train
        fit = partial(extensions.CustomPreprocessor.load().fit, problem, items)
        preprocessor = dataset.memo.get("preprocessor", (problem, digest(items)), fit, keeps=KEPT_PREPROCESSORS)
    return preprocessor, preprocessor.transform(problem)
