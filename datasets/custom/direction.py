"""Whether the edges of a user's data have a direction, and the one form of data whose edges have none."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from zoo.datasets.custom.columns import Column, encode_columns, fit_columns, text_hashes
from zoo.datasets.custom.identity import edge_order, hash_edges, mix
from zoo.datasets.custom.numbering import without_row_numbers
from zoo.datasets.custom.problem import CustomProblem, Features
from zoo.datasets.diagnostics import Diagnostics
from zoo.graph.packed import PackedGraphs
from zoo.graph.schema import Types

# "Many" pairs of nodes are at least this share of all pairs, and at least this number.
MANY_SHARE, MANY_PAIRS = 0.05, 5
# A column shows a direction if the `_likeness` at one end is so much greater than at the other.
ONE_SIDED, FEWEST_EDGES = 0.4, 200
# Fewer edges than these may all run in the order of the ids by chance.
FEWEST_IN_ORDER = 20
ASK_DIRECTION = (
    "Every edge runs in the order of the ids, as in an undirected graph that lists each edge once.{} Give --directed "
    "or --undirected, or set data.directed."
)


class PairCounts(NamedTuple):
    """How many of the pairs of nodes that edges join are listed in which way."""

    one_way: int
    both_ways: int
    unequal: int
    """Of those listed both ways, the pairs whose two directions differ in weight or features."""

    def are_many(self, count: int) -> bool:
        return count >= max(MANY_PAIRS, MANY_SHARE * (self.one_way + self.both_ways))


def decide_direction(problem: CustomProblem, needed_by: str | None) -> CustomProblem:
    """Settle ``data.directed`` for training data, and say why. `needed_by` names a model that follows the edges."""
    if problem.dataset.smiles is not None:
        return problem
    keys = edge_keys(problem)
    problem = with_direction(problem, keys, needed_by)
    if problem.custom_options.directed:
        return problem
    if problem.edges is None:
        return _undirected(problem, keys)
    # An edge's id shows as one only among the edges listed once.
    once = problem.edges._replace(table=problem.edges.table.rows(_distinct_edges(problem.dataset.graphs, keys)))
    once = without_row_numbers(once, problem.custom_options)
    used = {column.name for column in _edge_columns(replace(problem, edges=once), problem.dataset.diagnostics)}
    columns = tuple(name for name in once.columns if name in used)
    return _undirected(replace(problem, edges=problem.edges._replace(columns=columns)), keys)


def with_direction(problem: CustomProblem, keys: np.ndarray, needed_by: str | None) -> CustomProblem:
    """Settle the setting alone. `keys` are hashes of what each edge holds."""
    directed, reason = (
        problem.custom_options.directed,
        f"as {'the data says' if problem.states_direction else 'you have said'}",
    )
    types = problem.dataset.graphs.types
    if directed is None and types is not None:
        directed, reason = _direction_of_relations(problem, types, keys, needed_by)
    elif directed is None and problem.lists_edges:
        directed, reason = _direction_of_list(problem, keys, needed_by)
    elif directed is None:
        directed, reason = _direction_of_object(problem.dataset.graphs, keys)
        if directed and _may_be_half_a_graph(problem):
            problem.dataset.diagnostics.ask(ASK_DIRECTION.format(""))
    problem.dataset.diagnostics.note(f"Direction: the edges are {'' if directed else 'un'}directed, {reason}")
    if types is not None:
        types = types._replace(schema=replace(types.schema, directed=directed))
        problem = problem.with_dataset(graphs=replace(problem.dataset.graphs, types=types))
    return problem.with_options(directed=directed)


def follow_direction(problem: CustomProblem, edge_columns: Sequence[Column]) -> CustomProblem:
    """Give new data the direction that its settings hold. `edge_columns` are those that the model reads."""
    if problem.dataset.smiles is not None or problem.custom_options.directed is not False:
        return problem
    return _undirected(problem, edge_keys(problem, edge_columns))


def _direction_of_relations(
    problem: CustomProblem, types: Types, keys: np.ndarray, needed_by: str | None
) -> tuple[bool, str]:
    """Decide the direction from the relations within one type. Between two types, both ways are told apart anyway."""
    within = {number: found for number, found in enumerate(types.schema.relations) if found.source == found.target}
    if not within:
        return False, "as the types tell the two ends of each apart"
    if all(relation.is_key for relation in within.values()):
        return True, "as a key points from one row to another; --undirected joins them"
    graphs = problem.dataset.graphs
    rows = np.flatnonzero(np.isin(types.of_edges, [number for number in within if not within[number].is_key]))
    sources, targets = graphs.edges()
    graphs = graphs.with_edges(sources[rows], targets[rows], rows)
    edges = problem.edges and problem.edges._replace(table=problem.edges.table.rows(rows))
    return _direction_of_list(replace(problem.with_dataset(graphs=graphs), edges=edges), keys[rows], needed_by)


def _direction_of_list(problem: CustomProblem, keys: np.ndarray, needed_by: str | None) -> tuple[bool, str]:
    listing = _listing(problem.dataset.graphs, keys)
    share = listing.both_ways / max(listing.one_way + listing.both_ways, 1)
    if listing.are_many(listing.both_ways) and listing.are_many(listing.one_way):
        return True, f"as {share:.0%} of the pairs are listed both ways and the others not; --undirected joins them"
    if listing.are_many(listing.unequal):
        return True, "as the two ways of a pair differ in weight or features; --undirected joins them"
    if not listing.one_way:
        return False, "as each is listed both ways"
    if (column := _one_sided_column(problem)) and not _runs_in_order_of_ids(problem):
        return True, f"as their {column} goes with one of the two ends; --undirected joins them"
    if needed_by is None:
        return False, "as their list shows no direction; --directed follows them from source to target"
    if _runs_in_order_of_ids(problem):
        problem.dataset.diagnostics.ask(ASK_DIRECTION.format(f" {needed_by} follows the edges' direction."))
    return True, f"as {needed_by} follows their direction; --undirected joins them"


def _one_sided_column(problem: CustomProblem) -> str | None:
    """Name a column of the edges that their source foretells far better than their target does, or the reverse."""
    if problem.edges is None or len(problem.edges.table) < FEWEST_EDGES or problem.dataset.task.level == "edge":
        return None
    table = problem.edges.table.telling(Diagnostics())
    for column in (column for column in _edge_columns(problem, table.diagnostics) if column.words is None):
        in_table = table.part_with(column.name).in_table
        values = encode_columns(table, [column])[in_table, 0]
        by_end = [_likeness(values, end[in_table], bool(column.categories)) for end in problem.dataset.graphs.edges()]
        if abs(by_end[0] - by_end[1]) > ONE_SIDED:
            return column.name
    return None


def _likeness(values: np.ndarray, nodes: np.ndarray, are_categories: bool) -> float:
    """Measure how alike two edges of one node are: 1 for equal values, 0 for chance, and NaN for too few to tell."""
    ranks = pd.Series(values).rank().to_numpy()
    order = np.lexsort((mix(np.arange(len(nodes), dtype=np.uint64)), nodes))
    is_pair = np.diff(nodes[order]) == 0
    if is_pair.sum() < FEWEST_EDGES / 2 or not np.ptp(ranks):
        return np.nan
    first, second = ranks[order[:-1]][is_pair], ranks[order[1:]][is_pair]
    if are_categories:
        return 1 - np.mean(first != second) / (1 - np.square(pd.Series(ranks).value_counts(normalize=True)).sum())
    return 1 - np.square(first - second).mean() / (2 * ranks.var())


def _direction_of_object(graphs: PackedGraphs, keys: np.ndarray) -> tuple[bool, str]:
    if _is_undirected(graphs, keys):
        return False, "as each has its reverse"
    if graphs.symmetric:
        return True, "since some repeat or differ from their reverse; --undirected joins them"
    return True, "as the graph has them; --undirected, or data.directed=false, joins them"


def _may_be_half_a_graph(problem: CustomProblem) -> bool:
    """Tell whether one graph's matrix is triangular. As a direction, that would tell a model the ids' order."""
    graphs = problem.dataset.graphs
    is_large = len(graphs) == 1 and len(graphs.sources) >= FEWEST_IN_ORDER
    return (
        is_large and not problem.states_direction and problem.dataset.times is None and _runs_in_order_of_ids(problem)
    )


def _is_undirected(graphs: PackedGraphs, keys: np.ndarray) -> bool:
    """Tell whether each edge is there once, and its reverse is too, with the same weight and features."""
    if not graphs.symmetric or graphs.matrix(np.float32).nnz != len(keys):
        return False
    return not keys.any() or not _listing(graphs, keys).unequal


def _runs_in_order_of_ids(problem: CustomProblem) -> bool:
    """Tell whether all edges run up, or all down: by the nodes' rows, their ids as text, or the numbers in them."""
    graphs = problem.dataset.graphs
    orders = [np.arange(graphs.num_nodes)]
    if problem.nodes is not None:
        ids = pd.Series(problem.nodes.table.names(problem.custom_options.id), dtype=object)
        numbers = pd.to_numeric(ids.str.extract(r"(\d+)\D*$")[0])
        orders += [pd.factorize(ids, sort=True)[0], numbers.to_numpy(float)]
    sources, targets = graphs.edges()
    steps = ((order[targets] - order[sources])[sources != targets] for order in orders)
    return any((step > 0).all() or (step < 0).all() for step in steps)


