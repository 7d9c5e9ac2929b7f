"""Label propagation (Zhou et al. 2004), and Correct & Smooth (Huang et al. 2021). Both ignore the edges' direction."""

from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from zoo.automl.baselines.base import Baseline, moments
from zoo.datasets.dataset import Dataset
from zoo.datasets.tasks.base import is_labelled
from zoo.graph.matrices import normalised, split_loops
from zoo.utils.cache import Arrays, hashes_of
from zoo.utils.deadline import check_deadline
from zoo.utils.errors import ZooError
from zoo.utils.options import Options, Rate

STEPS = 50
CORRECTION, SMOOTHING, LARGEST_SCALE = 0.8, 0.8, 1000
CLAMPS = "clamps"
"""Marks the labels of a Correct & Smooth that clamps each step and drops too large a scale, as its authors' does.

Models of format 2 were stored without it. They were scored with a capped scale and no clamp, and so predict with those.
"""
# So many edges are kept, to know the graph again after it has grown.
KEPT_EDGES = 1000


class OtherGraph(ZooError):
    """The stored labels belong to the nodes of another graph."""


class PropagationOptions(Options):
    spread: Rate = 0.9
    """The share α of each step that comes from the neighbours. The nearer to 1, the farther a label reaches."""


class LabelPropagation(Baseline):
    """F ← α D^{-1/2} A D^{-1/2} F + (1 − α) Y, divided by the same of the mask of known labels."""

    options = PropagationOptions
    search: ClassVar = {"spread": (0.9, 0.7, 0.97, 0.5, 0.8, 0.2)}
    spreads_labels = True
    label_arrays = ("nodes", "classes", "truth")

    @classmethod
    def unsupported_reason(cls, dataset: Dataset) -> str | None:
        if not dataset.is_one_graph:
            return "needs labels on the nodes of one graph"
        return None if dataset.signature.label_paths else "needs relations that lead from a labelled row to others"

    def fit(self, rows: np.ndarray, truth: np.ndarray, options: PropagationOptions, seed: int) -> Arrays:
        ends = np.stack(self.dataset.graphs.edges())
        edges = self._keys[ends[:, :: 1 + ends.shape[1] // KEPT_EDGES]]
        labels = {"classes": truth.argmax(1)} if self.task.has_classes else {"truth": truth}
        return {"nodes": self._keys[rows], "edges": edges, "alpha": np.array([options.spread]), **labels}

    def with_labels(self, arrays: Arrays, rows: np.ndarray, truth: np.ndarray) -> Arrays:
        try:
            known = self._known_labels(arrays)
        except OtherGraph:  # which then has only the labels that it brings
            if not self.dataset.is_one_graph:
                raise
            known = np.full((len(self._keys), self.task.out_dim), np.nan)
        known[rows] = np.where(np.isnan(truth), known[rows], truth)
        labelled = np.flatnonzero(is_labelled(known))
        return {**arrays, **self.fit(labelled, known[labelled], PropagationOptions(spread=arrays["alpha"][0]), 0)}

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        truth = self._known_labels(arrays)
        alpha = arrays["alpha"][0]
        prior = moments(truth)[0]
        is_known = ~np.isnan(truth[:, :1] if "classes" in arrays else truth)
        sums = self._spread(np.nan_to_num(truth - prior), alpha)
        weights = self._spread(is_known.astype(float), alpha)
        predictions = prior + sums[rows] / (weights[rows] + 1e-12)  # where no label arrives, the mean
        return predictions if self.regresses else predictions.clip(0, 1)

    def correct_and_smooth(self, arrays: Arrays, probabilities: np.ndarray) -> np.ndarray:
        """Improve a network's `probabilities` for all nodes, by spreading its errors and then the labels."""
        truth = self._known_labels(arrays)
        is_known = ~np.isnan(truth[:, :1])
        errors = np.nan_to_num(truth - probabilities)
        typical = np.abs(errors).sum() / is_known.sum()
        if CLAMPS in arrays:
            spread = self._spread(errors, CORRECTION, (-1, 1))
            scales = typical / np.abs(spread).sum(1, keepdims=True).clip(1e-300)
            scales[scales > LARGEST_SCALE] = 1
        else:
            spread = self._spread(errors, CORRECTION)
            scales = typical / np.abs(spread).sum(1, keepdims=True).clip(typical / LARGEST_SCALE + 1e-12)
        start = np.where(is_known, truth, probabilities + scales * spread)
        smoothed = self._spread(start, SMOOTHING, (0, 1) if CLAMPS in arrays else None).clip(1e-9)
        return smoothed / smoothed.sum(1, keepdims=True)

    def _spread(self, start: np.ndarray, alpha: float, bounds: tuple[int, int] | None = None) -> np.ndarray:
        values, operator = start, self._operator if self.dataset.graphs.types is None else self.dataset.walk
        restart = (1 - alpha) * start
        for _ in range(STEPS):
            check_deadline()
            values = operator @ values
            values *= alpha
            values += restart
            if bounds is not None:
                values.clip(*bounds, out=values)
        return values

    def _known_labels(self, arrays: Arrays) -> np.ndarray:
        """Return [nodes, outputs], with the stored labels at the nodes of the same ids, and NaN elsewhere."""
        if not self.dataset.is_one_graph:
            raise OtherGraph("it spreads the labels of one graph")
        if not len(arrays["nodes"]):
            raise OtherGraph("it was saved without its labels, and this data has none. Give them in the label column")
        index = pd.Index(self._keys)
        positions = index.get_indexer(arrays["nodes"])
        ends = np.stack([index.get_indexer(end) for end in arrays["edges"]])
        ends = ends[:, (ends >= 0).all(0) & (ends[0] != ends[1])]
        if (positions < 0).all() or (ends.size and (self._operator[ends[0], ends[1]] > 0).mean() < 0.5):
            raise OtherGraph("it spreads the labels of the graph that it was fitted on, and this is another graph")
        labels = self.task.truth(arrays["classes"]) if "classes" in arrays else arrays["truth"]
        truth = np.full((len(index), self.task.out_dim), np.nan)
        truth[positions[positions >= 0]] = labels[positions >= 0]
        return truth

    @cached_property
    def _keys(self) -> np.ndarray:
        dataset, types = self.dataset, self.dataset.graphs.types

        def build() -> np.ndarray:
            keys = hashes_of(dataset.ids()["id"]).view(np.int64)
            return keys if types is None else keys ^ types.of_nodes

        return dataset.memo.get("node keys", dataset.graphs, build)

    @cached_property
    def _operator(self) -> sparse.csr_array:
        def build() -> sparse.csr_array:
            matrix = split_loops(self.dataset.graphs.matrix())[0]
            return normalised(matrix.maximum(matrix.T).tocsr())

        return self.dataset.memo.get("propagation", self.dataset.graphs, build)
