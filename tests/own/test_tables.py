import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from tests.own_files import FILES, load, read, run, save, tables
from zoo.datasets.tasks.classification import Classification


def test_a_run_opens_with_what_it_understood_and_learns(command):
    nodes, edges = tables()
    nodes.loc[60] = "alone", np.nan, "Oslo", ""
    edges = edges.drop_duplicates(["source", "target"])
    save(nodes, pd.concat([edges, edges[:3]]))
    assert run(command, "--epochs=60", model="s2gcn")["test_mean"] == 1
    for text in (
        "1 numeric: age; 1 categorical: city (3 values)",
        "missing numbers become the mean in age (1)",
        "3 rows repeat an edge",
        "the edges are undirected",
        "60 nodes are labelled and 1 are not",
        "junior 50.0%, senior 50.0%",
        "Homophily",
        "isolated nodes",
    ):
        assert text in command.notes
    split = read("run/split.csv").merge(nodes)
    assert Counter(split["split"][split["role"] == "junior"]) == {"train": 18, "val": 6, "test": 6}


@pytest.mark.slow
def test_chameleon_from_csv_scores_as_the_built_in_set(command, real_data, monkeypatch):
    monkeypatch.setattr("zoo.datasets.custom.read.in_canonical_order", lambda problem: problem)
    folder = real_data("heterophilous-graphs/chameleon_filtered.npz")
    data = zoo.load_dataset("chameleon-filtered", data_dir=folder)
    ids, classes = np.array([f"page-{row}" for row in range(len(data.y))]), np.array(list("abcde"))
    parts = np.full(len(ids), "", object)
    for name, rows in data.splits[0]._asdict().items():
        parts[rows] = name
    nodes = (
        pd.DataFrame(data.x.numpy().astype(int)).add_prefix("word").assign(id=ids, role=classes[data.y], split=parts)
    )
    save(nodes, pd.DataFrame({"source": ids[data.graph.edges()[0]], "target": ids[data.graph.edges()[1]]}))
    built_in = ["--model=s2gcn", "--dataset=chameleon-filtered", "--splits=0", "--epochs=15", "--set=model.hidden=8"]
    Path("same.toml").write_text(command("run", *built_in, "--print-config"))
    (expected,) = json.loads(command("run", *built_in, "--data-dir", folder, "--json"))["runs"]
    (found,) = run(command, "--recipe=same.toml", "--directed", model="s2gcn")["runs"]
    assert (found["best_epoch"], found["scores"]["test"]) == (expected["best_epoch"], expected["scores"]["test"])
    command("predict", "run", "--out=out.csv")
    joined = read("out.csv").merge(nodes[["id", "role", "split"]]).query("split == 'test'")
    assert (joined["prediction"] == joined["role"]).mean() == expected["test"]


SAVED = {
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "capitals": lambda text: text.partition("\n")[0].upper() + "\n" + text.partition("\n")[2],
    "empty rows": lambda text: text.replace("\n", "\n\n,,\n", 3),
    "title": lambda text: "Export of ids, with source and target\n\n" + text,
    "spaces": lambda text: text.replace(",", " , "),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
}


@pytest.mark.parametrize("change", SAVED)
def test_a_file_as_users_save_it(change):
    save(*tables())
    clean = load().digest()
    for path in map(Path, ("nodes.csv", "edges.csv")):
        path.write_bytes(SAVED[change](path.read_text(encoding="utf-8")).encode())
    assert load().digest() == clean


@pytest.mark.parametrize(
    ("file", "row", "message"),
    [
        ("edges", "user 1,nobody,1", "edges.csv, line 122, column target: 'nobody' is no id in nodes.csv"),
        ("edges", "user 1,user 2,-1", "edges.csv, line 122, column weight: '-1' is a negative weight"),
        ("edges", "user 1,user 2,", "edges.csv, line 122, column weight: '' is not a finite number"),
        ("nodes", "user 3,40,Oslo,junior", "nodes.csv, line 62, column id: 'user 3' is there twice"),
        ("nodes", ",40,Oslo,junior", "nodes.csv, line 62, column id: '' is empty"),
        ("nodes", "new,forty,Oslo,junior", "nodes.csv, line 62, column age: 'forty' is not a finite number"),
        ("nodes", "new,inf,Oslo,junior", "nodes.csv, line 62, column age: 'inf' is not a finite number"),
        ("nodes", "new,40,5,Oslo,junior", "nodes.csv, line 62: it has more cells than the header"),
        ("nodes", 'new,40,"Oslo,junior', "nodes.csv, line 62: a quotation mark opens"),
    ],
)
def test_a_fault_is_named_by_file_line_and_column(command, file, row, message):
    save(*tables())
    with open(f"{file}.csv", "a") as table:
        table.write(row + "\n")
    assert message in command("run", "--model=gcn", *FILES, "--label=role", code=2)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (FILES, "--label COLUMN"),
        ([*FILES, "--label=rol"], "needs a column named rol; it has id, age, city, role"),
        ([*FILES, "--label=id"], "cannot be learned as classes"),
        ([*FILES, "--label=role", "--column=source=from"], "no header with a column named from"),
        ([*FILES, "--label=role", "--column=ignor=age"], "Did you mean 'ignore'"),
        ([*FILES, "--label=role", "--dataset=dsbm"], "not both"),
        (["--nodes=nodes.csv", "--label=role"], "together"),
        (["--label=role"], "for your own files"),
        (["--dataset=own-data"], "Give your own data"),
    ],
)
def test_wrong_flags_say_what_to_do(command, arguments, message):
    save(*tables())
    assert message in command("run", "--model=gcn", *arguments, code=2)


