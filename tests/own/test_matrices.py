"""A matrix of features beside the table of nodes."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import zoo
from tests.own_files import FILES, read, save
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.read import read_problem
from zoo.datasets.problem import encode

TREES = ["run", "--model=trees-without-edges", *FILES, "--label=kind", "--json"]


def documents(size=400, words=600):
    """Each class favours many words a little. The edges say nothing."""
    rng = np.random.default_rng(0)
    kinds = rng.integers(3, size=size)
    counts = rng.poisson(np.where(np.arange(words) % 3 == kinds[:, None], 0.1, 0.01))
    nodes = pd.DataFrame({"id": [f"d{number}" for number in range(size)], "kind": np.array(list("abc"))[kinds]})
    edges = pd.DataFrame({end: rng.choice(nodes["id"], size) for end in ("source", "target")})
    return nodes, edges, sparse.csr_array(counts.astype(np.float32))


def test_words_are_learned_stored_and_needed(command):
    nodes, edges, words = documents()
    save(nodes, edges)
    sparse.save_npz("words.npz", words)
    np.save("words.npy", words.toarray().astype(np.int16))
    result = json.loads(command(*TREES, "--features=words.npz", "--out=run"))
    assert result["test_mean"] > 0.9
    assert json.loads(command(*TREES, "--out=none"))["test_mean"] < 0.5
    assert (
        json.loads(command(*TREES, "--features=words.npy", "--out=dense"))["runs"][0]["val"] == result["runs"][0]["val"]
    )
    command("predict", "run", "--out=p.csv")
    table = read("p.csv")
    assert (table["prediction"] == nodes["kind"])[table["split"] == "test"].mean() == result["test_mean"]
    assert "--features" in command("predict", "run", *FILES, "--out=q.csv", code=2)
    assert "Leave out --features" in command("predict", "none", *FILES, "--features=words.npz", "--out=q.csv", code=2)
    sparse.save_npz("fewer.npz", words[:, :500])
    assert "500 columns" in command("predict", "run", *FILES, "--features=fewer.npz", "--out=q.csv", code=2)


def test_the_order_of_the_rows_changes_nothing():
    nodes, edges, words = documents(150)
    order = np.random.default_rng(0).permutation(150)
    tables = []
    for out, rows in ("a", np.arange(150)), ("b", order):
        data = zoo.Files(nodes.iloc[rows], edges, features=words[rows])
        tables.append(zoo.train("gcn", data, label="kind", epochs=4, out=out).predictor.predict(data).set_index("id"))
    pd.testing.assert_frame_equal(tables[0], tables[1].loc[tables[0].index], atol=1e-5)


def test_a_vast_vocabulary_stays_sparse_and_a_telling_word_keeps_its_column():
    rng = np.random.default_rng(0)
    nodes, edges, _ = documents(2000)
    columns = rng.integers(5_000_000, size=(2000, 10))
    columns[(nodes["kind"] == "a") & (rng.random(2000) < 0.5), 0] = 4_321_000
    words = sparse.csr_array((np.ones(20_000), (np.repeat(np.arange(2000), 10), columns.ravel())), (2000, 5_000_000))
    tracemalloc.start()
    problem = read_problem(zoo.Files(nodes, edges, features=words), CustomOptions(label=("kind",)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8  # dense, it has 4e10 bytes
    assert encode(problem)[0].projections["nodes matrix"].kept.tolist() == [4_321_000]


def test_a_column_that_copies_the_label_or_counts_the_rows_is_left_out():
    nodes, edges, _ = documents(120)
    matrix = np.column_stack([np.random.default_rng(0).normal(size=120), np.arange(120), nodes["kind"] == "a"])
    data = zoo.Files(nodes, edges, features=matrix)
    for options, kept in ({}, [0]), ({"numeric": ("matrix[2]",), "ignore": ("matrix[0]",)}, [2]):
        assert (
            encode(read_problem(data, CustomOptions(label=("kind",), **options)))[0]
            .projections["nodes matrix"]
            .kept.tolist()
            == kept
        )


@pytest.mark.parametrize(
    ("write", "said"),
    [
        (lambda file: np.save(file, np.ones((29, 3))), "29 × 3, and needs a row for each of the 30 rows"),
        (lambda file: np.save(file, np.ones(30)), "needs a row for each"),
        (lambda file: np.save(file, np.where(np.arange(90).reshape(30, 3) == 13, np.nan, 1)), "nan in row 4, column 1"),
        (lambda file: np.save(file, np.full((30, 3), {}, object)), "Cannot read"),
        (lambda file: np.save(file, np.full((30, 3), "word")), "Cannot read"),
        (lambda file: np.savez(file, np.ones((30, 3))), "scipy.sparse.save_npz"),
        (lambda file: file.write(b"1,2,3"), "Cannot read"),
        (lambda file: None, "Cannot read"),
    ],
)
def test_refusals(command, write, said):
    save(*documents(30)[:2])
    with open("matrix.npy", "wb") as file:
        write(file)
    assert said in command(*TREES, "--features=matrix.npy", code=2)
