"""zoo compare as a user meets it."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open

import zoo
from tests.own_files import FILES, read, save, tables
from tests.runs import data_for
from zoo.automl.search import protocol, trials
from zoo.runs.predictors.sources import pretrained_card

SMALL = {"model.hidden": 8, "train.epochs": 6}
FLAGS = [*FILES, "--label=role", *(f"--set={key}={value}" for key, value in SMALL.items())]
MODELS = ["label-propagation", "gcn", "correct-and-smooth", "ensemble"]


def noisy(size=150):
    """With a given test part, and labels that neither the features nor the edges decide alone."""
    nodes, edges = tables(size)
    nodes["age"] += np.random.default_rng(1).normal(0, 15, size).round(2)
    return nodes.assign(split=np.resize(["train"] * 4 + ["test"], size)), edges


def compare(data, out="c", **options):
    return zoo.compare(
        data, **{"label": "role", "models": MODELS, "trials": 1, "settings": SMALL, "out": out} | options
    )


def by_model(table, key):
    return {row["model"]: row[key] for row in table["rows"]}


def test_the_folder_is_a_checkpoint_a_report_and_results(command):
    nodes, edges = noisy()
    save(nodes.replace({"senior": "<b>senior"}), edges)
    table = json.loads(
        command("compare", *FLAGS, f"--models={','.join(MODELS)},trees", "--trials=1", "--out=c", "--json")
    )
    assert set(by_model(table, "status")) == {"constant", "trees", *MODELS}
    finished = [row for row in table["rows"] if row["status"] == "finished"]
    assert by_model(table, "val_mean")[table["chosen"]] == max(row["val_mean"] for row in finished)
    assert by_model(table, "within_noise")["constant"] is False
    for model, score in [*by_model(table, "test_mean").items(), ("", table["test_mean"])]:
        assert json.loads(command("eval", Path("c", model), "--json"))["test"] == pytest.approx(score)

    command("predict", "c", "--coverage=0.9", "--out=p.csv")
    found, tests = read("p.csv"), (nodes["split"] == "test").to_numpy()
    truth = nodes["role"].replace({"senior": "<b>senior"})
    assert (found["prediction"] == truth)[tests].mean() == pytest.approx(table["test_mean"])
    covered = np.array([label in answers.split("|") for label, answers in zip(truth, found["set"], strict=True)])
    assert covered[tests].mean() == pytest.approx(table["coverage"]["covered"])

    page = Path("c/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;senior" in page
    assert not re.search("<b>|<script|src=|href=", page)
    assert re.search(r"label-propagation \(yours\) +1 trial", command("leaderboard", "c", "--dataset=own-data"))
    stored = [path for path in Path("c").rglob("*.*") if path.suffix not in (".json", ".html", ".csv", "")]
    assert stored
    assert all(safe_open(path, "np").keys() for path in stored)


@pytest.mark.parametrize("most_for_folds", [10_000, 0], ids=["folds", "one validation part"])
def test_test_labels_change_neither_the_choice_nor_a_prediction(monkeypatch, most_for_folds):
    monkeypatch.setattr(protocol, "MOST_FOR_FOLDS", most_for_folds)
    nodes, edges = noisy()
    flipped = nodes["role"].map({"senior": "junior", "junior": "senior"})
    other = nodes.assign(role=nodes["role"].where(nodes["split"] != "test", flipped))
    one, two = compare((nodes, edges), "one", trials=2), compare((other, edges), "two", trials=2)
    assert one["folds"] == (5 if most_for_folds else None)
    assert (one["chosen"], by_model(one, "val_mean")) == (two["chosen"], by_model(two, "val_mean"))
    assert one["test_mean"] == pytest.approx(1 - two["test_mean"])
    for model in by_model(one, "model"):
        pd.testing.assert_frame_equal(
            *(zoo.predict(f"{out}/{model}", (nodes, edges), coverage=0.8) for out in ("one", "two"))
        )


def test_a_stopped_comparison_resumes_to_the_same_table(monkeypatch):
    whole, fit, calls = compare(noisy(), "whole"), trials.fit_and_store, []

    def counted(protocol, devices, plan, *more):
        calls.append(plan.settings.model_name)
        if len(calls) == 15:
            raise KeyboardInterrupt
        return fit(protocol, devices, plan, *more)

    monkeypatch.setattr(trials, "fit_and_store", counted)
    with pytest.raises(KeyboardInterrupt):
        compare(noisy())
    with pytest.raises(zoo.ZooError, match="not finished"):
        zoo.predict("c", noisy())
    resumed = compare(noisy())
    assert calls[14:].count("gcn") == len(calls[14:]) < 6
    assert all(by_model(resumed, key) == by_model(whole, key) for key in ("val_mean", "test_mean"))
    with pytest.raises(zoo.ZooError, match="differs in its data"):
        compare(noisy(140))


@pytest.mark.parametrize(("error", "said"), [(MemoryError, "Out of memory"), (TypeError("odd"), "TypeError: odd")])
def test_a_failing_model_is_a_marked_row(error, said):
    @zoo.register_model("broken")
    class Broken(zoo.nn.Linear):
        def __init__(self, options):
            super().__init__(options.hidden, options.hidden)

        def forward(self, graph, states):
            raise error

    table = compare(noisy(), models=["broken", "label-propagation"])
    assert by_model(table, "status") == {"label-propagation": "finished", "constant": "finished", "broken": "failed"}
    assert said in by_model(table, "note")["broken"]


@pytest.mark.parametrize("in_thread", [False, True])
def test_minutes_stop_a_fit_that_would_take_days(in_thread):
    endless = {"train.epochs": 10**8, "train.patience": None}
    options = {"models": ["gcn"], "trials": None, "minutes": 0.1, "settings": SMALL | endless}
    with ThreadPoolExecutor(1) as pool:
        table = pool.submit(compare, noisy(), **options).result() if in_thread else compare(noisy(), **options)
    assert by_model(table, "status") == {"constant": "finished", "gcn": "stopped"}
    assert "no time for gcn" in " ".join(table["warnings"])


def test_a_hopeless_network_stops_early_and_noise_is_named():
    nodes, edges = tables(300)
    chains = pd.DataFrame({"source": nodes["id"][:-2].to_numpy(), "target": nodes["id"][2:].to_numpy()})
    table = compare((nodes[["id", "role"]], chains), models=["label-propagation", "mlp"])
    assert (table["chosen"], by_model(table, "note")["mlp"]) == ("label-propagation", "1 of 5 fits")
    shuffled = nodes.assign(role=np.random.default_rng(0).permutation(nodes["role"]))
    assert "better than a constant" in compare((shuffled, edges), "noise", models=["label-propagation"])["warnings"][-1]


def test_stored_labels_serve_a_grown_graph_and_no_other():
    nodes, edges = noisy()
    compare((nodes, edges), models=["label-propagation"])
    grown = pd.concat([pd.DataFrame([{"id": "new", "age": 1, "city": "Oslo"}]), nodes[::-1]])
    links = pd.concat([edges, pd.DataFrame([{"source": "new", "target": "user 0", "weight": 1}])])
    assert zoo.predict("c", (grown, links))["prediction"][0] == "senior"
    with pytest.raises(zoo.ZooError, match=r"another graph.*c.constant"):
        zoo.predict("c", (nodes.drop(columns="role"), edges.assign(target=edges["target"].to_numpy()[::-1])))


def test_networks_get_the_budget_of_parameters():
    settings = {"train.epochs": 1}
    table = zoo.compare(
        data_for("batch") * 2, models=["gcn", "s2gat"], trials=1, parameters=9000, settings=settings, out="c"
    )
    assert [by_model(table, "parameters")[name] for name in ("gcn", "s2gat")] == pytest.approx([9000] * 2, rel=0.1)


def test_molecules_with_gaps_in_several_targets(monkeypatch):
    monkeypatch.setattr("zoo.automl.baselines.trees.MANY_ROWS", 40)  # the last fit is over it, and the folds under
    rng = np.random.default_rng(0)
    rows = [("C" * n + end, n, end == "O") for n in range(1, 21) for end in ("O", "N", "Cl")]
    frame = pd.DataFrame(rows, columns=["SMILES", "Length", "isAlcohol"]).astype({"Length": float})
    frame = frame.assign(
        Mass=14 * frame["Length"] + rng.normal(size=60), Length=frame["Length"].mask(frame.index % 7 == 0)
    )
    models = ["fingerprint-kernel", "trees", "ensemble"]
    table = compare(frame, label=["Length", "Mass"], models=models, settings={"data.metric": "rmse"})
    assert table["test_mean"] < by_model(table, "test_mean")["constant"] / 4
    found = zoo.predict("c", ["OCCCCCCCC", "C(O)CCCCCCC", "nonsense"], skip_bad=True, coverage=0.8)
    assert found["Mass"][0] == found["Mass"][1] == pytest.approx(112, abs=15)
    assert found["Mass_lower"][0] < found["Mass"][0] < found["Mass_upper"][0]
    assert found["error"][2]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--minutes=1", "--trials=1"], "not both"),
        (["--minutes=0"], "above 0"),
        (["--models=tres"], "Did you mean 'trees'"),
        (["--models=gcn,fingerprint-kernel"], "needs SMILES"),
        (["--models=gcn", "--set=model.k=3"], "model.k"),
        (["--set=hidden=3"], "starts with its group"),
        ([], "there are 16 labels"),
    ],
)
def test_refusals(command, flags, said):
    save(*tables(60 if flags else 20))
    assert said in command("compare", *FLAGS, *flags, "--out=c", code=2)
    assert not Path("c").exists()


def test_a_damaged_model_is_refused():
    compare(noisy(), models=["label-propagation"])
    path = Path("c/label-propagation/model.safetensors")
    path.write_bytes(path.read_bytes()[:-1] + b"\x55")
    with pytest.raises(zoo.ZooError, match="digest"):
        zoo.predict("c", noisy())


def test_a_released_comparison_opens_and_is_left_as_it_is(command):
    released = Path(__file__).parents[1] / "released"
    shutil.unpack_archive(released / "comparison-format1.zip")
    stored = list(Path().glob("*/expected-*.csv"))
    assert len(stored) == 8
    for expected in stored:
        folder, model = expected.parent, expected.stem.removeprefix("expected-")
        command("predict", folder / model, "--coverage=0.8", "--out=p.csv")
        pd.testing.assert_frame_equal(pd.read_csv("p.csv"), pd.read_csv(expected), atol=1e-4)
    before = json.loads(Path("nodes/result.json").read_text())
    assert "an earlier release read them" in command(*shlex.split(before["command"])[1:], "--out=nodes", code=2)
    assert json.loads(Path("nodes/result.json").read_text()) == before


@pytest.mark.slow
def test_the_readmes_minute_ends_in_time_with_a_winner_that_predicts():
    """In a process of its own, and so with forests of the shipped sizes."""
    root = Path(__file__).parents[2]
    shutil.copytree(root / "docs" / "examples", ".", dirs_exist_ok=True)
    line = re.search(r"^zoo (compare .* --minutes 1 .*)", (root / "README.md").read_text(encoding="utf-8"), re.M)[1]
    subprocess.run([sys.executable, "-m", "zoo", *line.split()], check=True)
    folder = Path(line.split()[-1])
    assert json.loads((folder / "comparison.json").read_text())["seconds"] < 75
    predicted = zoo.predict(folder).merge(pd.read_csv("nodes.csv"), on="id").query("split == 'test'")
    assert (predicted["prediction"] == predicted["team"]).mean() > 0.8


@pytest.mark.shipped_sizes
def test_forests_have_their_shipped_sizes_by_default():
    results = [zoo.train(model, noisy(), label="role") for model in ("trees", "boosted-trees")]
    assert [results[0]["settings"]["model"]["trees"], results[1]["settings"]["model"]["rounds"]] == [None, 1000]
    assert all(result["test_mean"] > result["constant_mean"] for result in results)
    small = zoo.train("trees", noisy(), label="role", settings={"model.trees": 40})
    sizes = [sum(array.size for array in result.predictor.arrays.values()) for result in (results[0], small)]
    assert sizes[0] > 3 * sizes[1]


def test_a_checkpoint_is_taken_as_it_is_on_its_split_and_never_scored_on_its_training_rows(monkeypatch):
    card = pretrained_card("dir-gnn.dsbm")
    settings = {f"data.{key}": value for key, value in card["settings"]["data"].items()}
    compare_on = partial(zoo.compare, "dsbm", models=["dir-gnn.dsbm"], trials=2, settings=settings, out="c")
    with pytest.raises(zoo.ZooError, match="fitted on rows that this comparison holds out"):
        compare_on(splits=[card["split"]])  # its few labels are cross-validated
    monkeypatch.setattr(protocol, "MOST_FOR_FOLDS", 0)
    with pytest.raises(zoo.ZooError, match="fitted on rows that this comparison holds out"):
        compare_on(splits=[card["split"] + 1])
    table = compare_on(splits=[card["split"]])
    assert by_model(table, "test_mean")["dir-gnn.dsbm"] == pytest.approx(card["test"], abs=0.002)
    weights = zoo.load("c/dir-gnn.dsbm").model.state_dict()
    assert all(value.equal(weights[name]) for name, value in zoo.load_pretrained("dir-gnn.dsbm").state_dict().items())
