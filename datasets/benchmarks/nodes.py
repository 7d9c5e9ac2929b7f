"""Assembling a node-classification dataset on one graph."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.catalog import dataset_entry
from zoo.datasets.dataset import Dataset
from zoo.datasets.pieces import distinct_edges
from zoo.datasets.splits import Split
from zoo.datasets.tasks.classification import Classification
from zoo.graph.packed import PackedGraphs

GEOM_GCN = "https://raw.githubusercontent.com/graphdml-uiuc-jlu/geom-gcn/1124af17444d7fd09686504ec46caa3f39f4f632"


def node_dataset(
    name: str, features: np.ndarray, labels: np.ndarray, edges: np.ndarray, splits: Sequence[Split], *, undirected: bool
) -> Dataset:
    """`edges` has a row (source, target) per edge. Repeats are merged, and an `undirected` graph gets the reverses."""
    size = len(features)
    if len(labels) != size or any(part.max(initial=0) >= size for split in splits for part in split):
        raise ValueError(f"labels or splits do not fit the {size} rows of features")
    graphs = PackedGraphs.single(
        size, *distinct_edges(edges[:, 0], edges[:, 1], size, undirected), symmetric=undirected
    )
    task = Classification("node", max(int(labels.max()) + 1, 2), dataset_entry(name).metric, "ce")
    return Dataset(graphs, features.astype(np.float32), labels.astype(np.int64), tuple(splits), task)


def geom_gcn_splits(files: RawFiles, folder: str, name: str) -> list[Split]:
    def read(path: Path) -> Split:
        with np.load(path) as masks:
            return Split(*(np.flatnonzero(masks[f"{part}_mask"]) for part in Split._fields))

    names = (f"{name}_split_0.6_0.2_{index}.npz" for index in range(10))
    return [read(files.file(f"{folder}/{file}", f"{GEOM_GCN}/splits/{file}")) for file in names]
