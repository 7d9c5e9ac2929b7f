"""The spectral layer of S²GNN (Geisler et al. 2024).

Coefficients have the shape [slots, parts, ..., channels]: one part on a real spectrum, and the real and imaginary
part on a magnetic one. All arithmetic is real.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.core.dense import linear
from zoo.core.errors import ZooError
from zoo.graph.adjacency import aggregate
from zoo.graph.graphs import Graphs
from zoo.nn.basics import Dropout, Linear, along, at_most_unit, bottleneck
from zoo.nn.frequencies import SlotEncoder, Slots
from zoo.nn.options import SpectralOptions
from zoo.spectral.placement import Placement
from zoo.spectral.spectrum import Spectra, Spectrum


def channel_norms(spectrum: Spectrum, coefficients: Tensor, floor: float = 1e-20) -> Tensor:
    """[graphs, ..., channels]: the 2-norm over a graph's slots, which no change of basis in an eigenspace alters."""
    return (aggregate(spectrum.graphs, coefficients.square().sum(1)) + floor).sqrt()


def _per_slot(spectrum: Spectrum, per_graph: Tensor) -> Tensor:
    return aggregate(spectrum.graphs.transposed, per_graph).unsqueeze(1)


class SpectralNorm(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.zeros(channels))
        self.beta = nn.Parameter(torch.zeros(channels))

    def forward(self, spectrum: Spectrum, coefficients: Tensor) -> Tensor:
        share = (1 + self.alpha.tanh()) / 2
        norms = channel_norms(spectrum, coefficients) + functional.softplus(self.beta) + 1e-3
        return coefficients * _per_slot(spectrum, 1 - share + share / norms)


class SpectralNetBlock(nn.Module):
    def __init__(self, channels: int, kind: str) -> None:
        super().__init__()
        self.linear = Linear(channels, channels, bias=False)
        self.mix = None if kind == "lin" else Linear(channels, channels) if kind == "silu_mix" else nn.Identity()

    def forward(self, spectrum: Spectrum, coefficients: Tensor) -> Tensor:
        coefficients = self.linear(coefficients)
        if self.mix is None:
            return coefficients
        return coefficients * _per_slot(spectrum, self.mix(channel_norms(spectrum, coefficients)).sigmoid())


class GatedFilter(nn.Module):
    """Gate, transform and filter: the part that the spectral layer shares with the spectral readout."""

    def __init__(self, channels: int, options: SpectralOptions, description_dim: int, node_types: int) -> None:
        super().__init__()
        self.parts = 2 if options.q else 1
        self.channels = channels
        if options.gate == "type" and not node_types:
            raise ZooError("gate=type needs node types in a first, categorical feature column. Use gate=silu or none.")
        gates = range(self.parts if options.gate == "silu" else 0)
        self.gates = nn.ModuleList(bottleneck(channels, channels, options.gate_ratio) for _ in gates)
        self.type_gates = (
            nn.Parameter(torch.randn(self.parts, node_types, channels)) if options.gate == "type" else None
        )
        self.filter = bottleneck(description_dim, min(options.filters or channels, channels), options.filter_ratio)
        nn.init.zeros_(self.filter[-1].get_parameter("bias"))
        if options.zero_start:
            nn.init.zeros_(self.filter[-1].get_parameter("weight"))

    def analyse(self, spectrum: Spectrum, x: Tensor, types: Tensor | None) -> Tensor:
        """Vᴴ Z for the gated features Z. It is a sum over nodes, so it can be taken in chunks."""
        if self.type_gates is not None:
            assert types is not None
            gated = [x * along(table.index_select(0, types), x) for table in at_most_unit(self.type_gates)]
        else:
            gated = [x * functional.silu(gate(x)) for gate in self.gates] or [x]
        transforms = [
            spectrum.basis.transposed_times(z).unflatten(0, (len(spectrum.places), self.parts)) for z in gated
        ]
        if self.parts == 1:
            return transforms[0]
        real, imaginary = transforms[0][:, 0], -transforms[0][:, 1]
        if len(transforms) == 2:
            real, imaginary = real + transforms[1][:, 1], imaginary + transforms[1][:, 0]
        return torch.stack([real, imaginary], 1)

    def response(self, description: Tensor) -> Tensor:
        """[slots, channels]: channel c uses filter c mod (number of filters)."""
        *lead_in, last = self.filter
        for layer in lead_in:
            description = layer(description)
        weight, bias = last.get_parameter("weight"), last.get_parameter("bias")
        chosen = torch.arange(self.channels, device=bias.device) % len(bias)
        return linear(description, weight.index_select(0, chosen), bias.index_select(0, chosen))


