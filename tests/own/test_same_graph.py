"""The same graph gives the same answer, however its edges are listed, its rows sorted or its ids named."""

import json
from pathlib import Path

import dgl
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import io, sparse
from torch_geometric.data import Data

import zoo
from tests.own_files import FILES, save
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.read import read_problem

pytestmark = pytest.mark.slow

SIZE = 60
SMALL = {"model.hidden": 8, "train.epochs": 4}


def graph(seed, features=True, weighted=False, pieces=1):
    """Each edge is listed once, from the smaller id to the larger. A ring keeps the spectrum free of ties."""
    rng, size = np.random.default_rng(seed), SIZE // pieces
    ids = np.arange(SIZE)
    piece = ids // size
    linked = (rng.random((SIZE, SIZE)) < 3 / size) | (ids[:, None] + 1 == ids)
    edges = pd.DataFrame(np.argwhere(np.triu(linked & (piece[:, None] == piece), 1)), columns=["source", "target"])
    parts = np.resize(["train", "train", "val", "test"], SIZE)[piece if pieces > 1 else ids]
    nodes = pd.DataFrame({"id": ids, "y": rng.integers(2, size=SIZE), "split": parts})
    if pieces > 1:
        nodes["graph"] = piece
    if features:
        nodes["x"] = rng.normal(size=SIZE)
    if weighted:
        edges = edges.assign(weight=rng.uniform(0.5, 2, len(edges)), length=rng.normal(size=len(edges)))
    return nodes, edges


def reversed_edges(edges):
    return edges.rename(columns={"source": "target", "target": "source"})


def disguised(nodes, edges, listing, rng):
    """Return the same graph with other ids and in another order, and the old id of each new row."""
    turned = rng.random(len(edges)) < 0.5
    edges = {
        "once": pd.concat([edges[~turned], reversed_edges(edges[turned])]),
        "backwards": reversed_edges(edges),
        "both ways": pd.concat([edges, reversed_edges(edges)]),
        "repeated": pd.concat([edges, edges]),
    }[listing]
    new_id = rng.permutation(SIZE)
    nodes = nodes.sample(frac=1, random_state=rng)
    edges = edges.assign(source=new_id[edges["source"]], target=new_id[edges["target"]])
    edges = edges.sample(frac=1, random_state=rng).reset_index(drop=True)
    return nodes.assign(id=new_id[nodes["id"]]).reset_index(drop=True), edges, nodes["id"].to_numpy()


def as_files(nodes, edges):
    save(nodes, edges)
    return zoo.Files("nodes.csv", "edges.csv")


def as_matrix_market(nodes, edges):
    edges = edges.drop_duplicates()
    io.mmwrite("edges.mtx", sparse.coo_array((np.ones(len(edges)), (edges["source"], edges["target"])), (SIZE, SIZE)))
    nodes.assign(id=nodes["id"] + 1).to_csv("nodes.csv", index=False)
    return zoo.Files("nodes.csv", "edges.mtx")


def as_networkx(nodes, edges):
    whole = nx.Graph()
    whole.add_nodes_from(nodes.set_index("id").to_dict("index").items())
    whole.add_edges_from(edges[["source", "target"]].to_numpy().tolist())
    return whole


def arrays_of(nodes, edges):
    place = pd.Index(nodes["id"]).get_indexer
    ends = torch.tensor(np.stack([place(edges["source"]), place(edges["target"])]))
    return ends, torch.tensor(nodes[["x"]].to_numpy()), torch.tensor(nodes["y"].to_numpy())


def as_matrix(nodes, edges):
    ends, x, y = arrays_of(nodes, edges.drop_duplicates())
    return sparse.coo_array((np.ones(ends.shape[1]), tuple(ends.numpy())), (SIZE, SIZE)), x, y


def as_dgl(nodes, edges):
    ends, x, y = arrays_of(nodes, edges)
    whole = dgl.graph(tuple(ends), num_nodes=SIZE)
    whole.ndata.update({"feat": x, "label": y})
    return whole


def as_pyg(nodes, edges):
    ends, x, y = arrays_of(nodes, edges)
    return Data(x, ends, y=y)


TABLES = {"pandas": lambda *tables: tables, "csv": as_files, "mtx": as_matrix_market, "networkx": as_networkx}
OBJECTS = {"edge array": arrays_of, "matrix": as_matrix, "dgl": as_dgl, "pyg": as_pyg}
LISTINGS = ["once", "backwards", "both ways", "repeated"]


@pytest.mark.parametrize(
    ("kind", "model", "form"),
    [
        *((kind, "gcn", {}) for kind in TABLES),
        ("pandas", "s2gcn", {"features": False}),
        ("pandas", "flode-heat", {}),
        ("pandas", "gine", {"weighted": True}),
        ("pandas", "trees", {"weighted": True}),
        ("pandas", "gcn", {"pieces": 12}),
    ],
    ids=str,
)
def test_tables_train_to_the_same_model(kind, model, form):
    rng, (nodes, edges) = np.random.default_rng(0), graph(0, **form)
    settings = {} if model == "trees" else SMALL
    first = zoo.train(model, (nodes, edges), label="y", settings=settings, out="first")
    wanted = first.predictor.predict((nodes, edges))
    for listing in LISTINGS:
        *tables, old_ids = disguised(nodes, edges, listing, rng)
        data = TABLES[kind](*tables)
        again = zoo.train(model, data, label="y", settings=settings, out=listing)
        assert again["runs"][0]["scores"] == first["runs"][0]["scores"]
        for predictor in first.predictor, again.predictor:
            found = predictor.predict(data)
            np.testing.assert_allclose(found["p_1"], wanted["p_1"][old_ids], atol=1e-5)
            assert list(found["split"]) == list(nodes["split"][old_ids])


