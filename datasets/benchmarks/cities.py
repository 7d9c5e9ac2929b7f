"""City-Networks (Liang et al. 2025): road junctions, classed by how far their 16-hop neighbourhood extends."""

from pathlib import Path

import numpy as np
import torch

from zoo.datasets.benchmarks.nodes import node_dataset
from zoo.datasets.benchmarks.pickles import read_saved_arrays
from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import CityOptions
from zoo.datasets.splits import Split

ARCHIVES = "https://github.com/LeonResearch/City-Networks/raw/refs/heads/main/data"
NODES = {"paris": 114_127, "shanghai": 183_917, "la": 240_587, "london": 568_795, "huangpu": 5268}
# This older export has directed edges, another name for its labels, no split and no archive.
OLDER = "huangpu"
LOOSE_FILES = "https://github.com/LeonResearch/City-Networks/raw/8b9b7fbe1bab37eba1f21e4ae1e67b8ef39d8a8f/data"
INPUTS = "node_features_augmented.pt", "edge_indices.pt"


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
