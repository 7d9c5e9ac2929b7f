"""Leaving out ids and row numbers, which give the label away if the rows were ever sorted by it."""

import re
from dataclasses import replace

import numpy as np

from zoo.datasets.custom.columns import Column
from zoo.datasets.custom.options import CustomOptions, column_flag
from zoo.datasets.custom.problem import CustomProblem, Features
from zoo.datasets.custom.table import Table
from zoo.graph.packed import PackedGraphs

ROW_INDEX = re.compile(r"unnamed: ?\d+(\.\d+)?|index|level_0|\.\.\.1")
ID_NAME = re.compile(r"(.*[\s_.-])?(id|idx|index|key|no|nr|row|uid)|id[\s_.-].*")
# Fewer rows than these can be all different by chance: without a gap, and with as many gaps as rows.
FEWEST_FOR_IDS, FEWEST_WITH_GAPS = 10, 40


def without_numbering(problem: CustomProblem) -> CustomProblem:
    """Leave out the features that number the nodes, the edges or the graphs, unless the settings name them."""
    dataset, options = problem.dataset, problem.custom_options
    if problem.nodes and problem.edges:
        nodes = without_row_numbers(problem.nodes, options)
        if dataset.item_name == "graph":
            nodes = _without_graph_numbers(nodes, dataset.graphs, options)
        problem = replace(problem, nodes=nodes, edges=without_row_numbers(problem.edges, options))
    for block, start, stop in problem.blocks:
        assert problem.nodes and problem.matrix is not None
        matrix = problem.matrix[problem.nodes.table.part_with(block).in_table][:, start:stop]
        columns, holders = np.unique(matrix.indices, return_counts=True)
        full = columns[holders >= matrix.shape[0] - 1].tolist()
        problem = _without_counters(problem, matrix[:, full].toarray(), {start + i: f"{block}[{i}]" for i in full})
    if problem.nodes or dataset.smiles is not None:
        return problem
    return _without_counters(problem, dataset.node_values, {i: str(i) for i in range(dataset.node_values.shape[1])})


def _without_counters(problem: CustomProblem, values: np.ndarray, names: dict[int, str]) -> CustomProblem:
    """Leave out the features that came as numbers and count the nodes. `names` has the number and name of each."""
    first, columns = values[:FEWEST_WITH_GAPS], list(names)
    positions = np.flatnonzero((first % 1 == 0).all(0) & np.diff(np.sort(first, 0), axis=0).all(0))
    counters = [columns[place] for place in positions if _is_count(values[:, place])]
    counters = [column for column in counters if names[column] not in problem.custom_options.numeric]
    for name in map(names.__getitem__, counters):
        problem.dataset.diagnostics.warn(
            f"The feature in column {name} counts the nodes, and is left out. To keep it, give "
            f"{column_flag('numeric', name)}."
        )
    return replace(problem, left_out=(*problem.left_out, *counters))


def without_row_numbers(features: Features, options: CustomOptions) -> Features:
    """Leave out the columns that are a second id or count the rows, unless the settings name them."""
    kept = []
    for name in features.columns:
        table = features.table.part_with(name).table
        is_named = name in (*options.numeric, *options.categorical, *options.text)
        if is_named or not (is_named_id(table, name) or _counts_rows(table, name)):
            kept.append(name)
            continue
        risk = "which gives the label away if the rows were ever sorted by it"
        table.warn(
            name, f"left out as a row number or a second id, {risk}. To keep it, give {column_flag('numeric', name)}"
        )
    return features._replace(columns=tuple(kept))


def is_named_id(table: Table, name: str) -> bool:
    """Tell whether a column has whole numbers and the name of an id or an index."""
    bare = name.removeprefix(table.prefix)
    is_named_so, is_unnamed = ROW_INDEX.fullmatch(bare) or ID_NAME.fullmatch(bare), bare.startswith("unnamed")
    if not (is_named_so or is_unnamed or bare.endswith("id")):
        return False
    if len(table) < FEWEST_FOR_IDS or not table.holds_numbers(name):
        return False
    values = Column.numeric(table, name).values(table)
    if not (values % 1 == 0).all():
        return False
    is_distinct = len(np.unique(values)) == len(values)
    is_consecutive = is_distinct and np.ptp(values) == len(values) - 1
    return bool(is_unnamed or (is_distinct and is_named_so) or is_consecutive)


def _without_graph_numbers(nodes: Features, graphs: PackedGraphs, options: CustomOptions) -> Features:
    """Treat the columns that are the same on all nodes of a graph as a table of the graphs."""
    table, first_rows = nodes.table, np.repeat(graphs.node_starts, graphs.sizes)
    codes = {name: table.distinct(name)[0] for name in nodes.columns if name in table.frame}
    of_graphs = tuple(name for name in codes if (codes[name] == codes[name][first_rows]).all())
    kept = without_row_numbers(Features(table.rows(graphs.node_starts), of_graphs), options).columns
    return Features(table, tuple(name for name in nodes.columns if name in kept or name not in of_graphs))


def _counts_rows(table: Table, name: str) -> bool:
    if not table.holds_numbers(name) or table.holds_dates(name):
        return False
    values = Column.numeric(table, name).values(table)
    known = values[~np.isnan(values)]
    return 2 * len(known) >= len(values) and _is_count(known)


def _is_count(values: np.ndarray) -> bool:
    """Tell whether some values number their rows in any order, in equal steps. Some rows may have been removed."""
    if len(values) < FEWEST_FOR_IDS or (values[:100] % 1).any() or (values % 1).any():
        return False
    steps = np.diff(np.sort(values).astype(float))
    if not steps.all():
        return False
    span = steps.sum() / steps.min()
    return span == len(steps) or (len(values) >= FEWEST_WITH_GAPS and span <= 2 * len(steps))
