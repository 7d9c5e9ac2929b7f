"""Whatever a user gives as data, as a `CustomProblem`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.datasets.custom.adapters.arrays import ARRAYS, Graphs, from_arrays, from_pyg, is_array, official_split_of
from zoo.datasets.custom.adapters.base import Adapter, Purpose
from zoo.datasets.custom.adapters.database import DatabaseAdapter
from zoo.datasets.custom.adapters.edges import EdgesAdapter
from zoo.datasets.custom.adapters.frames import as_pandas, column_name
from zoo.datasets.custom.adapters.heterographs import from_events, from_heterographs, is_heterograph
from zoo.datasets.custom.adapters.networkx_graphs import from_graph_file, from_networkx, graph_file_ending, is_networkx
from zoo.datasets.custom.adapters.tables import TablesAdapter
from zoo.datasets.custom.adapters.tu import from_tu
from zoo.datasets.custom.ambiguities import check_one_graph
from zoo.datasets.custom.checks import check_training_data
from zoo.datasets.custom.context.dataset import ContextDataset
from zoo.datasets.custom.direction import decide_direction, follow_direction
from zoo.datasets.custom.files import Files
from zoo.datasets.custom.leaks import label_copies, without_label_copies
from zoo.datasets.custom.molecule_groups import group_molecules, without_seen_molecules
from zoo.datasets.custom.numbering import without_numbering
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.order import in_canonical_order
from zoo.datasets.custom.preprocessor import CustomPreprocessor, without_weights
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.custom.rows import settle_rows, with_scored_links, without_late_labels
from zoo.datasets.custom.splitters import with_splits
from zoo.datasets.custom.times import Clock, Reading
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import DataOptions
from zoo.datasets.problem import LabelUse, encode, load_problem
from zoo.datasets.tasks.base import Task
from zoo.utils.cache import Memo
from zoo.utils.errors import ZooError


def read_problem(
    data: Any,
    options: DataOptions,
    data_dir: Path | None = None,
    direction_needed_by: str | None = None,
) -> CustomProblem:
    """Read data to train on, split it and check it. `data` is a dataset's name, a loaded dataset or a user's own.

    `direction_needed_by` names a model that follows the edges' direction, if the user has asked for one.
    """
    if isinstance(data, str | Dataset):
        return _known_problem(data, options, data_dir)
    problem, keys = _training_problem(data, options, direction_needed_by, ())
    if keys:  # they copy the label, so the graph is made again without them
        problem, _ = _training_problem(data, options, direction_needed_by, tuple(dict.fromkeys(keys)))
    problem.dataset.diagnostics.raise_questions()
    check_training_data(problem)
    return problem


def _training_problem(
    data: Any, options: DataOptions, direction_needed_by: str | None, emptied: tuple[str, ...]
) -> tuple[CustomProblem, list[str]]:
    """Take data through all steps, with the relations `emptied`. Return also the keys that copy the label."""
    purpose = Purpose(Reading(clock=Clock.for_training(), emptied=emptied), trains=True)
    with purpose.diagnostics.questions_first():
        problem = without_numbering(_read_for_training(data, options, purpose))
        if isinstance(problem.dataset, ContextDataset):
            problem = without_late_labels(with_splits(settle_rows(problem, direction_needed_by)))
            problem = with_scored_links(problem)
        else:
            problem = with_splits(group_molecules(decide_direction(problem, direction_needed_by)))
            problem = in_canonical_order(without_seen_molecules(problem))
        problem, keys = without_label_copies(_for_rare_classes(problem))
        check_one_graph(problem)
    return problem, keys


def read_as_given(
    data: Any, options: DataOptions, task: Task | None, labels: LabelUse, encoder: CustomPreprocessor | None = None
) -> CustomProblem:
    """Read a user's own data with its rows and edges as they are listed. It has splits only if it brings its own.

    Its labels are encoded for `task`, by default for the one that they ask for. `encoder` is that of a fitted model.
    """
    purpose = Purpose() if encoder is None else Purpose(encoder.reading, encoder=encoder)
    adapter = _adapter_for(data, options, labels == "required", purpose)
    if labels == "optional":
        adapter.labelled = adapter.has_labels()
    return replace(adapter.problem(task or adapter.infer_task()), files=paths_of(data))


def read_for_model(
    data: Any, options: DataOptions, task: Task, encoder: CustomPreprocessor, labels: LabelUse
) -> CustomProblem:
    """Read a user's own data for a model that was fitted to `task` with this `encoder`."""
    problem = read_as_given(data, options, task, labels, encoder)
    if problem.edges and not encoder.weighted:
        problem = problem.with_dataset(graphs=without_weights(problem.dataset.graphs))
    if isinstance(problem.dataset, ContextDataset):
        return settle_rows(problem, columns=encoder.edges)
    return follow_direction(problem, encoder.edges)


