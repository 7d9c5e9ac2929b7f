"""The readers on small files in the upstream formats."""

import hashlib
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from ogb.utils import smiles2graph

import zoo
from tests import upstream
from tests.graphs import adjacency, assert_close
from tests.runs import EVERY_MODEL
from zoo.datasets.benchmarks import peptides
from zoo.datasets.molecules import molecule_graph
from zoo.report.boards import protocol_of
from zoo.runs.result import Result


def load(name, folder, **options):
    upstream.WRITERS[name](folder)
    return zoo.load_dataset(name, data_dir=folder, **options)


def test_platonov_edges_get_their_reverses_and_other_files_are_flagged(tmp_path):
    data = load("roman-empire", tmp_path)
    assert (data.graph.num_edges(), len(data.splits), data.metric) == (78, 10, "accuracy")
    assert data.protocol_changes == ("files differ from the published ones",)


def test_molecules_equal_ogbs_own_graphs(tmp_path):
    data = load("peptides-func", tmp_path)
    for index, smiles in enumerate(upstream.SMILES):
        sample, expected = data.batch([index]), smiles2graph(smiles)
        assert np.array_equal(sample.x, expected["node_feat"])
        assert np.array_equal(torch.stack(sample.graph.edges()), expected["edge_index"])
        assert np.array_equal(sample.edge_features, expected["edge_feat"])
    assert data.y[1].tolist() == [1, 0] * 5


def test_peptides_struct_selects_targets_by_name_and_standardises_over_all_rows(tmp_path):
    raw = upstream.peptides_struct(tmp_path)
    assert_close(
        zoo.load_dataset("peptides-struct", data_dir=tmp_path).y, (raw - raw.mean(0)) / raw.std(0, ddof=1), 1e-6
    )


def test_coco_ids_become_ranks(tmp_path):
    data = load("coco-sp", tmp_path)
    assert data.y[:4].tolist() == [0, 11, 12, 80]
    assert (data.x.dtype, data.signature.out_dim, data.signature.edge_dim) == (torch.float32, 81, 2)


def test_pcqm4mv2_tests_on_the_official_validation_set(tmp_path):
    data = load("pcqm4mv2", tmp_path)
    train, val, test = data.splits[0]
    assert sorted([*train, *val]) == list(range(8))
    assert data.y[test].flatten().tolist() == [8, 9]


def test_contacts_are_pairs_in_both_directions_and_no_edges(tmp_path):
    data = load("pcqm-contact", tmp_path)
    assert [len(part) for part in data.splits[0]] == [18, 1, 2]
    sample = data.batch([0])
    pairs = set(zip(sample.y.heads.tolist(), sample.y.tails.tolist(), strict=True))
    assert pairs == {(0, 5), (5, 0), (0, 6), (6, 0)}
    assert (sample.graph.num_nodes(), sample.graph.num_edges(), sample.x[0, 0]) == (10, 18, 0)  # hydrogen is a node
    assert not sample.x[:, 1].any()  # the coordinates make no atom chiral


def test_negative_pairs_stay_in_their_graph_and_are_no_contacts(tmp_path):
    data, ids = load("pcqm-contact", tmp_path), np.array([0, 3])
    pairs = data.training_examples(ids, np.random.default_rng(0)).targets
    found = {
        label: {
            (h, t)
            for h, t, y in zip(*map(torch.Tensor.tolist, (pairs.heads, pairs.tails, pairs.labels)), strict=True)
            if y == label
        }
        for label in (0, 1)
    }
    assert (pairs.labels == 0).sum() == 2 * (pairs.labels == 1).sum() == 16
    assert not found[0] & found[1]
    assert all((head < 10) == (tail < 10) and head != tail for head, tail in found[0])


@pytest.mark.parametrize("folder_name", ["ogbn_products", "products"])
def test_products_is_undirected_and_has_all_its_classes(tmp_path, folder_name):
    upstream.products(tmp_path, folder_name)
    data = zoo.load_dataset("ogbn-products", data_dir=tmp_path)
    matrix = adjacency(data.graph)
    assert np.array_equal(matrix, matrix.T)
    assert (matrix.sum(), matrix.max(), data.signature.out_dim) == (121, 1, 47)


def test_arxiv_year_keeps_direction_and_cuts_at_quantiles(tmp_path):
    data = load("arxiv-year", tmp_path)
    assert set(map(tuple, torch.stack(data.graph.edges(), 1).tolist())) == set(map(tuple, upstream.edge_list(60)))
    assert (data.y[:10].tolist(), len(data.splits)) == ([0, 0, 1, 1, 2, 2, 3, 3, 4, 4], 5)


def test_layout_validation_uses_the_official_indices_and_exact_runtimes(tmp_path):
    data = load("tpugraphs-layout", tmp_path)
    graph = data.names.index("layout:xla:random:c")
    (examples,) = data.evaluation_examples(np.array([graph]))
    with np.load(tmp_path / "tpugraphs/npz/layout/xla/random/valid/c.npz") as file:
        assert examples.targets.runtimes[0].tolist() == file["config_runtime"][[7, 2, 2, 11]].tolist()
        by_node = file["node_config_feat"][[7, 2, 2, 11]][:, ::-1]  # the file lists its nodes in falling order
    assert np.array_equal(examples.inputs["configs"], by_node.swapaxes(0, 1))


