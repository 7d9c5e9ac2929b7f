import torch

import zoo
from zoo import nn


class Settings(zoo.GNNOptions):
    frequencies: int = 16


class EdgeMessages(nn.Layer):
    def __init__(self, in_dim, edge_dim, out_dim):
        super().__init__()
        self.edges = nn.Edges()
        self.message, self.own = nn.Linear(in_dim + edge_dim, out_dim), nn.Linear(in_dim, out_dim)

    def forward(self, graph, x, edges):
        sent = self.edges.sources(graph, x)
        if edges is not None:
            sent = torch.cat([sent, self.edges.states(graph, edges)], -1)
        return (self.own(graph.targets(x)) + self.edges.sum(graph, self.message(sent))).relu()


@zoo.register_model("edge-net", Settings)
class EdgeNet(nn.Body):
    """Edge messages at twice the width, then a spectral layer"""

    reads_edges = True

    def __init__(self, options, dims):
        super().__init__(options, dims)
        self.out_dim = 2 * options.hidden
        widths = [dims.nodes] + [self.out_dim] * (options.layers - 1)
        self.local = torch.nn.ModuleList(EdgeMessages(width, dims.edges, self.out_dim) for width in widths)
        self.spectral = nn.SpectralLayer(self.out_dim, k=options.frequencies)

    def forward(self, graph, x, edges):
        for index, layer in enumerate(self.local):
            x = layer(graph.layer(index), x, edges)
        return self.spectral(graph.layer(-1), x)
