"""Joining the labelled rows with the rows of other tables that describe them, to look for copies of the label."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from zoo.datasets.custom.context.dataset import ContextDataset
from zoo.datasets.custom.keys import LONGEST_CHAIN
from zoo.datasets.dataset import Dataset
from zoo.graph.relations import Relations
from zoo.graph.schema import Hop

MOST_JOINS = 200


class Join(NamedTuple):
    """For each of some labelled rows, its neighbours along one path of relations."""

    relation: int | None
    """The path's last relation. None stands for the ends of labelled edges."""
    side: Literal["nodes", "edges"]
    kind: int
    """The type of the neighbours, or their relation if they are edges."""
    first: np.ndarray
    """The earliest neighbour, or −1."""
    counts: np.ndarray
    is_key: bool = False
    """Whether no row has several, so that the neighbour is as a column of the row's own."""
    is_owned: bool = False
    """Whether no neighbour belongs to several rows."""


def joins_of(dataset: Dataset, rows: np.ndarray) -> Iterator[Join]:
    """Yield the joins of some labelled nodes or edges. In time, a row is joined only with what came before it."""
    relations = Relations(dataset.graphs, listed_once=isinstance(dataset, ContextDataset))
    schema, types = relations.schema, dataset.graphs.types
    starts: list[tuple[int, np.ndarray, set[int]]] = [(schema.predicted, rows, set())]
    if dataset.task.level == "edge":
        ends = np.column_stack(dataset.graphs.edges())[rows]
        kinds = schema.relations[schema.predicted][1:3]
        if types is not None:
            ends = np.where(types.of_nodes[ends[:, :1]] == kinds[0], ends, ends[:, ::-1])
        starts = [(kind, end, {schema.predicted}) for kind, end in zip(kinds, ends.T, strict=True)]
        yield from (Join(None, "nodes", kind, end, np.ones(len(rows)), is_key=True) for kind, end, _ in starts)
        yield from _on_the_same_pair(dataset, rows)
    for _ in range(0 if types is None else LONGEST_CHAIN):
        further = []
        for kind, nodes, used in starts[:MOST_JOINS]:
            for step in schema.steps_from(kind):
                if step.relation not in used and step.end != step.start:
                    yield (join := _along(dataset, relations, step, rows, nodes))
                    further += [(step.end, join.first, used | {step.relation})] if join.is_key else []
        starts = further


def _along(dataset: Dataset, relations: Relations, step: Hop, rows: np.ndarray, nodes: np.ndarray) -> Join:
    found = relations.of_steps([step])
    edges = pd.DataFrame({"key": found.nodes, "neighbour": found.neighbours, "edge": found.edges})
    distinct = edges.drop_duplicates(["key", "neighbour"])
    first, counts = _matched(dataset, rows, nodes, distinct)
    return Join(
        step.relation, "nodes", step.end, first, counts, distinct["key"].is_unique, distinct["neighbour"].is_unique
    )


def _on_the_same_pair(dataset: Dataset, rows: np.ndarray) -> Iterator[Join]:
    types, ends = dataset.graphs.types, np.column_stack(dataset.graphs.edges()).astype(np.int64)
    if types is None:
        return
    pairs = ends.min(1) * dataset.graphs.num_nodes + ends.max(1)
    for relation in (number for number in range(len(types.schema.relations)) if number != types.schema.predicted):
        own = np.flatnonzero(types.of_edges == relation)
        edges = pd.DataFrame({"key": pairs[own], "neighbour": own, "edge": own})
        yield Join(relation, "edges", relation, *_matched(dataset, rows, pairs[rows], edges), is_owned=True)


def _matched(
    dataset: Dataset, rows: np.ndarray, keys: np.ndarray, edges: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Return for each row the first ``neighbour`` of the `edges` that have its key, and their number."""
    found = pd.DataFrame({"key": keys, "place": np.arange(len(rows))}).merge(edges)
    if isinstance(dataset, ContextDataset) and dataset.times is not None and dataset.edge_times is not None:
        found["time"] = dataset.edge_times[found["edge"]]
        found = found[found["time"] < dataset.times[rows[found["place"]]]].sort_values("time", kind="stable")
    first = found.groupby("place")["neighbour"].first().reindex(range(len(rows)), fill_value=-1)
    return first.to_numpy(), np.bincount(found["place"], minlength=len(rows))
