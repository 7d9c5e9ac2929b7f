import dgl
import torch

import zoo


class Settings(zoo.ModelOptions):
    teleport: float = 0.1


@zoo.register_model("appnp", Settings)
class Propagation(torch.nn.Module):
    """Personalised PageRank on the encoded features"""

    def __init__(self, options):
        super().__init__()
        self.propagate = dgl.nn.APPNPConv(options.layers, options.teleport)

    def forward(self, graph, states):
        return self.propagate(graph, states.relu())
