"""From tables as they were listed to the one form of links, labelled edges and nodes in time.

The nodes are sorted by the hashes of their ids, and the edges by their ends. So the same graph is the same dataset
however its rows are sorted, and later rows leave the order of the earlier ones alone.
"""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from zoo.datasets.custom.columns import Column
from zoo.datasets.custom.context.candidates import NO_SIDE
from zoo.datasets.custom.context.dataset import ContextDataset
from zoo.datasets.custom.context.link_task import IS_LINK, IS_RANKED
from zoo.datasets.custom.context.links import MOST_SCORED, NO_KNOWN_NODES, MissingLinksDataset, pair_hashes
from zoo.datasets.custom.context.sides import find_sides, sides_of_types
from zoo.datasets.custom.direction import edge_keys, repeated_rows, with_direction
from zoo.datasets.custom.identity import edge_order, hash_rows, mix
from zoo.datasets.custom.order import take
from zoo.datasets.custom.problem import CustomProblem, Listing
from zoo.datasets.dataset import Dataset
from zoo.datasets.splits import parts_of, split_of
from zoo.utils.cache import hashes_of
from zoo.utils.errors import ZooError

# The mean reciprocal rank of fewer links is too noisy to choose by.
FEWEST_FOR_MRR = 50


def nodes_in_time(dataset: Dataset, edge_times: np.ndarray | None, known: np.ndarray | None) -> ContextDataset:
    """Give nodes and edges their times. An edge is no earlier than its ends, and an untimed node was always there."""
    assert dataset.times is not None
    ends = np.stack(dataset.graphs.edges())
    latest = np.nan_to_num(dataset.times, nan=-np.inf, neginf=-np.inf)[ends].max(0)
    visible = np.nextafter(latest, -np.inf)
    if edge_times is not None:
        visible = np.maximum(visible, edge_times)
        if tied := np.count_nonzero(edge_times == latest):
            dataset.diagnostics.note(
                f"{tied:,} edges have the very time of their later end, and so do not describe it. If they are known "
                "when it is predicted, give the edges no time, or an earlier one"
            )
    values = _fields(dataset, times=np.where(np.isnan(dataset.times), np.inf, dataset.times))
    own = np.column_stack([dataset.items] * 2)
    return ContextDataset(**values, directed=True, ends=own, edge_times=visible, known=known)


def settle_rows(
    problem: CustomProblem, needed_by: str | None = None, columns: Sequence[Column] | None = None
) -> CustomProblem:
    """Settle the direction, count each edge once, and sort.

    Data for a fitted model comes with the `columns` of the edges that it reads, and has its direction already.
    """
    dataset, options = problem.dataset, problem.custom_options
    assert isinstance(dataset, ContextDataset) and problem.nodes and problem.edges
    finds_links, keys = dataset.task.finds_links, edge_keys(problem, columns)
    if dataset.edge_times is not None:
        keys = mix(keys + _hash_times(dataset.edge_times))
    if dataset.task.level == "edge" and not finds_links:
        keys = mix(keys + hash_rows(dataset.labels))
    if columns is None:
        problem = with_direction(problem, keys, needed_by)
    assert problem.nodes and problem.edges
    is_listed = problem.edges.table.predicted.in_table
    ends = {role: problem.edges.table.as_given(getattr(options, role))[is_listed] for role in ("source", "target")}
    sides = _sides(problem) if finds_links else None
    names = hashes_of(problem.nodes.table.names(options.id))
    nodes = np.argsort(names)
    problem, edges, edge_of_row = _sorted_graph(problem, nodes, keys)
    if dataset.task.level == "node":
        groups = names if dataset.groups is None else hashes_of(dataset.groups)
        return _sorted_items(problem, nodes, np.argsort(nodes)).with_dataset(groups=groups[nodes])
    problem = _of_edges(_sorted_items(problem, edges, edge_of_row), names[nodes])
    problem = replace(problem, listing=Listing(edge_of_row[is_listed], ends))
    if not finds_links:
        return problem
    problem = problem.with_options(bipartite=sides is not None and bool((sides == 0).any()))
    return _of_links(problem, names[nodes], np.full(len(nodes), NO_SIDE) if sides is None else sides[nodes])