def _edge_columns(problem: CustomProblem, diagnostics: Diagnostics) -> Sequence[Column]:
    """Find the columns of the edges that a model could read."""
    if problem.edges is None:
        return ()
    table = problem.edges.table.telling(diagnostics)
    return fit_columns(table, problem.edges.columns, np.ones(len(table), bool), problem.custom_options)


def edge_keys(problem: CustomProblem, columns: Sequence[Column] | None = None) -> np.ndarray:
    """Hash what each edge holds beside its ends, in these `columns` or in all that a model could read."""
    columns = _edge_columns(problem, Diagnostics()) if columns is None else columns
    features = problem.dataset.edge_values
    if problem.edges is None or not columns:
        return hash_edges(problem.dataset.graphs, features)
    table = problem.edges.table.telling(Diagnostics())
    texts = text_hashes(table, [column.name for column in columns if column.words is not None])
    return hash_edges(problem.dataset.graphs, encode_columns(table, columns)) + texts


def _pairs(graphs: PackedGraphs) -> np.ndarray:
    """Number each edge's pair of nodes, in either order."""
    sources, targets = graphs.edges()
    return np.minimum(sources, targets).astype(np.int64) * graphs.num_nodes + np.maximum(sources, targets)


def _listing(graphs: PackedGraphs, keys: np.ndarray) -> PairCounts:
    sources, targets = graphs.edges()
    ways = 2 * _pairs(graphs) + np.where(sources < targets, 0, 1)
    rows = np.flatnonzero((sources != targets) & ~repeated_rows(ways, keys))
    rows = rows[np.argsort(ways[rows])]
    starts = np.flatnonzero(np.diff(ways[rows], prepend=-1))
    pairs, contents = ways[rows[starts]] // 2, np.add.reduceat(mix(keys[rows]), starts)
    is_second_way = pairs[1:] == pairs[:-1]
    both_ways = int(is_second_way.sum())
    unequal = int((is_second_way & (contents[1:] != contents[:-1])).sum())
    return PairCounts(len(pairs) - 2 * both_ways, both_ways, unequal)


