"""FLODE as its paper computes it: the full SVD cast to complex, and two dense products per step."""

import torch
from torch import nn
from torch.nn import functional

from tests.graphs import normalised_adjacency


def complex_parameter(pairs):
    return nn.Parameter(torch.complex(*pairs.detach().unbind(-1)).contiguous())


class PeerFlode(nn.Module):
    """The Schrödinger model with one encoder and two decoder maps, and the weights of ours."""

    def __init__(self, ours, graph):
        super().__init__()
        left, values, right = torch.linalg.svd(torch.from_numpy(normalised_adjacency(graph)))
        self.register_buffer("left", left.to(torch.complex64))
        self.register_buffer("right", right.to(torch.complex64))
        self.register_buffer("values", values.float().clamp_min(1e-5)[:, None])
        self.register_buffer("significant", values[:, None] > 1e-5)
        ode, encoder, self.steps = ours.body.ode, ours.encoder.features.linear, ours.options.layers
        self.exponent = nn.Parameter(ode.exponent.detach().clone())
        self.step, self.weight = complex_parameter(ode.step), complex_parameter(ode.weight)
        maps = [(encoder.weight.unflatten(0, (-1, 2)).mT.contiguous(), encoder.bias.view(-1, 2))]
        maps += [(layer.weight, layer.bias) for layer in ours.head.layers if hasattr(layer, "weight")]
        self.weights, self.biases = (nn.ParameterList(map(complex_parameter, side)) for side in zip(*maps, strict=True))

    def forward(self, features):
        x = functional.linear(features, self.weights[0], self.biases[0])
        for _ in range(self.steps):
            power = self.values**self.exponent * self.significant
            x = x - 1j * self.step * (self.left @ (power * (self.right @ x))) * self.weight
        x = functional.linear(x, self.weights[1], self.biases[1])
        x = torch.complex(functional.leaky_relu(x.real), functional.leaky_relu(x.imag))
        return functional.linear(x, self.weights[2], self.biases[2]).abs()
