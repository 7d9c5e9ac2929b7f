"""The S² models and their baselines. A baseline is the same network without spectral layers."""

import torch
from torch import Tensor, nn

from zoo.core.errors import ZooError
from zoo.core.signature import Signature
from zoo.graph.adjacency import aggregate
from zoo.graph.graphs import Graphs
from zoo.models.base import Inputs, Model, readout_for
from zoo.models.blocks import Block, LayerFactory, spatial_layer
from zoo.models.encoders import NetworkEncoder
from zoo.models.heads import Head, mlp_layers, summary_layers
from zoo.models.options import NetworkOptions, S2Options
from zoo.models.prepared import Membership, Prepared
from zoo.models.structures import Structure, Structures
from zoo.nn.basics import along
from zoo.nn.convolutions import Convolution
from zoo.nn.frequencies import SlotEncoder
from zoo.nn.spatial import first
from zoo.nn.spectral import GatedFilter, SpectralFilter, channel_norms
from zoo.spectral.placement import Placement
from zoo.spectral.spectrum import Spectrum


def _magnitudes(spectrum: Spectrum, coefficients: Tensor) -> Tensor:
    return channel_norms(spectrum, coefficients, floor=1e-9) - 1e-9**0.5


class Body(nn.Module):
    def __init__(
        self,
        options: NetworkOptions,
        signature: Signature,
        in_dim: int,
        reads_edges: bool,
        external: LayerFactory | None,
    ) -> None:
        super().__init__()
        spectral = options if isinstance(options, S2Options) else None
        node_types = signature.categories[0] if signature.categories else 0
        self.slots = SlotEncoder(options.hidden, spectral) if spectral else None
        self.blocks: list[Block] = nn.ModuleList()  # type: ignore[assignment]
        self.width = in_dim
        for number in range(1, options.layers + 1):
            spatial = spectral_filter = None
            block_in = self.width
            if options.spatial != "none":
                self.width = (
                    signature.out_dim if number == options.layers and not options.head_layers else options.hidden
                )
                spatial = spatial_layer(options, number, block_in, self.width, reads_edges, external)
            if spectral and self.slots and number in spectral.spectral_blocks:
                if self.width != options.hidden or (spectral.composition == "additive" and block_in != self.width):
                    raise ZooError(
                        f"The spectral layer of block {number} would get {block_in} channels, not {options.hidden}. "
                        "Use the encoder, or leave that block out of model.spectral_after."
                    )
                spectral_filter = SpectralFilter(self.width, spectral, self.slots.width, node_types)
            self.blocks.append(Block(options, spatial, spectral_filter))
        self.readout = None
        if spectral and self.slots and spectral.spectral_readout:
            self.readout = GatedFilter(self.width, spectral, self.slots.width, node_types)

    def forward(
        self, structure: Structure, x: Tensor, edges: Tensor | None, types: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        """The final node states, and the coefficients' magnitudes if there is a spectral readout."""
        magnitudes = []
        slots = self.slots(next(filter(None, structure.spectra))) if self.slots else None
        for block, hood, spectrum in zip(self.blocks, structure.hoods, structure.spectra, strict=True):
            local, edges = block.spatial(hood, x, edges) if block.spatial else (x, None)
            if block.spectral is None:
                x = local
                continue
            assert spectrum is not None and slots is not None
            types = None if types is None else first(types, len(local))
            coefficients = block.spectral.analyse(spectrum, block.spectral_input(first(x, len(local)), local), types)
            coefficients = block.spectral.shape(spectrum, slots, coefficients)
            x = block.join(local, block.spectral.synthesise(spectrum, coefficients))
            if self.readout is not None:
                magnitudes.append(_magnitudes(spectrum, coefficients))
        if self.readout is not None:
            assert spectrum is not None and slots is not None and self.slots is not None
            coefficients = self.readout.analyse(spectrum, x, types)
            response = self.readout.response(slots.description) * self.slots.window(spectrum, cutoff=None)[:, None]
            magnitudes.append(_magnitudes(spectrum, coefficients * along(response, coefficients)))
        return x, magnitudes


class Network(Model):
    options: NetworkOptions
    encoder: NetworkEncoder
    body: Body

    def __init__(self, options: NetworkOptions, signature: Signature, external: LayerFactory | None = None) -> None:
        super().__init__(options, signature)
        spectral_readout = isinstance(options, S2Options) and options.spectral_readout
        self.readout = readout_for(options, signature)
        self.summarises = options.readout == "auto" and signature.config_dim > 0
        self.encoder = NetworkEncoder(options, signature)
        self.body = Body(options, signature, self.encoder.width, self.encoder.edges is not None, external)

        width, dropout = self.body.width, options.dropout if options.head_dropout is None else options.head_dropout
        if self.summarises or spectral_readout:
            widths = [width * (1 + self.summarises)]
            if isinstance(options, S2Options) and spectral_readout:
                widths.append(width * (len(options.spectral_blocks) + 1))
            layers = summary_layers(widths, width, signature.out_dim, dropout)
        else:
            layers = mlp_layers(
                width, signature.out_dim, options.head_layers, dropout, options.activation, options.head_halving
            )
        self.head = Head(layers, signature, options.squash)

    def _preprocess(self, graphs: Graphs, placement: Placement) -> Structures:
        spatial = self.body.blocks[0].spatial
        return Structures(
            graphs, self.options, self.signature, spatial.convolution if spatial else Convolution(), placement
        )

    def node_types(self, inputs: Inputs) -> Tensor | None:
        uses_types = isinstance(self.options, S2Options) and self.options.gate == "type"
        return inputs.x[:, 0].long() if uses_types and isinstance(inputs.x, Tensor) else None

    def encode(self, inputs: Inputs, pe: Tensor | None, rwse: Tensor | None, membership: Membership) -> Tensor:
        states = self.encoder.with_positions(self.encoder.features(inputs.x, inputs.known_labels), pe, rwse)
        return self.encoder.finish(self.encoder.with_configs(states, inputs.configs, membership.marked_nodes))

    def _embed(self, prepared: Prepared, inputs: Inputs) -> Tensor:
        structure, membership = prepared.structure, prepared.membership
        edges = None
        if self.encoder.edges is not None:
            edges = aggregate(structure.edge_averaging, self.encoder.edges(inputs.edge_features))
        states = self.encode(inputs, structure.pe, structure.rwse, membership)
        states, magnitudes = self.body(structure, states, edges, self.node_types(inputs))
        if self.readout is None:
            return states
        readouts = ("sum", "marked") if self.summarises else (self.readout,)
        return torch.cat([*(membership.pool(states, readout) for readout in readouts), *magnitudes], -1)
