"""Links on a user's own graph."""

import json
from pathlib import Path

import dgl
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import zoo
from tests.rows.graphs import QUICK, fit, nearby, table, two_sided
from tests.runs import EVERY_MODEL
from zoo.automl.context.contexts import contexts
from zoo.automl.context.features import Description
from zoo.automl.predictors import links as predicting
from zoo.automl.predictors import retrieval
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.read import read_problem
from zoo.datasets.problem import encode

LINKS = {"data.task": "links"}
ENDS = ["source", "target"]


def on_test(result):
    return result["runs"][0]["scores"]["test"]


def test_on_a_random_graph_every_model_scores_chance_and_a_warning_says_so():
    """Half of the pairs are edges, so that the one edge that a held-out pair's ends lack tells nothing."""
    edges = table(np.argwhere(np.triu(np.random.default_rng(0).random((90, 90)) < 0.5, 1)))
    models = ["constant", "common-neighbors", "boosted-trees", "s2gcn"]
    result = zoo.compare(edges, task="links", models=models, trials=1, settings=QUICK, out="c")
    assert "No model is better than a constant answer" in result["warnings"][0]
    for model in models:
        scores = on_test(json.loads(Path("c", model, "result.json").read_text()))
        assert abs(scores["roc-auc"] - 0.5) < 0.09  # three standard errors
        assert 0.06 < scores["mrr"] < 0.14  # by chance, 0.097 ± 0.012


@pytest.mark.parametrize("model", ["common-neighbors", "boosted-trees", *EVERY_MODEL])
def test_every_model_finds_the_links_of_near_points(model):
    settings = {"data.directed": False, "data.ranked": 5}
    assert on_test(fit(model, nearby(60), **LINKS, **settings))["roc-auc"] > 0.8


@pytest.mark.parametrize(("model", "finds"), [("s2gcn", True), ("mlp", False)])
def test_the_body_finds_links_where_the_head_gets_no_classical_score(model, finds, monkeypatch):
    table = Description.table
    monkeypatch.setattr(Description, "table", lambda description: 0 * table(description))
    settings = {"data.directed": False, "data.ranked": 5, "train.epochs": 30, "model.structure": False}
    pe = {"model.pe": "add", "model.k": 6, "model.hidden": 32} if finds else {}
    area = on_test(fit(model, nearby(120), **LINKS, **settings, **pe))["roc-auc"]
    assert area > 0.8 if finds else area < 0.65


@pytest.mark.parametrize("directed", [False, True])
def test_no_view_holds_an_edge_that_it_describes_or_that_is_held_out(directed):
    edges = pd.concat([nearby(), nearby()[::2].set_axis(["target", "source"], axis=1)])
    dataset = encode(read_problem(edges, CustomOptions(task="links", directed=directed)))[1]
    train, val, test = dataset.splits[0]
    pairs = [frozenset(pair) for pair in np.column_stack(dataset.graphs.edges()).tolist()]
    observed = dataset.for_training(train, 0), dataset.observing(train), dataset.observing(np.union1d(train, val))
    for data, part, later in zip(observed, (train, val, test), ([*val, *test], test, []), strict=True):
        rows = data.label_rows(part)
        assert len(rows) > len(part)
        for context, places in contexts(data, rows):
            described = {frozenset(pair) for pair in data.ends[rows[places]].tolist()}
            assert not {pairs[edge] for edge in context.snapshot.edges} & (described | {pairs[edge] for edge in later})


def test_the_reported_ranks_are_those_among_all_candidates():
    """Every candidate is scored as a user would, on the edges outside the test part."""
    result = fit("boosted-trees", nearby(), **LINKS, **{"data.directed": True})
    edges = pd.read_csv("run/split.csv")
    nodes = pd.DataFrame({"id": np.unique(edges.query("split != 'test'")[["source", "target"]])})
    pairs = nodes.merge(nodes, "cross").set_axis(["source", "target"], axis=1).query("source != target")
    pairs = pairs.merge(edges, "left").query("split not in ('train', 'val')")
    pairs = pairs.merge(edges.query("split == 'test'")[["source"]].drop_duplicates())
    pairs = pairs[~pairs.set_index(["target", "source"]).index.isin(edges.set_index(["source", "target"]).index)]
    predictor = result.predictor
    pairs["score"] = predictor.predict((nodes, edges.query("split != 'test'")), pairs=pairs)["score"].to_numpy()
    ranks = []
    for _, edge in pairs.query("split == 'test'").iterrows():
        rivals = pairs[(pairs["source"] == edge["source"]) & pairs["split"].isna()]
        ranks.append(stats.rankdata(-np.array([edge["score"], *rivals["score"]]))[0])
    assert on_test(result)["mrr"] == pytest.approx(np.mean(1 / np.array(ranks)))


