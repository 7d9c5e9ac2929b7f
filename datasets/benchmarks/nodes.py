"""Benchmarks on the nodes of one graph.

The heterophily sets are those of Platonov et al. (2023) and Pei et al. (2020). Cora, Citeseer and Pubmed are in the
Planetoid format (Yang et al. 2016). City-Networks (Liang et al. 2025) classes road junctions by the extent of 16 hops.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csgraph

from zoo.datasets.benchmarks.pickles import read_pickle, read_saved_arrays
from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.catalog import dataset_entry
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import CitationOptions, CityOptions, DataOptions
from zoo.datasets.pieces import distinct_edges
from zoo.datasets.splits import Split
from zoo.datasets.tasks.classification import Classification
from zoo.graph.packed import PackedGraphs

GEOM_GCN = "https://raw.githubusercontent.com/graphdml-uiuc-jlu/geom-gcn/1124af17444d7fd09686504ec46caa3f39f4f632"
PLATONOV = "https://github.com/yandex-research/heterophilous-graphs/raw/main/data"
# Nodes, stored edges and features of the files whose checksums are not known.
SHAPES = {
    "roman-empire": (22_662, 32_927, 300),
    "amazon-ratings": (24_492, 93_050, 300),
    "questions": (48_921, 153_540, 301),
}
# Geom-GCN's repository has deleted these two; Platonov's directed files hold the same edges, features and splits.
DIRECTED = ("chameleon", "squirrel")
FILM_WORDS = 932
PLANETOID = "https://github.com/kimiyoung/planetoid/raw/master/data"
PUBLIC_VALIDATION_NODES = 500
PUBMED_ALLX = (18_717, 500)
ARCHIVES = "https://github.com/LeonResearch/City-Networks/raw/refs/heads/main/data"
NODES = {"paris": 114_127, "shanghai": 183_917, "la": 240_587, "london": 568_795, "huangpu": 5268}
# This older export has directed edges, another name for its labels, no split and no archive.
OLDER = "huangpu"
LOOSE_FILES = "https://github.com/LeonResearch/City-Networks/raw/8b9b7fbe1bab37eba1f21e4ae1e67b8ef39d8a8f/data"
INPUTS = "node_features_augmented.pt", "edge_indices.pt"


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


def _shape(path: Path) -> tuple[int, int, int]:
    with np.load(path) as arrays:
        nodes, features = arrays["node_features"].shape
        return nodes, len(arrays["edges"]), features


def platonov(name: str, options: DataOptions, files: RawFiles) -> Dataset:
    def check(path: Path) -> None:
        if _shape(path) != SHAPES[name]:
            raise ValueError(f"it has {_shape(path)} nodes, edges and features instead of {SHAPES[name]}")

    file = f"{name}_directed.npz" if name in DIRECTED else f"{name.replace('-', '_')}.npz"
    path = files.file(f"heterophilous-graphs/{file}", f"{PLATONOV}/{file}", check=check)
    files.expect(name not in SHAPES or _shape(path) == SHAPES[name], f"{path} has other sizes")
    with np.load(path) as arrays:
        masks = zip(*(arrays[f"{part}_masks"] for part in Split._fields), strict=True)
        splits = [Split(*map(np.flatnonzero, parts)) for parts in masks]
        features, labels, edges = arrays["node_features"], arrays["node_labels"], arrays["edges"]
    return node_dataset(name, features, labels, edges, splits, undirected=name not in DIRECTED)


def geom_gcn(name: str, options: DataOptions, files: RawFiles) -> Dataset:
    def read(file: str, **arguments: object) -> pd.DataFrame:
        path = files.file(f"geom-gcn/{name}/{file}", f"{GEOM_GCN}/new_data/{name}/{file}")
        return pd.read_csv(path, sep="\t", header=0, **arguments)

    edges = read("out1_graph_edges.txt", dtype=np.int64).to_numpy()
    nodes = read("out1_node_feature_label.txt", names=["id", "words", "label"], dtype={"words": str}).sort_values("id")
    rows: list[np.ndarray] = [np.array(words.split(","), np.int64) for words in nodes["words"]]
    if name == "film":  # it lists the positions of the ones
        rows = [np.bincount(row, minlength=FILM_WORDS) > 0 for row in rows]
    splits = geom_gcn_splits(files, f"geom-gcn/{name}", name)
    return node_dataset(name, np.stack(rows), nodes["label"].to_numpy(), edges, splits, undirected=False)


def _check_pubmed_features(path: Path) -> None:
    """Check Pubmed's features by their content, as their checksum is not known."""
    if (shape := read_pickle(path).toarray().shape) != PUBMED_ALLX:
        raise ValueError(f"it has the shape {shape} instead of {PUBMED_ALLX}")


