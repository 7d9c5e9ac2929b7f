"""A batch's graphs in padded groups of similar size, for layers that compute on all pairs of a graph's nodes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.ops.containers import TensorContainer
from zoo.ops.indices import starts_of
from zoo.system.devices import free_on
from zoo.system.memory import require_memory

# The graphs of a bucket differ in size by less than this factor.
SPREAD = 1.25
# One layer's attention over this many nodes takes about 10¹² operations.
MOST_NODES = 50_000


@dataclass(frozen=True, eq=False)
class Buckets(TensorContainer):
    nodes: tuple[Tensor, ...]
    """For each bucket, [graphs, its largest size]: the nodes, and −1 for padding."""
    places: Tensor
    """[nodes]: each node's place in all the buckets, flattened and joined."""

    @classmethod
    def of(cls, sizes: np.ndarray) -> Self:
        starts, classes, tables = starts_of(sizes), np.log(sizes.clip(8)) // np.log(SPREAD), []
        for size_class in np.unique(classes[sizes > 0]):
            members = (classes == size_class) & (sizes > 0)
            steps = np.arange(sizes[members].max())
            tables.append(np.where(steps < sizes[members, None], starts[members, None] + steps, -1))
        joined = np.concatenate(tables, axis=None)
        return cls(tuple(map(torch.from_numpy, tables)), torch.from_numpy(np.argsort(joined)[(joined < 0).sum() :]))


def check_pairs_fit(sizes: np.ndarray, batch_size: int, pair_bytes: int, device: torch.device) -> None:
    """Refuse attention over graphs of these `sizes` that would not end, or whose training step would not fit."""
    remedy = "Choose a model without attention over all pairs of nodes, such as s2gcn."
    if sizes.max() > MOST_NODES:
        raise ZooError(f"Attention takes graphs of up to {MOST_NODES:,} nodes, not {sizes.max():,}. {remedy}")
    pairs = np.square(sizes.astype(float))
    in_step = pairs.max() + (min(batch_size, len(sizes)) - 1) * pairs.mean() * SPREAD
    remedy = "Set model.attention_dropout=0, which keeps no pairs" + ", or lower train.batch_size" * (len(sizes) > 1)
    require_memory(pair_bytes * in_step, "Attention with dropout", f"{remedy}.", free_on(device))
