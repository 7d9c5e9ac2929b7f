"""Settings of the spatio-spectral GNNs: the keys under ``model.``.

An S²GNN is a message-passing network with spectral layers. So it also has the settings of its spatial layers
(`zoo.models.mpnn.options`), of its encoder and head (`zoo.nn.options`) and of its eigenpairs (`zoo.spectral.options`).
"""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from zoo.models.mpnn.options import MPNNOptions
from zoo.spectral.options import SpectrumOptions
from zoo.utils.options import Count, Positive, Rate, Share


class SpectralOptions(SpectrumOptions):
    gate: Literal["silu", "type", "none"] = "silu"
    """Before the transform: X ⊙ SiLU(G X), a learned vector per node type (the first categorical column), or none."""
    gate_ratio: Share = 1.0
    """Width of the gate's bottleneck, as a share of the channels; 1 means no bottleneck."""
    filter: Literal["gaussian", "attention"] = "gaussian"
    """The filter is linear in Gaussians of the eigenvalue, or in self-attention over the eigenvalues."""
    gaussians: Annotated[int, Field(ge=2)] = 50
    """Number of Gaussians, spread evenly up to the cutoff."""
    filters: Count | None = None
    """Distinct filters, shared among the channels in turn; none means one per channel."""
    filter_ratio: Share = 1.0
    """Width of the filter's bottleneck, as a share of the filters; 1 means no bottleneck."""
    zero_start: bool = False
    """Start the filter at 0, so that the layer starts as the identity."""
    gain: Positive = 1.0
    """A fixed factor on the filter, which speeds up its learning. k eigenvectors hold about √(k / nodes) of a noisy
    feature's magnitude, so on a large graph a filter needs a gain of several to matter."""
    cutoff: Positive | None = None
    """The frequency where the window closes, after rescaling."""
    window: Literal["tukey", "exp", "none", "tukey-periodic"] = "tukey"
    """Taper of the filter. tukey falls to 0 along a cosine, exp decays exponentially, and none leaves it alone.
    tukey-periodic reopens beyond twice the cutoff, as in the paper's code."""
    rescale: Literal["none", "acos", "nacos", "band"] = "none"
    """acos replaces λ by arccos(1 − λ)/π, which spaces a path's eigenvalues evenly. nacos multiplies that by the
    number of nodes, so that graphs of any size have the same lowest frequencies. band stretches the k
    eigenvalues over [0, 2], so that all Gaussians fall among them."""
    spectral_norm: bool = False
    """Learned normalisation of each channel over the eigenpairs."""
    spectral_net: Literal["none", "lin", "silu", "silu_mix"] = "none"
    """A network on the coefficients that mixes channels and is indifferent to the eigenvectors' basis. lin is a
    linear map; silu gates each channel by its norm over the eigenpairs, and silu_mix by a linear map of those norms."""
    spectral_net_layers: Count = 1
    """Blocks of the spectral network."""

    @model_validator(mode="after")
    def _check_filter(self) -> Self:
        if isinstance(self.band, float) and self.rescale != "none":
            raise ValueError("rescale counts from an end of the spectrum: use band=lowest or highest, or rescale=none.")
        if self.filter == "attention" and (ignored := self.changed("gaussians", "filter_ratio")):
            raise ValueError(f"{ignored[0]} belongs to the Gaussian filter: leave it out, or set filter=gaussian.")
        return self

    def useful_below(self) -> float:
        """Return the least eigenvalue that cannot reach the output: its window is 0, and no norm comes before it."""
        closes = self.window == "tukey" and self.band == "lowest" and self.rescale == "none"
        separate = self.filter == "gaussian" and not self.spectral_norm and self.spectral_net in ("none", "lin")
        return self.cutoff if closes and separate and self.cutoff else math.inf


class S2Options(SpectralOptions, MPNNOptions):
    spectral_after: Annotated[tuple[Count, ...], Field(min_length=1)] | Literal["all"] = "all"
    """The blocks that have a spectral layer, counted from 1."""
    composition: Literal["sequential", "additive"] = "sequential"
    """The spectral layer follows the spatial one, or runs beside it and the two are summed."""
    spectral_residual: bool = True
    """Add each spectral layer's input to its output."""
    spectral_dropout: Rate | None = None
    """Dropout after spectral layers, if it differs from dropout."""
    spectral_readout: bool = False
    """Give a graph-level head the magnitudes of every layer's coefficients."""

    @model_validator(mode="before")
    @classmethod
    def _unique(cls, values: Any) -> Any:
        if isinstance(blocks := values.get("spectral_after"), list | tuple) and all(isinstance(b, int) for b in blocks):
            return {**values, "spectral_after": sorted(set(blocks))}
        return values

    @model_validator(mode="after")
    def _check_blocks(self) -> Self:
        if max(self.spectral_blocks) > self.layers:
            raise ValueError(
                f"model.spectral_after names block {max(self.spectral_blocks)}, but model.layers is {self.layers}. "
                'Change one of them, or set model.spectral_after="all".'
            )
        if self.head_layers == 0 and self.layers in self.spectral_blocks:
            raise ValueError(
                "With model.head_layers=0 the last block gives the scores: leave it out of spectral_after."
            )
        if self.composition == "additive" and (self.spatial == "none" or not self.spectral_residual):
            raise ValueError("The additive composition needs a spatial layer, and has one residual: model.residual.")
        return self

    @property
    def spectral_blocks(self) -> tuple[int, ...]:
        return tuple(range(1, self.layers + 1)) if self.spectral_after == "all" else self.spectral_after

    @property
    def needs_spectrum(self) -> bool:
        return True
