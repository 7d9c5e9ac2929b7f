import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zoo
from tests import upstream

DSBM = ["--dataset=dsbm", "--set=data.cluster_nodes=20"]


@pytest.mark.parametrize(
    "name", ["roman-empire", "questions", "peptides-func", "peptides-struct", "pcqm4mv2", "coco-sp"]
)
def test_our_own_predictions_get_the_runs_score(command, tmp_path, name):
    upstream.WRITERS[name](tmp_path)
    (run,) = zoo.train("gcn", name, epochs=1, splits=[0], out="run", data_dir=tmp_path)["runs"]
    command("predict", "run", "--out=out.csv", "--data-dir", tmp_path)
    report = json.loads(command("eval", "--predictions=out.csv", f"--dataset={name}", "--json", "--data-dir", tmp_path))
    assert (report["val"], report["test"]) == pytest.approx((run["val"], run["test"]), abs=1e-6)


def lines():
    """Right on the first two of the five clusters."""
    return ["id,prediction,p_0", *(f"{node},{min(node // 20, 1)}.0,0.25" for node in range(100))]


def expected(split):
    data = zoo.load_dataset("dsbm", cluster_nodes=20)
    return (data.splits[split].test < 40).mean()


SAVED = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "case and margins": lambda text: text.upper().replace(",", " , "),
    "title and empty rows": lambda text: "My model, run 3\n\n" + text.replace("\n7,", "\n,,\n\n7,"),
    "quotes and a spare column": lambda text: "\n".join('"' + line.replace(",", '","') + '",' for line in text.split()),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_users_save_it(command, way):
    Path("mine.csv").write_bytes(SAVED[way]("\n".join(lines())).encode())
    assert json.loads(command("eval", "--predictions=mine.csv", *DSBM, "--json"))["test"] == expected(0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [*rows, "7,1,0"], "line 102, column id: '7' is there twice"),
        (lambda rows: [*rows, "100,1,0"], "line 102, column id: '100' is not one of 0 to 99"),
        (lambda rows: [*rows[:3], "2,,0", *rows[4:]], "line 4, column prediction: '' is not a finite number"),
        (lambda rows: [*rows[:3], "2,0.5,0", *rows[4:]], "line 4, column prediction: '0.5' is not one of 0 to 4"),
        (lambda rows: [*rows[:3], "2,0,0,25", *rows[4:]], "line 4: it has more cells"),
        (lambda rows: rows[:50], "lacks"),
        (lambda rows: rows[:1], "no rows below its header"),
        (lambda rows: rows[1:], "no header"),
        (lambda rows: ["id,label,p_0", *rows[1:]], "needs a column named prediction"),
        (lambda rows: ["id,prediction,Prediction", *rows[1:]], "two columns are named prediction"),
    ],
)
def test_a_fault_is_named(command, change, message):
    Path("mine.csv").write_text("\n".join(change(lines())), encoding="latin-1")
    assert message in command("eval", "--predictions=mine.csv", *DSBM, code=2)


def test_splits_join_one_row_of_the_leaderboard(command):
    Path("mine.csv").write_text("\n".join(lines()))
    for split in (1, 0, 1):
        command("eval", "--predictions=mine.csv", *DSBM, f"--split={split}", "--out=runs/mine")
    boards = json.loads(command("leaderboard", "runs", "--dataset=dsbm", "--format=json"))["boards"]
    (row,) = (row for board in boards for row in board["rows"] if row["yours"])
    assert (row["model"], row["runs"], row["mean"]) == ("mine", 2, pytest.approx((expected(0) + expected(1)) / 2))
    assert "mine (yours)" in command("leaderboard", "runs")


CLASSES = np.minimum(np.arange(100) // 20, 1)
ARRAYS = {
    "classes": lambda test: {"y": CLASSES},
    "logits": lambda test: {"y": 3 * np.eye(5)[CLASSES] - 7},
    "the test part alone": lambda test: {"y": CLASSES[test]},
    "named rows": lambda test: {"id": np.arange(100)[::-1], "y": CLASSES[::-1]},
}


@pytest.mark.parametrize("way", ARRAYS)
def test_arrays_score_as_the_table_does(command, way):
    arrays = ARRAYS[way](zoo.load_dataset("dsbm", cluster_nodes=20).splits[0].test)
    np.savez("mine.npz", **arrays)
    np.save("mine.npy", arrays["y"])
    for file in ["mine.npz"] + ["mine.npy"] * ("id" not in arrays):
        assert json.loads(command("eval", f"--predictions={file}", *DSBM, "--json"))["test"] == expected(0)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": CLASSES[:99]}, "has 99 rows"),
        ({"y": CLASSES, "z": CLASSES}, "holds 2 arrays"),
        ({"y": np.full(100, np.nan)}, "finite numbers"),
        ({"y": np.zeros((100, 4))}, "has 4 columns. Give 5"),
        ({"y": CLASSES + 0.5}, "has 1 column. Give 5"),
        ({"y": CLASSES, "id": np.zeros(100, int)}, "each row once"),
        ({"y": CLASSES.astype(object)}, "Cannot read"),
    ],
)
def test_a_fault_of_an_array_is_named(command, arrays, message):
    np.savez("mine.npz", **arrays)
    assert message in command("eval", "--predictions=mine.npz", *DSBM, code=2)


def test_probabilities_alone_give_the_class(command):
    table = pd.DataFrame(0.1 + 0.5 * np.eye(5)[CLASSES]).add_prefix("p_")
    table.to_csv("mine.csv", index_label="id")
    assert json.loads(command("eval", "--predictions=mine.csv", *DSBM, "--json"))["test"] == expected(0)


def test_a_second_seed_joins_the_first_and_never_replaces_it(command):
    np.save("first.npy", CLASSES)
    np.save("second.npy", np.arange(100) // 20)
    command("eval", "--predictions=first.npy", *DSBM, "--out=mine")
    assert "another --seed" in command("eval", "--predictions=second.npy", *DSBM, "--out=mine", code=2)
    command("eval", "--predictions=second.npy", *DSBM, "--out=mine", "--seed=1")
    runs = json.loads(Path("mine/result.json").read_text())["runs"]
    assert [(run["seed"], run["test"]) for run in runs] == [(0, expected(0)), (1, 1)]


def test_a_trained_result_is_never_overwritten(command):
    Path("mine.csv").write_text("\n".join(lines()))
    command("run", "--model=gcn", *DSBM, "--epochs=1", "--splits=0", "--out=gcn")
    assert "Choose another --out" in command("eval", "--predictions=mine.csv", *DSBM, "--out=gcn", code=2)
