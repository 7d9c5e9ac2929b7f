"""Putting training data in an order that follows from its content.

Dropout, batches and folds go by the position of a row. In this order, the same graph trains to the same model however
its rows were sorted or its ids were named.
"""

from dataclasses import replace

import numpy as np

from zoo.datasets.custom.columns import is_text, text_hashes
from zoo.datasets.custom.identity import by_item, edge_order, hash_edges, hash_rows, refine
from zoo.datasets.custom.problem import CustomProblem, Features
from zoo.datasets.problem import encode
from zoo.datasets.splits import Split, parts_of
from zoo.utils.cache import Memo, hashes_of

PER_ITEM = ("groups", "smiles", "times")


def in_canonical_order(problem: CustomProblem) -> CustomProblem:
    """Sort data that came in tables. The nodes of a graph object keep their numbers."""
    if problem.item_names is None:
        return problem
    # A projection's last digits depend on the rows' order, so matrices and text are hashed as they are.
    (nodes_only, node_texts), (edges_only, edge_texts) = (
        _apart_from_text(f, problem) for f in (problem.nodes, problem.edges)
    )
    plain = replace(problem, matrix=None, nodes=nodes_only, edges=edges_only)
    dataset = encode(plain.with_dataset(memo=Memo()))[1]  # the shared memo would keep the old order alive
    parts = parts_of(dataset.splits[0], len(dataset.items))
    labels = _hash_ranks(dataset.labels)
    ties = hashes_of(problem.item_names), by_item(dataset, labels), parts
    if problem.nodes is None:
        contents = by_item(dataset, refine(dataset, hash_rows(dataset.node_values)))
        return _sorted_molecules(problem, np.lexsort((*ties, contents)))
    colours = _hash_ranks(dataset.node_values) + node_texts
    if problem.matrix is not None:
        colours += hash_rows(problem.matrix @ np.random.default_rng(0).random(problem.matrix.shape[1], np.float32))
    if dataset.is_one_graph:
        items = nodes = np.lexsort((*ties, refine(dataset, colours + hash_rows(parts))))
    else:
        colours = refine(dataset, colours)
        items = np.lexsort((*ties, by_item(dataset, colours)))
        node_ties = [hashes_of(problem.nodes.table.names(problem.custom_options.id))]
        if dataset.task.level == "node":
            node_ties.append(labels)
        nodes = np.lexsort((*node_ties, colours, np.repeat(np.argsort(items), dataset.graphs.sizes)))
    edge_keys = hash_edges(dataset.graphs, dataset.edge_values) + edge_texts
    del dataset  # to make room for the sorted tables
    return _sorted_tables(_sorted_items(problem, items), items, nodes, edge_keys)


def take(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if values is None else values[rows]


def _apart_from_text(features: Features | None, problem: CustomProblem) -> tuple[Features | None, np.ndarray]:
    """Return the columns that are no free text, and each row's hash of those that are."""
    if features is None:
        return None, np.zeros(1, np.uint64)
    table, columns = features
    texts = [name for name in columns if is_text(table, name, problem.custom_options)]
    return Features(table, tuple(name for name in columns if name not in texts)), text_hashes(table, texts)


def _hash_ranks(values: np.ndarray) -> np.ndarray:
    """Hash each row by its ranks in the columns, so that a change of units leaves the order as it is."""
    columns = values.reshape(len(values), -1).T
    ranks = np.empty(columns.shape, np.float32)
    for column, own in zip(columns, ranks, strict=True):
        order = np.argsort(column)
        own[order] = np.cumsum(np.diff(column[order], prepend=-np.inf) != 0)
        own[np.isnan(column)] = np.nan
    return hash_rows(ranks.T)


def _sorted_items(problem: CustomProblem, items: np.ndarray) -> CustomProblem:
    """Sort all that has an entry for each item, other than the graphs and the labels."""
    dataset, new_number = problem.dataset, np.argsort(items)
    splits = tuple(Split(*(np.sort(new_number[part]) for part in split)) for split in dataset.splits)
    return replace(
        problem.with_dataset(splits=splits, **{name: take(getattr(dataset, name), items) for name in PER_ITEM}),
        item_names=take(problem.item_names, items),
        item_keys=take(problem.item_keys, items),
        item_lines=take(problem.item_lines, items),
        parents=take(problem.parents, items),
    )


def _sorted_molecules(problem: CustomProblem, items: np.ndarray) -> CustomProblem:
    dataset, graphs = problem.dataset, problem.dataset.graphs
    assert dataset.edge_values is not None
    conditions = problem.conditions and problem.conditions._replace(table=problem.conditions.table.rows(items))
    return replace(_sorted_items(problem, items), row_errors=None, conditions=conditions).with_dataset(
        graphs=graphs.take(items),
        node_values=dataset.node_values[graphs.node_rows(items)],
        edge_values=dataset.edge_values[graphs.edge_rows(items)],
        labels=dataset.labels[items],
        row_ids=None,
    )


def _sorted_tables(
    problem: CustomProblem, items: np.ndarray, nodes: np.ndarray, edge_keys: np.ndarray
) -> CustomProblem:
    """Sort the graphs, the tables and the labels. `edge_keys` are hashes of what the edges hold."""
    assert problem.nodes and problem.edges
    dataset, graphs = problem.dataset, problem.dataset.graphs
    new_number = np.argsort(nodes)
    sources, targets = (new_number[end] for end in graphs.edges())
    edges = edge_order(sources, targets, edge_keys)
    if not dataset.is_one_graph:
        graphs = replace(graphs, sizes=graphs.sizes[items])
    graphs = graphs.with_edges(sources[edges], targets[edges], edges, nodes)
    rows = nodes if dataset.task.level == "node" else items
    row_ids = {name: ids[rows] for name, ids in dataset.ids().items()}
    return replace(
        problem.with_dataset(graphs=graphs, labels=dataset.labels[rows], row_ids=row_ids),
        nodes=problem.nodes._replace(table=problem.nodes.table.rows(nodes)),
        edges=problem.edges._replace(table=problem.edges.table.rows(edges)),
        matrix=None if problem.matrix is None else problem.matrix[nodes],
    )
