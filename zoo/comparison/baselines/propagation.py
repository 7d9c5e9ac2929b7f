"""Label propagation (Zhou et al. 2004), and Correct & Smooth (Huang et al. 2021). Both ignore the edges' direction."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from zoo.comparison.baselines.base import Baseline, moments
from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset
from zoo.datasets.grouping import hashes_of
from zoo.graph.matrices import normalised, split_loops
from zoo.storage.cache import Arrays

STEPS = 50
CORRECTION, SMOOTHING = 0.8, 0.8
# So many edges are kept, to know the graph again after it has grown.
KEPT_EDGES = 1000


class OtherGraph(ZooError):
    """The stored labels belong to the nodes of another graph."""


class LabelPropagation(Baseline):
    """F ← α D^{-1/2} A D^{-1/2} F + (1 − α) Y, divided by the same of the mask of known labels."""

    choices: ClassVar = {"alpha": (0.9, 0.7, 0.97, 0.5, 0.8, 0.2)}

    @classmethod
    def misfit(cls, dataset: Dataset) -> str | None:
        return None if dataset.is_one_graph else "needs labels on the nodes of one graph"

    def fit(self, rows: np.ndarray, truth: np.ndarray, settings: Mapping[str, Any], seed: int) -> Arrays:
        ends = np.stack(self.dataset.graphs.edges())
        edges = self._keys[ends[:, :: 1 + ends.shape[1] // KEPT_EDGES]]
        labels = {"classes": truth.argmax(1)} if self.task.kind == "classification" else {"truth": truth}
        return {"nodes": self._keys[rows], "edges": edges, "alpha": np.array([settings.get("alpha", 0.0)]), **labels}

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        truth, alpha = self._known(arrays), arrays["alpha"][0]
        prior, known = moments(truth)[0], ~np.isnan(truth[:, :1] if "classes" in arrays else truth)
        sums, weights = self._spread(np.nan_to_num(truth - prior), alpha), self._spread(known.astype(float), alpha)
        expected = prior + sums[rows] / (weights[rows] + 1e-12)  # where no label arrives, the mean
        return expected if self.regresses else expected.clip(0, 1)

    def correct_and_smooth(self, arrays: Arrays, shares: np.ndarray) -> np.ndarray:
        """A network's class probabilities for all nodes, with its errors and then the labels spread over the graph."""
        truth = self._known(arrays)
        known, errors = ~np.isnan(truth[:, :1]), np.nan_to_num(truth - shares)
        spread = self._spread(errors, CORRECTION)
        typical = np.abs(errors).sum() / known.sum()
        corrected = shares + typical * spread / np.abs(spread).sum(1, keepdims=True).clip(1e-3 * typical + 1e-12)
        smoothed = self._spread(np.where(known, truth, corrected), SMOOTHING).clip(1e-9)
        return smoothed / smoothed.sum(1, keepdims=True)

    def _spread(self, start: np.ndarray, alpha: float) -> np.ndarray:
        values = start
        for _ in range(STEPS):
            values = alpha * (self._operator @ values) + (1 - alpha) * start
        return values

    def _known(self, arrays: Arrays) -> np.ndarray:
        """[nodes, outputs], with the stored labels at the nodes of the same ids."""
        index = pd.Index(self._keys)
        places, ends = index.get_indexer(arrays["nodes"]), np.stack([index.get_indexer(end) for end in arrays["edges"]])
        ends = ends[:, (ends >= 0).all(0) & (ends[0] != ends[1])]
        if (places < 0).all() or (ends.size and (self._operator[ends[0], ends[1]] > 0).mean() < 0.5):
            raise OtherGraph("it spreads the labels of the graph that it was fitted on, and this is another graph")
        labels = self.task.truth(arrays["classes"]) if "classes" in arrays else arrays["truth"]
        truth = np.full((len(index), self.task.out_dim), np.nan)
        truth[places[places >= 0]] = labels[places >= 0]
        return truth

    @cached_property
    def _keys(self) -> np.ndarray:
        return hashes_of(self.dataset.ids()["id"], 0).view(np.int64)

    @cached_property
    def _operator(self) -> sparse.csr_array:
        matrix = split_loops(self.dataset.graphs.matrix())[0]
        return normalised(matrix.maximum(matrix.T).tocsr())