def read_registered(data: Any, metric: str) -> Dataset:
    """Read the graphs that a registered dataset's function returns. Like any benchmark's, they stay as they are."""
    problem = _read_for_training(Graphs(data), CustomOptions.parse({"metric": metric}), Purpose())
    problem = _for_rare_classes(with_splits(problem))
    check_training_data(problem)
    dataset = encode(problem)[1]
    for index, target in label_copies(dataset):
        dataset.diagnostics.warn(f'Column {index} of ndata["feat"] copies {target}, so this benchmark is trivial.')
    return dataset


def read_encoded(data: Any, options: Mapping[str, Any]) -> Dataset:
    """Read, split and encode a user's own data, as a run on it does."""
    settings = CustomOptions.parse(options, "data.")
    if isinstance(data, Files) and not (settings.label or settings.finds_links):
        settings = settings.model_copy(update={"label": ("label",)})
    dataset = encode(read_problem(data, settings))[1]
    dataset.diagnostics.print()
    return dataset


def paths_of(data: Any) -> dict[str, str]:
    return data.given() if isinstance(data, Files) else {}


def standard_form(data: Any, options: CustomOptions) -> Files | Graphs:
    """Turn any kind of data into tables or DGL graphs. Molecules become ``Files(smiles=...)``."""
    if isinstance(data, Files) and graph_file_ending(data.edges):
        return from_graph_file(data, options)
    if isinstance(data, Files | Graphs):
        return data
    data = as_pandas(data)
    if type(data).__name__ == "TemporalData":
        return from_events(data)
    if is_heterograph(data):
        return from_heterographs([(data, None)])
    if isinstance(data, pd.DataFrame):
        if options.smiles in map(column_name, data):
            return Files(smiles=data)
        if options.source in map(column_name, data) or options.finds_links:
            return Files(edges=data)
        raise ZooError(
            f"One table is read as molecules, and needs a column named {options.smiles}, or as edges, and needs "
            f"{options.source} and {options.target}. For nodes with features, give the pair (nodes, edges)."
        )
    if isinstance(data, Mapping):
        if "adjacency" in data and set(data) <= set(ARRAYS):
            return from_arrays(**data)
        if data and set(data) <= {"nodes", "edges", "features", "smiles"}:
            return Files(**data)
        if data and options.keys:
            return Files(nodes=data)
        raise ZooError(
            f"A dictionary has the keys nodes, edges and perhaps features, or smiles, or {', '.join(ARRAYS)}."
        )
    if is_networkx(data):
        return from_networkx([(data, None)], options)
    if hasattr(data, "edge_index") and hasattr(data, "edge_attr") and not hasattr(data, "num_classes"):
        return from_pyg(data.to_data_list() if hasattr(data, "num_graphs") else [data])
    is_sequence = isinstance(data, list | tuple | np.ndarray | pd.Series) or hasattr(data, "num_edge_features")
    return _standard_sequence(data, options) if is_sequence and len(data) else Graphs(data)