def _distinct_edges(graphs: PackedGraphs, keys: np.ndarray) -> np.ndarray:
    """Find the first row of each edge. Rows are one edge if they join the same two nodes and hold the same."""
    return np.flatnonzero(~repeated_rows(_pairs(graphs), keys))


def repeated_rows(numbers: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Mark the rows that have an earlier row's number and key."""
    return pd.Index(mix(numbers.astype(np.uint64)) ^ keys).duplicated()


def _undirected(problem: CustomProblem, keys: np.ndarray) -> CustomProblem:
    """List each distinct edge once in each direction, and a loop once."""
    dataset, graphs = problem.dataset, problem.dataset.graphs
    if _is_undirected(graphs, keys):
        return problem
    sources, targets = graphs.edges()
    if repeats := repeated_rows(sources.astype(np.int64) * graphs.num_nodes + targets, keys).sum():
        dataset.diagnostics.note(f"{repeats:,} rows repeat an edge, and count once; a weight can give their number")
    forward = _distinct_edges(graphs, keys)
    backward = forward[sources[forward] != targets[forward]]
    rows = np.concatenate([forward, backward])
    sources, targets = (
        np.concatenate([sources[forward], targets[backward]]),
        np.concatenate([targets[forward], sources[backward]]),
    )
    order = edge_order(sources, targets, keys[rows])
    rows = rows[order]
    graphs = graphs.with_edges(sources[order], targets[order], rows)
    problem = problem.with_dataset(
        graphs=replace(graphs, symmetric=True),
        edge_values=None if dataset.edge_values is None else dataset.edge_values[rows],
    )
    if problem.edges is None:
        return problem
    return replace(problem, edges=Features(problem.edges.table.rows(rows), problem.edges.columns))