@pytest.mark.parametrize("model", ["boosted-trees", "sage"])
def test_the_listing_changes_nothing_and_nor_does_the_order_of_a_pair(model):
    edges = nearby(60)
    reverse = edges.set_axis(["target", "source"], axis=1)
    loop = pd.DataFrame({"source": ["n1"], "target": ["n1"]})
    once = fit(model, edges, "once", **LINKS)
    twice = fit(model, pd.concat([reverse, loop, edges]).sample(frac=1, random_state=0), "twice", **LINKS)
    assert on_test(once) == on_test(twice) == once.predictor.evaluate(reverse)["scores"]["test"]
    asked = table([(u, v) for u in range(1, 9) for v in range(10, 19)])
    scores = once.predictor.predict(edges, pairs=asked)["score"]
    swapped = twice.predictor.predict(reverse, pairs=asked.to_numpy()[:, ::-1])["score"]
    np.testing.assert_allclose(scores, swapped, atol=1e-6)
    assert scores.nunique() > 10


@pytest.mark.parametrize("form", ["listed", "mixed", "typed"])
def test_links_join_the_two_sides(form):
    edges = two_sided()
    if form != "listed":
        edges.iloc[::2] = edges.iloc[::2, ::-1].to_numpy()
    ids = [f"n{number}" for number in (*range(60), *range(100, 131))]  # the last product is new
    data = (pd.DataFrame({"id": ids, "type": ["user"] * 60 + ["product"] * 31}), edges) if form == "typed" else edges
    result = fit("common-neighbors", data, **LINKS)
    assert on_test(result)["roc-auc"] > 0.75
    proposed = result.predictor.predict(data, top=50)
    assert ((proposed["source"].str.len() == 4) != (proposed["target"].str.len() == 4)).all()
    assert ("n130" in set(proposed["target"])) == (form == "typed")


