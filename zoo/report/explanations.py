"""What one prediction rests on, as a table."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csgraph
from torch import Tensor

from zoo.datasets.catalog import named
from zoo.datasets.dataset import Dataset
from zoo.datasets.problem import Preprocessor, Problem
from zoo.datasets.tasks.base import Task
from zoo.graph.packed import PackedGraphs
from zoo.nn.prepared.preprocessing import ONLY_GRAPH, Preprocessed
from zoo.recipes.settings import grouped
from zoo.runs.attribution import Attributions, attribute
from zoo.runs.predictors.loading import only_network
from zoo.runs.predictors.observed_labels import passes
from zoo.runs.predictors.predictor import Query
from zoo.spectral.per_graph import Placement
from zoo.utils.console import aligned, printable
from zoo.utils.errors import ZooError, unknown
from zoo.utils.paths import cache_folder

ATOM_COLUMNS = (
    *("element", "chirality", "degree", "charge", "hydrogens", "radical electrons", "hybridisation"),
    *("aromatic", "in a ring"),
)
LABEL_COLUMN = "known labels"
SHOWN_IN_TEXT = 5


class Explanation(NamedTuple):
    table: pd.DataFrame
    title: str
    names: list[str]
    of_nodes: np.ndarray
    """The names and the attributions of the graph's nodes, in its own order."""
    hops: np.ndarray | None
    """Each node's distance from the explained or the marked one, if there is one."""
    molecule: Any
    """RDKit's molecule with the atoms in that order, or None."""


def explain_prediction(
    checkpoint: Any, data: Any, item: Any, target: str | int | None, settings: Mapping[str, Any], data_dir: Path | None
) -> Explanation:
    changes = grouped(settings)
    predictor = only_network(checkpoint, "An explanation").configured(changes)
    signature = predictor.model.signature
    if signature.level not in ("node", "graph") or signature.row_dim or signature.config_dim:
        raise ZooError("An explanation is of one node or graph, and this network scores links, rows or configurations.")
    problem, split = predictor.read_with_known_labels(named(data), Query(changes["data"], data_dir))
    dataset = predictor.card.encode(problem)
    row = _row_of(dataset, str(item))
    by_node = signature.level == "node"
    number = int(dataset.graphs.node_starts.searchsorted(row, "right")) - 1 if by_node else row
    node = row - int(dataset.graphs.node_starts[number]) if by_node else None
    model = copy.deepcopy(predictor.model).cpu().eval().requires_grad_(False)
    inputs = dataset.inputs(np.array([number]))
    if model.options.label_input:
        observed = next(passes(dataset, split, np.array([row])))[0] if predictor.reads_labels else split.train
        features = model.label_features(dataset.labels, dataset.walk if model.requirements().walk else None)
        inputs["label_features"] = features(np.isin(dataset.items, observed))
    graphs, edge_values = dataset.graphs.take(np.array([number])), inputs.get("edge_features")
    try:
        needs = model.requirements(scales_edges=True)
    except ZooError:  # it passes no messages along the edges
        needs = model.requirements()
    placement = Placement.of(model, cache_folder() if dataset.is_one_graph else None)
    prepared = Preprocessed(graphs, needs, placement, None if edge_values is None else edge_values.numpy())
    with torch.no_grad():
        scores = model(prepared.batch(ONLY_GRAPH), **inputs)[node or 0]
    output, output_name = _output(dataset.task, scores, target)
    # Adding a number to all logits changes no probability, so a class is explained against their mean.
    weights = torch.eye(len(scores))[output] - dataset.task.has_classes / len(scores)
    found = attribute(model, prepared, inputs, lambda rows: (rows[node or 0] * weights).sum())
    molecule = None if dataset.smiles is None else _molecule(dataset, number)
    names = _node_names(problem, dataset, number, molecule)
    columns = _column_names(predictor.card.encoder, problem, dataset) + [LABEL_COLUMN] * model.options.label_input
    table = _table(found, names, columns, graphs)
    table.attrs = {
        "target": output_name,
        "output": found.output,
        "without_features": found.features.start,
        "without_edges": found.edges.start,
    }
    if molecule is not None:
        table.attrs["smiles"] = molecule.GetProp("smiles")
    title = f"{predictor.name}: {output_name} for {'node' if by_node else 'graph'} {item}"
    return Explanation(table, title, names, found.features.attributions.sum(1), _hops(graphs, node), molecule)


def explanation_text(explanation: Explanation) -> str:
    """Write the output, the two changes that are attributed, and the largest attributions of each kind."""
    table, facts = explanation.table, explanation.table.attrs
    lines = [
        printable(explanation.title),
        f"The output is {facts['output']:.4g}. Without the nodes' features it is {facts['without_features']:.4g}, "
        f"and without the edges' messages {facts['without_edges']:.4g}.",
    ]
    if "smiles" in facts:
        lines.append(f"Atoms are counted from 0 in {facts['smiles']}")
    largest = table.groupby("kind", sort=False).head(SHOWN_IN_TEXT).itertuples(index=False)
    rows = [(kind, printable(name), f"{value:+.4g}") for kind, name, value in largest]
    return "\n".join([*lines, aligned([("KIND", "NAME", "ATTRIBUTION"), *rows])])


