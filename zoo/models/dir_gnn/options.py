"""Settings of Dir-GNN, beside those of `zoo.nn.options.GNNOptions`."""

from typing import Literal

from zoo.nn.options import GNNOptions
from zoo.utils.options import Probability


class DirGNNOptions(GNNOptions):
    alpha: Probability = 0.5
    """The weight of the successors; the predecessors have 1 − alpha."""
    join: Literal["max", "cat"] = "max"
    """The head reads the largest value of each channel over the layers, or all layers side by side."""
    normalize: bool = False
    """Scale each node's state to length 1 after every layer."""
