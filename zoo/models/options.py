"""Settings of each architecture: the keys under ``model.``."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from zoo.core.options import Count, NonNegative, Positive, Probability, Rate
from zoo.nn.model_options import GNNOptions, ModelOptions
from zoo.nn.options import ODEOptions, SpectralOptions

BUILT_IN_LAYERS = ("gcn", "gat", "sage", "gatedgcn", "dirgcn", "gine", "linear", "none")


class FlodeOptions(ODEOptions, ModelOptions):
    direction: Literal["forward", "reverse", "undirected", "sum"] = "forward"
    """A node gathers from its predecessors, from its successors, from both, or with A + Aᵀ."""
    encoder_layers: Count = 1
    """Affine maps before the ODE."""
    decoder_layers: Count = 2
    """Affine maps after the ODE."""
    input_dropout: Rate = 0.0
    """Dropout rate on the numeric features."""


class MPNNOptions(GNNOptions):
    spatial: str = "gcn"
    """gcn, gat, sage, gatedgcn, dirgcn, gine, linear, none, dgl.nn.NAME, or the name of a registered layer."""
    spatial_options: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments of a dgl.nn or registered layer."""
    norm: Literal["none", "batch", "layer"] = "none"
    """Normalisation after each convolution."""
    residual: bool = True
    """Add each spatial layer's input to its output."""
    skip: bool = False
    """Add a learned linear map of the input before the normalisation."""
    spatial_dropout: Rate | None = None
    """Dropout after spatial layers, if it differs from dropout."""
    input_dropout: Rate = 0.0
    """Dropout on the first convolution's input."""
    heads: Count = 4
    """GAT: attention heads."""
    attention_dropout: Rate = 0.0
    """GAT: dropout on the attention weights."""
    degree_scaling: bool = False
    """GAT: scale messages by 1/√degree and results by √degree."""
    dir_norm: Literal["dir", "gcn"] = "dir"
    """DirGCN: normalise by the source's out- and the target's in-degree, or by one kind of degree at both ends."""
    dir_join: Literal["cat", "mean"] = "cat"
    """DirGCN: concatenate or average the two directions."""

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        self.refuse_unused("spatial=gat", self.spatial == "gat", "heads", "attention_dropout", "degree_scaling")
        self.refuse_unused("spatial=dirgcn", self.spatial == "dirgcn", "dir_norm", "dir_join")
        if self.spatial_options and self.spatial in BUILT_IN_LAYERS:
            raise ValueError("model.spatial_options would have no effect: it needs a dgl.nn or registered layer.")
        if self.spatial == "none" and self.head_layers == 0:
            raise ValueError("model.head_layers=0 needs a spatial layer to give the scores.")
        return self

    @property
    def passes_messages(self) -> bool:
        return self.spatial not in ("linear", "none")

    @property
    def reaches_one_hop(self) -> bool:
        """Whether each spatial layer is known to read the direct neighbours, and no other nodes."""
        return self.spatial in BUILT_IN_LAYERS and self.passes_messages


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


class GPSOptions(GNNOptions):
    heads: Count = 4
    """Attention heads."""
    attention_dropout: Rate = 0.0
    """Dropout on the attention weights. Above 0, memory grows with the square of a graph's size."""

    @model_validator(mode="after")
    def _check_width(self) -> Self:
        if not self.input_layers and (not self.encoder or self.encoder_dim not in (None, self.hidden)):
            raise ValueError("gps keeps one width throughout: leave out model.encoder and model.encoder_dim.")
        return self

    def modes(self) -> tuple[str, ...]:
        return "full", "batch"


class ChebOptions(GNNOptions):
    order: Annotated[int, Field(ge=2)] = 4
    """Chebyshev terms K per layer, which reaches K − 1 hops."""
    epsilon: Positive = 0.45
    """The Euler step ε."""
    gamma: NonNegative = 0.1
    """The damping γ. With many layers it can amplify some frequencies; lower it if training diverges."""

    def modes(self) -> tuple[str, ...]:
        return "full", "batch", "partition"  # a sample has one hop per layer


class DirGNNOptions(GNNOptions):
    alpha: Probability = 0.5
    """The share of the successors; that of the predecessors is the rest."""
    join: Literal["max", "cat"] = "max"
    """The head reads the largest value of each channel over the layers, or all layers side by side."""
    normalize: bool = False
    """Scale each node's state to length 1 after every layer."""
