"""Sums over all nodes of a graph, which global layers need."""

from torch import Tensor

from zoo.graph.kernels.block_diagonal import BlockDiagonal


class NodeSums:
    """Takes the sums over the nodes in hand, which is exact where those are all."""

    def project(self, basis: BlockDiagonal, z: Tensor) -> Tensor:
        """Bᵀ Z for the rows of a [nodes, columns] basis B and of Z, [nodes, ..., channels]."""
        return basis.transposed_times(z)

    def share(self, basis: BlockDiagonal, z: Tensor, first: bool) -> Tensor:
        """One chunk's term of `project` over a graph in chunks."""
        return basis.transposed_times(z)

    def total(self, z: Tensor, size: Tensor) -> Tensor:
        """[1, ..., channels]: the sum of Z over one graph of `size` nodes, from the rows in hand."""
        return z.mean(0, keepdim=True) * size


EXACT = NodeSums()
