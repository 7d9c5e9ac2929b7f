"""The blocks of a message-passing network: a spatial layer, a spectral layer, and the rule that joins them."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from zoo.models.options import NetworkOptions, S2Options
from zoo.nn import convolutions
from zoo.nn.basics import ACTIVATIONS, NORMS, Dropout, Linear
from zoo.nn.spatial import SpatialLayer
from zoo.nn.spectral import SpectralFilter

LayerFactory = Callable[..., nn.Module]


def spatial_layer(
    options: NetworkOptions, number: int, in_dim: int, out_dim: int, reads_edges: bool, external: LayerFactory | None
) -> SpatialLayer:
    """The spatial layer of block `number`. Without a head the last one is bare, as it gives the scores."""
    last = number == options.layers
    bare = last and options.head_layers == 0
    dropout = options.dropout if options.spatial_dropout is None else options.spatial_dropout
    bias = bare or options.norm != "batch"
    builders: dict[str, Callable[[int, int], convolutions.Convolution]] = {
        "linear": partial(convolutions.Pointwise, bias=bias),
        "gcn": partial(convolutions.GCN, bias=bias),
        "sage": partial(convolutions.SAGE, bias=bias),
        "dirgcn": partial(convolutions.DirGCN, norm=options.dir_norm, join="mean" if bare else options.dir_join),
        "gat": partial(
            convolutions.GAT,
            bias=bias,
            heads=1 if bare else options.heads,
            dropout=options.attention_dropout,
            degree_scaling=options.degree_scaling,
        ),
        "gatedgcn": partial(
            convolutions.GatedGCN, reads_edges=reads_edges, updates_edges=reads_edges and not last, dropout=dropout
        ),
    }
    if external is not None:
        builders[options.spatial] = partial(convolutions.External, partial(external, **options.spatial_options))
    activation = ACTIVATIONS["relu" if options.spatial == "gatedgcn" else options.activation]
    return SpatialLayer(
        builders[options.spatial](in_dim, out_dim),
        nn.Identity() if bare else nn.Sequential(NORMS[options.norm](out_dim), activation()),
        skip=Linear(in_dim, out_dim, bias=False) if options.skip else None,
        residual=options.residual and in_dim == out_dim and not bare,
        dropout=0.0 if bare else dropout,
        input_dropout=options.input_dropout if number == 1 else 0.0,
    )


class Block(nn.Module):
    def __init__(self, options: NetworkOptions, spatial: SpatialLayer | None, spectral: SpectralFilter | None) -> None:
        super().__init__()
        self.spatial, self.spectral = spatial, spectral
        if isinstance(options, S2Options):
            self.additive = options.composition == "additive"
            self.residual = options.spectral_residual
            self.dropout = Dropout(options.dropout if options.spectral_dropout is None else options.spectral_dropout)

    def spectral_input(self, x: Tensor, local: Tensor) -> Tensor:
        """`x` is the block's input and `local` the spatial layer's output, on the same nodes."""
        return x if self.additive else local

    def join(self, local: Tensor, filtered: Tensor) -> Tensor:
        joined = self.dropout.added_to(local if self.residual else None, filtered)
        if not self.additive:
            return joined
        assert self.spatial is not None
        return joined / (2 + self.spatial.residual) ** 0.5
