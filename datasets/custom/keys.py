"""Following the keys of several tables: from a row to the rows that it points to."""

import numpy as np
import pandas as pd

from zoo.graph.packed import PackedGraphs

LONGEST_CHAIN = 4


def key_edges(graphs: PackedGraphs, exempt: tuple[int, ...]) -> np.ndarray:
    """Return [2, keys]: each row that points to another, and that other.

    A relation that is no column of keys acts as one if it gives every row of a type exactly one edge, as it does for
    the orders in a heterograph. The rows of the `exempt` types point by their columns of keys alone.
    """
    types, ends = graphs.types, np.stack(graphs.edges())
    assert types is not None
    found = [np.zeros((2, 0), np.int64)]
    for number, relation in enumerate(types.schema.relations):
        own = ends[:, types.of_edges == number]
        own = np.where(types.of_nodes[own[0]] == relation.source, own, own[::-1])  # undirected ends may be sorted
        if relation.is_key:
            found.append(own)
            continue
        for kind, pointing in (relation.source, own), (relation.target, own[::-1]):
            rows = np.count_nonzero(types.of_nodes == kind)
            if kind not in exempt and own.shape[1] == rows == len(np.unique(pointing[0])):
                found.append(pointing)
    return np.hstack(found)


def inherited_times(graphs: PackedGraphs, times: np.ndarray, may_inherit: np.ndarray) -> np.ndarray:
    """Give each of the nodes that `may_inherit` the latest time of the rows that it points to, or else NaN."""
    assert graphs.types is not None
    timed_types = tuple(np.unique(graphs.types.of_nodes[~np.isnan(times)]).tolist())
    rows, pointed = key_edges(graphs, timed_types)
    rows, pointed = rows[may_inherit[rows]], pointed[may_inherit[rows]]
    times = times.copy()
    while (is_later := np.nan_to_num(times[pointed], nan=-np.inf) > np.nan_to_num(times[rows], nan=-np.inf)).any():
        np.fmax.at(times, rows[is_later], times[pointed[is_later]])
    return times


def joined_pairs(graphs: PackedGraphs) -> tuple[np.ndarray, np.ndarray]:
    """Find the edges of other relations that join two nodes as an edge of the predicted relation would.

    An edge joins its own two ends, and the rows that those point to. So the keys of an order's line join its product
    with the order's customer. Return those edges, and [edges, 2] the pairs. An edge may join several.
    """
    types = graphs.types
    if types is None:
        return np.zeros(0, np.int64), np.zeros((0, 2), np.int64)
    kinds = types.schema.relations[types.schema.predicted][1:3]
    keys = pd.DataFrame(key_edges(graphs, kinds).T, columns=["node", "pointed"])
    nodes = np.flatnonzero(np.isin(types.of_nodes, kinds))
    chains = [pd.DataFrame({"node": nodes, "end": nodes})]
    for _ in range(LONGEST_CHAIN):
        chains.append(keys.merge(chains[-1].rename(columns={"node": "pointed"}))[["node", "end"]])
    reached = pd.concat(chains).drop_duplicates()
    others = np.flatnonzero(types.of_edges != types.schema.predicted)
    edges = pd.DataFrame({"edge": others})
    for side, end in zip(("left", "right"), graphs.edges(), strict=True):
        edges = edges.assign(node=end[edges["edge"]]).merge(reached.rename(columns={"end": side})).drop(columns="node")
    pairs = edges[["left", "right"]].to_numpy()
    fits = (np.sort(types.of_nodes[pairs], 1) == sorted(kinds)).all(1) & (pairs[:, 0] != pairs[:, 1])
    return edges["edge"].to_numpy()[fits], pairs[fits]
