"""Several types of nodes and relations."""

import shlex
from pathlib import Path

import dgl
import numpy as np
import pandas as pd
import pytest
import torch

import zoo
from tests.runs import EVERY_MODEL, MODES, supports
from tests.shops import KEYS, orders, tastes
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.read import read_problem
from zoo.datasets.problem import encode
from zoo.graph.relations import Relations
from zoo.graph.spreading import spread_labels
from zoo.report.commands import command_of
from zoo.runs.result import Result

pytestmark = pytest.mark.slow

QUICK = {"model.hidden": 16, "train.epochs": 25, "train.lr": 0.03, "train.warmup": 1}
NO_LABELS = {"model.label_input": False, "model.label_hops": 0}


def read(data, **options):
    return read_problem(data, CustomOptions.parse({"label": "user.taste", **options}))


def flags_for(nodes, edges):
    flags = []
    for role, tables in ("nodes", nodes), ("edges", edges):
        for name, table in tables.items():
            name = name if role == "nodes" else ":".join(name)
            table.to_csv(path := f"{name.replace(':', '-')}.csv", index=False)
            flags += [f"--{role}", f"{name}={path}"]
    return flags


@pytest.mark.parametrize(
    ("model", "mode"),
    [
        ("gcn", "full"),
        ("s2gcn", "neighbor"),
        ("sage", "metis"),
        ("gat", "random"),
        ("dir-gnn", "full"),
        ("gps", "full"),
        ("flode-heat", "full"),
        ("flode-schrodinger", "metis"),
    ],
)
def test_messages_tell_relations_apart(model, mode):
    settings = QUICK | NO_LABELS | MODES[mode] | {"train.epochs": 3 if mode == "neighbor" else 25}
    assert zoo.train(model, tastes(), label="user.taste", settings=settings)["test_mean"] > 0.9


def test_one_joined_relation_does_not():
    nodes, edges = tastes()
    joined = nodes, {("user", "item"): pd.concat(edges.values())}
    assert zoo.train("gcn", joined, label="taste", settings=QUICK)["test_mean"] < 0.75


@pytest.mark.parametrize("model", ["boosted-trees", "trees", "label-propagation", "flode-heat", "stable-chebnet"])
def test_labels_spread_along_each_relation(model):
    nodes, edges = tastes()
    nodes["item"] = nodes["item"][["id"]]
    del edges["user", "hates", "item"]
    edges["user", "saw", "item"] = pd.DataFrame(
        {"source": np.arange(150).repeat(20), "target": np.tile(range(20), 150)}
    )
    settings = QUICK if model in zoo.list_models() else {}
    assert zoo.train(model, (nodes, edges), label="taste", settings=settings)["test_mean"] > 0.9


def test_spreading_and_summaries_equal_their_dense_formulas():
    nodes, edges = tastes(30, 12)
    edges["user", "likes", "item"]["stars"] = np.random.default_rng(0).normal(size=90)
    dataset = encode(read((nodes, edges)))[1]
    ids, is_user = dataset.ids()["id"].astype(int), dataset.is_predicted
    truth = dataset.task.truth(dataset.labels)
    likes = np.zeros((30, 12))
    likes[edges["user", "likes", "item"]["source"], edges["user", "likes", "item"]["target"]] = 1
    walk = (likes / likes.sum(1, keepdims=True) @ (likes / likes.sum(0).clip(1)).T)[np.ix_(ids[is_user], ids[is_user])]
    expected = spread_labels(walk, truth[is_user], True, 5)
    found = dataset.walk.spread(truth, True, 10)
    np.testing.assert_allclose(found[is_user, -expected.shape[1] :], expected, atol=1e-6)
    assert not found[~is_user].any()
    stars = edges["user", "likes", "item"].groupby("source")["stars"].agg(["mean", "sum", "min", "max"])
    summaries = Relations(dataset.graphs).summaries(dataset.edge_values, ())
    np.testing.assert_allclose(summaries[is_user, -4:], stars.loc[ids[is_user]], atol=1e-5)


@pytest.mark.parametrize("model", EVERY_MODEL)
def test_every_model_trains_in_every_mode_and_exact_evaluation_agrees(model):
    data, settings = tastes(30, 12), {"model.hidden": 8, "train.epochs": 1}
    data[1]["user", "likes", "item"]["how"] = ["web", "app"] * 45
    mode = "full" if model == "gps" else next(mode for mode in ("neighbor", "metis", "full") if supports(model, mode))
    predictor = zoo.train(model, data, label="taste", settings=settings | MODES[mode]).predictor
    whole = predictor.predict(data, settings={"train.mode": "full"})
    pd.testing.assert_frame_equal(predictor.predict(data), whole, atol=1e-4)


