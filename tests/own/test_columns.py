"""Free text, the columns of edges, and the columns beside a SMILES."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import zoo
from tests.own_files import read_own
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.read import read_problem
from zoo.datasets.problem import encode

RNG = np.random.default_rng(0)
WORDS = np.array(["".join(RNG.choice(list("abcdefghiklmnoprstu"), 6)) for _ in range(200)])
QUICK = {"model.hidden": 16, "train.epochs": 30, "train.lr": 0.03}


def posts(count=300, vocabulary=200):
    rng = np.random.default_rng(1)
    kinds = rng.integers(3, size=count)
    picks = np.where(
        rng.random((count, 12)) < 0.4,
        5 * kinds[:, None] + rng.integers(5, size=(count, 12)),
        rng.integers(vocabulary, size=(count, 12)),
    )
    nodes = pd.DataFrame({"id": range(count), "about": list(map(" ".join, WORDS[picks])), "kind": kinds})
    return nodes, pd.DataFrame({"source": np.arange(count).repeat(3), "target": rng.integers(count, size=3 * count)})


def encoded(data, **options):
    problem = read_problem(data, CustomOptions.parse({"label": "kind", **options}))
    return problem, *encode(problem)


def test_text_is_scikit_learns_tf_idf_of_the_training_rows():
    problem, _, dataset = encoded(posts(vocabulary=60))
    texts = problem.nodes.table.names("about")
    expected = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(texts[dataset.splits[0].train]).transform(texts)
    np.testing.assert_allclose(dataset.node_values, expected.toarray(), atol=1e-3)


@pytest.mark.parametrize("model", ["mlp", "boosted-trees"])
def test_text_decides_and_travels_in_the_checkpoint(model):
    nodes, edges = posts()
    result = zoo.train(model, (nodes, edges), label="kind", settings=QUICK if model == "mlp" else {})
    assert result["test_mean"] > 0.85
    nodes.loc[0, "about"], nodes.loc[1, "about"] = None, "wholly unknown words"
    assert (zoo.predict(result["folder"], (nodes, edges))["prediction"] == nodes["kind"]).mean() > 0.9


@pytest.mark.parametrize(
    ("cell", "is_text"),
    [
        (lambda i: "|".join(WORDS[[i % 50, i % 47, i % 31]]), True),
        (lambda i: f"The {WORDS[i % 40]} was {WORDS[i % 33]}, sadly.", True),
        (lambda i: "".join(chr(0x4E00 + i * step % 41) for step in (1, 3, 5, 7)) + chr(0x4F00 + i % 13), True),
        (lambda i: ["New York City", "Rio de Janeiro", "Los Angeles"][i % 3], False),
        (lambda i: f"Customer {i}", False),
        (lambda i: f"ORD-EU-{i:05}", False),
        (lambda i: f"{WORDS[i % 200]}.{WORDS[i % 7]}@example.org", False),
        (lambda i: f"https://example.org/shop/{WORDS[i % 200]}/{i}", False),
    ],
)
def test_text_is_told_from_categories_and_ids(cell, is_text):
    nodes, edges = posts()
    data = nodes.assign(about=list(map(cell, range(300)))), edges
    assert any(column.words for column in encoded(data)[1].nodes) == is_text
    assert not any(column.words for column in encoded(data, categorical="about")[1].nodes)
    assert encoded(data, text="about")[1].nodes[0].words


def test_text_that_names_the_class_is_left_out():
    nodes, edges = posts()
    nodes["kind"] = np.array(["cats", "dogs", "fish"])[nodes["kind"]]
    _, encoder, dataset = encoded((nodes.assign(about=nodes["about"] + " " + nodes["kind"]), edges))
    assert not encoder.nodes and "about copies the label" in dataset.warnings[0]


@pytest.mark.parametrize("model", ["boosted-trees", "trees", "gcn", "flode-heat", "mlp", "trees-without-edges"])
def test_the_columns_of_edges_reach_every_model_that_reads_edges(model):
    nodes, edges = posts()
    edges["amount"] = 3 * nodes["kind"].to_numpy()[edges["source"]] + np.random.default_rng(0).normal(size=900)
    data = nodes.drop(columns="about").assign(x=np.sin(nodes["id"])), edges
    score = zoo.train(model, data, label="kind", settings=QUICK if model in zoo.list_models() else {})["test_mean"]
    assert score < 0.55 if model in ("mlp", "trees-without-edges") else score > 0.85


def test_text_on_edges_is_read():
    nodes, edges = posts()
    edges["note"] = nodes["about"].to_numpy()[edges["source"]]
    settings = {"data.text": "note", "data.directed": True}
    assert (
        zoo.train("boosted-trees", (nodes[["id", "kind"]], edges), label="kind", settings=settings)["test_mean"] > 0.8
    )


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("end", ["source", "target"])
def test_a_column_of_the_edges_that_copies_an_ends_label_is_left_out(end, directed):
    nodes, edges = posts()
    edges["theirs"] = np.array(["x", "y", "z"])[nodes["kind"].to_numpy()[edges[end]]]
    _, encoder, dataset = encoded((nodes, edges), directed=directed)
    assert not encoder.edges and "theirs copies the label" in dataset.warnings[0]


@pytest.mark.parametrize("model", ["gcn", "trees", "boosted-trees", "fingerprint-kernel"])
def test_named_columns_beside_a_smiles_are_features(model):
    rows = [
        ("C" * size + end, kelvin, solvent)
        for size in range(1, 9)
        for end in "NOF"
        for kelvin in (280, 300, 320)
        for solvent in "ab"
    ]
    table = pd.DataFrame(rows, columns=["smiles", "kelvin", "solvent"])
    table["y"] = table["kelvin"] / 20 + (table["solvent"] == "a") + 0.01 * np.sin(table.index)
    settings = {
        "data.numeric": "kelvin",
        "data.categorical": "solvent",
        **(QUICK | {"train.epochs": 10} if model == "gcn" else {}),
    }
    result = zoo.train(model, table, label="y", settings=settings)
    assert result["test_mean"] < 0.4 * result["constant_mean"] and not result["warnings"]
    assert (result.predictor.predict(table.drop(columns="y"))["prediction"] - table["y"]).abs().mean() < 0.3
    with pytest.raises(zoo.ZooError, match="needs a column named solvent"):
        result.predictor.predict(table.drop(columns="solvent"))


@pytest.mark.parametrize("has_types", [False, True])
def test_a_row_of_totals_is_refused_and_a_node_of_that_name_is_not(has_types):
    def read_with(last):
        nodes = pd.DataFrame({"id": [*"abcdefghijk", "Total"], "price": [*[2.5, 1.0] * 5, 7.0, last], "y": [*"uv" * 6]})
        edges = pd.DataFrame({"source": [*"abc"], "target": [*"bcd"]})
        data = ({"item": nodes}, {("item", "item"): edges}) if has_types else (nodes, edges)
        return read_own(data, CustomOptions(label=("y",)))

    assert read_with(3.0).graphs.num_nodes == 12
    with pytest.raises(zoo.ZooError, match="price: this is the sum of the column"):
        read_with(24.5)
