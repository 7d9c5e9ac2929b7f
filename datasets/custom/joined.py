"""Several tables of nodes, or of edges, as one."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from zoo.datasets.custom.table import Part, Table
from zoo.graph.matrices import starts_of

TYPE = "(type)"
"""The column that names each node's table. It is a feature."""


def given_name(column: str) -> str:
    return f"({column} as given)"


@dataclass(frozen=True, eq=False, kw_only=True)
class JoinedTable(Table):
    """Its `frame` has the columns that the parts share, such as the ids. A line is a row's index among all parts' rows.

    Any other column stays in its part, under a name such as ``movie.budget``, and is read from `part_with`.
    """

    parts: tuple[Table, ...]
    origins: tuple[Mapping[str, str], ...]
    """For each part, its own names of the shared columns that it has."""
    predicted_part: int

    def __contains__(self, column: object) -> bool:
        return column in self.frame or any(column in part for part in self.parts)

    @property
    def columns(self) -> list[str]:
        return [*self.frame, *(name for part in self.parts for name in part.columns)]

    @cached_property
    def kinds(self) -> np.ndarray:
        """The number of each row's part."""
        return (np.searchsorted(self._starts, self.lines, "right") - 1).astype(np.int16)

    def kind_of(self, column: str) -> int:
        """Return the number of the part that a column belongs to, or −1 for a shared one."""
        return next((kind for kind, part in enumerate(self.parts) if column.startswith(part.prefix)), -1)

    def part_with(self, column: str) -> Part:
        return super().part_with(column) if column in self.frame else self._own_parts[self.kind_of(column)]

    @property
    def predicted(self) -> Part:
        return self._own_parts[self.predicted_part]

    def column(self, name: str) -> pd.Series:
        is_shared = name in self.frame or self.kind_of(name) < 0
        return super().column(name) if is_shared else self.part_with(name).table.column(name)

    def has_column(self, column: str) -> np.ndarray:
        return np.array([column in names for names in self.origins])[self.kinds]

    def as_given(self, column: str) -> np.ndarray:
        return self.column(given_name(column)).to_numpy()

    def place(self, line: int, column: str) -> str:
        kind = np.searchsorted(self._starts, line, "right") - 1
        part = self.parts[kind]
        return part.place(part.lines[line - self._starts[kind]], self.origins[kind].get(column, column))

    @cached_property
    def _starts(self) -> np.ndarray:
        return starts_of(np.array(list(map(len, self.parts))))

    @cached_property
    def _own_parts(self) -> list[Part]:
        masks = (self.kinds == kind for kind in range(len(self.parts)))
        return [
            Part(part.rows(self.lines[in_table] - start).telling(self.diagnostics), in_table)
            for part, start, in_table in zip(self.parts, self._starts, masks, strict=True)
        ]
