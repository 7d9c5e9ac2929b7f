"""What was understood of a user's data, for the start of a run."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from zoo.datasets.dataset import Dataset
from zoo.datasets.own.labels import is_labelled
from zoo.datasets.tasks.classification import Classification
from zoo.system.console import listed


def summary(dataset: Dataset) -> Iterator[str]:
    task, labels, split = dataset.task, dataset.labels, dataset.splits[0]
    yield from dict.fromkeys(dataset.remarks.notes)
    yield from _structure(dataset)
    labelled, items = is_labelled(labels), f"{task.level}s"
    kind = {"classification": "classes", "multilabel": "yes-or-no labels"}.get(task.kind, "values")
    yield (
        f"Task: {kind} of {items}, scored by {task.metric}; "
        f"{labelled.sum():,} {items} are labelled and {(~labelled).sum():,} are not"
    )
    if isinstance(task, Classification):
        shares = np.bincount(labels[labelled], minlength=task.out_dim) / max(labelled.sum(), 1)
        yield f"Classes: {listed([f'{name} {part:.1%}' for name, part in zip(task.class_names, shares, strict=True)])}"
        if task.level == "node":
            yield from _homophily(dataset, chance=float(np.square(shares).sum()))
    unused = labelled.sum() - sum(labelled[dataset.label_rows(part)].sum() for part in split)
    yield (
        f"Split: {len(split.train):,} {'nodes' if dataset.is_one_graph else 'graphs'} to train, "
        f"{len(split.val):,} to validate, {len(split.test):,} to test"
        + f"; {unused:,} labelled {items} are in no part"
        * bool(unused)
    )


def _structure(dataset: Dataset) -> Iterator[str]:
    graphs, (sources, targets) = dataset.graphs, dataset.graphs.edges()
    arcs = sparse.csr_array((np.ones(len(sources), bool), (sources, targets)), shape=(graphs.num_nodes,) * 2)
    sizes = np.bincount(csgraph.connected_components(arcs, directed=False)[1])
    yield f"Components: {len(sizes):,}, the largest of {sizes.max():,} nodes; {(sizes == 1).sum():,} isolated nodes"
    yield (
        f"Edges: {'weighted' if graphs.weights is not None else 'unweighted'}; "
        f"{len(sources) - arcs.nnz:,} duplicates, which add up; {(sources == targets).sum():,} self-loops; "
        f"{1 - arcs.multiply(arcs.T).nnz / max(arcs.nnz, 1):.0%} have no reverse"
    )


def _homophily(dataset: Dataset, chance: float) -> Iterator[str]:
    """Without the test labels, as it may steer the choice of a model."""
    labels, (sources, targets) = dataset.labels.copy(), dataset.graphs.edges()
    labels[dataset.label_rows(dataset.splits[0].test)] = -1
    if (known := (labels[sources] >= 0) & (labels[targets] >= 0) & (sources != targets)).any():
        share = (labels[sources] == labels[targets])[known].mean()
        yield f"Homophily: {share:.0%} of the edges join equal labels, against {chance:.0%} by chance"
