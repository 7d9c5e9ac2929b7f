"""python -m tests.benchmarks.growth: preprocessing at ten times the nodes, and the host's time for one batch."""

from statistics import median
from time import perf_counter

import numpy as np
import torch
import typer
from scipy import sparse

import zoo
from zoo.nn.prepared.resident import ResidentGraphs
from zoo.recipes.settings import make_plan
from zoo.runs.experiment import Devices, Experiment
from zoo.spectral.eigen import decompose
from zoo.spectral.encodings import return_probabilities
from zoo.spectral.options import SpectrumOptions
from zoo.trainers.batches import BatchSource
from zoo.utils.memory import keep_freed_memory


def seconds(work, *arguments):
    started = perf_counter()
    work(*arguments)
    return perf_counter() - started


def random_graph(size):
    matrix = sparse.csr_array(
        (np.ones(5 * size), tuple(np.random.default_rng(0).integers(size, size=(2, 5 * size)))), (size,) * 2
    )
    return (matrix + matrix.T).tocsr()


def main(nodes: int = 10_000, device: str = "meta"):
    """On the meta device no kernel runs, but Python works out each result's shape, which a real device does not need.

    Cutting one peptide on the CPU makes the same calls as any batch, without that cost and with next to no arithmetic.
    """
    keep_freed_memory()
    graphs = [random_graph(size) for size in (nodes, 10 * nodes)]
    works = {
        "Random-walk encoding": lambda matrix: return_probabilities(matrix, 20, 1024),
        "32 eigenpairs": lambda matrix: decompose(matrix, True, SpectrumOptions()),
    }
    for name, work in works.items():
        print(f"| {name} | {' | '.join(f'{seconds(work, matrix):.1f} s' for matrix in graphs)} |", flush=True)
    data = zoo.load_dataset("peptides-func")
    experiment = Experiment(make_plan("s2gcn", "peptides-func", "paper").settings, data, Devices(torch.device(device)))
    cutting = experiment.source(experiment.blank, data.splits[0], 0)
    for name, source in ("cut on the device", cutting), ("assembled on the host", BatchSource(cutting.context)):
        times = [seconds(lambda n, s=source: s.on_device(s.step(0, n)), n) for n in range(30)]
        print(f"| A batch of 200 peptides, {name} | {1e3 * median(times):.1f} ms |")
    resident = ResidentGraphs(cutting.context.preprocessed, torch.device("cpu"))
    times = [seconds(resident.batch, np.array([number])) for number in range(30)]
    print(f"| The same calls for one peptide's graph, on the CPU | {1e3 * median(times):.1f} ms |")


if __name__ == "__main__":
    typer.run(main)
