"""Labels in the table of edges."""

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.rows.graphs import QUICK, fit, payments, table

pytestmark = pytest.mark.slow

BAD = {"data.label": "bad"}


def ratings(count=700, size=50):
    """An edge is bad if its target is, or its amount is large. Nothing but other labels tells which nodes are."""
    rng = np.random.default_rng(0)
    edges = table(np.unique(rng.integers(size, size=(count, 2)), axis=0)).sample(frac=1, random_state=0)
    amount = rng.random(len(edges))
    is_bad = (edges["target"].str[1:].astype(int) % 3 == 0) | (amount > 0.8)
    return edges.assign(amount=amount, bad=np.where(is_bad, "yes", "no")).reset_index(drop=True)


@pytest.mark.parametrize("model", ["boosted-trees", "trees", "gine", "flode-schrodinger"])
def test_an_edges_columns_and_its_ends_labels_decide(model):
    settings = {"train.epochs": 25} if model in zoo.list_models() else {}
    assert fit(model, ratings(), **BAD, **settings)["test_mean"] > 0.85


def test_its_own_columns_alone_do_not():
    assert fit("trees-without-edges", ratings(), **BAD)["test_mean"] < 0.8


@pytest.mark.parametrize("model", ["boosted-trees", "gine"])
def test_a_label_reaches_no_prediction_of_its_own_pair(model):
    """Each edge is listed both ways, with the same random label."""
    edges = ratings().query("source < target").reset_index(drop=True)
    edges["bad"] = np.random.default_rng(1).choice(["yes", "no"], len(edges))
    both = pd.concat([edges, edges.rename(columns={"source": "target", "target": "source"})], ignore_index=True)
    result = fit(model, both, **BAD)
    assert result["test_mean"] == fit(model, edges, "once", **BAD)["test_mean"] < 0.7
    before = result.predictor.predict(both)
    pd.testing.assert_frame_equal(before[["source", "target"]], both[["source", "target"]])
    for part in "train", "val", "test":
        row = before.index[before["split"] == part][0]
        changed = both.copy()
        changed.loc[[row, row + len(edges)], "bad"] = "no" if both["bad"][row] == "yes" else "yes"
        changes = result.predictor.predict(changed)["p_yes"] != before["p_yes"]
        assert not changes[row] and not (part == "test" and changes.any())


def test_a_column_that_copies_the_label_is_left_out():
    edges = ratings()
    result = fit("boosted-trees", edges.assign(weight=np.where(edges["bad"] == "yes", 1, 5)), **BAD)
    assert "weight copies the label" in result["warnings"][0]


def test_new_edges_are_predicted_from_the_stored_labels():
    edges = ratings()
    predictor = fit("boosted-trees", edges[:-100], **BAD).predictor
    found = predictor.predict(edges.drop(columns="bad"))
    assert (found["prediction"] == edges["bad"])[-100:].mean() > 0.9
    assert (found["split"][:-100].all(), found["split"][-100:].any()) == (True, False)


@pytest.mark.parametrize("edges", [ratings(400), payments(500)], ids=["plain", "in time"])
def test_a_comparison_regresses_with_intervals(edges):
    edges = edges.assign(cost=100 + 10 * edges["amount"] + (edges["bad"] == "yes")).drop(columns="bad")
    settings = QUICK | {"data.pair_eigenpairs": 0}
    result = zoo.compare(edges, label="cost", models=["boosted-trees", "sage", "ensemble"], trials=1, settings=settings)
    assert (result["test_mean"] < 1, next(iter(result["importance"]))) == (True, "amount")
    assert result.predictor.evaluate(edges)["test"] == pytest.approx(result["test_mean"])
    found = result.predictor.predict(edges, coverage=0.9)
    assert 0.8 < edges["cost"].between(found["lower"], found["upper"])[found["split"] == "test"].mean() < 1