def test_features_find_the_links_that_the_graph_cannot():
    nodes = pd.DataFrame({"id": [f"n{number}" for number in range(4000)], "club": np.arange(4000) // 2 % 10})
    edges, settings = table(np.arange(400).reshape(-1, 2)), LINKS | {"data.ranked": 5}  # no two edges touch
    with_clubs = fit("boosted-trees", (nodes, edges), "with", **settings, **{"data.categorical": "club"})
    assert on_test(with_clubs)["roc-auc"] > 0.85
    assert on_test(fit("boosted-trees", (nodes[["id"]], edges), "without", **settings))["roc-auc"] < 0.7


@pytest.mark.parametrize("form", ["networkx", "dgl", "arrays", "no nodes", "headerless"])
def test_other_forms_of_a_graph_give_the_same_scores(form):
    edges = nearby(60).map(lambda name: int(name[1:]))
    edges.to_csv("edges.txt", sep=" ", header=False, index=False)
    data = {
        "networkx": nx.from_pandas_edgelist(edges),
        "dgl": dgl.to_bidirected(dgl.graph(tuple(torch.tensor(edges.to_numpy().T)))),
        "arrays": (edges.to_numpy(),),
        "no nodes": (None, edges),
        "headerless": zoo.Files(edges="edges.txt"),
    }[form]
    assert on_test(fit("common-neighbors", data, "a", **LINKS)) == on_test(fit("common-neighbors", edges, "b", **LINKS))


def test_a_comparison_predicts_from_the_command_line(command, monkeypatch):
    edges = nearby(60)
    edges.to_csv("edges.csv", index=False)
    quick = [f"--set={key}={value}" for key, value in QUICK.items()]
    models = "--models=common-neighbors,boosted-trees,gcn,ensemble"
    printed = command("compare", "--task=links", "--edges=edges.csv", models, "--trials=1", "--out=c", *quick)
    assert "roc-auc" in printed
    assert "The chosen model on" not in Path("c/report.html").read_text()
    result = json.loads(Path("c/result.json").read_text())
    assert json.loads(command("eval", "c", "--json"))["test"] == pytest.approx(result["test_mean"])
    zoo.load("c/ensemble").save("one.safetensors")
    command("predict", "one.safetensors", "--edges=edges.csv", "--top=3", "--out=top.csv")
    top = pd.read_csv("top.csv")
    assert (list(top), top["rank"].tolist()) == (["source", "target", "score", "rank"], [1, 2, 3] * 60)
    assert not set(map(frozenset, top[["source", "target"]].to_numpy())) & set(map(frozenset, edges.to_numpy()))
    command("predict", "c/ensemble", "--pairs=top.csv", "--out=scores.csv")
    pd.testing.assert_frame_equal(pd.read_csv("scores.csv"), top.drop(columns="rank"), atol=1e-6)
    monkeypatch.setattr(predicting, "CHUNK_PAIRS", 500)
    Path("some.csv").write_text("source\nn7\nn3\n")
    command("predict", "c/ensemble", "--top=3", "--for=some.csv", "--out=few.csv")
    expected = top.set_index("source").loc[["n7", "n3"]].reset_index()
    pd.testing.assert_frame_equal(pd.read_csv("few.csv"), expected, atol=1e-6)
    Path("pairs.csv").write_text("source,target\nn1,n2\nn1,nobody\n")
    said = command("predict", "c", "--pairs=pairs.csv", "--out=scores.csv", code=2)
    assert "pairs.csv, line 3, column target: 'nobody' is no id" in said
    assert "would overwrite" in command("predict", "c", "--pairs=pairs.csv", "--out=pairs.csv", code=2)
    assert "either --pairs FILE or --top K" in command("predict", "c", "--out=scores.csv", code=2)


def test_a_sweep_with_folds_holds_each_edge_out_once():
    result = zoo.sweep("common-neighbors", nearby(), task="links", trials=2, settings={"data.folds": 4}, out="s")
    assert [run["scores"]["test"]["roc-auc"] > 0.8 for run in result["runs"]] == [True] * 4


@pytest.mark.parametrize(
    ("model", "settings", "said"),
    [
        ("gcn", {"train.mode": "neighbor"}, "train in full mode"),
        ("trees", {}, "too slow"),
        ("label-propagation", {}, "needs labels"),
        ("gcn", {"data.label": "y"}, "takes no label"),
        ("gcn", {"data.metric": "mae"}, "does not fit"),
        ("gcn", {"data.bipartite": True}, "do not all join two sides"),
        ("common-neighbors", {"model.index": "repeats"}, "needs edges that have a time"),
    ],
)
def test_refusals(model, settings, said):
    with pytest.raises(zoo.ZooError, match=said):
        fit(model, nearby(60), **LINKS, **settings)


def test_a_sample_of_the_links_is_ranked_exactly_and_its_margin_covers_the_whole():
    edges = nearby(400)
    whole, sample = (on_test(fit("common-neighbors", edges, f"r{n}", **LINKS, **{"data.ranked": n})) for n in (999, 40))
    assert (sample["ranked"], sample["roc-auc"]) == (40, whole["roc-auc"])
    assert whole["mrr-margin"] < sample["mrr-margin"]
    assert 0 < abs(sample["mrr"] - whole["mrr"]) < sample["mrr-margin"]


def test_top_finds_what_only_the_features_tell(monkeypatch, capsys):
    """Each shop stocks products of its own genre. Most products are in no shop, so no walk reaches them."""
    rng, shops, products = np.random.default_rng(0), 80, 1200
    genre = np.arange(shops + products) % 40
    nodes = pd.DataFrame(rng.normal(size=(40, 4))[genre] + 0.05 * rng.normal(size=(len(genre), 4))).add_prefix("f")
    nodes = nodes.assign(id=range(len(genre)))
    stock = [(shop, shops + shop % 40 + 40 * place) for shop in range(shops) for place in rng.choice(30, 6, False)]
    data = {"shop": nodes[:shops], "product": nodes[shops:]}, {("shop", "product"): pd.DataFrame(stock, columns=ENDS)}
    predictor = fit("boosted-trees", data, **LINKS).predictor
    exact = predictor.predict(data, top=5, sources=list(range(shops)))
    monkeypatch.setattr(predicting, "EXACT_PAIRS", 0)
    monkeypatch.setattr(retrieval, "SAMPLED_PAIRS", 0)
    found = predictor.predict(data, top=5)
    assert "of the true top 5" in capsys.readouterr().err
    last = exact.groupby("source")["score"].min()
    assert (found["score"] >= found["source"].map(last) - 1e-6).mean() > 0.9
