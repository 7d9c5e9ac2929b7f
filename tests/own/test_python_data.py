"""Data as it lies in a notebook, and splits as chemists make them."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

import zoo
from tests.own_files import encoder_of, load, read_own, save, tables
from tests.runs import labelled_graph
from zoo.datasets.benchmarks.moleculenet import read_set
from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.molecules import scaffolds
from zoo.datasets.splits import scaffold_parts


def own(data, **options):
    return read_own(data, CustomOptions.parse(options))


def predicted(data, **options):
    return zoo.predict(zoo.train("gcn", data, epochs=2, settings={"model.hidden": 4}, **options)["folder"], data)


def test_tables_are_read_as_their_files_are():
    nodes, edges = tables()
    nodes.loc[3, "age"] = nodes.loc[4, "role"] = None
    save(nodes, edges)
    for data in (nodes, edges), {"nodes": nodes.set_index("id"), "edges": edges}, zoo.Files(nodes, edges):
        assert own(data, label="role").digest() == load().digest()


@pytest.mark.parametrize("classes", [[10, 20], [False, True], ["Yes please", "NO"], [1.0, 2.0]])
def test_ids_and_classes_come_back_as_they_were(classes):
    nodes = pd.DataFrame({"Size": np.arange(30) % 7, "Kind": classes * 15}, 100 + np.arange(30))
    found = predicted((nodes, pd.DataFrame({"source": nodes.index[1:], "target": nodes.index[:-1]})), label="Kind")
    assert found["id"].tolist() == nodes.index.tolist()
    assert {(type(value), value) for value in found["prediction"].tolist()} <= {(type(c), c) for c in classes}


def test_networkx_keeps_its_nodes_weights_and_vectors():
    graph = nx.grid_2d_graph(5, 6)
    for node, attributes in graph.nodes(data=True):
        attributes.update(Side="Left" if node[1] < 3 else "Right", place=np.array(node) / 2)
    graph.edges[(0, 0), (0, 1)]["weight"] = 3
    data = own(graph, label="side")
    np.testing.assert_array_equal(data.graphs.matrix().toarray(), nx.to_numpy_array(graph))
    np.testing.assert_array_equal(data.x, np.array(graph.nodes) / 2)
    assert predicted(graph, label="Side")["id"].tolist() == list(graph)
    pairs = [(kind(size), kind.__name__) for size in range(4, 14) for kind in (nx.path_graph, nx.star_graph)]
    assert predicted(pairs)["id"].tolist() == list(range(20))


def test_pyg_and_arrays_are_read_as_dgl_is():
    from torch_geometric.data import Batch, Data

    graph = labelled_graph()
    ends, (x, y) = torch.stack(graph.edges()), (graph.ndata[key] for key in ("feat", "label"))
    masks = {key: mask for key, mask in graph.ndata.items() if key.endswith("mask")}
    wanted, matrix = own(graph), sparse.coo_array((np.ones(ends.shape[1]), tuple(ends.numpy())), (48, 48))
    forms = [Data(x, ends, y=y, **masks)]
    forms += [
        {"adjacency": a, "x": x.numpy(), "y": y.numpy(), **masks} for a in (matrix, matrix.toarray(), ends.T.numpy())
    ]
    for found in map(own, forms):
        np.testing.assert_array_equal(found.graphs.matrix().toarray(), wanted.graphs.matrix().toarray())
        assert torch.equal(found.x, x)
        assert torch.equal(found.y, y)
        np.testing.assert_array_equal(found.splits[0].val, wanted.splits[0].val)
    many = [Data(x, ends, y=torch.tensor([number % 2])) for number in range(10)]
    assert own(Batch.from_data_list(many)).labels.tolist() == own(many).labels.tolist() == [0, 1] * 5
    assert set(predicted((matrix, sparse.csr_array(x.numpy()), np.where(y, "Up", "down")))) >= {"p_Up", "p_down"}
    with pytest.raises(zoo.ZooError, match="48 nodes, but their feat has 47 rows"):
        own((matrix, x[1:], y))


def test_a_tu_folder(real_data, command):
    folder = real_data("tu/MUTAG") / "tu/MUTAG"
    data = own(zoo.Files(folder=folder))
    assert (str(data), data.task.names) == ("188 graphs, 3,371 nodes, 7,442 edges", ("-1", "1"))
    command("run", "--model=gine", f"--dataset={folder}", "--epochs=1", "--out=run")
    assert zoo.predict("run")["prediction"].isin([-1, 1]).tolist() == [True] * 188


@pytest.mark.parametrize("name", ["bace", "bbbp", "esol", "freesolv"])
def test_the_scaffold_split_is_ogbs(real_data, name):
    smiles, _, official, _ = read_set(name, RawFiles(real_data(f"ogbg_mol{name}")))
    parts = scaffold_parts(scaffolds(smiles))
    assert [np.flatnonzero(parts == part).tolist() for part in range(3)] == [sorted(part) for part in official]


def test_a_users_file_gets_that_split_too(real_data):
    data = own(zoo.Files(smiles=real_data("moleculenet") / "moleculenet/SAMPL.csv"), label="expt", split_by="scaffold")
    official = zoo.load_dataset("ogbg-molfreesolv", data_dir=real_data("ogbg_molfreesolv"))
    assert all(map(np.array_equal, data.splits[0], official.splits[0]))
    np.testing.assert_allclose(data.labels, official.labels)


def test_moleculeace_keeps_its_test_rows_and_scores_the_cliffs(real_data):
    folder, settings = real_data("moleculeace"), {"data.target": "2835_ki", "model.hidden": 4}
    rows = pd.read_csv(folder / "moleculeace/CHEMBL2835_Ki.csv")
    result = zoo.train("gcn", "moleculeace", settings=settings, epochs=1, data_dir=folder)
    errors = (zoo.predict(result["folder"], data_dir=folder)["prediction"] - rows["y"])[rows["split"] == "test"]
    scores = result["runs"][0]["scores"]
    assert scores["test"]["rmse"] == pytest.approx((errors**2).mean() ** 0.5, rel=1e-4)
    assert scores["test-cliffs"]["rmse"] == pytest.approx((errors[rows["cliff_mol"] == 1] ** 2).mean() ** 0.5, rel=1e-4)


@pytest.mark.parametrize("folds", [None, 4])
def test_a_group_stays_in_one_part_and_every_fold_is_tested_once(folds):
    nodes, edges = tables(120)
    sites = np.random.default_rng(0).integers(25, size=120)
    given = nodes.assign(site=sites), edges
    data = own(given, label="role", group="site", folds=folds)
    assert {column.name for column in encoder_of(given, group="site").nodes} == {"age", "city"}
    for split in data.splits:
        assert sum(len(set(sites[part])) for part in split) == len(set(sites))
        assert [len(part) / 120 for part in split] == pytest.approx(
            [0.5, 0.25, 0.25] if folds else [0.6, 0.2, 0.2], abs=0.06
        )
    assert not folds or sorted(np.concatenate([split.test for split in data.splits])) == list(range(120))


def test_roc_auc_over_labels_with_gaps():
    task = own(
        pd.DataFrame({"smiles": ["C" * n for n in range(1, 21)], "a": [0, 1] * 10, "b": [1, 0, 0, 1] * 5}),
        label=["a", "b"],
        metric="roc-auc",
    ).task
    labels, outputs = np.array([[0, 1], [1, np.nan], [1, 0], [np.nan, 1]]), np.array([[1, 3], [2, 9], [0, 2], [9, 4]])
    assert task.scores({"labels": labels, "outputs": outputs}) == {"roc-auc": 0.75, "roc-auc/a": 0.5, "roc-auc/b": 1}
