"""Cora, Citeseer and Pubmed in the Planetoid format (Yang et al. 2016)."""

from pathlib import Path

import numpy as np
from scipy.sparse import csgraph

from zoo.datasets.benchmarks.nodes import geom_gcn_splits, node_dataset
from zoo.datasets.benchmarks.pickles import read_pickle
from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import CitationOptions
from zoo.datasets.splits import Split

PLANETOID = "https://github.com/kimiyoung/planetoid/raw/master/data"
PUBLIC_VALIDATION_NODES = 500
PUBMED_ALLX = (18_717, 500)


def _check_pubmed_features(path: Path) -> None:
    """The one file of the three sets whose checksum is not known."""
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
