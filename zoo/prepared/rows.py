"""Rows that a network scores from the states of their nodes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from zoo.graph.adjacency import Adjacency
from zoo.ops.containers import TensorContainer


@dataclass(frozen=True, eq=False)
class PreparedRows(TensorContainer):
    left: Adjacency
    right: Adjacency
    """[rows, nodes]: two means over the nodes for each row. For a pair, they are its ends."""
    features: Tensor

    @classmethod
    def of(cls, left: sparse.csr_array, right: sparse.csr_array, features: np.ndarray) -> Self:
        return cls(Adjacency.of(left), Adjacency.of(right), torch.from_numpy(features))
