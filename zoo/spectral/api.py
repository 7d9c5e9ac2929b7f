"""The eigenpairs of a DGL graph."""

from typing import Any, NamedTuple

import torch

from zoo.graph.packed import PackedGraphs
from zoo.spectral.eigen import FALLBACK_NOTE, decompose
from zoo.spectral.options import SpectrumOptions
from zoo.utils.console import note
from zoo.utils.devices import choose_device
from zoo.utils.errors import ZooError


class Eigenpairs(NamedTuple):
    values: torch.Tensor
    """Ascending, in double precision. There are fewer than k on a small graph or where an eigenspace is dropped."""
    vectors: torch.Tensor
    """[nodes, len(values)], with unit columns; complex if q > 0."""


def eigenpairs(graph: Any, k: int, q: float = 0.0, *, device: str = "cpu", **options: Any) -> Eigenpairs:
    """Compute eigenpairs of the normalised (magnetic) Laplacian of one graph, on the CPU.

    `options` are the settings of a model's spectrum, such as ``laplacian``, ``regularisation`` and ``solver``. The
    block solver for large graphs computes on `device`.
    """
    settings = SpectrumOptions.parse({"k": k, "q": q, **options})
    graphs = PackedGraphs.from_dgl(graph)
    if len(graphs) > 1:
        raise ZooError("eigenpairs takes one graph, not a batch. Call it on each graph of dgl.unbatch(graph).")
    pairs = decompose(graphs.matrix(), graphs.symmetric, settings, str(choose_device(device)))
    if pairs.fell_back:
        note(FALLBACK_NOTE)
    return Eigenpairs(torch.from_numpy(pairs.values), torch.from_numpy(pairs.vectors))
