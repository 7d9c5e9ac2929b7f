"""PascalVOC-SP and COCO-SP (Dwivedi et al. 2022): region-boundary graphs at compactness 30."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from zoo.datasets.benchmarks.pickles import read_pickle
from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import DataOptions
from zoo.datasets.pieces import Piece, piece
from zoo.datasets.splits import Split
from zoo.datasets.tasks.classification import Classification
from zoo.utils.cache import cached
from zoo.utils.console import track
from zoo.utils.paths import cache_folder


class Source(NamedTuple):
    prefix: str
    key: str
    class_ids: np.ndarray
    counts: list[int]


_COCO_IDS = np.setdiff1d(np.arange(91), [12, 26, 29, 30, 45, 66, 68, 69, 71, 83])
SOURCES = {
    "pascalvoc-sp": Source("voc", "8x722ai272wqwl4", np.arange(21), [8498, 1428, 1429]),
    "coco-sp": Source("coco", "r6ihg1f4pmyjjy0", _COCO_IDS, [113_286, 5000, 5000]),
}


def superpixels(name: str, options: DataOptions, files: RawFiles) -> Dataset:
    source = SOURCES[name]
    archive = f"{source.prefix}_superpixels_edge_wt_region_boundary"
    folder = files.unpacked(archive, f"https://www.dropbox.com/s/{source.key}/{archive}.zip?dl=1", archive)
    paths = [folder / f"{part}.pickle" for part in Split._fields]

    def build() -> Iterator[Piece]:
        for path in paths:
            graphs = read_pickle(path)
            yield {"counts": np.array([len(graphs)])}
            for graph in track(graphs, f"Packing {path.name}", len(graphs)):
                x, edge_values, (sources, targets), ids = map(np.asarray, graph)
                if not np.isin(ids, source.class_ids).all():
                    raise ValueError(f"{path.name} has the unknown class {np.setdiff1d(ids, source.class_ids)[0]}")
                yield piece(
                    len(x),
                    sources,
                    targets,
                    node_values=x.astype(np.float32),
                    edge_values=edge_values.astype(np.float32).reshape(len(sources), 2),
                    labels=np.searchsorted(source.class_ids, ids.reshape(len(x))).astype(np.int8),
                )

    arrays = cached(cache_folder(), "datasets", (name, *paths), build)
    counts = arrays["counts"].tolist()
    files.expect(counts == source.counts, f"{folder} has {counts} graphs")
    task = Classification("node", len(source.class_ids), "macro-f1", "weighted-ce")
    return Dataset.packed(arrays, (Split.consecutive(counts),), task, symmetric=False)