class SpectralFilter(GatedFilter):
    """The spectral layer without its dropout and residual, in three steps so that it can run in chunks."""

    def __init__(self, channels: int, options: SpectralOptions, description_dim: int, node_types: int = 0) -> None:
        super().__init__(channels, options, description_dim, node_types)
        depth = 0 if options.spectral_net == "none" else options.spectral_net_layers
        self.stages = nn.ModuleList([SpectralNorm(channels)] if options.spectral_norm else [])
        self.stages.extend(SpectralNetBlock(channels, options.spectral_net) for _ in range(depth))
        self.merge = nn.Parameter(torch.ones(2, channels)) if options.q else None

    def shape(self, spectrum: Spectrum, slots: Slots, coefficients: Tensor) -> Tensor:
        coefficients = coefficients * along(self.response(slots.description), coefficients)
        for stage in self.stages:
            coefficients = stage(spectrum, coefficients)
        return coefficients * along(slots.window, coefficients)

    def synthesise(self, spectrum: Spectrum, coefficients: Tensor) -> Tensor:
        """V Ŷ; on a magnetic spectrum, w_re ⊙ Re(V Ŷ) + w_im ⊙ Im(V Ŷ)."""
        if self.merge is not None:
            (real, imaginary), (w_re, w_im) = coefficients.unbind(1), self.merge
            coefficients = torch.stack([w_re * real + w_im * imaginary, w_im * real - w_re * imaginary], 1)
        return spectrum.basis.times(coefficients.flatten(0, 1))


class SpectralLayer(nn.Module):
    """X + V (g(λ) ⊙ Vᴴ (X ⊙ SiLU(G X))): a learned filter on a band of each graph's Laplacian spectrum.

    Every node reaches every other in one step. `options` are the spectral settings of the S² models, such as
    ``k``, ``q`` and ``cutoff``.

    >>> import dgl, torch
    >>> layer = SpectralLayer(8, k=4)
    >>> spectrum = layer.prepare(dgl.graph(([0, 1, 2, 3, 4], [1, 2, 3, 4, 5])))
    >>> layer(spectrum, torch.ones(6, 8)).shape
    torch.Size([6, 8])
    """

    def __init__(self, channels: int, *, dropout: float = 0.0, residual: bool = True, **options: Any) -> None:
        super().__init__()
        self.options = SpectralOptions.parse(options)
        self.residual = residual
        self.slots = SlotEncoder(channels, self.options)
        self.core = SpectralFilter(channels, self.options, self.slots.width)
        self.dropout = Dropout(dropout)

    def prepare(self, graph: Any) -> Spectrum:
        """Decompose a DGL graph or batch, once for any number of calls and of layers with the same options."""
        graphs, placement = Graphs.from_dgl(graph), Placement.of(self)
        spectra = Spectra(graphs, self.options, placement, below=self.options.useful_below())
        return spectra.batch(np.arange(len(graphs))).to(placement.device)

    def forward(self, graph: Any, x: Tensor) -> Tensor:
        spectrum = graph if isinstance(graph, Spectrum) else self.prepare(graph)
        coefficients = self.core.shape(spectrum, self.slots(spectrum), self.core.analyse(spectrum, x, None))
        return self.dropout.added_to(x if self.residual else None, self.core.synthesise(spectrum, coefficients))