def test_ids_are_text():
    ids = ["7", "007", "NA", "a"]
    save(pd.DataFrame({"id": ids, "role": list("xyxy")}), pd.DataFrame({"source": ["7"], "target": ["007"]}))
    data = load()
    assert (list(data.ids()["id"]), torch.cat(data.graph.edges()).tolist()) == (ids, [0, 1])


def test_only_training_rows_shape_the_features(command):
    nodes, edges = tables()
    nodes["split"] = ["train"] * 40 + ["val", "TEST"] * 10
    nodes.loc[40:, ["age", "city"]] = 1000, "Rome"
    save(nodes, edges)
    run(command)
    model = zoo.load_pretrained("run")
    assert model.encoder.features.scaler.shift.item() == pytest.approx(nodes["age"][:40].median())
    assert model.signature.categories == (4,)


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (np.arange(60) % 3, {}, "accuracy"),
        (np.arange(60) % 3, {"task": "regression"}, "mae"),
        (np.arange(60), {}, "mae"),
        (np.arange(60) % 2 + 0.5, {}, "mae"),
        (np.arange(60) % 2, {"metric": "roc-auc"}, "roc-auc"),
        (np.arange(60) % 2, {"label": ["role", "other"]}, "ap"),
    ],
)
def test_the_task_is_inferred_or_given(values, options, expected):
    nodes, edges = tables()
    save(nodes.assign(role=values, other=np.arange(60) % 3 // 2), edges)
    assert load(**options).metric == expected


def test_regression_works_in_the_labels_own_units(command):
    nodes, edges = tables()
    save(nodes.assign(role=nodes["age"] * 10_000), edges)
    assert (
        run(command, "--epochs=100", "--column=numeric=age")["test_mean"] < 30_000
    )  # the mean would be off by 125,000


@pytest.mark.parametrize("level", ["node", "graph"])
def test_many_graphs_with_ids_that_count_within_each(command, level):
    rows = [(f"g{g}", n, g % 2 + n / 10, (g if level == "graph" else n) % 2) for n in range(4) for g in range(20)]
    edges = [(f"g{g}", n, n + 1) for g in range(20) for n in range(3)]
    save(
        pd.DataFrame(rows, columns=["graph", "id", "x", "role"]),
        pd.DataFrame(edges, columns=["graph", "source", "target"]),
    )
    assert run(command, model="s2gcn")["runs"][0]["status"] == "finished"
    table = zoo.predict("run")
    assert (len(table), "graph" in table) == ((20, False) if level == "graph" else (80, True))


def test_the_seeded_split_ignores_the_order_of_rows():
    nodes, edges = tables()
    save(nodes, edges)
    first = load()
    save(nodes[::-1], edges)
    second = load()
    assert set(first.ids()["id"][first.splits[0].test]) == set(second.ids()["id"][second.splits[0].test])
    assert set(load(seed=1).splits[0].test) != set(second.splits[0].test)


TEXT = st.text(st.sampled_from('a7 0,;"=<é\t'), min_size=1, max_size=4).filter(lambda text: text == text.strip())


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.data(), st.lists(TEXT, min_size=4, max_size=8, unique=True), st.sampled_from(",;\t"))
def test_any_small_graph_is_read_as_written(data, ids, separator):
    pairs = data.draw(st.lists(st.tuples(*[st.integers(0, len(ids) - 1)] * 2), min_size=1, max_size=12))
    nodes = pd.DataFrame({"id": ids, "x": np.arange(len(ids)) / 4, "role": ["u", "v"] * 2 + [""] * (len(ids) - 4)})
    save(nodes, pd.DataFrame(np.array(ids)[pairs], columns=["source", "target"]), sep=separator)
    found = load()
    assert isinstance(found.task, Classification) and list(found.ids()["id"]) == ids
    assert sorted(map(tuple, torch.stack(found.graph.edges(), 1).tolist())) == sorted(pairs)
    assert (found.x[:, 0].tolist(), found.y.tolist()) == (list(nodes["x"]), [0, 1] * 2 + [-1] * (len(ids) - 4))
