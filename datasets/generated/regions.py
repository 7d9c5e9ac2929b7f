"""One graph of any size whose labels can be read only from thousands of nodes together."""

import numpy as np

from zoo.datasets.benchmarks.nodes import node_dataset
from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import RegionsOptions
from zoo.datasets.splits import Split
from zoo.utils.memory import require_memory

EDGES_PER_NODE = 3
# The deviation of an edge's length along each axis, as a share of the square's side.
REACH = 0.02
FEATURES = 16


def regions(name: str, options: RegionsOptions, files: RawFiles) -> Dataset:
    """Put nodes on a square lattice, and link each to a few random ones nearby. The class is the nearest of some
    centres.

    A node's features are unit noise around its class's mean, and the means are so close that a few hops cannot tell
    them apart. Ids say nothing of positions.
    """
    size, rng = options.nodes, np.random.default_rng(options.seed)
    require_memory(600 * size, f"A graph of {size:,} nodes", "Lower data.nodes.")
    side = int(np.ceil(size**0.5))
    positions = np.column_stack(np.divmod(np.arange(size), side))
    far = np.rint(
        np.repeat(positions, EDGES_PER_NODE, 0) + rng.normal(0, max(REACH * side, 1), (EDGES_PER_NODE * size, 2))
    )
    far = (side - 1 - np.abs(side - 1 - np.abs(far))).clip(0).astype(np.int64)  # reflected at the borders
    ends = far[:, 0] * side + far[:, 1]
    ends -= side * ((ends - size) // side + 1).clip(0)  # the lattice's last rows may be incomplete or empty
    edges = np.column_stack([np.repeat(np.arange(size), EDGES_PER_NODE), ends])

    centres = rng.uniform(0, side, (options.classes, 2))
    labels = np.argmin([np.square(positions - centre).sum(1) for centre in centres], axis=0)
    means = rng.normal(0, options.signal, (options.classes, FEATURES)).astype(np.float32)
    features = means[labels] + rng.standard_normal((size, FEATURES), np.float32)
    ids = rng.permutation(size)
    order = np.argsort(ids)
    split = Split.consecutive([size // 2, size // 4, size - size // 2 - size // 4])
    return node_dataset(
        name, features[order], labels[order], ids[edges[edges[:, 0] != edges[:, 1]]], [split], undirected=True
    )