def _standard_sequence(data: Any, options: CustomOptions) -> Files | Graphs:
    items = list(map(as_pandas, data)) if len(data) == 2 else list(data)
    if all(isinstance(item, str) for item in items):
        return Files(smiles=items)
    if isinstance(data, pd.Series):  # SMILES, of which some are missing
        return Files(smiles=pd.DataFrame({options.smiles: data.to_numpy()}))
    if len(items) == 2 and all(isinstance(item, pd.DataFrame | Mapping | None) for item in items):
        return Files(*(None if isinstance(item, Mapping) and not item else item for item in items))
    if isinstance(data, tuple) and len(items) <= 3 and (is_array(items[0]) or isinstance(items[0], pd.DataFrame)):
        return from_arrays(*items)
    pairs = [item if isinstance(item, tuple | list) and len(item) == 2 else (item, None) for item in items]
    if all(is_heterograph(graph) for graph, _ in pairs):
        return from_heterographs(pairs)
    if all(hasattr(item, "edge_index") for item in items):
        return from_pyg(items, official_split_of(data))
    if all(is_networkx(graph) for graph, _ in pairs):
        return from_networkx(pairs, options)
    return Graphs(data)


def _read_for_training(data: Any, options: DataOptions, purpose: Purpose) -> CustomProblem:
    adapter = _adapter_for(data, options, True, purpose)
    adapter.check_roles()
    return replace(adapter.problem(adapter.infer_task()), files=paths_of(data))


def _for_rare_classes(problem: CustomProblem) -> CustomProblem:
    """Suit the metric and the decision to the classes' shares outside the test part."""
    dataset, (train, val, _) = problem.dataset, problem.dataset.splits[0]
    labels = dataset.labels_of(np.union1d(train, val))
    return problem.with_dataset(
        task=dataset.task.suited_to(labels, chooses_metric=problem.custom_options.metric == "auto")
    )


def _known_problem(data: str | Dataset, options: DataOptions, data_dir: Path | None) -> CustomProblem:
    if isinstance(data, Dataset):
        return CustomProblem(replace(data, memo=Memo()), options=options)  # the caller's object keeps no spectra alive
    return CustomProblem.of(load_problem(data, options, data_dir))


def _adapter_for(data: Any, options: DataOptions, labelled: bool, purpose: Purpose) -> Adapter:
    """Pick the adapter. Two are imported on use, as RDKit and DGL take a second each."""
    assert isinstance(options, CustomOptions)
    data = standard_form(data, options)
    if isinstance(data, Graphs):
        from zoo.datasets.custom.adapters.dgl_graphs import DGLAdapter

        if options.known or (options.level == "edge" and not options.finds_links):
            raise ZooError("Labels of edges, and when labels were known, are read from tables. Give (nodes, edges).")
        graphs = DGLAdapter(data, options, labelled, purpose)
        if not graphs.needs_tables:
            return graphs
        data = graphs.as_tables()
        if labels := tuple(name for name in data.nodes if name.startswith("label[")):
            options = options.model_copy(update={"label": labels})
    if data.smiles is not None:
        from zoo.datasets.custom.adapters.smiles import SmilesAdapter

        return SmilesAdapter(data.smiles, options, labelled, purpose)
    are_csv_files = data.folder is None and data.given()
    if not (are_csv_files or options.label or options.finds_links):
        options = options.model_copy(update={"label": ("label",)})  # as those of TU's and NetworkX's graphs are named
    adapter = DatabaseAdapter if data.has_types else TablesAdapter
    tables = adapter(from_tu(Path(data.folder), options) if data.folder else data, options, labelled, purpose)
    if tables.predicts_edges:
        return EdgesAdapter(tables)
    if not tables.has_nodes:
        raise ZooError("Give --nodes too. An edge list alone is for --task links, or for a --label among its columns.")
    return tables
