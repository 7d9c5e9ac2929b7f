"""What was understood of a user's data, for the start of a run."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from zoo.datasets.custom.bags import Side
from zoo.datasets.custom.columns import Column
from zoo.datasets.custom.context.dataset import ContextDataset
from zoo.datasets.custom.context.links import MissingLinksDataset
from zoo.datasets.custom.preprocessor import CustomPreprocessor
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.custom.splitters import is_chronological
from zoo.datasets.dataset import Dataset
from zoo.datasets.problem import encode
from zoo.datasets.tasks.base import is_labelled
from zoo.datasets.tasks.classification import Classification
from zoo.graph.schema import Types
from zoo.utils.console import counted, listed

KINDS = {"classification": "classes", "multilabel": "yes-or-no labels"}


def summary(problem: CustomProblem) -> Iterator[str]:
    """Describe the columns, the graph, the task and the first split, a line at a time."""
    fitted, dataset = encode(problem)
    encoder = CustomPreprocessor.of(fitted)
    if encoder.nodes is not None:
        yield f"Node features: {_features(encoder, 'nodes') or 'none, so the degrees stand in'}"
    if encoder.edges:
        yield f"Edge features: {_features(encoder, 'edges')}"
    if encoder.conditions:
        yield f"Features beside the SMILES: {_columns(encoder.conditions)}"
    if dataset.graphs.types is not None:
        yield from _tables(dataset.graphs.types)
    yield from dataset.diagnostics.notes
    yield from _structure(dataset)
    if dataset.task.has_table:
        yield from _links(dataset) if isinstance(dataset, MissingLinksDataset) else _task(dataset)
        yield _split(dataset)
    if dataset.times is not None:
        yield _time(problem)


def _columns(columns: Sequence[Column]) -> str:
    numeric = [column.name for column in columns if column.categories is None and column.words is None]
    categorical = [f"{column.name} ({len(column.categories)} values)" for column in columns if column.categories]
    kinds = {"numeric": numeric, "categorical": categorical}
    return "; ".join(f"{len(names):,} {kind}: {listed(names)}" for kind, names in kinds.items() if names)


def _features(encoder: CustomPreprocessor, side: Side) -> str:
    columns = getattr(encoder, side)
    texts, descriptions = encoder.texts, [_columns(columns)]
    for name, projection in encoder.projections_of(side).items():
        width = projection.width[0]
        text = (
            f"the text {name} of {counted(width, 'word')}"
            if name in texts
            else f"a {name} of {counted(width, 'column')}"
        )
        if len(projection.words):
            text += (
                f", as {projection.topics.shape[1]} topics and the {len(projection.kept)} that tell most of the label"
            )
        descriptions.append(text)
    return "; ".join(filter(None, descriptions))


def _tables(types: Types) -> Iterator[str]:
    counts = np.bincount(types.of_nodes)
    sizes = [f"{name} ({count:,})" for name, count in zip(types.schema.types, counts, strict=True)]
    yield f"Types: {listed(sizes, 30)}"
    yield f"Relations: {listed([relation.name for relation in types.schema.relations], 30)}"


def _structure(dataset: Dataset) -> Iterator[str]:
    graphs = dataset.graphs
    sources, targets = graphs.edges()
    arcs = sparse.csr_array((np.ones(len(sources), bool), (sources, targets)), shape=(graphs.num_nodes,) * 2)
    sizes = np.bincount(csgraph.connected_components(arcs, directed=False)[1])
    yield f"Components: {len(sizes):,}, the largest of {sizes.max():,} nodes; {(sizes == 1).sum():,} isolated nodes"
    yield (
        f"Edges: {'weighted' if graphs.weights is not None else 'unweighted'}; "
        f"{len(sources) - arcs.nnz:,} parallel ones, which add up; {(sources == targets).sum():,} self-loops"
    )


def _links(dataset: MissingLinksDataset) -> Iterator[str]:
    yield f"Task: links, scored by {dataset.metric}"
    if dataset.is_bipartite and dataset.graphs.types is None:
        first, second = (np.count_nonzero(dataset.sides == side) for side in (0, 1))
        yield f"Sides: links join {first:,} nodes with {second:,} others; --set data.bipartite=false allows any pair"


def _time(problem: CustomProblem) -> str:
    options = problem.custom_options
    findings = ["the split is chronological"] if problem.has_drawn_split and is_chronological(problem) else []
    if isinstance(problem.dataset, ContextDataset):
        findings.append("a row sees only earlier edges")
        if not options.finds_links:
            findings.append(
                f"labels count from their {options.known}" if options.known else "only training labels count"
            )
    return f"Time: by the column {options.time}, {listed(findings) or 'which leaves your split as it is'}"


def _task(dataset: Dataset) -> Iterator[str]:
    task = dataset.task
    has_label = is_labelled(dataset.labels)
    unlabelled = (~has_label & dataset.is_predicted[dataset.item_index]).sum()
    yield (
        f"Task: {KINDS.get(task.kind, 'values')} of {task.level}s, scored by {task.metric}; "
        f"{has_label.sum():,} {task.level}s are labelled and {unlabelled:,} are not"
    )
    if isinstance(task, Classification):
        shares = np.bincount(dataset.labels[has_label], minlength=task.out_dim) / max(has_label.sum(), 1)
        yield f"Classes: {listed([f'{name} {part:.1%}' for name, part in zip(task.class_names, shares, strict=True)])}"
        if task.metric == "ap":
            scored = f"that of {task.class_names[task.positive]}" if task.out_dim == 2 else "the mean over the classes"
            yield f"The average precision, ap, is {scored}"
        if task.level == "node":
            yield from _homophily(dataset, chance=float(np.square(shares).sum()))


def _homophily(dataset: Dataset, chance: float) -> Iterator[str]:
    """Measure homophily without the test labels, as it may steer the choice of a model."""
    labels = dataset.labels.astype(np.int64)
    labels[dataset.label_rows(dataset.splits[0].test)] = -1
    sources, targets = dataset.graphs.edges()
    known = (labels[sources] >= 0) & (labels[targets] >= 0) & (sources != targets)
    if known.any():
        share = (labels[sources] == labels[targets])[known].mean()
        yield f"Homophily: {share:.0%} of the edges join equal labels, against {chance:.0%} by chance"


def _split(dataset: Dataset) -> str:
    train, val, test = dataset.splits[0]
    text = f"Split: {len(train):,} {dataset.item_name}s to train, {len(val):,} to validate, {len(test):,} to test"
    used = is_labelled(dataset.labels_of(np.concatenate([train, val, test]))).sum()
    if len(dataset.splits) == 1 and (unused := is_labelled(dataset.labels).sum() - used):
        text += f"; {unused:,} labelled {dataset.task.level}s are in no part"
    return text
