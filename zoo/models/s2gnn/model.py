"""Spatio-spectral GNNs: s2gcn, s2gat, s2gatedgcn, s2dirgcn and s2gine.

Geisler, Kosmala, Herbst and Günnemann, "Spatio-Spectral Graph Neural Networks", NeurIPS 2024. With V and λ the k lowest
eigenpairs of the normalised or the magnetic Laplacian, and H of the shape [nodes, ..., hidden], a block is

    H ← Spectral(H; V, λ) + Spatial(H; A)          Eq. 1, composition=additive
    H ← Spectral(Spatial(H; A); V, λ)              Eq. 2, composition=sequential

    Spectral(H; V, λ) = V (ĝ(λ) ⊙ Vᴴ f(H))         Eq. 3, SpectralFilter in filter.py

The models differ in Spatial alone, a block of the family mpnn. The encoder adds the positional encoding of Eq. 5.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from zoo.graph.kernels.sparse import along
from zoo.models.mpnn.model import ConvolutionStack, MPNNBlock, block_widths
from zoo.models.s2gnn.eigenvalues import EigenvalueEncoder, EncodedEigenvalues
from zoo.models.s2gnn.filter import GatedFilter, SpectralFilter, channel_norms
from zoo.models.s2gnn.options import S2Options
from zoo.nn.basics import Dropout
from zoo.nn.encoders import Dims
from zoo.nn.heads import Head, make_head
from zoo.nn.layer import Layer
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.requirements import Requirements
from zoo.spectral.spectrum import Spectrum
from zoo.utils.errors import ZooError
from zoo.utils.signature import Signature

MAGNITUDE_FLOOR = 1e-9


class S2GNN(ConvolutionStack):
    """A stack of `S2Block`s. All of their filters read one encoding of the eigenvalues."""

    def __init__(self, options: S2Options, dims: Dims) -> None:
        super().__init__(options, dims)
        self.eigenvalues = EigenvalueEncoder(options.hidden, options)
        eigenvalue_dim = self.eigenvalues.width
        self.blocks = nn.ModuleList(
            S2Block(options, dims, number, eigenvalue_dim) for number in range(1, options.layers + 1)
        )
        self.readout = None
        if options.spectral_readout:
            self.readout = GatedFilter(self.out_dim, options, eigenvalue_dim, dims.node_types)

    def forward(self, graph: PreparedGraph, x: Tensor, edges: Tensor | None) -> Tensor | list[Tensor]:
        """Return the final states, [nodes, ..., hidden].

        With a spectral readout, return a list: those states, and then for each spectral layer and for the readout the
        norms of its coefficients, [graphs, ..., hidden].
        """
        spectrum = graph.spectrum
        shared = FilterInputs(self.eigenvalues(spectrum), graph.node_types)
        coefficients = []
        for index, block in enumerate(self.blocks):
            x, edges, filtered = block(graph.layer(index), x, edges, shared)
            if filtered is not None:
                coefficients.append(filtered)
        if self.readout is None or spectrum is None:
            return x
        last = self.readout(spectrum, x, *shared)
        window = self.eigenvalues.window(spectrum, cutoff=None)
        coefficients.append(last * along(window, last))
        return [x, *(_magnitudes(spectrum, layer) for layer in coefficients)]

    def make_head(self, signature: Signature) -> Head:
        """Make a head that also reads the spectral readout, if there is one."""
        readout_dim = self.out_dim * (len(self.options.spectral_blocks) + 1) if self.readout else 0
        return make_head(self.options, signature, self.out_dim, readout_dim)

    def require(self, needs: Requirements) -> Requirements:
        needs = replace(needs, spectrum_after=self.options.spectral_blocks, node_types=self.options.gate == "type")
        if self.readout is None:
            return needs
        return replace(needs, spectrum=self.options.spectrum_options(), below=np.inf)  # the readout has no cutoff


class FilterInputs(NamedTuple):
    """What every spectral layer of one forward pass reads, beside the states."""

    eigenvalues: EncodedEigenvalues
    node_types: Tensor | None
    """[nodes], if the gate depends on each node's type."""


class S2Block(MPNNBlock):
    """Block `number`, counted from 1: a spatial layer, and a spectral one if ``spectral_after`` names it."""

    def __init__(self, options: S2Options, dims: Dims, number: int, eigenvalue_dim: int) -> None:
        super().__init__(options, dims, number)
        self.is_additive = options.composition == "additive"
        self.spectral = None
        if number not in options.spectral_blocks:
            return
        in_dim, out_dim = block_widths(options, dims)[number - 1 : number + 1]
        if out_dim != options.hidden or (self.is_additive and in_dim != out_dim):
            raise ZooError(
                f"The spectral layer of block {number} would get {in_dim} channels, not {options.hidden}. "
                "Use the encoder, or leave that block out of model.spectral_after."
            )
        # Eq. 1 adds the spectral and the spatial output, and perhaps the residual. Dividing keeps their variance.
        terms = 1
        if self.is_additive and self.spatial:
            terms = 3 if self.spatial.residual else 2
        self.spectral = ResidualSpectralFilter(options, eigenvalue_dim, dims.node_types, divisor=terms**0.5)

    def forward(  # type: ignore[override]
        self, graph: PreparedGraph, x: Tensor, edges: Tensor | None, shared: FilterInputs
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """Return the new node states and edge states, and the filtered coefficients if a readout needs them."""
        local, edges = super().forward(graph, x, edges)
        if self.spectral is None:
            return local, edges, None
        filter_input = x if self.is_additive else local  # Eq. 1, or Eq. 2
        x, coefficients = self.spectral(graph, filter_input, local, *shared)
        return x, edges, coefficients


class ResidualSpectralFilter(SpectralFilter, Layer):
    """(local + Dropout(Spectral(x))) / divisor, where `local` is the spatial layer's output."""

    def __init__(self, options: S2Options, eigenvalue_dim: int, node_types: int, divisor: float) -> None:
        super().__init__(options.hidden, options, eigenvalue_dim, node_types)
        self.has_residual = options.spectral_residual
        self.gives_coefficients = options.spectral_readout
        self.divisor = divisor
        self.dropout = Dropout(options.dropout if options.spectral_dropout is None else options.spectral_dropout)

    def forward(  # type: ignore[override]
        self, graph: PreparedGraph, x: Tensor, local: Tensor, eigenvalues: EncodedEigenvalues, node_types: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """Return the new states of the graph's target nodes, and the filtered coefficients if a readout needs them."""
        assert graph.spectrum is not None
        if node_types is not None:
            node_types = graph.targets(node_types)
        coefficients = self.coefficients(graph.spectrum, graph.targets(x), eigenvalues, node_types)
        filtered = self.to_nodes(graph.spectrum, coefficients)
        x = self.dropout(filtered, graph.targets(local) if self.has_residual else None)
        if self.divisor != 1:
            x = x / self.divisor
        return x, coefficients if self.gives_coefficients else None


def _magnitudes(spectrum: Spectrum, coefficients: Tensor) -> Tensor:
    """Return each channel's norm over a graph's eigenpairs. The floor keeps its gradient finite at 0."""
    return channel_norms(spectrum, coefficients, MAGNITUDE_FLOOR) - MAGNITUDE_FLOOR**0.5
