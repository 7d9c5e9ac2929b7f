"""Finding what gives the label away by itself: a column, a text, a key or a neighbouring table.

All are put to one test, `_copies`, on the training rows. A sure copy is left out. Where the label might also follow
from it by its meaning, as from a word or from a customer, the user is asked.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from zoo.datasets.custom.bags import Side
from zoo.datasets.custom.checks import labels_by_target
from zoo.datasets.custom.matrices import matrix_columns
from zoo.datasets.custom.naming import name_in_flags
from zoo.datasets.custom.neighbours import Join, joins_of
from zoo.datasets.custom.options import column_flag
from zoo.datasets.custom.preprocessor import CustomPreprocessor
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.dataset import Dataset
from zoo.datasets.problem import encode

# A column copies the label if it leaves at most this share of the constant answer's errors.
COPY_ERRORS = 0.02
COPY_CORRELATION = 0.9995
FEWEST_LABELS, MOST_LABELS = 15, 2000
# So many rows must differ from the constant answer, or be of the one class that a column marks.
FEWEST_ERRORS, FEWEST_MARKED = 5, 20
# A key to at most so many rows for each class points to a mere list of the classes.
MOST_ROWS_PER_CLASS = 2


class LabelledRows(NamedTuple):
    """Some nodes or edges, each with the label of the training row that it describes."""

    side: Side
    rows: np.ndarray
    labels: np.ndarray
    kind: int | None = None
    """Their type or relation, if only its columns describe them."""


def without_label_copies(problem: CustomProblem) -> tuple[CustomProblem, list[str]]:
    """Leave out the features that copy a label, unless the settings name them. Return also the keys that do."""
    if problem.dataset.smiles is not None or problem.dataset.task.finds_links:
        return problem, []
    encoder, dataset = encode(problem)
    samples, keys = [_own_rows(dataset)], list[str]()
    if problem.edges and dataset.task.level == "node" and dataset.edge_values is not None:
        samples += _edges_of_nodes(problem, dataset)
    if problem.nodes and dataset.item_name != "graph":
        own = samples[0]
        for join in joins_of(dataset, own.rows):
            if _gives_away(problem, dataset, join, own.labels, keys):
                continue
            if join.is_key or join.is_owned:
                has_one = join.first >= 0
                samples.append(LabelledRows(join.side, join.first[has_one], own.labels[has_one], join.kind))
    for sample in samples:
        problem = _without_columns(problem, sample.side, _copying_columns(problem, encoder, dataset, sample))
    return problem, keys


def label_copies(dataset: Dataset) -> Iterator[tuple[int, str]]:
    """Yield the number of each of the nodes' features that copies a label in training, with that label's name."""
    sample = _own_rows(dataset)
    return _copies(dataset, _features(dataset, sample), sample.labels)


def _own_rows(dataset: Dataset) -> LabelledRows:
    """Sample the training rows. A graph is known by its first node."""
    graphs, train = dataset.graphs, dataset.splits[0].train
    labelled = train[graphs.sizes[train] > 0] if dataset.task.level == "graph" else dataset.label_rows(train)
    labelled = labelled[:: max(1, -(-len(labelled) // MOST_LABELS))]
    rows = graphs.node_starts[labelled] if dataset.task.level == "graph" else labelled
    return LabelledRows("edges" if dataset.task.level == "edge" else "nodes", rows, dataset.labels[labelled])


def _edges_of_nodes(problem: CustomProblem, dataset: Dataset) -> Iterator[LabelledRows]:
    """Sample one edge of each training node, for each relation, with the labels of the sources or of the targets."""
    assert problem.nodes and problem.edges
    options, ends = problem.custom_options, np.stack(dataset.graphs.edges())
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
            yield LabelledRows("edges", rows[own], dataset.labels[nodes[own]])


def _gives_away(problem: CustomProblem, dataset: Dataset, join: Join, labels: np.ndarray, keys: list[str]) -> bool:
    """Tell whether the mere number of a row's neighbours gives its label away, or which one its key points to.

    A key to a list of the classes is added to `keys`. Of any other such relation the user is asked.
    """
    points = join.is_key and not dataset.task.is_continuous
    by_key = points and next(_copies(dataset, join.first[:, None], labels), None)
    if join.relation is None or dataset.graphs.types is None:
        return bool(by_key)
    by_count = next(_copies(dataset, np.column_stack([join.counts, join.counts > 0]), labels), None)
    relation = dataset.graphs.types.schema.relations[join.relation]
    name = name_in_flags(relation.name, relation.is_key)
    if name in problem.custom_options.numeric or not (found := by_count or by_key):
        return bool(by_key)
    if not by_count and len(np.unique(join.first)) <= MOST_ROWS_PER_CLASS * max(2, dataset.task.out_dim):
        keys.append(relation.name)
    else:
        what = f"How many rows {name} joins to a row" if by_count else f"The row that {name} points to"
        dataset.diagnostics.ask(
            f"{what} gives {found[1]} away. Give {column_flag('numeric', name)} if that is known when you predict, "
            f"or {column_flag('ignore', name)}."
        )
    return True


def _features(dataset: Dataset, sample: LabelledRows) -> np.ndarray:
    """Return the sample's features. Of a graph, those that differ between its nodes are 0, as a copy would not."""
    values = dataset.edge_values if sample.side == "edges" else dataset.node_values
    if values is None:
        return np.zeros((len(sample.rows), 0))
    features = values[sample.rows]
    if dataset.task.level == "graph":
        ends = dataset.graphs.node_starts + dataset.graphs.sizes
        last_nodes = ends[np.searchsorted(ends, sample.rows, "right")] - 1
        features[:, (features != values[last_nodes]).any(0)] = 0
    if sample.side == "nodes" and sample.kind is not None and dataset.column_types is not None:
        features[:, dataset.column_types != sample.kind] = 0
    return features


