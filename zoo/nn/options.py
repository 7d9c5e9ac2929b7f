"""The settings that encoders and heads read, which every architecture's settings extend."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from zoo.spectral.options import SpectrumOptions
from zoo.utils.errors import ZooError
from zoo.utils.options import Count, Natural, Options, Rate

LEVEL_OF_SETTING = {"readout": "graph", "spectral_readout": "graph", "label_input": "node", "squash": "node"}

Scaling = Literal["raw", "row", "row-sum", "column", "standard", "auto", "robust", "log"]


class ModelOptions(Options):
    """The settings of every model."""

    hidden: Annotated[int, Field(ge=2)] = 64
    """Width of the node states."""
    layers: Count = 3
    """Depth: blocks of a network, or steps of an ODE."""
    dropout: Rate = 0.0
    """Dropout rate in the body and the head."""
    direction: Literal["forward", "reverse", "undirected", "sum"] = "undirected"
    """Messages follow the edges, run against them, go both ways, or use A + Aᵀ."""
    scaling: Scaling = "raw"
    """Scaling of numeric features, kept in the checkpoint. raw: none. row and row-sum divide each row by its largest
    or its summed magnitude, and column each column by its 2-norm, where that exceeds 1. standard gives mean 0 and
    deviation 1. auto is standard, but leaves columns of 0 and 1 alone. robust is auto for heavy tails: it centres on
    the median, and turns logarithmic far from it. log compresses magnitudes into [−1, 1]."""
    readout: Literal["auto", "mean", "sum", "marked"] = "auto"
    """Pooling for graph-level tasks; auto reads the marked node if the task has one, and else takes the mean."""
    label_input: bool = False
    """Append the known labels of other nodes to the features."""
    label_hops: Annotated[int, Field(ge=0, le=100)] = 0
    """With label_input, append those labels' means over the neighbours too, up to this many hops away."""
    structure: bool = False
    """Append each node's degree, PageRank, clustering coefficient and triangles, and its neighbours' mean degree."""

    @property
    def passes_messages(self) -> bool:
        return True

    def modes(self) -> tuple[str, ...]:
        """Return the training modes that a model with these settings can have. Its layers may rule out more."""
        return "full", "batch", "partition", "neighbor"

    def check_level(self, level: str) -> None:
        """Refuse settings that a node-, graph- or link-level task cannot use."""
        for key, wanted in LEVEL_OF_SETTING.items():
            if level != wanted and key in type(self).model_fields and self.changed(key):
                raise ZooError(f"model.{key} is for {wanted}-level tasks, not this {level}-level one. Leave it out.")


class GNNOptions(SpectrumOptions, ModelOptions):
    """Adds the settings of the encoder, the positional encodings and the head."""

    activation: Literal["gelu", "relu", "prelu", "silu"] = "gelu"
    """The activation. GatedGCN layers always use ReLU."""
    virtual_node: bool = False
    """After each round of message passing, add an MLP of the graph's pooled states to all of its nodes."""
    virtual_pooling: Literal["sum", "mean"] = "sum"
    """How the virtual node pools the states."""
    node_dropout: Rate = 0.0
    """Rate at which whole nodes' encodings are zeroed."""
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
    rwse_probes: Count | None = 1024
    """A graph of over four times as many nodes gets an estimate of that encoding, with a deviation of at most one
    over the root of this number. none keeps it exact, at a cost of nodes × edges."""
    head_layers: Natural = 1
    """Linear maps in the head; with 0, the last spatial layer gives the node scores."""
    head_halving: bool = False
    """Halve the width at each hidden map of the head."""
    head_norm: bool = False
    """Give each hidden map of the head batch normalisation and a ReLU, in place of its bias and the activation."""
    head_dropout: Rate | None = None
    """Dropout in the head, if it differs from dropout."""
    squash: bool = False
    """Bound node outputs s by n · tanh(s / n), with n the graph's size."""

    @model_validator(mode="after")
    def _check_encoder(self) -> Self:
        self.refuse_unused("virtual_node=true", self.virtual_node, "virtual_pooling")
        self.refuse_unused("pe=cat", self.pe == "cat", "pe_dim")
        self.refuse_unused("encoder=true", self.encoder, "pe", "rwse_dim", "encoder_dim")
        self.refuse_unused("an S² model, or pe=add or cat", self.needs_spectrum, *SpectrumOptions.model_fields)
        if self.feature_dim < 1:
            raise ValueError("model.pe_dim and model.rwse_dim leave no channel for the features: raise model.hidden.")
        return self

    def refuse_unused(self, need: str, met: bool, *keys: str) -> None:
        if not met and (changed := self.changed(*keys)):
            raise ValueError(f"model.{changed[0]} would have no effect: it needs {need}.")

    @property
    def feature_dim(self) -> int:
        """The encoder's channels that are left for the features."""
        return (self.encoder_dim or self.hidden) - self.rwse_dim - (self.pe_dim if self.pe == "cat" else 0)

    @property
    def needs_spectrum(self) -> bool:
        return self.pe != "none"

    def check_level(self, level: str) -> None:
        super().check_level(level)
        if level == "graph" and self.head_layers == 0:
            raise ZooError("A graph-level task needs a head after the pooling: set model.head_layers to 1 or more.")