def test_memory_does_not_grow_with_the_number_of_layout_files(tmp_path):
    peaks = []
    for count in (20, 40):
        for index in range(count):
            upstream.layout_file(tmp_path / f"tpugraphs/npz/layout/xla/default/train/{index}.npz", 300, 20, index)
        tracemalloc.start()
        zoo.load_dataset("tpugraphs-layout", data_dir=tmp_path, collection="xla:default")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.15 * peaks[0]


def test_an_edited_file_is_read_again(tmp_path):
    load("ogbn-products", tmp_path)
    upstream.products(tmp_path, size=50)
    assert zoo.load_dataset("ogbn-products", data_dir=tmp_path).graph.num_nodes() == 50


@pytest.mark.slow
def test_two_processes_fill_one_cache_at_once(tmp_path):
    upstream.products(tmp_path, size=70)
    program = f"import zoo; print(zoo.load_dataset('ogbn-products', data_dir={str(tmp_path)!r}).digest())"
    processes = [subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) for _ in range(2)]
    digests = {process.communicate(timeout=100)[0].strip() for process in processes}
    assert digests == {zoo.load_dataset("ogbn-products", data_dir=tmp_path).digest()}


@pytest.mark.parametrize("name", upstream.WRITERS)
def test_a_cut_file_is_named(tmp_path, name):
    upstream.WRITERS[name](tmp_path)
    largest = max((path for path in tmp_path.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[: largest.stat().st_size // 2])
    with pytest.raises(zoo.ZooError, match="is damaged; remove it"):
        zoo.load_dataset(name, data_dir=tmp_path, **({"published": True} if name == "cluster" else {}))


@pytest.mark.parametrize("name", upstream.WRITERS)
def test_trains_end_to_end(tmp_path, name):
    upstream.WRITERS[name](tmp_path)
    model = (
        "s2dirgcn" if name.startswith(("tpu", "arxiv")) else "s2gatedgcn" if "-sp" in name or "4m" in name else "s2gcn"
    )
    recipe = "small" if name == "cluster" else "paper" if name.startswith("tpu") else None
    result = zoo.train(model, name, recipe=recipe, epochs=2, splits=[0], seeds=[0], data_dir=tmp_path)
    (run,) = result["runs"]
    assert run["status"] == "finished"
    assert np.isfinite(run["val"])
    assert (run["test"] is None) == name.startswith("tpu")


@pytest.mark.parametrize("model", EVERY_MODEL)
@pytest.mark.parametrize(
    "name",
    [
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("roman-empire", "pascalvoc-sp")),
        *("peptides-func", "pcqm-contact", "tpugraphs-tile"),
    ],
)
def test_any_model_trains_on_any_kind_of_task(tmp_path, name, model):
    upstream.WRITERS[name](tmp_path)
    (tmp_path / "small.toml").write_text("splits = [0]\n[model]\nhidden = 8\nscaling = 'standard'\n[train]\nepochs = 1")
    (run,) = zoo.train(model, name, recipe=tmp_path / "small.toml", data_dir=tmp_path)["runs"]
    assert run["status"] == "finished"
    assert np.isfinite(run["val"])


def test_a_citys_split_is_read_from_lists_and_from_masks(tmp_path):
    data = load("city-networks", tmp_path)
    assert [part.tolist() for part in data.splits[0]] == [list(range(*ends)) for ends in ((6,), (8, 12), (12, 20))]
    assert (data.graph.num_edges(), data.signature.in_dim, data.signature.out_dim) == (38, 37, 10)


def test_a_benchmarks_molecule_that_rdkit_refuses_keeps_its_row():
    graph, plain = (molecule_graph(("here", smiles)) for smiles in ("c1ccccc1[Si](C)(O)(F)Cl", "c1ccccc1[Si](C)(O)F"))
    assert (graph["sizes"].tolist(), graph["edge_counts"].tolist()) == ([11], [22])
    assert np.array_equal(graph["node_values"][:6], plain["node_values"][:6])


def test_the_normalised_peptides_file_gives_the_same_targets(tmp_path, monkeypatch, capsys):
    upstream.peptides_struct(tmp_path)
    wanted, plain = load("peptides-struct", tmp_path).labels, next(tmp_path.rglob("*.csv.gz"))
    table = pd.read_csv(plain)
    table[upstream.SHAPE_COLUMNS] = wanted
    table.to_csv(normalised := plain.with_name(peptides.NORMALISED))
    plain.unlink()
    monkeypatch.setattr(peptides, "NORMALISED_MD5", hashlib.md5(normalised.read_bytes()).hexdigest())
    capsys.readouterr()
    np.testing.assert_allclose(zoo.load_dataset("peptides-struct", data_dir=tmp_path).labels, wanted, atol=1e-5)
    assert normalised.name not in capsys.readouterr().err


@pytest.mark.parametrize("name", ["ogbn-arxiv", "arxiv-year"])
def test_arxiv_without_its_word_vectors_is_a_protocol_of_its_own(tmp_path, name):
    whole = load(name, tmp_path)
    next(tmp_path.rglob("node-feat.csv.gz")).unlink()
    with pytest.raises(zoo.ZooError, match=r"set data\.features=false"):
        zoo.load_dataset(name, data_dir=tmp_path)
    data = zoo.load_dataset(name, data_dir=tmp_path, features=False)
    assert torch.equal(data.y, whole.y) and data.x.shape[1] == 2
    zoo.train("gcn", name, epochs=1, splits=[0], settings={"data.features": False}, data_dir=tmp_path, out="run")
    assert "features=false" in protocol_of(Result.read(Path("run/result.json")))