def _copying_columns(
    problem: CustomProblem, encoder: CustomPreprocessor, dataset: Dataset, sample: LabelledRows
) -> list[str]:
    """Name the columns of a sample that copy a label, and warn of them. Ask about a word that gives one away."""
    options, diagnostics = problem.custom_options, dataset.diagnostics
    names = encoder.edge_sources if sample.side == "edges" else encoder.feature_sources(problem)
    if not names:
        return []
    copies = dict.fromkeys(_texts_that_name_the_class(problem, encoder, sample), ("the label", "text"))
    features, texts = _features(dataset, sample), set(encoder.texts)
    words = [index for index, name in enumerate(names) if name.rpartition("[")[0] in texts]
    features[:, words] = features[:, words] != 0
    for index, target in _copies(dataset, features, sample.labels):
        column, _, word = names[index].removesuffix("]").rpartition("[")
        if column not in texts and not names[index].endswith("[]") and names[index] not in options.numeric:
            copies[names[index]] = target, "numeric"
        elif column in texts and word and column not in (*options.text, *copies):
            diagnostics.ask(
                f"A word in {column} gives {target} away. Give {column_flag('text', column)} if that text is "
                f"known when you predict, or {column_flag('ignore', column)}."
            )
    for name, (target, role) in copies.items():
        feature = name if problem.nodes else f"in column {name}"
        diagnostics.warn(
            f"The feature {feature} copies {target}, and is left out. If new data will have it, give "
            f"{column_flag(role, name)}."
        )
    return list(copies)


def _texts_that_name_the_class(
    problem: CustomProblem, encoder: CustomPreprocessor, sample: LabelledRows
) -> Iterator[str]:
    dataset = problem.dataset
    classes = sorted(map(str.lower, dataset.task.names), key=len, reverse=True)
    if not dataset.task.has_classes or not classes:
        return
    pattern = rf"(?<!\w)({'|'.join(map(re.escape, classes))})(?!\w)"
    for column in getattr(encoder, sample.side) or ():
        if column.words is not None and column.name not in problem.custom_options.text:
            part = getattr(problem, sample.side).table.part_with(column.name)
            cells = pd.Series(part.spread(part.table.names(column.name), "")[sample.rows], dtype=object)
            named = pd.factorize(cells.str.lower().str.extract(pattern)[0].fillna(""))[0]
            if any(_copies(dataset, named[:, None], sample.labels)):
                yield column.name


def _without_columns(problem: CustomProblem, side: Side, names: list[str]) -> CustomProblem:
    features = getattr(problem, side)
    if not names:
        return problem
    if features is None:
        return replace(problem, left_out=tuple(sorted([*problem.left_out, *map(int, names)])))
    kept = features._replace(columns=tuple(name for name in features.columns if name not in names))
    in_matrix = matrix_columns(names, problem.blocks) if side == "nodes" else ()
    return replace(problem, **{side: kept}, left_out=(*problem.left_out, *in_matrix))


def _copies(dataset: Dataset, features: np.ndarray, all_labels: np.ndarray) -> Iterator[tuple[int, str]]:
    for target, labels in labels_by_target(dataset, all_labels).items():
        known = ~np.isnan(labels)
        if known.sum() < FEWEST_LABELS or np.ptp(labels[known]) == 0:
            continue
        if dataset.task.is_continuous:
            ranks = pd.DataFrame(features[known]).rank()
            correlations = ranks.loc[:, ranks.nunique() > 1].corrwith(pd.Series(labels[known]).rank())
            copies = list(correlations.index[correlations.abs() >= COPY_CORRELATION])
        else:
            copies = [index for index, column in enumerate(features[known].T) if _decides(column, labels[known])]
        yield from ((index, target) for index in copies)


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
