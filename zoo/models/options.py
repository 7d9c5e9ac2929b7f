"""Settings of the models: the keys under ``model.``."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from zoo.core.errors import ZooError
from zoo.core.options import Count, Natural, Options, Rate
from zoo.nn.options import ODEOptions, SpectralOptions
from zoo.spectral.options import SpectrumOptions

BUILT_IN_LAYERS = ("gcn", "gat", "sage", "gatedgcn", "dirgcn", "linear", "none")

LEVEL_OF_SETTING = {"readout": "graph", "spectral_readout": "graph", "label_input": "node", "squash": "node"}

Scaling = Literal["raw", "row", "column", "standard", "auto", "log"]


class ModelOptions(Options):
    hidden: Annotated[int, Field(ge=2)] = 64
    """Width of the node states."""
    layers: Count = 3
    """Depth: blocks of a network, or steps of an ODE."""
    dropout: Rate = 0.0
    """Dropout rate in the body and the head."""
    direction: Literal["forward", "reverse", "undirected", "sum"] = "undirected"
    """Messages follow the edges, run against them, go both ways, or use A + Aᵀ."""
    scaling: Scaling = "raw"
    """Scaling of numeric features, kept in the checkpoint. auto is standard, but leaves columns of 0 and 1 alone."""
    readout: Literal["auto", "mean", "sum", "marked"] = "auto"
    """Pooling for graph-level tasks; auto reads the marked node if the task has one, and else takes the mean."""
    label_input: bool = False
    """Append the known labels of training nodes to the features."""

    def modes(self) -> tuple[str, ...]:
        """The training modes that a model with these settings supports."""
        return "full", "batch"

    def needs_dgl_kernels(self) -> bool:
        """Whether layers compute on a DGL graph, which on a GPU takes a CUDA build of DGL."""
        return True

    def check_level(self, level: str) -> None:
        """Refuse settings that a node-, graph- or link-level task cannot use."""
        for key, wanted in LEVEL_OF_SETTING.items():
            if level != wanted and key in type(self).model_fields and self.changed(key):
                raise ZooError(f"model.{key} is for {wanted}-level tasks, not this {level}-level one. Leave it out.")


class FlodeOptions(ODEOptions, ModelOptions):
    direction: Literal["forward", "reverse", "undirected", "sum"] = "forward"
    """A node gathers from its predecessors, from its successors, from both, or with A + Aᵀ."""
    encoder_layers: Count = 1
    """Affine maps before the ODE."""
    decoder_layers: Count = 2
    """Affine maps after the ODE."""
    input_dropout: Rate = 0.0
    """Dropout rate on the numeric features."""

    def needs_dgl_kernels(self) -> bool:
        return False


class NetworkOptions(SpectrumOptions, ModelOptions):
    spatial: str = "gcn"
    """gcn, gat, sage, gatedgcn, dirgcn, linear, none, dgl.nn.NAME, or the name of a registered layer."""
    spatial_options: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments of a dgl.nn or registered layer."""
    activation: Literal["gelu", "relu", "prelu"] = "gelu"
    """The activation. GatedGCN layers always use ReLU."""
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
    node_dropout: Rate = 0.0
    """Rate at which whole nodes' encodings are zeroed."""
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
    encoder: bool = True
    """False feeds the features straight to the first layer."""
    encoder_dim: Count | None = None
    """Width of the encoder, if it differs from hidden."""
    input_layers: Natural = 0
    """Rounds of linear map, dropout and activation after the encoder."""
    pe: Literal["none", "add", "cat"] = "none"
    """The spectral positional encoding: added to the encoded features or concatenated."""
    pe_dim: Count = 8
    """Channels that a concatenated positional encoding takes."""
    rwse_dim: Natural = 0
    """Channels that the random-walk encoding takes; 0 turns it off."""
    rwse_steps: Count = 20
    """Length of the random walks."""
    head_layers: Natural = 1
    """Linear maps in the head; with 0, the last spatial layer gives the node scores."""
    head_halving: bool = False
    """Halve the width at each hidden map of the head."""
    head_dropout: Rate | None = None
    """Dropout in the head, if it differs from dropout."""
    squash: bool = False
    """Bound node outputs s by n · tanh(s / n), with n the graph's size."""

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        unused = {
            "spatial=gat": self.spatial != "gat" and self.changed("heads", "attention_dropout", "degree_scaling"),
            "spatial=dirgcn": self.spatial != "dirgcn" and self.changed("dir_norm", "dir_join"),
            "a dgl.nn or registered layer": not self.is_external and self.spatial_options and ["spatial_options"],
            "pe=cat": self.pe != "cat" and self.changed("pe_dim"),
            "encoder=true": not self.encoder and self.changed("pe", "rwse_dim", "encoder_dim"),
            "an S² model, or pe=add or cat": not self.needs_spectrum and self.changed(*SpectrumOptions.model_fields),
        }
        for need, keys in unused.items():
            if keys:
                raise ValueError(f"model.{keys[0]} would have no effect: it needs {need}.")
        if self.feature_dim < 1:
            raise ValueError("model.pe_dim and model.rwse_dim leave no channel for the features: raise model.hidden.")
        if self.spatial == "none" and self.head_layers == 0:
            raise ValueError("model.head_layers=0 needs a spatial layer to give the scores.")
        return self

    @property
    def is_external(self) -> bool:
        return self.spatial not in BUILT_IN_LAYERS

    @property
    def feature_dim(self) -> int:
        """The encoder's channels that are left for the features."""
        return (self.encoder_dim or self.hidden) - self.rwse_dim - (self.pe_dim if self.pe == "cat" else 0)

    @property
    def needs_spectrum(self) -> bool:
        return self.pe != "none"

    def modes(self) -> tuple[str, ...]:
        # An external layer would normalise by the degrees inside a sampled block.
        return ("full", "batch", "partition") if self.is_external else ("full", "batch", "partition", "neighbor")

    def needs_dgl_kernels(self) -> bool:
        return self.is_external

    def check_level(self, level: str) -> None:
        super().check_level(level)
        if level == "graph" and self.head_layers == 0:
            raise ZooError("A graph-level task needs a head after the pooling: set model.head_layers to 1 or more.")


class S2Options(SpectralOptions, NetworkOptions):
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
