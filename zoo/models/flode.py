"""FLODE: an encoder MLP, a fractional Laplacian ODE and a decoder MLP.

In the Schrödinger model every state is complex, and is stored with each number's two parts side by side.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from zoo.core.signature import Signature
from zoo.graph.graphs import Graphs
from zoo.models.base import Inputs, Model, readout_for
from zoo.models.encoders import Encoder
from zoo.models.heads import Head
from zoo.models.options import FlodeOptions
from zoo.models.prepared import Prepared, prepared_batch
from zoo.nn.basics import ComplexLinear, Dropout, Linear
from zoo.nn.ode import Equation, FractionalODE
from zoo.nn.options import ODEOptions
from zoo.spectral.fractional import Factorisations
from zoo.spectral.placement import Placement


def _pairs(x: Tensor) -> Tensor:
    return x.unflatten(-1, (x.shape[-1] // 2, 2))


class _ComplexDropout(Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p):
            return x
        return (_pairs(x) * super().forward(x.new_ones(*x.shape[:-1], x.shape[-1] // 2, 1))).flatten(-2)


class _Modulus(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.linalg.vector_norm(_pairs(x), dim=-1)


class _Factorised:
    def __init__(self, graphs: Graphs, factorisations: Factorisations, signature: Signature, dtype: str) -> None:
        self._graphs, self._factorisations, self._signature, self._dtype = graphs, factorisations, signature, dtype

    def batch(self, ids: np.ndarray) -> Prepared:
        return prepared_batch(self._graphs.take(ids), self._signature, self._dtype, self._factorisations.batch(ids))


class _Body(nn.Module):
    def __init__(self, lead_in: list[nn.Module], ode: FractionalODE) -> None:
        super().__init__()
        self.lead_in, self.ode = nn.Sequential(*lead_in), ode

    def start(self, encoded: Tensor) -> Tensor:
        x = self.lead_in(encoded).to(self.ode.weight.dtype)
        return torch.view_as_complex(_pairs(x)) if self.ode.is_complex else x

    def forward(self, factors: Any, encoded: Tensor) -> Tensor:
        x = self.ode(factors, self.start(encoded))
        return torch.view_as_real(x).flatten(-2) if self.ode.is_complex else x


class Flode(Model):
    equation: ClassVar[Equation]
    body: _Body

    def __init__(self, options: FlodeOptions, signature: Signature) -> None:
        super().__init__(options, signature)
        hidden, is_complex = options.hidden, self.equation == "schrodinger"
        linear, dropout = (ComplexLinear, _ComplexDropout) if is_complex else (Linear, Dropout)
        self.readout = readout_for(options, signature)
        # A complex affine map of real features is a real one of twice the width.
        self.encoder = Encoder(options, signature, hidden * (1 + is_complex), dropout=options.input_dropout)
        lead_in: list[nn.Module] = [
            layer for _ in range(options.encoder_layers - 1) for layer in (nn.LeakyReLU(), linear(hidden, hidden))
        ]
        ode_options = options.model_dump(include=set(ODEOptions.model_fields))
        self.body = _Body(
            lead_in, FractionalODE(hidden, options.layers, self.equation, options.direction, **ode_options)
        )

        decoder: list[nn.Module] = [dropout(options.dropout)]
        for _ in range(options.decoder_layers - 1):
            decoder += [linear(hidden, hidden), nn.LeakyReLU(), dropout(options.dropout)]
        if not is_complex:
            decoder.append(Linear(hidden, signature.out_dim))
        elif signature.signed or signature.level == "link" or signature.out_dim == 1:
            decoder.append(Linear(2 * hidden, signature.out_dim))  # the real part of a complex map
        else:
            decoder += [ComplexLinear(hidden, signature.out_dim), _Modulus()]
        self.head = Head(decoder, signature)

    @torch.no_grad()
    def energies(self, graph: Any, x: Tensor) -> Tensor:
        """The normalised Dirichlet energy of the node states on a DGL graph, at the start and after each step."""
        return self.body.ode.energies(graph, self.body.start(self.encoder.features(x)))

    def _preprocess(self, graphs: Graphs, placement: Placement) -> _Factorised:
        return _Factorised(graphs, self.body.ode.factorise(graphs, placement), self.signature, placement.dtype)

    def _embed(self, prepared: Prepared, inputs: Inputs) -> Tensor:
        states = self.body(prepared.structure, self._encode(prepared, inputs))
        return states if self.readout is None else prepared.membership.pool(states, self.readout)


class FlodeHeat(Flode):
    equation = "heat"


class FlodeSchrodinger(Flode):
    equation = "schrodinger"