def _sides(problem: CustomProblem) -> np.ndarray | None:
    if (types := problem.dataset.graphs.types) is not None:
        return sides_of_types(types)
    is_bipartite = problem.custom_options.bipartite
    sides = None if is_bipartite is False else find_sides(problem, is_promised=bool(is_bipartite))
    if is_bipartite and sides is None:
        raise ZooError("These edges do not all join two sides, as the settings say. Give --set data.bipartite=false.")
    return sides


def _sorted_graph(
    problem: CustomProblem, nodes: np.ndarray, keys: np.ndarray
) -> tuple[CustomProblem, np.ndarray, np.ndarray]:
    """Put the `nodes` in this order. Return also the row of each edge that is kept, and the edge of each row or −1."""
    dataset, directed = problem.dataset, bool(problem.custom_options.directed)
    assert isinstance(dataset, ContextDataset) and problem.nodes and problem.edges
    ends = np.argsort(nodes)[np.stack(dataset.graphs.edges())]
    sources, targets = ends if directed else np.sort(ends, 0)
    finds_links, order = dataset.task.finds_links, edge_order(sources, targets, keys)
    is_first = np.ones(len(order), bool)
    if finds_links or not directed:
        is_first = ~repeated_rows((sources * len(nodes) + targets)[order], keys[order])
    if finds_links:
        is_link = (sources != targets)[order]
        order, is_first = order[is_link], is_first[is_link]
        if not len(order):
            raise ZooError(f"{problem.edges.table.name} has no edge between two different nodes.")
    edges, edge_of_row = order[is_first], np.full(len(keys), -1)
    edge_of_row[order] = np.cumsum(is_first) - 1
    graphs = dataset.graphs.with_edges(sources[edges], targets[edges], edges, nodes)
    problem = problem.with_dataset(
        graphs=replace(graphs, symmetric=False),
        directed=directed,
        edge_times=take(dataset.edge_times, edges),
        is_untimed=take(dataset.is_untimed, edges),
        node_times=take(dataset.node_times, nodes),
    )
    assert problem.nodes and problem.edges
    problem = replace(
        problem,
        nodes=problem.nodes._replace(table=problem.nodes.table.rows(nodes)),
        edges=problem.edges._replace(table=problem.edges.table.rows(edges)),
        matrix=None if problem.matrix is None else problem.matrix[nodes],
    )
    return problem, edges, edge_of_row


def _sorted_items(problem: CustomProblem, rows: np.ndarray, item_of_row: np.ndarray) -> CustomProblem:
    """Keep the items of these `rows`. An item whose rows are in several parts goes to the last of them."""
    dataset = problem.dataset
    assert isinstance(dataset, ContextDataset)
    splits = []
    for split in dataset.splits:
        parts = pd.Series(parts_of(split, len(item_of_row))).groupby(item_of_row).max().drop(-1, errors="ignore")
        splits.append(split_of(parts.to_numpy()))
    per_item = {name: take(getattr(dataset, name), rows) for name in ("labels", "groups", "times", "known")}
    row_ids = dataset.row_ids and {name: ids[rows] for name, ids in dataset.row_ids.items()}
    named = {name: take(getattr(problem, name), rows) for name in ("item_names", "item_keys", "item_lines")}
    return replace(problem.with_dataset(splits=tuple(splits), row_ids=row_ids, **per_item), **named)  # type: ignore[arg-type]