def planetoid(name: str, options: CitationOptions, files: RawFiles) -> Dataset:
    def path(part: str) -> Path:
        file = f"ind.{name}.{part}"
        return files.file(f"planetoid/{name}/{file}", f"{PLANETOID}/{file}", check=_check_pubmed_features)

    known_x, known_y, test_x, test_y, neighbours = (
        read_pickle(path(part)) for part in ("allx", "ally", "tx", "ty", "graph")
    )
    test = np.loadtxt(path("test.index"), np.int64)
    known_features = known_x.toarray()
    size = max(len(neighbours), int(test.max()) + 1)
    # Citeseer has 15 nodes in neither file. By convention they get no features and the label 0.
    features, labels = np.zeros((size, known_features.shape[1]), np.float32), np.zeros(size, np.int64)
    features[: len(known_y)], labels[: len(known_y)] = known_features, known_y.argmax(1)
    features[test], labels[test] = test_x.toarray(), test_y.argmax(1)
    edges = np.array([(node, other) for node, others in neighbours.items() for other in others])

    if options.split_set == "public":
        train = np.arange(len(read_pickle(path("y"))))
        splits = [Split(train, len(train) + np.arange(PUBLIC_VALIDATION_NODES), np.sort(test))]
    else:
        splits = geom_gcn_splits(files, f"planetoid/{name}", name)
    protocol_changes = ["Planetoid's public split"] if options.split_set == "public" else []
    dataset = node_dataset(name, features, labels, edges, splits, undirected=True).with_protocol_changes(
        *protocol_changes
    )
    if not options.largest_component:
        return dataset

    components = csgraph.connected_components(dataset.graphs.matrix(), directed=False)[1]
    kept = components == np.bincount(components).argmax()
    new_id = np.cumsum(kept) - 1
    splits = [Split(*(new_id[part[kept[part]]] for part in split)) for split in splits]
    dataset = node_dataset(
        name, features[kept], labels[kept], new_id[edges[kept[edges[:, 0]]]], splits, undirected=True
    )
    return dataset.with_protocol_changes(*protocol_changes, "largest component")


def city_networks(name: str, options: CityOptions, files: RawFiles) -> Dataset:
    city = options.city
    if city == OLDER:
        names = *INPUTS, "10-chunk_node_labels.pt"
        paths = [files.file(f"city-networks/{city}/{name}", f"{LOOSE_FILES}/{city}/{name}") for name in names]
    else:
        archive = files.unpacked(f"city-networks/{city}", f"{ARCHIVES}/{city}.tar.gz", city)
        paths = [archive / name for name in (*INPUTS, "10-chunk_16-hop_node_labels.pt")]
    (features, edges, labels), folder = map(_array, paths), paths[0].parent
    size = len(features)
    files.expect(size == NODES[city], f"{folder} has {size:,} nodes")
    if city == OLDER:
        parts = list(map(np.sort, np.split(np.random.default_rng(0).permutation(size), [size // 10, size // 5])))
    else:  # the "masks" are saved as lists of nodes, or as masks
        saved = (_array(folder / f"{part}_mask.pt") for part in ("train", "valid", "test"))
        parts = [np.flatnonzero(part) if part.dtype == bool else part.astype(np.int64) for part in saved]
    dataset = node_dataset(name, features, labels, edges.T, [Split(*parts)], undirected=True)
    return dataset.with_protocol_changes("an older export, with a split of our own") if city == OLDER else dataset


def _array(path: Path) -> np.ndarray:
    return torch.as_tensor(read_saved_arrays(path)).numpy()