def test_the_commands_read_files_in_any_order_and_predict_the_labelled_table(command):
    nodes, edges = tastes()
    flags = flags_for(nodes, edges)
    command(
        "compare",
        *flags,
        "--label",
        "User.Taste",
        "--models",
        "boosted-trees,sage,ensemble",
        "--trials",
        1,
        "--set",
        "train.epochs=2",
        "--out",
        "c",
    )
    command("predict", "c", "--out", "first.csv", "--coverage", 0.9)
    first = pd.read_csv("first.csv")
    assert first["id"].tolist() == list(range(150)) and (first["prediction"] == nodes["user"]["taste"]).mean() > 0.95
    assert len(pd.read_csv("c/split.csv")) == 150
    assert next(iter(Result.model_validate_json(Path("c/result.json").read_text()).runs)).test > 0.9
    shuffled = {name: table.sample(frac=1, random_state=0) for name, table in reversed(nodes.items())}
    shuffled["user"] = shuffled["user"].drop(columns="taste")
    command(
        "predict", "c", *flags_for(shuffled, dict(reversed(edges.items()))), "--out", "second.csv", "--coverage", 0.9
    )
    pd.testing.assert_frame_equal(pd.read_csv("second.csv").sort_values("id", ignore_index=True), first, atol=1e-5)
    assert "This model was trained on item, user" in command("predict", "c", *flags[:-2], "--out", "x.csv", code=2)


def test_a_run_with_keys_gives_the_command_that_repeats_it(command):
    keys = [word for column, kind in KEYS.items() for word in ("--key", f"{column}={kind}")]
    command(
        "run",
        "--model",
        "s2gcn",
        *flags_for(orders(100), {}),
        *keys,
        "--label",
        "returned",
        "--column=time=order.placed",
        "--column=numeric=user.joined",
        "--epochs",
        1,
        "--out",
        "r",
    )
    command(*shlex.split(command_of(Result.read(Path("r/result.json"))))[1:], "--out", "r")
    assert "finished earlier" in command.notes
    assert "accuracy" in command("eval", "r")
    command("plot", "influence", "r", "--out", "influence.png")
    assert Path("influence.png").exists()


def test_a_key_that_points_nowhere_is_refused_with_its_table_line_and_value(command):
    tables = orders(50)
    tables["order"].loc[3, "item"], tables["order"].loc[5, "item"] = None, "i99"
    arguments = "run", "--model", "gcn", *flags_for(tables, {}), "--key", "order.item=item", "--label", "returned"
    assert "order.csv, line 7, column item: 'i99' is no id in item.csv" in command(*arguments, code=2)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            lambda nodes, edges: edges.update({("user", "itme"): edges.pop(("user", "likes", "item"))}),
            {},
            "Did you mean 'item'",
        ),
        (
            lambda nodes, edges: edges["user", "likes", "item"].replace({"target": {3: 77}}, inplace=True),
            {},
            "'77' is no id in The table of item",
        ),
        (lambda nodes, edges: nodes["item"].replace({"id": {3: 4}}, inplace=True), {}, "'4' is there twice"),
        (lambda nodes, edges: nodes["item"].insert(0, "taste", "a"), {"label": "taste"}, "belong to one table"),
        (lambda nodes, edges: None, {"label": "colour"}, "No table has the column colour"),
        (lambda nodes, edges: None, {"ignore": "item.age"}, "No table has the column item.age"),
        (lambda nodes, edges: None, {"label": (), "task": "links"}, "data.relation"),
        (lambda nodes, edges: edges.clear(), {}, "need relations"),
    ],
)
def test_what_is_unclear_is_refused(change, options, message):
    change(*(data := tastes(30, 12)))
    with pytest.raises(zoo.ZooError, match=message):
        read(data, **options)


