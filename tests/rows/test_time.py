"""A row that has a time is split by it, and is described by its past alone."""

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.rows.graphs import accounts, dates, fit, payments, table
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.read import read_problem

BAD, KNOWN = {"data.label": "bad"}, {"data.known": "time"}
# These networks read all nodes of a snapshot: by its spectrum, by attention, and by its singular vectors.
CASES = [
    ("boosted-trees", {"data.directed": False}),
    ("boosted-trees", KNOWN | {"data.directed": True}),
    ("s2gcn", KNOWN),
    ("gps", {}),
    ("flode-heat", {"data.directed": True}),
]
CUT = "2024-09-01"


def scrambled(rows, is_later, columns):
    """Give the later rows each other's values."""
    rng, rows = np.random.default_rng(0), rows.copy()
    for name in columns:
        rows.loc[is_later, name] = rng.permutation(rows.loc[is_later, name].to_numpy())
    return rows


@pytest.mark.parametrize(("model", "settings"), CASES)
def test_what_comes_later_leaves_an_edges_prediction_alone(model, settings):
    edges = payments(400)
    is_later = edges["time"] > CUT
    edges.loc[is_later & (edges.index % 3 == 0), "source"] = "newcomer"
    predictor = fit(model, edges, **BAD, **settings).predictor
    before = predictor.predict(edges)["p_yes"]
    for changed in edges[~is_later], scrambled(edges, is_later, ["source", "amount", "bad"]):
        after = predictor.predict(changed)["p_yes"]
        np.testing.assert_allclose(after[: (~is_later).sum()], before[~is_later], atol=1e-6)
    assert not np.allclose(after, before)


@pytest.mark.parametrize(("model", "settings"), CASES)
def test_what_comes_later_leaves_a_nodes_prediction_alone(model, settings):
    nodes, edges = accounts(200)
    late = table(np.random.default_rng(0).integers(200, size=(100, 2))).assign(time="2025-01-01")
    edges = pd.concat([edges.assign(time="2023-01-01"), late], ignore_index=True)
    predictor = fit(model, (nodes, edges), **{"data.label": "kind"}, **settings).predictor
    before, is_later = predictor.predict((nodes, edges))["p_1"], nodes["time"] > "2024-06-15"
    is_kept = edges[["source", "target"]].isin(set(nodes["id"][~is_later])).all(axis=1) & (edges["time"] < CUT)
    for data in (nodes[~is_later], edges[is_kept]), (scrambled(nodes, is_later, ["x", "kind"]), edges):
        after = predictor.predict(data)["p_1"]
        np.testing.assert_allclose(after[: (~is_later).sum()], before[~is_later], atol=1e-6)
    assert not np.allclose(after, before)


@pytest.mark.parametrize("model", ["boosted-trees", "s2gcn"])
def test_what_comes_later_leaves_a_links_score_alone(model):
    edges = payments(400)[["source", "target", "time"]]
    predictor = fit(model, edges, **{"data.task": "links"}).predictor
    pairs = edges[edges["time"] <= CUT][-50:]
    scores = predictor.predict(edges, pairs=pairs)["score"]
    np.testing.assert_allclose(predictor.predict(edges[edges["time"] < CUT], pairs=pairs)["score"], scores, atol=1e-6)
    assert not np.allclose(predictor.predict(edges, pairs=pairs.drop(columns="time"))["score"], scores)


def test_a_pair_that_comes_again_is_found():
    rng = np.random.default_rng(0)
    friends = rng.integers(80, size=(80, 2))
    edges = table(friends[rng.integers(80, size=900)]).assign(time=1_700_000_000 + 3600 * np.arange(900))
    for model, settings in ("common-neighbors", {"model.index": "repeats"}), ("boosted-trees", {}):
        assert fit(model, edges, model, **{"data.task": "links"}, **settings)["test_mean"] > 0.6


def test_labels_count_from_when_they_are_known():
    edges = payments(2500, 30)
    edges["seen"] = dates((pd.to_datetime(edges["time"]) - pd.Timestamp("2024-01-01")).dt.days.to_numpy() + 20)
    at_once = fit("boosted-trees", edges.drop(columns="seen"), "a", **BAD, **KNOWN)
    delayed = fit("boosted-trees", edges, "b", **BAD, **{"data.known": "seen"})
    never = fit("boosted-trees", edges.drop(columns="seen"), "c", **BAD)
    assert at_once["test_mean"] > delayed["test_mean"] + 0.03 > never["test_mean"] + 0.06
    assert "training labels are not used, as they became known only after" in delayed["warnings"][0]
    assert delayed.predictor.evaluate(edges)["test"] == delayed["test_mean"]
    is_recent = edges["seen"] >= edges["time"].max()
    before = delayed.predictor.predict(edges)["p_yes"]
    assert before.equals(delayed.predictor.predict(scrambled(edges, is_recent, ["bad"]))["p_yes"])
    before, is_tested = never.predictor.predict(edges)[["p_yes", "split"]].T.to_numpy()
    assert (before == never.predictor.predict(scrambled(edges, is_tested == "test", ["bad"]))["p_yes"]).all()


