"""A replica of LRIM, the long-range Ising benchmark (Mathys et al. 2026): each spin's energy on an L × L torus."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import LRIMOptions
from zoo.datasets.splits import Split
from zoo.datasets.tasks.regression import Regression
from zoo.graph.packed import PackedGraphs
from zoo.utils.cache import Arrays, cached
from zoo.utils.console import track
from zoo.utils.memory import require_memory
from zoo.utils.paths import cache_folder

SIGMAS = {"hard": 0.6, "easy": 1.5}
# Near the susceptibility's peak. Only that of 16-hard is the authors'; the others are fitted to their oracle's scores.
TEMPERATURES = {
    "hard": {16: 8.8787, 32: 10.247, 64: 11.006, 128: 11.51},
    "easy": {16: 5.419, 32: 5.516, 64: 5.558, 128: 5.60},
}
DISCARDED_CLUSTERS = 3000


def couplings(size: int, sigma: float) -> np.ndarray:
    """J = r^−(2 + σ) for each offset, [size, size], with r the Euclidean distance the shortest way round."""
    steps = np.minimum(np.arange(size), size - np.arange(size))
    distances = np.hypot(steps[:, None], steps)
    return np.power(distances, -2 - sigma, out=np.zeros_like(distances), where=distances > 0)


def energies(spins: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """y_i = −s_i Σ_j J_ij s_j, for spins of the shape [..., size, size]."""
    return -spins * np.fft.irfft2(np.fft.rfft2(spins) * np.fft.rfft2(kernel), kernel.shape)


def states(kernel: np.ndarray, temperature: float, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Sample spin states with Wolff's cluster algorithm, one after every `size` clusters."""
    size, spins = len(kernel), rng.choice([-1, 1], kernel.size)
    cumulative, partners = np.cumsum(kernel) / kernel.sum(), 2 * kernel.sum() / temperature
    for cluster in count(1):
        flipped = rng.integers(kernel.size, size=1)
        old = spins[flipped[0]]
        while len(flipped):
            spins[flipped] = -old
            origins = np.repeat(flipped, rng.poisson(partners, len(flipped)))
            offsets = cumulative[:-1].searchsorted(rng.random(len(origins)), "right")
            reached = (origins // size + offsets // size) % size * size + (origins + offsets) % size
            flipped = np.unique(reached[spins[reached] == old])
        if cluster > DISCARDED_CLUSTERS and cluster % size == 0:
            yield spins.reshape(size, size).copy()


def lrim(name: str, options: LRIMOptions, files: RawFiles) -> Dataset:
    size, counts = options.size, [options.train_graphs, options.val_graphs, options.test_graphs]
    kernel, total = couplings(size, SIGMAS[options.variant]), sum(counts)
    require_memory(40 * total * size**2, "Generating these graphs", "Make them smaller or fewer.")

    def build() -> Iterator[Arrays]:
        chain = states(kernel, TEMPERATURES[options.variant][size], np.random.default_rng(options.seed))
        for spins in track(islice(chain, total), "Graphs", total):
            tables = {"node_values": spins, "labels": energies(spins, kernel)}
            yield {key: table.reshape(-1, 1).astype(np.float32) for key, table in tables.items()}

    arrays = cached(cache_folder(), "datasets", (name, options.model_dump()), build)
    nodes = np.arange(size**2, dtype=np.int32).reshape(size, size)
    targets = np.concatenate([np.roll(nodes, step, axis) for step in (1, -1) for axis in (0, 1)], axis=None)
    # All graphs share the edges of one torus.
    layout = np.full(total, size**2), np.zeros(total, np.int64), np.full(total, len(targets))
    graphs = PackedGraphs(*layout, np.tile(nodes.ravel(), 4), targets, symmetric=True)
    task = Regression("node", 1, "log-mse", "mse")
    dataset = Dataset(graphs, arrays["node_values"], arrays["labels"], (Split.consecutive(counts),), task)
    return dataset.with_protocol_changes("a replica")
