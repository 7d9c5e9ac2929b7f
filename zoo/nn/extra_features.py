"""Optional node features that a network derives from its data: known labels, structure and summaries of edges.

They serve custom data. No recipe of the papers uses them.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.graph.relations import summary_width
from zoo.graph.spreading import spread_width
from zoo.graph.structure import STRUCTURE
from zoo.nn.layer import Layer
from zoo.nn.options import ModelOptions
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.requirements import Requirements
from zoo.nn.scaling import Scaler
from zoo.utils.signature import Signature


def label_width(options: ModelOptions, signature: Signature) -> int:
    """Count the columns that `LabelFeatures` gives."""
    if not options.label_input:
        return 0
    own = 2 * signature.out_dim if signature.signed else signature.out_dim
    spread = signature.label_paths * spread_width(signature.out_dim, not signature.signed)
    return own + spread if options.label_hops else own


@dataclass(frozen=True, eq=False)
class LabelFeatures:
    """Turns the observed labels into features of all nodes."""

    truth: np.ndarray
    """[nodes, outputs]: one-hot classes or standardised values, with NaN for none."""
    are_classes: bool
    walk: Any
    """The graph's `zoo.graph.spreading.LabelWalks`, if there are `hops`."""
    hops: int

    def __call__(self, is_observed: np.ndarray) -> Tensor:
        """Return [nodes, `label_width`]: each node's own label if it is observed, and then the propagated ones."""
        truth = np.where(is_observed[:, None], self.truth, np.nan)
        columns = [np.nan_to_num(truth)]
        if not self.are_classes:
            columns.append(~np.isnan(truth))
        if self.hops:
            columns.append(self.walk.spread(truth, self.are_classes, self.hops))
        return torch.from_numpy(np.hstack(columns, dtype=np.float32))


class ExtraFeatures(Layer):
    """The part of an encoder that scales the optional features, and joins them."""

    def __init__(self, options: ModelOptions, signature: Signature) -> None:
        super().__init__()
        self._groups = signature.summaries if options.passes_messages else 0
        self._edge_categories = signature.edge_categories
        summaries = summary_width(self._groups, signature.edge_dim, signature.edge_categories)
        self.label_width = label_width(options, signature)
        self.structure = Scaler("standard", len(STRUCTURE)) if options.structure else None
        self.summaries = Scaler("robust", summaries) if summaries else None
        self.extra_width = self.label_width + len(STRUCTURE) * options.structure + summaries

    def require(self, needs: Requirements) -> Requirements:
        needs = replace(needs, structure=self.structure is not None)
        return replace(needs, summaries=self._groups, edge_categories=self._edge_categories) if self._groups else needs

    def fit_structure(self, rows: np.ndarray) -> None:
        """Fit the scaling to some rows of a prepared graph's `structure`."""
        if self.structure is not None:
            self.structure.fit([rows[:, : len(STRUCTURE)]])
        if self.summaries is not None:
            self.summaries.fit([rows])

    def extra_features(self, graph: PreparedGraph, label_features: Tensor | None, like: Tensor) -> Tensor | None:
        """Return [nodes, extra_width] in the precision of `like`, or None. Without labels, their columns are 0."""
        parts = []
        if self.label_width:
            shape = graph.num_nodes, self.label_width
            parts.append(like.new_zeros(shape) if label_features is None else label_features)
        if self.structure is not None:
            assert graph.structure is not None
            parts.append(self.structure(graph.structure[:, : len(STRUCTURE)]))
        if self.summaries is not None:
            assert graph.structure is not None
            parts.append(self.summaries(graph.structure[:, -len(self.summaries.factor) :]))
        return torch.cat(parts, 1).to(like.dtype) if parts else None
