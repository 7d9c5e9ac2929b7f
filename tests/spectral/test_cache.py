import dgl
import numpy as np
import pytest
import torch

from tests.graphs import assert_close, graph_of, path
from zoo.graph.packed import PackedGraphs
from zoo.spectral.options import SpectrumOptions
from zoo.spectral.per_graph import PerGraph, Placement
from zoo.spectral.spectrum import DatasetSpectra


def values(graph, cache, **options):
    spectra = DatasetSpectra(
        PackedGraphs.from_dgl(graph), SpectrumOptions(**options), Placement(torch.device("cpu"), cache=cache)
    )
    return spectra.batch(np.array([0])).eigenvalues


def test_the_key_is_the_content_and_the_settings(tmp_path):
    assert_close(values(path(4), tmp_path), [0, 0.5, 1.5, 2], 1e-6)
    assert_close(values(graph_of([(0, 1), (0, 2), (0, 3)], both_ways=True), tmp_path), [0, 1, 1, 2], 1e-6)
    assert_close(values(path(4), tmp_path, k=2), [0, 0.5], 1e-6)
    weighted = path(4)
    weighted.edata["weight"] = torch.tensor([1.0, 3, 1] * 2)
    assert_close(values(weighted, tmp_path), [0, 0.75, 1.25, 2], 1e-6)


def test_equal_structures_are_solved_once_and_never_again(tmp_path):
    solved, graphs = [], PackedGraphs.from_dgl(dgl.batch([path(3), path(4), path(3)]))

    def compute(graph):
        solved.append(graph.num_nodes)
        return {"size": np.array([[graph.num_nodes]])}

    for _ in range(2):
        assert PerGraph(graphs, compute, "Sizes", "key", Placement(torch.device("cpu"), cache=tmp_path)).table(
            "size"
        ).tolist() == [[3], [4], [3]]
    assert solved == [3, 4]


@pytest.mark.parametrize("file", ["values.bin", "index.json"])
@pytest.mark.parametrize("damage", [lambda content: content[:-3], lambda content: content[::-1]])
def test_a_damaged_entry_is_rebuilt(tmp_path, capsys, file, damage):
    values(path(4), tmp_path)
    (stored,) = tmp_path.rglob(file)
    stored.write_bytes(damage(stored.read_bytes()))
    assert_close(values(path(4), tmp_path), [0, 0.5, 1.5, 2], 1e-6)
    assert "damaged" in capsys.readouterr().err