def _of_edges(problem: CustomProblem, names: np.ndarray) -> CustomProblem:
    """Name the edges, and group those of a pair. A link leaves the graph in both directions."""
    dataset = problem.dataset
    assert isinstance(dataset, ContextDataset)
    sources, targets = dataset.graphs.edges()
    is_ordered = dataset.directed and (not dataset.task.finds_links or dataset.times is not None)
    keys = pair_hashes(names, sources, targets, is_ordered)
    if (types := dataset.graphs.types) is not None:  # the same pair may be in other relations too
        keys = np.where(dataset.is_predicted, keys, mix(keys + types.of_edges.astype(np.uint64)))
    groups = keys if dataset.groups is None else hashes_of(dataset.groups)
    if dataset.times is not None:
        keys = mix(keys + _hash_times(dataset.times))
    return replace(problem, item_keys=keys).with_dataset(ends=np.column_stack([sources, targets]), groups=groups)


def _of_links(problem: CustomProblem, names: np.ndarray, sides: np.ndarray) -> CustomProblem:
    dataset, options = problem.dataset, problem.custom_options
    if options.group:
        raise ZooError("Links are held out one by one, so they have no groups. Give their parts in a column split.")
    splits = dataset.splits
    if dataset.times is None:
        by_pair = (pd.Series(parts_of(split, len(dataset.items))).groupby(problem.keys) for split in splits)
        splits = tuple(split_of(parts.transform("max").to_numpy()) for parts in by_pair)
    values = _fields(dataset, splits=splits, labels=dataset.labels[:0], ends=np.zeros((0, 2), np.int64))
    counts = np.zeros(len(dataset.items), np.int64)
    settings = options.model_dump(include={"seed", "rivals", "ranked"})
    links = MissingLinksDataset(**values, row_counts=counts, names=names, sides=sides, **settings)
    return replace(problem, dataset=links.following_links())


def _fields(dataset: Dataset, **changes: Any) -> dict[str, Any]:
    return {field.name: getattr(dataset, field.name) for field in fields(dataset)} | changes


def _hash_times(times: np.ndarray) -> np.ndarray:
    return mix((times + 0.0).view(np.uint64))  # −0 becomes 0


def with_scored_links(problem: CustomProblem) -> CustomProblem:
    """Draw the negatives of the held-out links. If too few are ranked to choose by, ROC AUC is the metric."""
    problem = problem.for_scoring(*problem.dataset.splits)
    dataset = problem.dataset
    if not isinstance(dataset, MissingLinksDataset):
        return problem
    for split in dataset.splits:
        if not dataset.row_counts[split.val].any():
            raise ZooError(NO_KNOWN_NODES.format("validation"))
    _, val, test = dataset.splits[0]
    scored = np.count_nonzero(dataset.row_counts[test])
    if unknown := min(len(test), MOST_SCORED) - scored:
        dataset.diagnostics.note(f"{unknown:,} test links are not scored, as only a held-out link tells of their node")
    labels = dataset.labels_of(val)
    ranked = int(labels[:, IS_LINK] @ labels[:, IS_RANKED])
    if problem.custom_options.metric != "auto" or ranked >= min(FEWEST_FOR_MRR, labels[:, IS_LINK].sum()):
        return problem
    dataset.diagnostics.note(f"Only {ranked} links of a part are ranked, so roc-auc chooses. data.ranked ranks more")
    return problem.with_dataset(task=replace(dataset.task, metric="roc-auc"))


def without_late_labels(problem: CustomProblem) -> CustomProblem:
    """Take the rows out of the training and the validation part whose labels came after the next part had begun."""
    dataset = problem.dataset
    if not isinstance(dataset, ContextDataset) or dataset.known is None or dataset.times is None:
        return problem
    times, known = dataset.times, dataset.known

    def in_time(name: str, part: np.ndarray, later: np.ndarray) -> np.ndarray:
        start = times[later].min(initial=np.inf)
        is_late = (known[part] >= start) & (times[part].max(initial=-np.inf) < start)
        if is_late.any():
            reason = "as they became known only after the next part had begun"
            dataset.diagnostics.warn(f"{is_late.sum():,} of the {len(part):,} {name} labels are not used, {reason}.")
        return part[~is_late]

    return problem.with_splits(
        tuple(
            split._replace(train=in_time("training", *split[:2]), val=in_time("validation", *split[1:]))
            for split in dataset.splits
        )
    )
