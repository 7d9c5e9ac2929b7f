"""The types of a graph's nodes and the relations of its edges. A plain graph has one of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple, Self

import numpy as np


class Relation(NamedTuple):
    name: str
    source: int
    target: int
    """The numbers of the types that it joins."""
    is_key: bool = False
    """Whether it comes from a column of ids, so that a source has at most one target."""


class Hop(NamedTuple):
    """One way for a node of the type `start` to reach neighbours of the type `end`."""

    relation: int
    start: int
    end: int
    role: Literal["source", "target", "either"]
    """Which end of the relation's edges the node is."""


MetaPath = tuple[Hop, ...]
MOST_PATHS, LONGEST_PATH = 8, 6
# The search for paths keeps so many of each length, which bounds it in a schema of very many relations.
MOST_BEGINNINGS = 2000


@dataclass(frozen=True)
class Schema:
    """The steps of each type are numbered from 0. Layers have weights for each such number, which is called a slot."""

    types: tuple[str, ...] = ("",)
    relations: tuple[Relation, ...] = (Relation("", 0, 0),)
    directed: bool = False
    """Whether the relations within one type have a direction."""
    predicted: int = 0
    """The type that has the labels; or for links and labels of edges, the relation."""

    @cached_property
    def steps(self) -> list[Hop]:
        steps = []
        for number, (_, source, target, _) in enumerate(self.relations):
            if source == target and not self.directed:
                steps.append(Hop(number, source, target, "either"))
            else:
                steps += [Hop(number, target, source, "target"), Hop(number, source, target, "source")]
        return steps

    def steps_from(self, start: int) -> list[Hop]:
        return [step for step in self.steps if step.start == start]

    @property
    def slots(self) -> int:
        return max(len(self.steps_from(start)) for start in range(len(self.types)))

    def in_slot(self, slot: int) -> list[Hop]:
        return [step for step in self.steps if self.steps_from(step.start).index(step) == slot]

    def paths(self, start: int, end: int | None, longest: int, most: int = MOST_PATHS) -> list[MetaPath]:
        """List the shortest paths from one type to another, or to any. None repeats a step or goes on from `start`."""

        def by_length() -> Iterator[MetaPath]:
            paths: list[MetaPath] = [(step,) for step in self.steps_from(start)]
            for _ in range(longest):
                yield from paths
                unfinished = (path for path in paths if path[-1].end != start or start != end)
                paths = list(islice((longer for path in unfinished for longer in self._longer(path)), MOST_BEGINNINGS))

        return list(islice((path for path in by_length() if end in (None, path[-1].end)), most))

    @cached_property
    def label_paths(self) -> list[MetaPath]:
        """The paths that lead from a labelled node to others."""
        return self.paths(self.predicted, self.predicted, LONGEST_PATH)

    def _longer(self, path: MetaPath) -> Iterator[MetaPath]:
        last = path[-1]
        for step in self.steps_from(last.end):
            # The rows that hold a node's key all lead back to that very node.
            returns = self.relations[last.relation].is_key and step.relation == last.relation and last.role == "target"
            if step not in path and not returns:
                yield (*path, step)


class Types(NamedTuple):
    schema: Schema
    of_nodes: np.ndarray
    of_edges: np.ndarray
    """Each edge's relation."""

    def take(self, nodes: np.ndarray | slice = slice(None), edges: np.ndarray | slice = slice(None)) -> Self:
        return self._replace(of_nodes=self.of_nodes[nodes], of_edges=self.of_edges[edges])
