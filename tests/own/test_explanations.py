"""Explanations, where the answer is known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zoo

FEW = {"data.train_graphs": 2, "data.val_graphs": 2, "data.test_graphs": 2}
FEW_OPTIONS = {key.removeprefix("data."): value for key, value in FEW.items()}


def of_kind(table, kind):
    return table[table["kind"] == kind].set_index("name")["attribution"]


def assert_complete(table):
    for kind, start in ("node", "without_features"), ("column", "without_features"), ("edge", "without_edges"):
        change = table.attrs["output"] - table.attrs[start]
        assert of_kind(table, kind).sum() == pytest.approx(change, rel=0.011, abs=1e-3)


@pytest.mark.parametrize("number", [0, 1, 2])
def test_on_recall_it_names_the_queried_keys_pairs(number):
    sizes = {"lengths": (60, 80), "test_lengths": (60, 80)}
    data = zoo.load_dataset("associative-recall", **FEW_OPTIONS, **sizes)
    graph, label = data[number]
    tokens = graph.ndata["feat"].argmax(1).numpy()
    keys = np.flatnonzero(tokens[:-1] == tokens[-1])
    settings = FEW | {f"data.{key}": value for key, value in sizes.items()}
    table = zoo.explain("s2dirgcn.associative-recall.fast", id=number, settings=settings)
    assert table.attrs["target"] == str(int(label))
    strongest = of_kind(table, "node").drop(str(len(tokens) - 1)).nlargest(len(keys)).index.astype(int)
    assert set(strongest) <= {*keys, *(keys + 1)}
    assert_complete(table)


def test_on_lr_cluster_it_names_the_marked_node_of_the_cluster():
    graph, labels = zoo.load_dataset("lr-cluster", **FEW_OPTIONS)[0]
    marks = graph.ndata["feat"].argmax(1)
    table = zoo.explain("s2gcn.lr-cluster", id=100, settings=FEW)
    assert table.attrs["target"] == str(int(labels[100]))
    assert marks[int(of_kind(table, "node").index[0])] == labels[100] + 1
    assert_complete(table)


@pytest.fixture
def tables():
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": [f"n{index}" for index in range(120)], "noise": rng.normal(size=120)})
    nodes["signal"], nodes["colour"] = rng.normal(size=120), rng.choice(["red", "blue"], 120)
    nodes["team"] = np.where(nodes["signal"] + 0.3 * rng.normal(size=120) > 0, "up", "down")
    return nodes, pd.DataFrame(rng.choice(nodes["id"], (300, 2)), columns=["source", "target"])


@pytest.mark.parametrize("model", ["s2gcn", "flode-heat"])
def test_on_tables_it_explains_the_very_prediction_and_names_the_column(tables, model):
    predictor = zoo.train(model, tables, label="team", epochs=60).predictor
    node = tables[0]["id"][tables[0]["signal"].argmax()]
    table = zoo.explain(predictor, tables, id=node, target="up")
    probability = predictor.predict(tables).set_index("id").loc[node].filter(like="up").item()
    assert 1 / (1 + np.exp(-2 * table.attrs["output"])) == pytest.approx(probability, abs=1e-4)
    assert of_kind(table, "node").index[0] == node and of_kind(table, "column").index[0] == "signal"
    assert_complete(table)
    with pytest.raises(zoo.ZooError, match="No row has the id nobody"):
        zoo.explain(predictor, tables, id="nobody")


def test_atoms_are_named_in_the_order_of_the_smiles_that_is_returned():
    table = zoo.explain("s2gcn.peptides-func.fast", ["CCO", "OC(=O)[C@@H](N)CS"], id=1)
    assert table.attrs["smiles"] == "N[C@@H](CS)C(=O)O"
    assert set(of_kind(table, "node").index) == {"N0", "C1", "C2", "S3", "C4", "O5", "O6"}
    assert len(of_kind(table, "edge")) == 6 and of_kind(table, "column")["charge"] == 0
    assert_complete(table)


def test_a_baseline_is_refused_and_no_input_is_overwritten(tables, command):
    for table, name in zip(tables, ("nodes.csv", "edges.csv"), strict=True):
        table.to_csv(name, index=False)
    data, before = zoo.Files("nodes.csv", "edges.csv"), Path("nodes.csv").read_bytes()
    with pytest.raises(zoo.ZooError, match="needs one network, and constant is a baseline"):
        zoo.explain(zoo.train("constant", data, label="team")["folder"], id="n0")
    folder = zoo.train("gcn", data, label="team", epochs=1)["folder"]
    assert "overwrite" in command("explain", folder, "--id=n0", "--out=nodes.csv", code=2)
    assert Path("nodes.csv").read_bytes() == before