def test_heterographs_of_dgl_and_pyg_are_the_same_tables():
    hetero_data = pytest.importorskip("torch_geometric.data").HeteroData
    nodes, edges = tastes()
    ends = {name: torch.tensor(table.to_numpy().T) for name, table in edges.items()}
    ends |= {("item", f"rev_{name}", "user"): found.flip(0) for (_, name, _), found in ends.items()}
    graph, data = dgl.heterograph({name: tuple(found) for name, found in ends.items()}), hetero_data()
    graph.nodes["user"].data["label"] = data["user"].y = torch.tensor((nodes["user"]["taste"] == "a").to_numpy()).long()
    graph.nodes["item"].data["feat"] = data["item"].x = torch.tensor(nodes["item"][["price"]].to_numpy())
    data["user"].num_nodes = 150
    for name, found in ends.items():
        data[name].edge_index = found
    results = [zoo.train("sage", given, settings=QUICK | NO_LABELS) for given in (graph, data)]
    assert results[0]["data_digest"] == results[1]["data_digest"] and results[0]["test_mean"] > 0.9
    assert results[0].predictor.card.encoder.tables == ("item", "user", "user:hates:item", "user:likes:item")
    assert results[0].predictor.predict(data)["prediction"].dtype == np.int64


def test_many_heterographs_have_a_label_each():
    def graph(label):
        ends = ([0, 1], [0, 1]), ([0, 1], [2, 3])
        found = dgl.heterograph({("a", "x", "b"): ends[label], ("a", "y", "b"): ends[1 - label]}, {"a": 2, "b": 4})
        found.nodes["b"].data["feat"] = torch.tensor([[0.0], [0.0], [1.0], [1.0]]) + 0.1 * torch.randn(4, 1)
        return found, label

    assert zoo.train("gcn", [graph(number % 2) for number in range(40)], settings=QUICK)["test_mean"] > 0.9


@pytest.mark.parametrize("model", ["boosted-trees", "sage"])
def test_links_join_the_two_types_of_their_relation(model):
    nodes, edges = tastes(120)
    nodes = {name: table[["id"]] for name, table in nodes.items()}
    likes = edges["user", "likes", "item"]
    settings = {"data.relation": "likes", "data.metric": "roc-auc", "data.pair_eigenpairs": 0}
    settings |= {"train.epochs": 8, "train.batch_size": 512, "train.lr": 0.01} if model == "sage" else {}
    result = zoo.train(model, (nodes, edges), task="links", settings=settings)
    top = result.predictor.predict((nodes, edges), top=3)
    assert top["source"].unique().tolist() == list(range(120)) and top["target"].max() < 40
    assert not len(top.merge(likes))
    assert (top["target"] % 2 == likes["target"] % 2).mean() > 0.8
    scored = result.predictor.predict((nodes, edges), pairs=top[["source", "target"]])
    pd.testing.assert_frame_equal(scored, top.drop(columns="rank"), atol=1e-5)


def test_a_reversed_relation_does_not_give_links_away():
    rng = np.random.default_rng(0)
    pairs = pd.DataFrame(rng.integers(80, size=(600, 2)), columns=["user_id", "item_id"])
    data = None, {("user", "item"): pairs, ("item", "user"): pairs}
    settings = {"data.relation": "user:item", "data.metric": "roc-auc"}
    assert zoo.train("boosted-trees", data, task="links", settings=settings)["test_mean"] < 0.65


def test_labels_of_one_relation():
    nodes, edges = tastes()
    rated = pd.concat([table.assign(good=name[1] == "likes") for name, table in edges.items()], ignore_index=True)
    data = nodes, {("user", "item"): rated, ("item", "item"): pd.DataFrame({"source": [0, 1], "target": [2, 3]})}
    result = zoo.train("boosted-trees", data, label="good")
    assert result["test_mean"] > 0.9
    assert result.predictor.predict(data)[["source", "target"]].equals(rated[["source", "target"]])


@pytest.mark.parametrize("model", ["boosted-trees", "sage"])
def test_rows_in_time_read_their_keys_and_nothing_later(model):
    tables = orders()
    tables["refund"] = tables["order"].query("returned == 'yes'").reset_index(names="order")[["order", "placed"]]
    tables["refund"]["placed"] += pd.Timedelta(hours=3)
    keys, settings = KEYS | {"refund.order": "order"}, {"data.time": "placed,user.joined"}
    settings |= {"train.epochs": 4, "train.lr": 0.02} if model == "sage" else {}
    result = zoo.train(model, (tables, {}), label="returned", keys=keys, settings=settings)
    assert 0.85 < result["test_mean"] < 0.99  # a refund would give all away
    whole = result.predictor.predict((tables, {}))
    assert whole["split"].tolist() == ["train"] * 360 + ["val"] * 120 + ["test"] * 120
    earlier = tables | {"order": tables["order"][:540], "refund": tables["refund"].query("order < 530")}
    pd.testing.assert_frame_equal(result.predictor.predict((earlier, {}))[:530], whole[:530], atol=1e-4)
