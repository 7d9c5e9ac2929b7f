"""Generated datasets: seeded, of any size, and cached."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from itertools import product, repeat
from typing import Any

import numpy as np

from zoo.datasets import options as kinds
from zoo.datasets.benchmarks.nodes import node_dataset
from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.dataset import Dataset
from zoo.datasets.generated import generators
from zoo.datasets.pieces import Piece, piece
from zoo.datasets.splits import Split
from zoo.datasets.tasks.classification import Classification
from zoo.datasets.tasks.regression import Regression
from zoo.graph.packed import PackedGraphs
from zoo.utils.cache import Arrays, cached
from zoo.utils.console import track
from zoo.utils.errors import ZooError
from zoo.utils.memory import gigabytes, require_memory
from zoo.utils.paths import cache_folder
from zoo.utils.pool import parallel_map

CLUSTER_FILES = "https://data.dgl.ai/dataset/SBM_CLUSTER.zip"
CLUSTER_COUNTS = [10_000, 1000, 1000]
DSBM_SPLITS = 10


def _generate(
    function: Callable[..., Piece],
    options: kinds.GeneratorOptions,
    parts: Sequence[Sequence[tuple[Any, ...]]],
    name: str,
) -> tuple[Arrays, tuple[Split]]:
    """`parts` has, for training, validation and test, the arguments of each graph."""
    counts = [len(part) for part in parts]
    jobs = (
        (function, (options.seed, p, g), arguments) for p, part in enumerate(parts) for g, arguments in enumerate(part)
    )
    key = name, options.model_dump()
    arrays = cached(
        cache_folder(), "datasets", key, lambda: parallel_map(generators.generate, jobs, sum(counts), "Graphs")
    )
    return arrays, (Split.consecutive(counts),)


def _repeated(
    options: kinds.CollectionOptions, arguments: Sequence[tuple[Any, ...]], graph_bytes: float
) -> list[list[tuple[Any, ...]]]:
    counts = options.train_graphs, options.val_graphs, options.test_graphs
    require_memory(30 * graph_bytes + 200 * sum(counts), "Generating these graphs", "Make them smaller or fewer.")
    cache = cache_folder().absolute()
    free = shutil.disk_usage(next(folder for folder in (cache, *cache.parents) if folder.exists())).free
    if sum(counts) * graph_bytes > free:
        raise ZooError(
            f"These graphs take about {gigabytes(sum(counts) * graph_bytes)}, and {cache} has {gigabytes(free)} free. "
            f"Lower data.train_graphs to {int(free / 2 / graph_bytes):,} or less, or move ZOO_CACHE_DIR."
        )
    return [list(repeat(part, count)) for part, count in zip(arguments, counts, strict=True)]


def _clusters(arrays: Arrays, splits: tuple[Split]) -> Dataset:
    task = Classification("node", generators.CLUSTERS, "balanced-accuracy", "weighted-ce")
    return Dataset.packed(arrays, splits, task, True, symbols=generators.CLUSTERS + 1)


def lr_cluster(name: str, options: kinds.LRClusterOptions, files: RawFiles) -> Dataset:
    parts = _repeated(options, [(options.cluster_nodes,)] * 3, 160 * sum(options.cluster_nodes))
    return _clusters(*_generate(generators.lr_cluster, options, parts, name))


def cluster(name: str, options: kinds.ClusterOptions, files: RawFiles) -> Dataset:
    if options.published:
        return _published_cluster(files)
    parts = _repeated(options, [(options.cluster_nodes,)] * 3, 24 * sum(options.cluster_nodes) ** 2)
    return _clusters(*_generate(generators.cluster, options, parts, name)).with_protocol_changes(
        "generated, not the published files"
    )


def _published_cluster(files: RawFiles) -> Dataset:
    import dgl

    folder = files.unpacked("SBM_CLUSTER", CLUSTER_FILES, "")
    paths = [folder / f"CLUSTER_{part}.bin" for part in ("train", "valid", "test")]

    def build() -> Iterator[Piece]:
        for path in paths:
            try:
                graphs = dgl.load_graphs(str(path))[0]
            except dgl.DGLError as error:
                raise ValueError(f"{path.name} is not a file of DGL graphs") from error
            yield {"counts": np.array([len(graphs)])}
            for graph in track(graphs, f"Packing {path.name}", len(graphs)):
                symbols, labels = (graph.ndata[key].numpy().reshape(graph.num_nodes()) for key in ("feat", "label"))
                values = {"node_values": symbols.astype(np.uint8), "labels": labels.astype(np.int8)}
                yield piece(graph.num_nodes(), *(end.numpy() for end in graph.edges()), **values)

    arrays = cached(cache_folder(), "datasets", ("cluster", *paths), build)
    counts = arrays["counts"].tolist()
    files.expect(counts == CLUSTER_COUNTS, f"{folder} has {counts} graphs")
    return _clusters(arrays, (Split.consecutive(counts),))


def recall(name: str, options: kinds.RecallOptions, files: RawFiles) -> Dataset:
    lengths = options.lengths, options.lengths, options.test_lengths or options.lengths
    arguments = [(options.vocabulary, bounds, options.used_tokens) for bounds in lengths]
    parts = _repeated(options, arguments, max(map(sum, lengths)))
    arrays, splits = _generate(generators.recall, options, parts, name)
    sizes = arrays["sizes"]
    path = np.arange(sizes.max(), dtype=np.int32)  # every graph's edges are a prefix of the longest one's
    graphs = PackedGraphs(sizes, np.zeros_like(sizes), sizes - 1, path[:-1], path[1:], marked=arrays["marked"])
    task = Classification("graph", options.vocabulary // 2, "accuracy", "weighted-ce")
    return Dataset(graphs, arrays["node_values"], arrays["labels"], splits, task, symbols=options.vocabulary + 2)


def distance(name: str, options: kinds.DistanceOptions, files: RawFiles) -> Dataset:
    sizes = options.nodes, options.val_nodes or options.nodes, options.test_nodes or options.nodes
    parts = _repeated(options, [(bounds, name == "distance-dag") for bounds in sizes], 9 * max(map(sum, sizes)))
    return Dataset.packed(
        *_generate(generators.distance, options, parts, name), Regression("node", 1, "r2", "mse"), False
    )


def over_squashing(name: str, options: kinds.OverSquashingOptions, files: RawFiles) -> Dataset:
    def every_case(low: int, high: int) -> list[tuple[Any, ...]]:
        require_memory(100 * (high**2 - low**2), "Generating these graphs", "Narrow data.nodes or data.test_nodes.")
        return list(
            product(range(max(4, low + low % 2), high + 1, 2), (True, False), range(generators.SQUASHING_CLASSES))
        )

    parts = [every_case(*bounds) for bounds in (options.nodes, options.nodes, options.test_nodes)]
    task = Classification("graph", generators.SQUASHING_CLASSES, "accuracy", "weighted-ce")
    return Dataset.packed(*_generate(generators.over_squashing, options, parts, name), task, True)


def dsbm(name: str, options: kinds.DSBMOptions, files: RawFiles) -> Dataset:
    """Generate the ordered directed block model of Zhang et al. (2021). Its one feature is noise."""
    labels = np.repeat(np.arange(options.clusters), options.cluster_nodes)
    size, rng = len(labels), np.random.default_rng(options.seed)
    expected_edges = size * options.cluster_nodes * (options.inside + (options.clusters - 1) * options.between) / 2
    remedy = "Lower data.cluster_nodes, or data.inside and data.between."
    require_memory(80 * expected_edges, f"A block model with {expected_edges:,.0f} edges", remedy)
    edges, features = generators.dsbm_edges(rng, options), rng.standard_normal((size, 1))
    splits = []
    for _ in range(DSBM_SPLITS):
        shuffled = rng.permuted(np.arange(size).reshape(options.clusters, -1), axis=1)
        rest = rng.permutation(shuffled[:, options.train_per_cluster :].ravel())
        splits.append(
            Split(*map(np.sort, (shuffled[:, : options.train_per_cluster].ravel(), *np.split(rest, [size // 5]))))
        )
    return node_dataset(name, features, labels, edges, splits, undirected=False)
