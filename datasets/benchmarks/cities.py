"""City-Networks (Liang et al. 2025): road junctions, classed by how far their 16-hop neighbourhood extends."""

from pathlib import Path

import numpy as np
import torch

from zoo.datasets.benchmarks.nodes import node_dataset
from zoo.datasets.benchmarks.pickles import read_saved_arrays
from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.dataset import Dataset, Split
from zoo.datasets.options import CityOptions

ARCHIVES = "https://github.com/LeonResearch/City-Networks/raw/refs/heads/main/data"
NODES = {"paris": 114_127, "shanghai": 183_917, "la": 240_587, "london": 568_795, "huangpu": 5268}
# This older export has directed edges, another name for its labels and no split.
OLDER = "huangpu"


def city_networks(name: str, options: CityOptions, files: RawFiles) -> Dataset:
    city = options.city
    folder = files.unpacked(f"city-networks/{city}", f"{ARCHIVES}/{city}.tar.gz", city)
    features, edges = _array(folder / "node_features_augmented.pt"), _array(folder / "edge_indices.pt")
    labels = _array(folder / ("10-chunk_node_labels.pt" if city == OLDER else "10-chunk_16-hop_node_labels.pt"))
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
