"""The head that scores a link, a labelled edge or a node in time from a network's node embeddings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from zoo.graph.adjacency import Adjacency, aggregate
from zoo.graph.kernels.containers import TensorContainer
from zoo.nn.basics import Linear
from zoo.nn.heads import mlp_layers
from zoo.nn.model import Model
from zoo.nn.options import ModelOptions
from zoo.nn.scaling import Scaler, TargetScale
from zoo.utils.signature import Signature

EMBEDDING_DIM = 16


@dataclass(frozen=True, eq=False)
class ExampleInputs(TensorContainer):
    left: Adjacency
    right: Adjacency
    """[examples, nodes]: two averages over nodes for each example. For a pair, they pick its two ends."""
    features: Tensor

    @classmethod
    def of(cls, left: sparse.csr_array, right: sparse.csr_array, features: np.ndarray) -> Self:
        return cls(Adjacency.of(left), Adjacency.of(right), torch.from_numpy(features))


class ExampleHead(nn.Module):
    """Scores examples from their features, two averages of node embeddings, and the product of those."""

    def __init__(self, options: ModelOptions, signature: Signature) -> None:
        super().__init__()
        self.scaler = Scaler("robust", signature.row_dim)
        self.first = Linear(signature.row_dim + 3 * EMBEDDING_DIM, options.hidden)
        self.layers = nn.Sequential(*mlp_layers(options.hidden, signature.out_dim, 2, options.dropout, "relu"))
        self.units = TargetScale(signature.out_dim, signature.double) if signature.any_units else None

    def forward(self, embeddings: Tensor, rows: ExampleInputs) -> Tensor:
        left, right = aggregate(rows.left, embeddings), aggregate(rows.right, embeddings)
        joined = torch.cat([self.scaler(rows.features).to(left.dtype), left, right, left * right], 1)
        scores = self.layers(self.first(joined).relu())
        return scores if self.units is None else self.units(scores)


def with_example_head(build: Callable[[Signature], Model], options: ModelOptions, signature: Signature) -> Model:
    """Build a network whose forward pass gives node embeddings, and add the `ExampleHead` as its ``row_head``."""
    model = build(signature.model_copy(update={"out_dim": EMBEDDING_DIM, "signed": True, "any_units": False}))
    model.signature, model.row_head = signature, ExampleHead(options, signature)
    return model
