"""What spectral filters see of the eigenvalues: a description of each, and the window."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from zoo.core.errors import ZooError
from zoo.graph.adjacency import aggregate
from zoo.nn.options import SpectralOptions
from zoo.spectral.spectrum import Spectrum

ATTENTION_HEADS = 4


class Slots(NamedTuple):
    description: Tensor
    window: Tensor


def rescaled(frequencies: Tensor, sizes: Tensor, rescale: str) -> Tensor:
    if rescale == "none":
        return frequencies
    frequencies = frequencies.clamp(0, 2)
    angles = torch.atan2((frequencies * (2 - frequencies)).sqrt(), 1 - frequencies) / math.pi  # arccos, exact near 0
    return angles * sizes if rescale == "nacos" else angles


def window(position: Tensor, kind: str) -> Tensor:
    """The taper at `position` = frequency / (where the window closes)."""
    if kind == "none":
        return torch.ones_like(position)
    if kind == "exp":
        return 10**-position
    taper = torch.where(position <= 0.5, 1.0, torch.sin(math.pi * position).clamp_min(0))
    return taper if kind == "tukey-periodic" else taper * (position < 1)


class SlotAttention(nn.Module):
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
        slots = self.embed(self.scale * torch.stack([frequencies, total / self.k, count / spectrum.sizes], 1)).relu()
        shape = len(spectrum.graphs), self.k
        padded = (
            slots.new_zeros(math.prod(shape), slots.shape[1]).index_copy(0, spectrum.places, slots).unflatten(0, shape)
        )
        padding = slots.new_ones(math.prod(shape), dtype=torch.bool).index_fill(0, spectrum.places, False).view(shape)
        padding[:, 0].fill_(False)  # a graph without slots would otherwise attend to nothing
        attended = self.attention(padded, padded, padded, key_padding_mask=padding)[0]
        return slots + self.norm(attended.flatten(0, 1).index_select(0, spectrum.places))


class SlotEncoder(nn.Module):
    """Computed once per forward pass and shared by all spectral layers."""

    def __init__(self, channels: int, options: SpectralOptions) -> None:
        super().__init__()
        self.options = options
        self.width = options.gaussians if options.filter == "gaussian" else options.filters or channels
        self.attention = SlotAttention(self.width, options.k) if options.filter == "attention" else None

    def forward(self, spectrum: Spectrum) -> Slots:
        frequencies = rescaled(spectrum.frequencies, spectrum.sizes, self.options.rescale)
        description = self.gaussians(frequencies) if self.attention is None else self.attention(spectrum, frequencies)
        return Slots(description, self.window(spectrum, self.options.cutoff))

    def gaussians(self, frequencies: Tensor) -> Tensor:
        last = self.options.cutoff or 2.0
        first = -last if isinstance(self.options.band, float) else 0.0
        centres = torch.linspace(first, last, self.width, dtype=frequencies.dtype, device=frequencies.device)
        exponents = ((frequencies[:, None] - centres) * ((self.width - 1) / (last - first))).square() / 2
        # Far tails would be subnormal numbers, which slow every product that they enter.
        return (-exponents.clamp_max(40)).exp() * (exponents < 40)

    def window(self, spectrum: Spectrum, cutoff: float | None) -> Tensor:
        frequencies, bounds = (
            rescaled(v, spectrum.sizes, self.options.rescale) for v in (spectrum.frequencies, spectrum.bounds)
        )
        return window(frequencies.abs() / bounds.clamp_max(cutoff or math.inf), self.options.window)
