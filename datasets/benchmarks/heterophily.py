"""The heterophily benchmarks of Platonov et al. (2023) and Pei et al. (2020)."""

from pathlib import Path

import numpy as np
import pandas as pd

from zoo.datasets.benchmarks.nodes import GEOM_GCN, geom_gcn_splits, node_dataset
from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import DataOptions
from zoo.datasets.splits import Split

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
