"""Fractional Laplacian ODEs: flode-heat and flode-schrodinger.

Maskey, Paolino, Bacho and Kutyniok, "A Fractional Graph Laplacian Approach to Oversmoothing", NeurIPS 2023. With
L = D_in^{-1/2} A D_out^{-1/2} = U Σ Vᵀ, L^α = U Σ^α Vᵀ, and x of the shape [nodes, ..., hidden], the model is

    x(0) = encoder MLP(features)
    x′ = −L^α x W  (heat),  or  x′ = −i L^α x W  (Schrödinger)
    scores = decoder MLP(x(T))

ode.py takes the Euler steps. In the Schrödinger model every state is complex, and is stored with each
number's two parts side by side.
"""

from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from zoo.models.flode.ode import Equation, FractionalODE
from zoo.models.flode.options import FlodeOptions, ODEOptions
from zoo.nn.basics import ComplexLinear, Dropout, Linear
from zoo.nn.encoders import Dims, Encoder
from zoo.nn.heads import Head
from zoo.nn.layer import ByRelation, Layer, Rows
from zoo.nn.model import Body, Model
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.requirements import Requirements
from zoo.utils.errors import ZooError
from zoo.utils.signature import Signature


class Flode(Body, Layer):
    """The body of both models. It solves the `equation` from x(0) to x(T)."""

    equation: ClassVar[Equation]

    def __init__(self, options: FlodeOptions, dims: Dims) -> None:
        super().__init__(options, dims)
        hidden, linear = options.hidden, Linear if self.equation == "heat" else ComplexLinear
        self.lead_in = nn.Sequential()
        for _ in range(options.encoder_layers - 1):
            self.lead_in.extend([nn.LeakyReLU(), linear(hidden, hidden)])
        settings = options.model_dump(include=set(ODEOptions.model_fields))
        self.ode = FractionalODE(hidden, options.layers, self.equation, options.direction, **settings)
        self.relations = ByRelation(dims.nodes, dims.nodes, dims.slots) if dims.slots and options.relations else None
        self.rows, self.delegates = Rows(), self.ode.delegates or self.relations is not None

    def forward(self, graph: PreparedGraph, x: Tensor, edges: Tensor | None) -> Tensor:
        if self.relations is not None:
            graph, x = self._along_relations(graph, x, self.relations)
        x = self.ode(graph, self.rows(graph, x, work=lambda _, x: self.start(x)))
        return torch.view_as_real(x).flatten(-2) if self.ode.is_complex else x

    def _along_relations(self, graph: PreparedGraph, x: Tensor, relations: Layer) -> tuple[PreparedGraph, Tensor]:
        """Take Euler steps of x′ = Σᵣ meanᵣ(x) Wᵣ, as L joins all relations. Return also the rounds that are left."""
        steps = self.options.layers

        def euler_step(graph: PreparedGraph, x: Tensor) -> Tensor:
            return graph.targets(x) + relations(graph, x) / steps

        for index in range(steps):
            x = self.rows(graph.layer(index), x, work=euler_step)
        if graph.blocks[steps:]:
            return replace(graph, blocks=graph.blocks[steps:]), x
        return graph.layer(-1), x

    def require(self, needs: Requirements) -> Requirements:
        if self.relations is None or self.ode.sparse_power is None:
            return needs
        return replace(needs, products_per_layer=self.ode.sparse_power.products + 1)

    def start(self, encoded: Tensor) -> Tensor:
        """Return the initial state x(0), which is complex for the Schrödinger equation."""
        x = self.lead_in(encoded).to(self.ode.weight.dtype)
        return torch.view_as_complex(_pairs(x)) if self.ode.is_complex else x

    @classmethod
    def make_model(cls, options: FlodeOptions, signature: Signature) -> Model:
        # A complex affine map of real features is a real one of twice the width.
        width = options.hidden * (1 if cls.equation == "heat" else 2)
        return FlodeModel(options, signature, Encoder(options, signature, width, options.input_dropout), cls)

    def make_head(self, signature: Signature) -> Head:
        options, hidden, is_complex = self.options, self.options.hidden, self.ode.is_complex
        linear, dropout = (ComplexLinear, _ComplexDropout) if is_complex else (Linear, Dropout)
        decoder: list[nn.Module] = [dropout(options.dropout)]
        for _ in range(options.decoder_layers - 1):
            decoder += [linear(hidden, hidden), nn.LeakyReLU(), dropout(options.dropout)]
        if not is_complex:
            decoder.append(Linear(hidden, signature.out_dim))
        elif signature.signed or signature.level == "link" or signature.out_dim == 1:
            decoder.append(Linear(2 * hidden, signature.out_dim))  # the real part of a complex map
        else:
            decoder += [ComplexLinear(hidden, signature.out_dim), _Modulus()]
        return Head(decoder, options, signature)


class FlodeHeat(Flode):
    equation = "heat"


class FlodeSchrodinger(Flode):
    equation = "schrodinger"


class FlodeModel(Model):
    def affine_encoder(self) -> nn.Linear | None:
        """Return the map from the scaled features to x(0), if Vᵀ x(0) is all that a node reads of the others."""
        ruled_out = self.options.changed(
            "encoder_layers", "input_dropout", "label_input", "structure", "row_norm", "ode"
        )
        has_messages = self.body.ode.sparse_power or self.body.relations
        if ruled_out or has_messages or self.signature.categories or self.signature.summaries:
            return None
        return self.encoder.features.linear

    @torch.no_grad()
    def energies(self, graph: Any, x: Tensor) -> Tensor:
        """Return the normalised Dirichlet energy of the states on a DGL graph, at the start and after each step."""
        if self.body.relations is not None:
            raise ZooError("The energy is that of the ODE on one relation, and this model tells several apart.")
        encoded, _ = self.encoder(self.encoder.prepare(graph), x)
        return self.body.ode.energies(graph, self.body.start(encoded))


def _pairs(x: Tensor) -> Tensor:
    return x.unflatten(-1, (x.shape[-1] // 2, 2))


class _ComplexDropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropout = Dropout(rate)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.dropout.p):
            return x
        return (_pairs(x) * self.dropout(x.new_ones(*x.shape[:-1], x.shape[-1] // 2, 1))).flatten(-2)


class _Modulus(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.linalg.vector_norm(_pairs(x), dim=-1)
