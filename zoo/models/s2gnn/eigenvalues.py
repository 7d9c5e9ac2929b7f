"""What spectral filters see of the eigenvalues: an encoding of each, and the window."""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from zoo.graph.adjacency import aggregate
from zoo.models.s2gnn.options import SpectralOptions
from zoo.nn.module import GraphModule
from zoo.nn.prepared.requirements import Requirements
from zoo.spectral.spectrum import Spectrum
from zoo.utils.errors import ZooError

ATTENTION_HEADS = 4


class EncodedEigenvalues(NamedTuple):
    features: Tensor
    """[eigenpairs, width]."""
    window: Tensor
    """[eigenpairs]."""


def rescaled(frequencies: Tensor, sizes: Tensor, bounds: Tensor, rescale: str) -> Tensor:
    """`sizes` and `bounds` are those of a `Spectrum`."""
    if rescale == "none":
        return frequencies
    if rescale == "band":
        return 2 * frequencies / bounds.clamp_min(1e-12)
    frequencies = frequencies.clamp(0, 2)
    angles = torch.atan2((frequencies * (2 - frequencies)).sqrt(), 1 - frequencies) / math.pi  # arccos, exact near 0
    return angles * sizes if rescale == "nacos" else angles


def window(position: Tensor, kind: str) -> Tensor:
    """Return the taper at `position` = frequency / (where the window closes)."""
    if kind == "none":
        return torch.ones_like(position)
    if kind == "exp":
        return 10**-position
    taper = torch.where(position <= 0.5, 1.0, torch.sin(math.pi * position).clamp_min(0))
    return taper if kind == "tukey-periodic" else taper * (position < 1)


class EigenvalueAttention(nn.Module):
    """Self-attention over each graph's eigenvalues."""

    def __init__(self, width: int, k: int) -> None:
        super().__init__()
        if width % ATTENTION_HEADS:
            raise ZooError(
                f"The attention filter has {ATTENTION_HEADS} heads: make hidden or filters a multiple of that."
            )
        self.k = k
        self.scale = nn.Parameter(torch.tensor(10.0))
        self.embed = nn.Linear(3, width)
        self.attention = nn.MultiheadAttention(width, ATTENTION_HEADS, batch_first=True)
        self.norm = nn.LayerNorm(width)

    def forward(self, spectrum: Spectrum, frequencies: Tensor) -> Tensor:
        columns = torch.stack([frequencies, torch.ones_like(frequencies)], 1)
        total, count = aggregate(spectrum.graphs.transposed, aggregate(spectrum.graphs, columns)).unbind(1)
        embedded = self.embed(self.scale * torch.stack([frequencies, total / self.k, count / spectrum.sizes], 1)).relu()
        shape = len(spectrum.graphs), self.k
        padded = (
            embedded.new_zeros(math.prod(shape), embedded.shape[1])
            .index_copy(0, spectrum.positions, embedded)
            .unflatten(0, shape)
        )
        padding = (
            embedded.new_ones(math.prod(shape), dtype=torch.bool).index_fill(0, spectrum.positions, False).view(shape)
        )
        padding[:, 0].fill_(False)  # a graph without eigenpairs would otherwise attend to nothing
        attended = self.attention(padded, padded, padded, key_padding_mask=padding)[0]
        return embedded + self.norm(attended.flatten(0, 1).index_select(0, spectrum.positions))


class EigenvalueEncoder(GraphModule):
    """Gaussians of each eigenvalue, or self-attention over them. One call serves all of a model's spectral layers.

    Unless it `encodes`, the one feature of an eigenvalue is its value.
    """

    def __init__(self, channels: int, options: SpectralOptions, encodes: bool = True) -> None:
        super().__init__()
        self.options, self.encodes = options, encodes
        self.width = options.gaussians if options.filter == "gaussian" else options.filters or channels
        self.attention = EigenvalueAttention(self.width, options.k) if options.filter == "attention" else None

    def require(self, needs: Requirements) -> Requirements:
        wanted, below = self.options.spectrum_options(), self.options.useful_below()
        if needs.spectrum not in (None, wanted):
            raise ZooError(
                "A model has one spectrum: give all of its spectral layers the same k, q, laplacian and band."
            )
        below = below if needs.spectrum is None else max(below, needs.below)
        return replace(needs, spectrum=wanted, below=below, sums=True)

    def forward(self, spectrum: Spectrum) -> EncodedEigenvalues:
        frequencies = rescaled(spectrum.eigenvalues, spectrum.sizes, spectrum.bounds, self.options.rescale)
        features = frequencies[:, None]
        if self.encodes:
            features = self.gaussians(frequencies) if self.attention is None else self.attention(spectrum, frequencies)
        return EncodedEigenvalues(features, self.window(spectrum, self.options.cutoff))

    def gaussians(self, frequencies: Tensor) -> Tensor:
        last = self.options.cutoff or 2.0
        first = -last if isinstance(self.options.band, float) else 0.0
        centres = torch.linspace(first, last, self.width, dtype=frequencies.dtype, device=frequencies.device)
        exponents = ((frequencies[:, None] - centres) * ((self.width - 1) / (last - first))).square() / 2
        # Far tails would be subnormal numbers, which slow every product that they enter.
        return (-exponents.clamp_max(40)).exp() * (exponents < 40)

    def window(self, spectrum: Spectrum, cutoff: float | None) -> Tensor:
        frequencies, bounds = (
            rescaled(v, spectrum.sizes, spectrum.bounds, self.options.rescale)
            for v in (spectrum.eigenvalues, spectrum.bounds)
        )
        return window(frequencies.abs() / bounds.clamp_max(cutoff or math.inf), self.options.window)
