"""The spectral filter of S²GNN (Geisler et al. 2024). Coefficients are [eigenpairs, parts, ..., channels]."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.graph.adjacency import aggregate
from zoo.graph.kernels.dense import linear
from zoo.graph.kernels.sparse import along
from zoo.models.s2gnn.eigenvalues import EigenvalueEncoder, EncodedEigenvalues
from zoo.models.s2gnn.options import SpectralOptions
from zoo.nn.basics import Dropout, Linear, at_most_unit, bottleneck
from zoo.nn.layer import Layer
from zoo.spectral.spectrum import Spectrum
from zoo.utils.errors import ZooError

Response = Callable[[Tensor], Tensor]


def channel_norms(spectrum: Spectrum, coefficients: Tensor, floor: float = 1e-20) -> Tensor:
    """[graphs, ..., channels]: the 2-norm over a graph's eigenpairs, the same in any basis of an eigenspace."""
    return (aggregate(spectrum.graphs, coefficients.square().sum(1)) + floor).sqrt()


def _per_eigenpair(spectrum: Spectrum, per_graph: Tensor) -> Tensor:
    return aggregate(spectrum.graphs.transposed, per_graph).unsqueeze(1)


class SpectralNorm(nn.Module):
    """Divides each channel by its norm over the eigenpairs, to a learned degree."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.zeros(channels))
        self.beta = nn.Parameter(torch.zeros(channels))

    def forward(self, spectrum: Spectrum, coefficients: Tensor) -> Tensor:
        share = (1 + self.alpha.tanh()) / 2
        norms = channel_norms(spectrum, coefficients) + functional.softplus(self.beta) + 1e-3
        return coefficients * _per_eigenpair(spectrum, 1 - share + share / norms)


class SpectralNetBlock(nn.Module):
    """A linear map of the coefficients, optionally gated by their norms."""

    def __init__(self, channels: int, kind: str) -> None:
        super().__init__()
        self.linear = Linear(channels, channels, bias=False)
        self.mix = None if kind == "lin" else Linear(channels, channels) if kind == "silu_mix" else nn.Identity()

    def forward(self, spectrum: Spectrum, coefficients: Tensor) -> Tensor:
        coefficients = self.linear(coefficients)
        if self.mix is None:
            return coefficients
        return coefficients * _per_eigenpair(spectrum, self.mix(channel_norms(spectrum, coefficients)).sigmoid())


class GatedFilter(nn.Module):
    """ĝ(λ) ⊙ Vᴴ f(X): the filtered coefficients of the gated states."""

    def __init__(
        self,
        channels: int,
        options: SpectralOptions,
        feature_dim: int,
        node_types: int,
        response: Response | None = None,
    ) -> None:
        super().__init__()
        self.parts = 2 if options.q else 1
        self.channels, self.gain = channels, options.gain
        if options.gate == "type" and not node_types:
            raise ZooError("gate=type needs node types in a first, categorical feature column. Use gate=silu or none.")
        gates = range(self.parts if options.gate == "silu" else 0)
        self.gates = nn.ModuleList(bottleneck(channels, channels, options.gate_ratio) for _ in gates)
        self.type_gates = (
            nn.Parameter(torch.randn(self.parts, node_types, channels)) if options.gate == "type" else None
        )
        self.own_response = response
        if response is not None:
            return
        self.filter = bottleneck(feature_dim, min(options.filters or channels, channels), options.filter_ratio)
        nn.init.zeros_(self.filter[-1].get_parameter("bias"))
        if options.zero_start:
            nn.init.zeros_(self.filter[-1].get_parameter("weight"))

    def forward(self, spectrum: Spectrum, x: Tensor, eigenvalues: EncodedEigenvalues, types: Tensor | None) -> Tensor:
        coefficients = spectrum.transform(*self.gate(x, types))
        return coefficients * along(self.response(eigenvalues.features), coefficients)

    def gate(self, x: Tensor, types: Tensor | None) -> list[Tensor]:
        """f(X): its real part, and on a magnetic spectrum its imaginary part."""
        if self.type_gates is not None and types is not None:
            return [x * along(table.index_select(0, types), x) for table in at_most_unit(self.type_gates)]
        return [x * functional.silu(gate(x)) for gate in self.gates] or [x]

    def response(self, features: Tensor) -> Tensor:
        """ĝ(λ), [eigenpairs, channels]: channel c uses filter c mod (number of filters)."""
        if self.own_response is not None:
            response = self.own_response(features)
            if response.shape not in ((len(features),), features.shape, (len(features), self.channels)):
                raise ZooError(
                    f"A response gives [eigenpairs, 1] or [eigenpairs, {self.channels}], not {list(response.shape)}."
                )
            return response[:, None] if response.dim() == 1 else response
        *lead_in, last = self.filter
        for layer in lead_in:
            features = layer(features)
        assert isinstance(last, Linear)
        chosen = torch.arange(self.channels, device=features.device) % len(last.bias)
        response = linear(features, last.weight.index_select(0, chosen), last.bias.index_select(0, chosen))
        return response if self.gain == 1 else self.gain * response


class SpectralFilter(GatedFilter):
    """V (ĝ(λ) ⊙ Vᴴ f(X)), Eq. 3, with the window and an optional network on the coefficients.

    X and the result are [nodes, ..., channels]. On a magnetic spectrum the result is w_re ⊙ Re Y + w_im ⊙ Im Y.
    """

    def __init__(
        self,
        channels: int,
        options: SpectralOptions,
        feature_dim: int,
        node_types: int = 0,
        response: Response | None = None,
    ) -> None:
        super().__init__(channels, options, feature_dim, node_types, response)
        depth = 0 if options.spectral_net == "none" else options.spectral_net_layers
        self.stages = nn.ModuleList([SpectralNorm(channels)] if options.spectral_norm else [])
        self.stages.extend(SpectralNetBlock(channels, options.spectral_net) for _ in range(depth))
        self.merge = nn.Parameter(torch.ones(2, channels)) if options.q else None

    def forward(
        self, spectrum: Spectrum, x: Tensor, eigenvalues: EncodedEigenvalues, types: Tensor | None = None
    ) -> Tensor:
        return self.to_nodes(spectrum, self.coefficients(spectrum, x, eigenvalues, types))

    def coefficients(
        self, spectrum: Spectrum, x: Tensor, eigenvalues: EncodedEigenvalues, types: Tensor | None
    ) -> Tensor:
        """Return ĝ(λ) ⊙ Vᴴ f(X) after the network on the coefficients and the window."""
        coefficients = super().forward(spectrum, x, eigenvalues, types)
        for stage in self.stages:
            coefficients = stage(spectrum, coefficients)
        return coefficients * along(eigenvalues.window, coefficients)

    def to_nodes(self, spectrum: Spectrum, coefficients: Tensor) -> Tensor:
        """Multiply the coefficients by V, and return real states."""
        if self.merge is not None:  # w_re Re Y + w_im Im Y = Re((w_re − i w_im) Y)
            (real, imaginary), (w_re, w_im) = coefficients.unbind(1), self.merge
            coefficients = torch.stack([w_re * real + w_im * imaginary, w_re * imaginary - w_im * real], 1)
        return spectrum.inverse(coefficients)


class SpectralLayer(Layer):
    """X + V (g(λ) ⊙ Vᴴ (X ⊙ SiLU(G X))): a learned filter on a band of each graph's Laplacian spectrum.

    Every node reaches every other in one step. `options` are the spectral settings of the S² models, such as
    ``k``, ``q`` and ``cutoff``. It takes what `prepare` takes, the result of that, or the graph of a `Body`.

    `response` is your own g in place of the learned one: a module or a function from the eigenvalues, [eigenpairs, 1],
    to [eigenpairs, 1] or [eigenpairs, channels]. The gate and the window stay, unless they are ``none``.

    >>> import dgl, torch
    >>> layer = SpectralLayer(8, k=4)
    >>> prepared = layer.prepare(dgl.graph(([0, 1, 2, 3, 4], [1, 2, 3, 4, 5])))
    >>> layer(prepared, torch.ones(6, 8)).shape
    torch.Size([6, 8])
    """

    def __init__(
        self,
        channels: int,
        *,
        dropout: float = 0.0,
        residual: bool = True,
        response: Response | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.options = SpectralOptions.parse(options)
        self.residual = residual
        if response and (
            unused := self.options.changed("filter", "gaussians", "filters", "filter_ratio", "zero_start", "gain")
        ):
            raise ZooError(f"{unused[0]} belongs to the learned filter, which response replaces. Leave it out.")
        self.eigenvalues = EigenvalueEncoder(channels, self.options, encodes=response is None)
        self.core = SpectralFilter(channels, self.options, self.eigenvalues.width, response=response)
        self.dropout = Dropout(dropout)

    def forward(self, graph: Any, x: Tensor) -> Tensor:
        if len(x) not in (graph.num_nodes, graph.num_targets):
            raise ZooError(
                f"x has {len(x):,} rows, and the graph {graph.num_nodes:,} nodes. Give prepare their num_nodes."
            )
        x = graph.targets(x)
        return self.dropout(
            self.core(graph.spectrum, x, self.eigenvalues(graph.spectrum)), x if self.residual else None
        )