def _row_of(dataset: Dataset, item: str) -> int:
    """Return the row of the node or graph with this id. Where graphs repeat their nodes' ids, it is GRAPH:ID."""
    ids = pd.DataFrame(dataset.ids()).astype(str)
    names = ids["graph"] + ":" + ids["id"] if "graph" in ids else ids["id"]
    is_predicted = dataset.is_predicted[dataset.item_index]
    rows = np.flatnonzero(((names == item) | (ids["id"] == item)) & is_predicted)
    if not len(rows) and dataset.task.level == "graph" and not ids["id"].str.isdigit().any():
        rows = np.flatnonzero(dataset.items.astype(str) == item)  # where graphs have names, a number is a position
    if len(rows) != 1:
        found = f"{len(rows):,} rows have" if len(rows) else "No row has"
        raise ZooError(f"{found} the id {item}. This data has ids such as {names[is_predicted].iloc[0]}.")
    return int(rows[0])


def _output(task: Task, scores: Tensor, target: str | int | None) -> tuple[int, str]:
    """Return the number and the name of the `target`, or else of the predicted class or the largest output."""
    names = list(task.names or map(str, range(len(scores))))
    if target is None:
        choice = task.choices(task.predictions(scores[None]))[0] if task.has_classes else scores.argmax()
        return int(choice), names[int(choice)]
    if str(target) not in names:
        raise unknown("target", str(target), names)
    return names.index(str(target)), str(target)


def _molecule(dataset: Dataset, number: int) -> Any:
    """Parse a graph's SMILES, in the spelling whose atoms have the order of its nodes."""
    from zoo.datasets.molecules import any_molecule, canonical_molecule, molecule_graph  # imports RDKit

    assert dataset.smiles is not None
    given, graph = str(dataset.smiles[number]), dataset.graphs.take(np.array([number]))
    spelt, atoms = (
        molecule_graph(("A molecule", given)),
        dataset.node_values[dataset.graphs.node_rows(np.array([number]))],
    )
    is_as_given = np.array_equal(spelt["sources"], graph.sources) and np.array_equal(spelt["targets"], graph.targets)
    is_as_given = is_as_given and np.array_equal(spelt["node_values"][:, 0], atoms[:, 0])
    smiles = given if is_as_given else (canonical_molecule(given) or (None, given))[1]
    molecule = any_molecule(smiles)
    molecule.SetProp("smiles", smiles)
    return molecule


def _node_names(problem: Problem, dataset: Dataset, number: int, molecule: Any) -> list[str]:
    if molecule is not None:
        return [f"{atom.GetSymbol()}{atom.GetIdx()}" for atom in molecule.GetAtoms()]
    rows, types = dataset.graphs.node_rows(np.array([number])), dataset.graphs.types
    names = problem.node_names()
    if names is None:  # as a table of predictions numbers them
        start = rows.start if dataset.task.level == "node" else 0  # type: ignore[union-attr]
        return list(map(str, start + np.arange(dataset.graphs.sizes[number])))
    if types is None:
        return list(map(str, names[rows]))
    return [f"{types.schema.types[kind]}:{name}" for kind, name in zip(types.of_nodes[rows], names[rows], strict=True)]


def _column_names(encoder: Preprocessor, problem: Problem, dataset: Dataset) -> list[str]:
    width = dataset.signature.in_dim
    if dataset.smiles is not None:
        return [*ATOM_COLUMNS, *(column.name for column in encoder.columns("conditions") for _ in column.feature_names)]
    sources = encoder.feature_sources(problem)
    return sources if len(sources) == width else list(map(str, range(width)))


def _table(found: Attributions, names: list[str], columns: list[str], graphs: PackedGraphs) -> pd.DataFrame:
    """List each kind by falling magnitude. The two directions of an undirected edge, and a column's parts, add up."""
    of_features, named_nodes = found.features.attributions, np.array(names, object)
    sources, targets = (end[: len(found.edges.attributions)] for end in graphs.edges())
    if graphs.symmetric:
        sources, targets = np.minimum(sources, targets), np.maximum(sources, targets)
    edges = named_nodes[sources] + (" - " if graphs.symmetric else " -> ") + named_nodes[targets]
    kinds = {
        "node": pd.Series(of_features.sum(1), names),
        "edge": pd.Series(found.edges.attributions, edges),
        "column": pd.Series(of_features.sum(0), columns),
    }
    sums = {kind: rows.groupby(level=0, sort=False).sum() for kind, rows in kinds.items() if len(rows)}
    ranked = {kind: rows.sort_values(key=np.abs, ascending=False, kind="stable") for kind, rows in sums.items()}
    return pd.concat(ranked, names=["kind", "name"]).reset_index(name="attribution")


def _hops(graphs: PackedGraphs, node: int | None) -> np.ndarray | None:
    if node is None and graphs.marked is not None and graphs.marked.sum() == 1:
        node = int(graphs.marked.argmax())
    return (
        None if node is None else csgraph.shortest_path(graphs.matrix(), directed=False, unweighted=True, indices=node)
    )