@pytest.mark.parametrize("kind", OBJECTS)
def test_a_model_of_an_undirected_graph_object_predicts_the_same_for_any_form_of_it(kind):
    rng, (nodes, edges) = np.random.default_rng(1), graph(1)
    data = OBJECTS[kind](nodes, pd.concat([edges, reversed_edges(edges)]))
    predictor = zoo.train("sage", data, settings=SMALL).predictor
    wanted, score = predictor.predict(data), predictor.evaluate(data)["test"]
    for listing in LISTINGS:
        *tables, old_ids = disguised(nodes, edges, listing, rng)
        found = predictor.predict(other := OBJECTS[kind](*tables))
        np.testing.assert_allclose(found["p_1"], wanted["p_1"][old_ids], atol=1e-5)
        assert (list(found["split"]), predictor.evaluate(other)["test"]) == (list(wanted["split"][old_ids]), score)


def test_the_order_of_rows_changes_neither_a_drawn_split_nor_a_comparison():
    nodes, edges = graph(2)
    nodes = nodes.drop(columns="split")
    tables = [
        zoo.compare(data, label="y", models=["mlp", "label-propagation"], trials=1, settings=SMALL).to_frame()
        for data in [(nodes, edges), (nodes[::-1], pd.concat([edges, reversed_edges(edges)])[::-1])]
    ]
    pd.testing.assert_frame_equal(*(table[["val_mean", "test_mean"]] for table in tables))
    assert len(list(Path("runs").iterdir())) == 1


def test_molecules_train_to_the_same_model_in_any_order_and_spelling():
    smiles = ["C" * length + end for length in range(1, 16) for end in ("O", "N", "S")]
    table = pd.DataFrame({"smiles": smiles, "y": np.random.default_rng(0).normal(size=45)})
    other = table.assign(smiles=table["smiles"].str[::-1])[::-1]
    one, two = (zoo.train("gcn", data, label="y", settings=SMALL)["runs"][0] for data in (table, other))
    assert one["scores"] == two["scores"]


def direction_of(data, needed_by=None, **options):
    return read_problem(data, CustomOptions.parse({"label": "y", **options}), None, needed_by).options.directed


def test_a_table_is_directed_only_if_it_shows_that_or_the_user_says_so():
    nodes, edges = graph(3)
    mixed = disguised(nodes, edges, "once", np.random.default_rng(0))[:2]
    both_ways = pd.concat([edges, reversed_edges(edges)])
    assert [direction_of((nodes, edges)), direction_of(mixed), direction_of((nodes, both_ways))] == [False] * 3
    assert direction_of((nodes, pd.concat([edges, reversed_edges(edges[:2])]))) is False
    assert direction_of((nodes, both_ways), "dirgcn") is False
    assert direction_of((nodes, both_ways[: len(edges) + 30]))
    assert direction_of((nodes, both_ways.assign(weight=np.linspace(1, 2, len(both_ways)))))
    assert direction_of((nodes, edges), directed=True)
    assert direction_of(mixed, "dirgcn")
    assert direction_of((nodes, both_ways[: len(edges) + 30]), directed=False) is False


def test_a_number_for_each_row_or_edge_does_not_make_two_listings_two_edges():
    nodes, edges = graph(3)
    numbered = edges.assign(line=range(len(edges)))
    both_ways = pd.concat([numbered, reversed_edges(numbered)])
    for listed in numbered, both_ways, both_ways.assign(line=range(len(both_ways))):
        problem = read_problem((nodes, listed), CustomOptions(label=("y",)))
        assert (len(problem.dataset.graphs.sources), problem.edges.columns) == (2 * len(edges), ())


@pytest.mark.parametrize("kind", ["matrix", "dgl", "pyg"])
def test_a_graph_object_is_as_its_library_means_it(kind):
    nodes, edges = graph(4)
    mixed = edges.assign(source=edges["target"].where(edges.index % 2 == 0, edges["source"]))
    mixed["target"] = edges["source"] + edges["target"] - mixed["source"]
    assert direction_of(OBJECTS[kind](nodes, mixed))
    with pytest.raises(zoo.ZooError, match="--directed or --undirected"):  # it may be half of a symmetric matrix
        direction_of(OBJECTS[kind](nodes, edges))
    assert direction_of(nx.DiGraph(as_networkx(*graph(4)))) is False


@pytest.mark.parametrize("ids", [lambda ids: ids, lambda ids: "n" + ids.astype(str)], ids=["numbers", "text"])
def test_a_model_that_needs_direction_asks_if_the_edges_follow_the_ids(command, ids):
    nodes, edges = graph(5)
    save(nodes.assign(id=ids(nodes["id"])).sample(frac=1, random_state=0), edges.apply(ids))
    flags = [*FILES, "--label=y", "--set=train.epochs=1"]
    for start in ["run", "--model=s2dirgcn"], ["compare", "--models=gcn,dir-gnn"], ["sweep", "--model=dirgcn"]:
        assert "Give --directed or --undirected" in command(*start, *flags, code=2)
    assert "Give --directed" in command("run", "--model=gcn", "--set=model.direction=forward", *flags, code=2)
    for flag in "--directed", "--undirected":
        result = json.loads(command("run", "--model=dirgcn", *flags, flag, "--json"))
        assert result["settings"]["data"]["directed"] is (flag == "--directed")
        assert f"the edges are {flag[2:]}" in command.notes
