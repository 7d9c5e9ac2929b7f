"""A graph's edges, relation by relation, and what each node's edges hold."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from zoo.graph.matrices import inverse_power, scaled
from zoo.graph.packed import PackedGraphs
from zoo.graph.schema import Hop, Schema

# A column with more categories stays one column of codes.
MOST_ONE_HOT = 128
# More numeric columns than these, as of an embedding, are summarised by their means alone.
MOST_DETAILED = 16


class Incidence(NamedTuple):
    """Some edges, each as one of its ends sees it."""

    edges: np.ndarray
    nodes: np.ndarray
    neighbours: np.ndarray

    def take(self, chosen: np.ndarray) -> "Incidence":
        return Incidence(*(values[chosen] for values in self))


class Relations:
    """`directed` matters for a plain graph alone. With `listed_once`, an undirected graph lacks its edges' reverses."""

    def __init__(self, graphs: PackedGraphs, directed: bool = False, listed_once: bool = False) -> None:
        self._graphs, self._size = graphs, graphs.num_nodes
        self.schema = Schema(directed=directed) if graphs.types is None else graphs.types.schema
        self._has_reverses = not (self.schema.directed or listed_once)

    def of_steps(self, steps: Iterable[Hop]) -> Incidence:
        return Incidence(
            *map(np.concatenate, zip(*(part for step in steps for part in self._parts(step)), strict=True))
        )

    def by_slot(self) -> list[Incidence]:
        return [self.of_steps(self.schema.in_slot(slot)) for slot in range(self.schema.slots)]

    def matrix(self, found: Incidence) -> sparse.csr_array:
        """Return [nodes, nodes], with each node's neighbours in its row."""
        weights = np.ones(len(found.edges)) if self._weights is None else self._weights[found.edges]
        matrix = sparse.csr_array((weights, (found.nodes, found.neighbours)), shape=(self._size,) * 2)
        matrix.eliminate_zeros()
        return matrix

    def averaging(self, step: Hop) -> sparse.csr_array:
        """Return [nodes of the step's start, nodes of its end], whose rows add up to 1 or 0. Loops do not count."""
        found = self.of_steps([step])
        matrix = self.matrix(found.take(found.nodes != found.neighbours))
        if self._graphs.types is not None:
            matrix = matrix[self.nodes_of(step.start)][:, self.nodes_of(step.end)]
        return scaled(matrix, inverse_power(matrix.sum(axis=1), 1))

    def nodes_of(self, kind: int) -> np.ndarray | slice:
        types = self._graphs.types
        return slice(None) if types is None else np.flatnonzero(types.of_nodes == kind)

    def summaries(self, edge_values: np.ndarray | None, categories: tuple[int, ...]) -> np.ndarray:
        """Return [nodes, `summary_width`]: for each slot, the `summary` of each node's edges."""
        return np.hstack([summary(found, self._size, edge_values, categories) for found in self.by_slot()])

    def _parts(self, step: Hop) -> list[Incidence]:
        types, (sources, targets) = self._graphs.types, self._graphs.edges()
        edges = np.arange(len(sources)) if types is None else np.flatnonzero(types.of_edges == step.relation)
        parts = {
            "target": Incidence(edges, targets[edges], sources[edges]),
            "source": Incidence(edges, sources[edges], targets[edges]),
        }
        if self._has_reverses:
            roles = ["target"]
        else:
            roles = [step.role] if step.start == step.end and step.role != "either" else list(parts)
        if types is None:
            return [parts[role] for role in roles]
        return [parts[role].take(types.of_nodes[parts[role].nodes] == step.start) for role in roles]

    @cached_property
    def _weights(self) -> np.ndarray | None:
        graphs = self._graphs
        return None if graphs.weights is None else graphs.weights[graphs.edge_rows()]


def one_hot(values: np.ndarray, categories: tuple[int, ...]) -> np.ndarray:
    """Replace the leading columns, which hold the numbers of categories, by one-hot columns."""
    codes = [
        values[:, [place]] == np.arange(size) if size <= MOST_ONE_HOT else values[:, [place]]
        for place, size in enumerate(categories)
    ]
    return np.hstack([*codes, values[:, len(categories) :]], dtype=np.float32)


def summary(found: Incidence, size: int, values: np.ndarray | None, categories: tuple[int, ...]) -> np.ndarray:
    """Summarise the rows ``found.edges`` of some `values` for each of `size` nodes. A node without any has zeros.

    The columns are log(1 + count), each category's share, and each number's mean, sum, least and greatest value.
    """
    counts = np.bincount(found.nodes, minlength=size)
    columns = [np.log1p(counts)[:, None]]
    if values is None:
        return columns[0].astype(np.float32)
    divisors = counts.clip(1)[:, None]
    for place, width in enumerate(categories):
        if width <= MOST_ONE_HOT:
            cells = found.nodes.astype(np.int64) * width + values[found.edges, place].astype(np.int64)
            columns.append(np.bincount(cells, minlength=size * width).reshape(size, width) / divisors)
    numbers = values[:, len(categories) :]
    members = sparse.csr_array((np.ones(len(found.edges)), (found.nodes, found.edges)), shape=(size, len(values)))
    sums = members @ numbers
    columns.append(sums / divisors)
    if numbers.shape[1] <= MOST_DETAILED:
        extremes = np.zeros((2, *sums.shape))
        for extreme, pick in zip(extremes, (np.minimum, np.maximum), strict=True):
            extreme[counts > 0] = pick.reduceat(numbers[members.indices], members.indptr[:-1][counts > 0])
        columns += [sums, *extremes]
    return np.hstack(columns, dtype=np.float32)


def summary_width(slots: int, columns: int, categories: tuple[int, ...]) -> int:
    """Count the columns that `Relations.summaries` gives for edges with so many `columns`."""
    numeric = columns - len(categories)
    shares = sum(width for width in categories if width <= MOST_ONE_HOT)
    return slots * (1 + shares + (4 * numeric if numeric <= MOST_DETAILED else numeric))
