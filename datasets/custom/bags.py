"""The wide matrices of a problem, which are projected to few columns: given ones, and the words of free text."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from zoo.datasets.custom.columns import Column
from zoo.datasets.custom.matrices import Matrix, Projection
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.custom.table import Part

Side = Literal["nodes", "edges"]


class Bag(NamedTuple):
    name: str
    part: Part
    matrix: Matrix
    """With a row for each row of the `part`."""
    is_text: bool
    left_out: Sequence[int] = ()

    def fit(self, problem: CustomProblem, is_training: np.ndarray, side: Side) -> Projection:
        """Fit to the training rows. Their labels say which words tell, if they belong to this table."""
        dataset, in_table = problem.dataset, self.part.in_table
        matrix = self.matrix[is_training[in_table]]
        truth = np.zeros((matrix.shape[0], 0))
        if not dataset.task.finds_links and (dataset.task.level == "edge") == (side == "edges"):
            labels = (
                np.repeat(dataset.labels, dataset.graphs.sizes, 0) if dataset.task.level == "graph" else dataset.labels
            )
            truth = dataset.task.truth(labels[is_training & in_table])
        return Projection.fit(matrix, truth, self.left_out, self.is_text)


def bags_of(problem: CustomProblem, side: Side, columns: Sequence[Column]) -> Iterator[Bag]:
    table = getattr(problem, side).table
    for column in (column for column in columns if column.words is not None):
        part = table.part_with(column.name)
        yield Bag(column.name, part, column.matrix(part.table), is_text=True)
    if side == "nodes" and problem.matrix is not None:
        for name, start, stop in problem.blocks:
            part = table.part_with(name)
            left_out = [column - start for column in problem.left_out if start <= column < stop]
            yield Bag(name, part, problem.matrix[part.in_table][:, start:stop], False, left_out)
