"""Spatio-spectral GNNs: s2gcn, s2gat, s2gatedgcn, s2dirgcn and s2gine.

Geisler, Kosmala, Herbst and Günnemann, "Spatio-Spectral Graph Neural Networks", NeurIPS 2024. With V and λ the k lowest
eigenpairs of the normalised or the magnetic Laplacian, and H of the shape [nodes, ..., hidden], a block is

    H ← Spectral(H; V, λ) + Spatial(H; A)          Eq. 1, composition=additive
    H ← Spectral(Spatial(H; A); V, λ)              Eq. 2, composition=sequential

    Spectral(H; V, λ) = V (ĝ(λ) ⊙ Vᴴ f(H))         Eq. 3, zoo.nn.spectral.SpectralFilter

The models differ in Spatial alone, which is a block of mpnn.py. The encoder adds the positional encoding of Eq. 5.
"""

from dataclasses import replace

import numpy as np
from torch import Tensor, nn

from zoo.core.errors import ZooError
from zoo.core.signature import Signature
from zoo.models.mpnn import ConvolutionStack, MPNNBlock, block_widths
from zoo.models.options import S2Options
from zoo.nn.basics import Dropout
from zoo.nn.eigenvalues import EigenvalueEncoder, EncodedEigenvalues
from zoo.nn.encoders import Dims
from zoo.nn.heads import Head, make_head
from zoo.nn.layer import Layer
from zoo.nn.spectral import GatedFilter, SpectralFilter, channel_norms
from zoo.ops.sparse import along
from zoo.prepared.graph import PreparedGraph
from zoo.prepared.requirements import Requirements

MAGNITUDE_FLOOR = 1e-9


class S2GNN(ConvolutionStack):
    def __init__(self, options: S2Options, dims: Dims) -> None:
        super().__init__(options, dims)
        self.eigenvalues = EigenvalueEncoder(options.hidden, options)
        numbers, width = range(1, options.layers + 1), self.eigenvalues.width
        self.blocks = nn.ModuleList(S2Block(options, dims, number, width) for number in numbers)
        self.readout = GatedFilter(self.out_dim, options, width, dims.node_types) if options.spectral_readout else None

    def forward(self, graph: PreparedGraph, x: Tensor, edges: Tensor | None) -> Tensor | list[Tensor]:
        """The final states. A spectral readout adds each layer's coefficient norms, [graphs, ..., hidden]."""
        spectrum, types = graph.spectrum, graph.node_types
        eigenvalues, coefficients = self.eigenvalues(spectrum), list[Tensor]()
        for index, block in enumerate(self.blocks):
            x, edges = block(graph.layer(index), x, edges, eigenvalues, types, coefficients if self.readout else None)
        if self.readout is None or spectrum is None:
            return x
        last = self.readout(spectrum, x, eigenvalues, types)
        coefficients.append(last * along(self.eigenvalues.window(spectrum, cutoff=None), last))
        return [x, *(channel_norms(spectrum, layer, MAGNITUDE_FLOOR) - MAGNITUDE_FLOOR**0.5 for layer in coefficients)]

    def make_head(self, signature: Signature) -> Head:
        graph_dim = self.out_dim * (len(self.options.spectral_blocks) + 1) if self.readout else 0
        return make_head(self.options, signature, self.out_dim, graph_dim)

    def require(self, needs: Requirements) -> Requirements:
        needs = replace(needs, spectrum_after=self.options.spectral_blocks, node_types=self.options.gate == "type")
        return replace(needs, spectrum=self.options.spectrum_options(), below=np.inf) if self.readout else needs


class S2Block(MPNNBlock):
    """Block `number`, counted from 1: a spatial layer, and a spectral one if ``spectral_after`` names it."""

    def __init__(self, options: S2Options, dims: Dims, number: int, feature_dim: int) -> None:
        super().__init__(options, dims, number)
        self.additive, self.spectral = options.composition == "additive", None
        if number not in options.spectral_blocks:
            return
        before, after = block_widths(options, dims)[number - 1 : number + 1]
        if after != options.hidden or (self.additive and before != after):
            raise ZooError(
                f"The spectral layer of block {number} would get {before} channels, not {options.hidden}. "
                "Use the encoder, or leave that block out of model.spectral_after."
            )
        # The sum of Eq. 1 keeps the variance of its two or three terms.
        divisor = (2 + self.spatial.residual) ** 0.5 if self.additive and self.spatial else 1.0
        self.spectral = ResidualSpectralFilter(options, feature_dim, dims.node_types, divisor)

    def forward(  # type: ignore[override]
        self,
        graph: PreparedGraph,
        x: Tensor,
        edges: Tensor | None,
        eigenvalues: EncodedEigenvalues,
        types: Tensor | None,
        collected: list[Tensor] | None,
    ) -> tuple[Tensor, Tensor | None]:
        local, edges = super().forward(graph, x, edges)
        if self.spectral is None:
            return local, edges
        return self.spectral(graph, x if self.additive else local, local, eigenvalues, types, collected), edges


class ResidualSpectralFilter(SpectralFilter, Layer):
    """(local + Dropout(Spectral(x))) / divisor, where `local` is the spatial layer's output."""

    def __init__(self, options: S2Options, feature_dim: int, node_types: int, divisor: float) -> None:
        super().__init__(options.hidden, options, feature_dim, node_types)
        self.residual, self.divisor = options.spectral_residual, divisor
        self.dropout = Dropout(options.dropout if options.spectral_dropout is None else options.spectral_dropout)

    def forward(  # type: ignore[override]
        self,
        graph: PreparedGraph,
        x: Tensor,
        local: Tensor,
        eigenvalues: EncodedEigenvalues,
        types: Tensor | None,
        collected: list[Tensor] | None,
    ) -> Tensor:
        assert graph.spectrum is not None
        types = None if types is None else graph.targets(types)
        filtered = super().forward(graph.spectrum, graph.targets(x), eigenvalues, types, collected)
        joined = self.dropout(filtered, graph.targets(local) if self.residual else None)
        return joined if self.divisor == 1 else joined / self.divisor