@pytest.mark.parametrize("model", ["boosted-trees", "sage"])
def test_a_new_node_is_told_by_its_older_neighbours(model):
    assert fit(model, accounts(), **{"data.label": "kind"}, **KNOWN)["test_mean"] > 0.9


def test_edges_after_a_nodes_time_do_not_give_its_label_away():
    nodes, edges = accounts()
    nodes["kind"] = np.random.default_rng(1).integers(2, size=len(nodes))
    desk = pd.DataFrame({"id": ["desk"], "x": [9.0]})
    later = pd.DataFrame({"source": nodes["id"][nodes["kind"] == 1], "target": "desk", "time": "2025-01-01"})
    data = pd.concat([nodes, desk]), pd.concat([edges.assign(time="2023-01-01"), later])
    assert fit("boosted-trees", data, "a", **{"data.label": "kind"})["test_mean"] < 0.7
    assert fit("boosted-trees", data, "b", **{"data.label": "kind", "data.ignore": "time"})["test_mean"] > 0.95


def of_graphs():
    nodes = pd.DataFrame({"id": range(120), "graph": np.arange(120) // 2, "y": np.arange(120) // 2 % 2})
    edges = pd.DataFrame({"source": range(0, 120, 2), "target": range(1, 120, 2)})
    return nodes.assign(time=dates(nodes["graph"].to_numpy() * 7 % 60)), edges


MOLECULES = pd.DataFrame({"smiles": ["C" * size + end for size in range(1, 21) for end in "NOS"], "y": [0, 1] * 30})


@pytest.mark.parametrize("folds", [None, 3])
@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (payments(), {"label": "bad"}),
        (payments(), {"task": "links"}),
        (accounts(), {"label": "kind"}),
        (of_graphs(), {"label": "y"}),
        (MOLECULES.assign(year=2000 + np.arange(60) * 7 % 20), {"label": "y", "time": "year"}),
    ],
    ids=["edges", "links", "nodes", "graphs", "molecules"],
)
def test_every_split_is_chronological(data, settings, folds):
    dataset = read_problem(data, CustomOptions.parse(settings | {"folds": folds})).dataset
    assert (len(dataset.splits), dataset.official_validation) == (folds or 1, True)
    for train, val, test in ([dataset.times[part] for part in split] for split in dataset.splits):
        assert train.max() < val.min() <= val.max() < test.min()


def test_dates_in_any_spelling_give_the_same_result():
    edges = payments(400)
    times = pd.to_datetime(edges["time"])
    spellings = times, times.dt.strftime("%d.%m.%Y"), (times - pd.Timestamp(0)).dt.total_seconds()
    wanted = fit("boosted-trees", edges, **BAD)["runs"][0]["scores"]
    for number, spelt in enumerate(spellings):
        edges.assign(time=spelt)[::-1].to_csv("edges.csv", index=False, sep=";")
        assert fit("boosted-trees", zoo.Files(edges="edges.csv"), str(number), **BAD)["runs"][0]["scores"] == wanted


def test_a_model_that_read_the_time_as_a_feature_goes_on_doing_so():
    predictor = fit("boosted-trees", accounts(), **{"data.label": "kind", "data.numeric": "time"}).predictor
    assert "time" in [column.name for column in predictor.card.encoder.nodes]
    assert predictor.evaluate(accounts())["test"] == predictor.card.test


@pytest.mark.parametrize(
    ("edges", "settings", "said"),
    [
        (payments().assign(time="2024-01-01"), BAD, "too few distinct times"),
        (payments().assign(time=lambda edges: edges["time"].mask(edges.index == 4)), BAD, "line 5.*has no time"),
        (payments().assign(time=lambda edges: edges.index // 9), {"data.task": "links"}, "time=time if it says when"),
        (payments().assign(seen=3.0), BAD | {"data.known": "seen"}, "same kind of time"),
        (payments().drop(columns="time"), BAD | {"data.known": "amount"}, "own times too"),
        (payments(), BAD | {"data.time": "when"}, "needs a column named when"),
    ],
)
def test_refusals(edges, settings, said):
    with pytest.raises(zoo.ZooError, match=said):
        fit("boosted-trees", edges, **settings)


def test_a_loaded_predictor_reuses_its_old_edges_only_while_their_past_is_the_same():
    rng = np.random.default_rng(0)
    edges = pd.DataFrame(rng.integers(40, size=(301, 2)), columns=["source", "target"])
    edges = edges.assign(
        time=1_700_000_000 + 3600 * np.arange(301), amount=rng.normal(size=301), y=rng.choice(["a", "b"], 301)
    )
    zoo.train("sage", edges[:-1], label="y", epochs=1, settings=KNOWN, out="run")
    edges.loc[300, "y"], loaded = None, zoo.load("run")
    earlier = loaded.predict(edges)
    for row, column, value in (300, "amount", 5.0), (300, "source", 41), (3, "amount", 9.0), (7, "target", 39):
        edges.loc[row, column] = value
        found = loaded.predict(edges)
        pd.testing.assert_frame_equal(found, zoo.load("run").predict(edges), atol=1e-6)
        assert not found["p_a"].equals(earlier["p_a"])
        earlier = found
