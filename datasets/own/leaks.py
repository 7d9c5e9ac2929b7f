"""Leaving out the features that would give the label away: ids, row numbers and copies of the label."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from zoo.datasets.dataset import Dataset
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.checks import labels_by_target
from zoo.datasets.own.columns import Column
from zoo.datasets.own.encoder import Encoder, encode
from zoo.datasets.own.matrices import matrix_columns
from zoo.datasets.own.table import Table
from zoo.datasets.problem import Features, Problem
from zoo.graph.packed import PackedGraphs

ROW_INDEX = re.compile(r"unnamed: ?\d+(\.\d+)?|index|level_0|\.\.\.1")
ID_NAME = re.compile(r"(.*[\s_.-])?(id|idx|index|key|no|nr|row|uid)|id[\s_.-].*")
# Fewer rows than these can be all different by chance: without a gap, and with as many gaps as rows.
FEWEST_FOR_IDS, FEWEST_WITH_GAPS = 10, 40
# A column copies the label if it leaves at most this share of the constant answer's errors.
COPY_ERRORS = 0.02
COPY_CORRELATION = 0.9995
FEWEST_LABELS, MOST_LABELS = 15, 2000
# So many rows must differ from the constant answer, or be of the one class that a column marks.
FEWEST_ERRORS, FEWEST_MARKED = 5, 20


def without_numbering(problem: Problem) -> Problem:
    """Leave out the features that number the nodes, the edges or the graphs, unless the settings name them."""
    dataset, options = problem.dataset, problem.own_options
    if problem.nodes and problem.edges:
        nodes = without_row_numbers(problem.nodes, options)
        if dataset.item_name == "graph":
            nodes = _without_graph_numbers(nodes, dataset.graphs, options)
        problem = replace(problem, nodes=nodes, edges=without_row_numbers(problem.edges, options))
    for block, start, stop in problem.blocks:
        assert problem.nodes and problem.matrix is not None
        matrix = problem.matrix[problem.nodes.table.part_with(block).is_own][:, start:stop]
        columns, holders = np.unique(matrix.indices, return_counts=True)
        full = columns[holders >= matrix.shape[0] - 1].tolist()
        problem = _without_counters(problem, matrix[:, full].toarray(), {start + i: f"{block}[{i}]" for i in full})
    if problem.nodes or dataset.smiles is not None:
        return problem
    return _without_counters(problem, dataset.node_values, {i: str(i) for i in range(dataset.node_values.shape[1])})


def _without_counters(problem: Problem, values: np.ndarray, names: dict[int, str]) -> Problem:
    """Leave out the features that came as numbers and count the nodes. `names` has the number and name of each."""
    first, columns = values[:FEWEST_WITH_GAPS], list(names)
    places = np.flatnonzero((first % 1 == 0).all(0) & np.diff(np.sort(first, 0), axis=0).all(0))
    counters = [columns[place] for place in places if _is_count(values[:, place])]
    counters = [column for column in counters if names[column] not in problem.own_options.numeric]
    for name in map(names.__getitem__, counters):
        problem.dataset.diagnostics.warn(
            f"The feature in column {name} counts the nodes, and is left out. To keep it, give {_keep(name)}."
        )
    return replace(problem, left_out=(*problem.left_out, *counters))


def without_row_numbers(features: Features, options: OwnOptions) -> Features:
    """Leave out the columns that are a second id or count the rows, unless the settings name them."""
    kept = []
    for name in features.columns:
        table = features.table.part_with(name).table
        is_named = name in (*options.numeric, *options.categorical, *options.text)
        if is_named or not (is_named_id(table, name) or _counts_rows(table, name)):
            kept.append(name)
            continue
        risk = "which gives the label away if the rows were ever sorted by it"
        table.warn(name, f"left out as a row number or a second id, {risk}. To keep it, give {_keep(name)}")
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


def without_label_copies(problem: Problem) -> Problem:
    """Leave out the features that copy a label on the training rows, unless ``data.numeric`` names them."""
    if problem.dataset.smiles is not None or problem.dataset.task.kind == "links":
        return problem
    encoder, dataset = encode(problem)
    of_edges = dataset.task.level == "edge"
    names = encoder.edge_sources if of_edges else encoder.feature_sources(problem)
    texts = set(encoder.texts)
    words = [index for index, name in enumerate(names) if name.rpartition("[")[0] in texts]
    found = [(names[index], target) for index, target in label_copies(dataset, words) if names]
    copies = _copied_columns(found, problem, encoder)
    if problem.edges and dataset.task.level == "node" and dataset.edge_values is not None:
        on_edges = [(encoder.edge_sources[index], target) for index, target in _copies_on_edges(problem, dataset)]
        problem = _without_edge_columns(problem, _copied_columns(on_edges, problem, encoder))
    if not copies:
        return problem
    if of_edges:
        return _without_edge_columns(problem, copies)
    if problem.nodes is None:
        return replace(problem, left_out=tuple(sorted([*problem.left_out, *map(int, copies)])))
    kept = tuple(name for name in problem.nodes.columns if name not in copies)
    in_matrix = matrix_columns(copies, problem.blocks)
    return replace(problem, nodes=problem.nodes._replace(columns=kept), left_out=(*problem.left_out, *in_matrix))


def _without_edge_columns(problem: Problem, names: list[str]) -> Problem:
    if not (problem.edges and names):
        return problem
    kept = tuple(name for name in problem.edges.columns if name not in names)
    return replace(problem, edges=problem.edges._replace(columns=kept))


def _copied_columns(found: list[tuple[str, str]], problem: Problem, encoder: Encoder) -> list[str]:
    """Name the columns to leave out for some features, each with the label that it copies, and warn of them.

    A word may decide the label by its meaning. It is a copy only if it is the name of a class.
    """
    options, copies = problem.own_options, {}
    texts = encoder.texts
    classes = [name.lower() for name in problem.dataset.task.names]
    for name, target in found:
        column, _, word = name.removesuffix("]").rpartition("[")
        if column in texts and word in classes and column not in options.text:
            copies[column] = target, f"--column {shlex.quote(f'text={column}')}"
        elif column not in texts and not name.endswith("[]") and name not in options.numeric:
            copies[name] = target, _keep(name)
    for name, (target, keep) in copies.items():
        feature = name if problem.nodes else f"in column {name}"
        problem.dataset.diagnostics.warn(
            f"The feature {feature} copies {target}, and is left out. If new data will have it, give {keep}."
        )
    return list(copies)


def _copies_on_edges(problem: Problem, dataset: Dataset) -> Iterator[tuple[int, str]]:
    """As `label_copies`, for the features of the edges and the labels of their sources, or of their targets."""
    assert problem.nodes and problem.edges and dataset.edge_values is not None
    options, ends = problem.own_options, np.stack(dataset.graphs.edges())
    is_training = np.isin(np.arange(dataset.graphs.num_nodes), dataset.label_rows(dataset.splits[0].train))
    rows = np.flatnonzero(is_training[ends].any(0))
    rows = rows[:: 1 + len(rows) // (10 * MOST_LABELS)]
    edges, ids = problem.edges.table.rows(rows), problem.nodes.table.names(options.id)
    for role in options.source, options.target:  # as they were listed, whichever way they run now
        nodes = np.where(ids[ends[0, rows]] == edges.names(role), *ends[:, rows])
        kinds = np.zeros(len(rows)) if dataset.graphs.types is None else dataset.graphs.types.of_edges[rows]
        for kind in np.unique(kinds):
            own = np.flatnonzero(is_training[nodes] & (kinds == kind))
            own = own[np.unique(nodes[own], return_index=True)[1]]
            yield from _copies(dataset, dataset.edge_values[rows[own]], dataset.labels[nodes[own]])


def label_copies(dataset: Dataset, words: Sequence[int] = ()) -> Iterator[tuple[int, str]]:
    """Yield the number of each of the rows' features that copies a label in training, with that label's name.

    Of the features `words`, it counts only whether a row has them.
    """
    graphs, train = dataset.graphs, dataset.splits[0].train
    if dataset.task.level == "graph":  # a copy would be the same on all of a graph's nodes
        rows = train[graphs.sizes[train] > 0]
        nodes = graphs.node_starts[rows]
    else:
        nodes = rows = dataset.label_rows(train)
    sample = slice(None, None, max(1, -(-len(rows) // MOST_LABELS)))
    values = dataset.edge_values if dataset.task.level == "edge" else dataset.node_values
    if values is None:
        return
    features = values[nodes[sample]]
    features[:, list(words)] = features[:, list(words)] != 0
    is_candidate = np.ones(features.shape[1], bool)
    if dataset.task.level == "graph":
        is_candidate = (features == dataset.node_values[(nodes + graphs.sizes[rows] - 1)[sample]]).all(0)
    yield from (found for found in _copies(dataset, features, dataset.labels[rows[sample]]) if is_candidate[found[0]])


def _copies(dataset: Dataset, features: np.ndarray, all_labels: np.ndarray) -> Iterator[tuple[int, str]]:
    for target, labels in labels_by_target(dataset, all_labels).items():
        known = ~np.isnan(labels)
        if known.sum() < FEWEST_LABELS or np.ptp(labels[known]) == 0:
            continue
        if dataset.task.kind == "regression":
            ranks = pd.DataFrame(features[known]).rank()
            correlations = ranks.loc[:, ranks.nunique() > 1].corrwith(pd.Series(labels[known]).rank())
            copies = list(correlations.index[correlations.abs() >= COPY_CORRELATION])
        else:
            copies = [index for index, column in enumerate(features[known].T) if _decides(column, labels[known])]
        yield from ((index, target) for index in copies)


def _without_graph_numbers(nodes: Features, graphs: PackedGraphs, options: OwnOptions) -> Features:
    """Treat the columns that are the same on all nodes of a graph as a table of the graphs."""
    table, first_rows = nodes.table, np.repeat(graphs.node_starts, graphs.sizes)
    codes = {name: table.distinct(name)[0] for name in nodes.columns if name in table.frame}
    of_graphs = tuple(name for name in codes if (codes[name] == codes[name][first_rows]).all())
    kept = without_row_numbers(Features(table.rows(graphs.node_starts), of_graphs), options).columns
    return Features(table, tuple(name for name in nodes.columns if name in kept or name not in of_graphs))


def _keep(name: str) -> str:
    return f"--column {shlex.quote(f'numeric={name}')}"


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


def _decides(column: np.ndarray, labels: np.ndarray) -> bool:
    """Tell whether a column has few values and each of them goes with one class, or it marks just one class."""
    codes, values = pd.factorize(column)
    classes, names = pd.factorize(labels)
    if len(values) > max(len(names), len(column) / 5) or (codes < 0).any():
        return False
    counts = np.bincount(codes * len(names) + classes, minlength=len(values) * len(names)).reshape(len(values), -1)
    totals = counts.sum(0)
    if len(values) == 2:  # one column of a label's one-hot form
        marked = counts[counts.sum(1).argmin()]
        mismatches = marked.sum() - marked + totals - marked
        if ((totals >= FEWEST_MARKED) & (mismatches <= COPY_ERRORS * totals)).any():
            return True
    answers = np.where(counts.sum(1) > 1, counts.argmax(1), totals.argmax())  # a value seen once foretells nothing
    errors = (answers[codes] != classes).sum()
    errors_of_constant = len(column) - totals.max()
    return errors_of_constant >= FEWEST_ERRORS and errors <= COPY_ERRORS * errors_of_constant
