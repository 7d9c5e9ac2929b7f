"""The classical scores of a missing link, none of which learns anything."""

from dataclasses import replace
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from zoo.automl.baselines.base import Baseline
from zoo.automl.context.features import describe
from zoo.datasets.custom.context.links import MissingLinksDataset
from zoo.datasets.dataset import Dataset
from zoo.utils.cache import Arrays, digest
from zoo.utils.errors import ZooError
from zoo.utils.options import Options

Index = Literal["common-neighbors", "resource-allocation", "jaccard", "three-steps", "degrees", "repeats"]
INDICES = get_args(Index)
"""Stored models hold an index into this list."""


class HeuristicOptions(Options):
    index: Literal["auto", Index] = "auto"
    """What is counted: common neighbours, as they are or weighted; paths of three edges; the product of the degrees; or
    how recently the same pair was linked. auto is common-neighbors, and in a bipartite graph three-steps."""


class CommonNeighbors(Baseline):
    options = HeuristicOptions
    search: ClassVar = {"index": ("auto", "resource-allocation", "repeats", "three-steps", "degrees", "jaccard")}

    @classmethod
    def unsupported_reason(cls, dataset: Dataset) -> str | None:
        return None if isinstance(dataset, MissingLinksDataset) else "is for --task links"

    @classmethod
    def reads_labels(cls, options: Any, dataset: Dataset) -> bool:
        return True

    @classmethod
    def choices(cls, dataset: Dataset) -> dict[str, tuple[Any, ...]]:
        return {
            "index": tuple(index for index in cls.search["index"] if index != "repeats" or dataset.times is not None)
        }

    def fit(self, rows: np.ndarray, truth: np.ndarray, options: HeuristicOptions, seed: int) -> Arrays:
        assert isinstance(self.dataset, MissingLinksDataset)
        if options.index == "repeats" and self.dataset.times is None:
            raise ZooError("model.index=repeats needs edges that have a time.")
        usual = "three-steps" if self.dataset.is_bipartite else "common-neighbors"
        return {"index": np.array([INDICES.index(usual if options.index == "auto" else options.index)])}

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        dataset = self.dataset
        assert isinstance(dataset, MissingLinksDataset)
        key = dataset.graphs, digest(dataset.observed, dataset.times, dataset.item_index[rows], dataset.ends[rows])
        indices = dataset.memo.get("indices of links", key, lambda: _all_indices(dataset, rows), keeps=2)
        scores = indices[:, arrays["index"]].astype(np.float64)
        return scores / (1 + scores)


def _all_indices(dataset: MissingLinksDataset, rows: np.ndarray) -> np.ndarray:
    """Return [rows, indices]. In single precision, scores tie that are equal but for the order of their sums."""
    indices = np.zeros((len(rows), len(INDICES)), np.float32)
    for positions, found in describe(replace(dataset, eigenpairs=0), rows):
        for number, name in enumerate(INDICES):
            if name in found.features:
                indices[positions, number] = found.features[name].reshape(len(positions), -1)[:, 0]
    return indices
