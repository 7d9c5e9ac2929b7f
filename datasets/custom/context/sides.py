"""Finding the two sides of a bipartite graph."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from zoo.datasets.custom.context.candidates import NO_SIDE, OUTSIDE
from zoo.datasets.custom.problem import CustomProblem
from zoo.graph.schema import Types

# A graph with fewer independent cycles than this, a tree for one, may have two sides by chance.
FEWEST_CYCLES = 10


def sides_of_types(types: Types) -> np.ndarray:
    """Give the nodes of the predicted relation's two types their sides. Within one type there are none."""
    relation = types.schema.relations[types.schema.predicted]
    sides = np.full(len(types.schema.types), OUTSIDE)
    sides[[relation.source, relation.target]] = NO_SIDE if relation.source == relation.target else (0, 1)
    return sides[types.of_nodes]


def find_sides(problem: CustomProblem, is_promised: bool) -> np.ndarray | None:
    """Give each node its side, 0 or 1, or return None if the graph is not bipartite.

    The sides are the two values of a column of the nodes, or the sources and the targets, or else the two colours that
    each component can be given. A node without an edge then has none.
    """
    graphs = problem.dataset.graphs
    size, (sources, targets) = graphs.num_nodes, graphs.edges()
    table, columns = problem.nodes or (None, ())
    for codes, names in (table.distinct(name) for name in columns if table):
        if len(names) == 2 and (codes[sources] != codes[targets]).all():
            return np.argsort(np.argsort(names))[codes]
    links = sparse.csr_array((np.ones(len(sources), bool), (sources, targets)), shape=(size, size))
    links = links + links.T
    count, components = csgraph.connected_components(links, directed=False)
    if not is_promised and links.nnz // 2 - size + count < FEWEST_CYCLES:
        return None
    sides = np.full(size, NO_SIDE)
    sides[sources], sides[targets] = 0, 1
    if (sides[sources] == sides[targets]).any():
        roots = np.unique(components, return_index=True)[1]
        hops = csgraph.dijkstra(links, indices=roots, unweighted=True, min_only=True)
        sides = np.where(sides == NO_SIDE, NO_SIDE, hops.astype(np.int64) % 2)
        if (sides[sources] == sides[targets]).any():
            return None
        # Which colour of a small component goes with which of the largest cannot be told.
        sides[components != np.bincount(components).argmax()] = NO_SIDE
    return sides
