"""The normalised and the magnetic Laplacian, plain or regularised."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from zoo.graph.matrices import entry_rows, induced, inverse_power, pattern, scaled, split_loops, symmetrised, with_data


@dataclass(frozen=True, eq=False)
class Laplacian:
    """L = I − D^{-1/2} (S ⊙ exp(iΘ)) D^{-1/2}, with S the symmetrised adjacency without loops.

    Θ_uv = 2πq for a one-way edge u→v, its negative for v→u, and 0 for a two-way edge.
    """

    links: sparse.csr_array
    """S."""
    angles: np.ndarray | None
    """Θ for each entry of S, or None where it is 0 throughout."""
    added_degree: float = 0.0
    """What regularisation adds to each entry of D."""

    @classmethod
    def of(cls, matrix: sparse.csr_array, symmetric: bool, q: float) -> Self:
        matrix = split_loops(matrix)[0]
        if symmetric:
            return cls(matrix, None)
        links, ones = symmetrised(matrix), pattern(matrix)
        if q == 0:
            return cls(links, None)
        # In row u, 1 marks v→u alone, 2 marks u→v alone, 3 both.
        kinds = (ones + 2 * ones.T).tocsr().data.astype(np.int64)
        return cls(links, 2 * np.pi * q * np.array([0, -1, 1, 0])[kinds])

    def __len__(self) -> int:
        return self.links.shape[0]

    def degrees(self) -> np.ndarray:
        return self.links.sum(axis=1) + self.added_degree

    def regularised(self, tau: float) -> "Laplacian":
        """Add `tau` times the mean degree to each degree."""
        return replace(self, added_degree=tau * self.links.sum() / len(self)) if tau else self

    def coupling(self) -> sparse.csr_array:
        """Return I − L."""
        root = inverse_power(self.degrees())
        matrix = scaled(self.links, root, root)
        return matrix if self.angles is None else with_data(matrix, matrix.data * np.exp(1j * self.angles))

    def components(self) -> list[np.ndarray]:
        """Return the nodes of each connected component, largest first."""
        labels = csgraph.connected_components(self.links, connection="strong")[1]  # spares a transpose
        groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
        return sorted(groups, key=lambda nodes: (-len(nodes), nodes[0]))

    def restricted(self, nodes: np.ndarray) -> "Laplacian":
        """Return the Laplacian of whole components, given by their ascending `nodes`."""
        if len(nodes) == len(self):
            return self
        angles = None if self.angles is None else induced(with_data(self.links, self.angles), nodes).data
        return Laplacian(induced(self.links, nodes), angles)

    def path_order(self) -> np.ndarray | None:
        """Return the nodes from end to end, if this connected graph is a path with equal weights."""
        counts = np.diff(self.links.indptr)
        if self.added_degree:  # which the closed form of a path's eigenpairs does not allow
            return None
        if len(self) < 2 or self.links.nnz != 2 * (len(self) - 1) or counts.max() > 2 or np.ptp(self.links.data) > 0:
            return None
        return csgraph.breadth_first_order(self.links, int(counts.argmin()), return_predecessors=False)

    def angles_along(self, order: np.ndarray) -> np.ndarray:
        """Return the sum of Θ from the first node of a path to each node, in the path's `order`."""
        steps = np.zeros(len(self))
        if self.angles is not None:
            place = np.argsort(order)
            rows, columns = place[entry_rows(self.links)], place[self.links.indices]
            steps[columns[columns > rows]] = self.angles[columns > rows]
        return np.cumsum(steps)
