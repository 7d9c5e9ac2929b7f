"""A comparison says why: what the edges and the columns are worth, and where a regression is unsure."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.own.test_known_labels import communities
from zoo.automl.search.trials import Trials

pytestmark = pytest.mark.slow

MODELS = ["boosted-trees", "trees-without-edges", "ensemble"]


def measurements(size=1500):
    """The label follows one column, and its noise another. The edges are random."""
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": range(size), **{name: rng.random(size) for name in ("<cause>", "unrest", "other")}})
    nodes["Price"] = 10 * nodes["<cause>"] + rng.normal(size=size) * np.where(nodes["unrest"] > 0.5, 2, 0.2)
    return nodes, pd.DataFrame({end: rng.integers(size, size=2 * size) for end in ("source", "target")})


def test_columns_are_ranked_and_intervals_follow_the_noise():
    nodes, edges = measurements()
    table = zoo.compare((nodes, edges), label="Price", models=MODELS, trials=1, out="c")
    first, *others = table["importance"].items()
    assert first[0] == "<cause>"
    assert all(abs(loss) < first[1] / 10 for _, loss in others)
    page = Path("c/report.html").read_text(encoding="utf-8")
    assert "<h1>Predicting Price</h1>" in page
    assert "&lt;cause&gt;" in page
    assert re.search("edges add nothing|It reads no edge", page)

    table.predictor.save("model.safetensors")
    found = zoo.predict("model.safetensors", (nodes, edges), coverage=0.9)
    pd.testing.assert_frame_equal(found, zoo.predict("c", (nodes, edges), coverage=0.9))
    tested = found["split"] == "test"
    is_covered, is_noisy = nodes["Price"].between(found["lower"], found["upper"])[tested], nodes["unrest"][tested] > 0.5
    assert is_covered.mean() == pytest.approx(table["coverage"]["covered"])
    assert is_covered.groupby(is_noisy).mean().between(0.82, 0.98).all()
    calm, noisy = (found["upper"] - found["lower"])[tested].groupby(is_noisy).mean()
    assert noisy > 3 * calm


def test_where_the_edges_decide_the_report_says_so():
    nodes, edges = communities()
    nodes["noise"] = np.random.default_rng(0).random(len(nodes))
    table = zoo.compare((nodes, edges), label="kind", models=MODELS[:2], trials=1, out="c")
    assert table["without_edges"] in ("trees-without-edges", "constant")
    assert next(iter(table["importance"])) == "(the other rows' labels)"
    assert "The edges help beyond the noise" in Path("c/report.html").read_text(encoding="utf-8")


def test_a_bag_of_networks_serves_where_one_network_is_needed():
    data = communities(100)
    settings = {"model.hidden": 8, "train.epochs": 8}
    table = zoo.compare(data, label="kind", models=["gcn"], trials=1, settings=settings, out="c")
    bag = zoo.load("c/gcn")
    assert len(bag.members) == 5
    embedded = bag.predict(data, embeddings=True, settings={"train.mode": "neighbor"})
    pd.testing.assert_frame_equal(
        embedded.drop(columns=embedded.filter(like="embedding_")), bag.predict(data), atol=1e-5
    )
    assert embedded.filter(like="embedding_").shape == (100, 8)
    (row,) = (row for row in table["rows"] if row["model"] == "gcn")
    assert (
        zoo.load_pretrained("c/gcn")
        .head.layers[-1]
        .weight.equal(zoo.load_pretrained(Path("c", row["checkpoint"])).head.layers[-1].weight)
    )


def test_members_whose_folds_know_other_categories_predict_together():
    nodes, edges = measurements(200)
    nodes["shop"] = [f"shop {number}" for number in np.random.default_rng(0).integers(70, size=200)]
    table = zoo.compare((nodes, edges), label="Price", models=MODELS, trials=1, out="c")
    assert len({member.card.signature for member in zoo.load("c/boosted-trees").members}) > 1
    assert zoo.load("c").evaluate((nodes, edges))["test"] == pytest.approx(table["test_mean"])


def test_under_a_time_limit_a_network_is_finished_before_the_next_begins(monkeypatch):
    fitted, advance = [], Trials.advance

    def recording(self, number, *arguments):
        fitted.append((self.name, number))
        return advance(self, number, *arguments)

    monkeypatch.setattr(Trials, "advance", recording)
    monkeypatch.setattr("zoo.automl.search.budgets.MOST_TRIALS", 1)
    monkeypatch.setattr("zoo.automl.search.budgets.HOPELESS_TRIALS", 1)
    settings = {"model.hidden": 8, "train.epochs": 30}
    zoo.compare(communities(100), label="kind", models=["sage", "gcn"], minutes=60, settings=settings, out="c")
    assert [name for name, _ in fitted[6:12]] == ["sage"] * 5 + ["gcn"]
