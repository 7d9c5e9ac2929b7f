"""ogbn-products, ogbn-arxiv and arXiv-year, read from OGB's raw CSV files.

The ogb package's own loader prompts, and keeps a cache that today's PyTorch refuses to load.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from zoo.datasets.benchmarks.pickles import read_object_array
from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import ArxivOptions, DataOptions
from zoo.datasets.pieces import Piece, distinct_edges, piece
from zoo.datasets.splits import Split
from zoo.datasets.tasks.classification import Classification
from zoo.utils.cache import cached
from zoo.utils.console import Progress
from zoo.utils.errors import ZooError
from zoo.utils.paths import cache_folder

ARXIV_YEAR_SPLITS = "https://github.com/CUAI/Non-Homophily-Large-Scale/raw/master/data/splits/arxiv-year-splits.npy"
YEAR_CLASSES = 5
CHUNK_VALUES = 4_000_000


class Source(NamedTuple):
    split: str
    undirected: bool
    classes: int
    nodes: int
    edges: int
    features: int


SOURCES = {
    "products": Source("sales_ranking", True, 47, 2_449_029, 61_859_140, 100),
    "arxiv": Source("time", False, 40, 169_343, 1_166_243, 128),
}


def _column(path: Path) -> np.ndarray:
    return pd.read_csv(path, header=None, dtype=np.int64)[0].to_numpy(copy=True)


def _chunks(path: Path, dtype: type, rows: int, columns: int) -> Iterator[np.ndarray]:
    chunks = pd.read_csv(path, header=None, dtype=dtype, chunksize=CHUNK_VALUES // columns)
    with chunks, Progress(f"Reading {path.name}", rows) as progress:
        for chunk in chunks:
            yield chunk.to_numpy()
            progress.advance(len(chunk))


def _graph(short_name: str, options: DataOptions, files: RawFiles) -> tuple[Dataset, Path]:
    source = SOURCES[short_name]
    url = f"http://snap.stanford.edu/ogb/data/nodeproppred/{short_name}.zip"
    folder = files.unpacked(f"ogbn_{short_name}", url, short_name, also=[short_name])
    paths = [folder / "raw" / f"{part}.csv.gz" for part in ("edge", "node-feat", "node-label")]
    has_features = getattr(options, "features", True)
    if has_features and isinstance(options, ArxivOptions) and not paths[1].exists():
        raise ZooError(f"{paths[1]} is missing. Without the papers' word vectors, set data.features=false.")
    size, edge_count = (int(_column(folder / "raw" / f"num-{part}-list.csv.gz")[0]) for part in ("node", "edge"))

    def build() -> Iterator[Piece]:
        edges = np.concatenate(list(_chunks(paths[0], np.int32, edge_count, 2)))
        if len(edges) != edge_count:
            raise ValueError(f"{paths[0].name} has {len(edges)} rows instead of {edge_count}")
        yield piece(size, *distinct_edges(edges[:, 0], edges[:, 1], size, source.undirected), labels=_column(paths[2]))
        chunks = _chunks(paths[1], np.float32, size, source.features) if has_features else [np.zeros((size, 0))]
        yield from ({"node_values": chunk} for chunk in chunks)

    read = paths if has_features else paths[::2]
    arrays = cached(cache_folder(), "datasets", ("ogbn", short_name, size, edge_count, *read), build)
    (rows, columns), labels = arrays["node_values"].shape, arrays["labels"]
    if not size == rows == len(labels):
        raise ValueError(f"there are {rows} rows of features and {len(labels)} labels for {size} nodes")
    files.expect(
        (size, edge_count, columns) == (source.nodes, source.edges, source.features * has_features),
        f"{folder} has other sizes",
    )
    # Some classes have no training node, so the count comes from the benchmark.
    task = Classification("node", max(source.classes, int(labels.max()) + 1), "accuracy", "ce", f"ogbn-{short_name}")
    dataset = Dataset.packed(arrays, (), task, source.undirected)
    if not has_features:
        dataset = replace(dataset, node_values=dataset.stand_in_features())
    return dataset, folder


def ogbn(name: str, options: DataOptions, files: RawFiles) -> Dataset:
    short_name = name.removeprefix("ogbn-")
    dataset, folder = _graph(short_name, options, files)
    parts = (folder / "split" / SOURCES[short_name].split / f"{part}.csv.gz" for part in ("train", "valid", "test"))
    return replace(dataset, splits=(Split(*map(_column, parts)),))


def year_classes(years: np.ndarray) -> np.ndarray:
    """Cut the years into five classes at their quantiles. Each class includes its lower edge."""
    return np.searchsorted(np.quantile(years, np.arange(1, YEAR_CLASSES) / YEAR_CLASSES), years, side="right")


def arxiv_year(name: str, options: DataOptions, files: RawFiles) -> Dataset:
    dataset, folder = _graph("arxiv", options, files)
    labels = year_classes(_column(folder / "raw" / "node_year.csv.gz"))
    entries = read_object_array(files.file("arxiv-year/arxiv-year-splits.npy", ARXIV_YEAR_SPLITS))
    splits = tuple(
        Split(*(np.asarray(entry[part], np.int64) for part in ("train", "valid", "test"))) for entry in entries
    )
    if any(part.max() >= len(labels) for split in splits for part in split):
        raise ValueError(f"the splits name nodes beyond the graph's {len(labels)}")
    return replace(dataset, labels=labels, splits=splits, task=Classification("node", YEAR_CLASSES, "accuracy", "ce"))
