"""A score means what it says, and what would make it mislead is said."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import r2_score

import zoo
from tests.graphs import graph_of, path
from tests.own_files import FILES, as_read_by, load, read, run, save, tables
from tests.runs import labelled_graph

RNG = np.random.default_rng(1)
NOISE, SIGNAL = RNG.normal(size=(2, 60))
PARTS = ["train"] * 40 + ["val"] * 10 + ["test"] * 10


def save_with(**columns):
    nodes, edges = tables()
    save(nodes.assign(**columns), edges)
    return nodes.assign(**columns)


def test_a_clean_file_gets_no_warning_and_the_constants_score(command):
    save_with()
    result = run(command)
    assert (result["warnings"], result["constant_mean"], "Warning" in command.notes) == ([], 0.5, False)
    assert "a constant answer has 0.5000" in command("eval", "run")


@pytest.mark.parametrize("metric", ["mae", "r2"])
def test_several_targets_are_scored_one_by_one_and_weigh_alike(command, metric):
    nodes = save_with(x=SIGNAL, large=1e6 * NOISE + 5e6, small=1e-3 * (SIGNAL + 0.1 * NOISE[::-1]), split=PARTS)
    result = run(command, "--label=small", "--epochs=80", f"--set=data.metric={metric}", model="mlp", label="large")
    truth, found = (table[["large", "small"]][50:] for table in (nodes, zoo.predict("run")))
    each = (
        r2_score(truth, found, multioutput="raw_values") if metric == "r2" else np.abs(truth - found).mean().to_numpy()
    )
    scores = result["runs"][0]["scores"]["test"]
    assert [scores[name] for name in (metric, f"{metric}/large", f"{metric}/small")] == pytest.approx(
        [each.mean(), *each], rel=1e-3
    )
    assert r2_score(truth["small"], found["small"]) > 0.6
    assert json.loads(command("eval", "run", "--label=small", "--label=large", "--json"))["test"] == result["test_mean"]
    assert "matched by name" in command("eval", "run", "--label=small", "--label=age", code=2)


def test_classes_are_matched_as_the_training_run_read_them(command):
    save_with(role=["1.0", "none", "low", "low"] * 15)
    run(command)
    save_with(role=["1", "none", "1.0", "NA"] * 15)
    command("eval", "run", *FILES)
    assert as_read_by("run", labelled=True).y[:4].tolist() == [0, 2, 0, -1]


def test_a_model_that_learns_nothing_is_said_to(command):
    save_with(
        role=["rare"] * 4 + ["usual"] * 56, age=1.0, city="Oslo", split=["train"] * 2 + ["val", "test"] + PARTS[4:]
    )
    result = run(command, "--set=data.metric=accuracy", model="mlp")
    assert result["test_mean"] == result["constant_mean"] == 10 / 11
    assert [text[:24] for text in result["warnings"]] == ["Rare classes, among 38 t", "The model is no better t"]


@pytest.mark.parametrize(
    ("rows", "metric", "message"),
    [
        (slice(50, 60), "roc-auc", "test part has only one class, junior, so it has no ROC AUC"),
        (slice(40, 50), "roc-auc", "and the loss picks the epoch"),
        (slice(40, 50), "accuracy", "validation part has only one class"),
    ],
)
def test_a_part_with_one_class_is_named(rows, metric, message):
    roles = tables()[0]["role"].to_numpy(object, copy=True)
    roles[rows] = "junior"
    save_with(role=roles, split=PARTS)
    assert message in load(metric=metric).warnings[0]


def test_one_class_to_train_on_never_gives_a_score():
    save_with(role=["a"] * 40 + ["a", "b"] * 10, split=PARTS)
    with pytest.raises(zoo.ZooError, match="training part has only one class"):
        load()
    graph = labelled_graph()
    graph.ndata["label"] = graph.ndata["label"] - 1
    with pytest.raises(zoo.ZooError, match="training part has only one class"):
        zoo.train("gcn", graph)


def test_minus_one_and_one_are_two_classes():
    graph = labelled_graph()
    graph.ndata["label"] = 2 * graph.ndata["label"] - 1
    zoo.train("mlp", graph, epochs=40, out="run")
    assert (zoo.predict("run", graph)["prediction"].astype(int) == graph.ndata["label"].numpy()).mean() > 0.8


@pytest.mark.parametrize("route", ["files", "dgl"])
@pytest.mark.parametrize("mode", ["full", "neighbor"])
def test_a_large_offset_changes_nothing(route, mode):
    def predictions(offset):
        times, labels = offset + 20 * SIGNAL.round(1), offset + 20 * (SIGNAL + 0.1 * NOISE)
        save_with(age=times, role=labels)
        data, label, settings = zoo.Files("nodes.csv", "edges.csv"), "role", {"data.numeric": "age"}
        if route == "dgl":
            data, label, settings = path(60), None, {}
            data.ndata.update({"feat": torch.tensor(times), "label": torch.tensor(labels)})
        result = zoo.train("mlp", data, label=label, epochs=30, mode=mode, settings=settings)
        return result["test_mean"], zoo.predict(result["folder"], data)["prediction"] - offset

    (near, plain), (far, shifted) = predictions(0), predictions(1.7e9)
    assert far == pytest.approx(near, rel=0.02)
    assert near < 8
    np.testing.assert_allclose(shifted, plain, atol=0.2)


def test_fine_tuning_refits_the_labels_scale(command):
    save_with(age=SIGNAL, role=SIGNAL + 0.1 * NOISE)
    first = run(command, "--epochs=40", model="mlp", out="first")
    save_with(age=SIGNAL, role=1000 * (SIGNAL + 0.1 * NOISE) + 5000)
    second = run(command, "--init-from=first", "--epochs=1", "--set=train.lr=1e-9", model="mlp")
    assert second["test_mean"] == pytest.approx(1000 * first["test_mean"], rel=1e-3)


def test_small_components_leave_the_large_ones_predictions_alone(capsys):
    def with_pairs(count):
        graph = graph_of([*((i, i + 1) for i in range(119)), *((120 + 2 * i, 121 + 2 * i) for i in range(count))])
        ids = torch.arange(graph.num_nodes())
        graph.ndata.update({"feat": (ids == 0).float(), "label": torch.where(ids < 120, ids // 60, -1)})
        return graph

    for name, settings in ("new", {}), ("old", {"model.smallest_component": 0}):
        zoo.train("s2gcn", with_pairs(28), epochs=20, settings=settings | {"data.directed": True}, out=name)
        before, after = (zoo.predict(name, with_pairs(count))["p_1"][:120] for count in (28, 31))
        assert (
            (np.abs(before - after).max() < 1e-6)
            == (name == "new")
            != ("tell components apart" in capsys.readouterr().err)
        )


@pytest.mark.parametrize("fault", ["float64", "bfloat16", "unused field", "int32 ids", "no edges", "wider", "no field"])
def test_graphs_need_agree_only_in_what_is_read(fault):
    graphs = [path(3) for _ in range(20)]
    graphs[7] = {"int32 ids": path(3).int(), "no edges": graph_of([], 3)}.get(fault, graphs[7])
    for graph in graphs:
        graph.ndata["feat"] = torch.randn(3, 4)
        graph.edata.update({"feat": torch.ones(4)} if graph.num_edges() else {})
    if fault in ("float64", "bfloat16", "wider"):
        graphs[7].ndata["feat"] = torch.randn(3, 5) if fault == "wider" else torch.randn(3, 4).to(getattr(torch, fault))
    graphs[7].ndata["position"] = graphs[7].ndata.pop("feat") if fault == "no field" else torch.zeros(3)
    pairs = [(graph, index % 2) for index, graph in enumerate(graphs)]
    if fault in ("wider", "no field"):
        with pytest.raises(zoo.ZooError, match=r"Graph 7.*(width 5, and the others have 4|has no)"):
            zoo.train("gcn", pairs)
    else:
        assert len(zoo.predict(zoo.train("gatedgcn", pairs, epochs=1)["folder"], pairs)) == 20


def test_a_folder_never_reports_another_runs_score(command):
    save_with()
    arguments = ["run", "--model=mlp", *FILES, "--label=age", "--out=run"]
    run(command, "--seeds=0,1")
    Path("run/split0-seed0/model.safetensors").unlink()
    assert zoo.load_pretrained("run").signature.out_dim == 2
    run(command, "--seeds=0,1")
    assert "has lost its weights" in command.notes and Path("run/split0-seed0/model.safetensors").exists()
    run(command, "--set=model.layers=1", out="other")
    Path("other/split0-seed0/run.json").replace("run/split0-seed0/run.json")
    assert "record of another run" in command(
        "run", "--model=gcn", *FILES, "--label=role", "--set=model.hidden=8", "--epochs=15", "--out=run", code=2
    )
    for weights in Path("run").rglob("*.safetensors"):
        weights.unlink()
    assert "holds another experiment" in command(*arguments, code=2)
    Path("run/settings.json").unlink()
    assert "unknown experiment" in command(*arguments, code=2)


def test_a_failure_is_never_replayed(command):
    save_with()
    arguments = ["run", "--model=gcn", *FILES, "--label=role", "--epochs=3", "--out=run"]
    command(*arguments, "--set=train.lr=1e30", code=1)
    assert "failed before, and trains again" in command(*arguments, "--set=train.lr=1e30", code=1)
    assert "holds another experiment" in command(*arguments, code=2)
    assert len(read("run/split.csv")) == 60


@pytest.mark.parametrize("column", ["town", "role"])
@pytest.mark.parametrize("other", ["MALMÖ", "Malmo\u0308", "\uff2dalmö"], ids=["case", "decomposed", "full-width"])
def test_one_value_in_two_spellings_is_named(command, column, other):
    save_with(**{column: [other] * 15 + [*RNG.choice(["Malmö", "Lima"], 45)]})
    if column == "role" and unicodedata.normalize("NFC", other) == "Malmö":  # the very same letters
        assert load().task.names == ("Lima", "Malmö")
        return
    if column == "role":
        warning = command("run", "--model=gcn", *FILES, "--label=role", code=2)
        assert load(categorical="role").task.out_dim == 3
    else:
        (warning,) = [text for text in run(command)["warnings"] if "of its own" in text]
    assert (f"column {column}" in warning, other in warning, "Lima" in warning) == (True, True, False)


def test_edges_that_tell_nothing_do_not_hurt_the_boosted_trees():
    rng = np.random.default_rng(0)
    mass = rng.normal(size=600)
    nodes = pd.DataFrame({"id": range(600), "mass": mass, "force": 3 * mass + 0.1 * rng.normal(size=600)})
    data = nodes, pd.DataFrame(rng.integers(600, size=(1200, 2)), columns=["source", "target"])
    assert zoo.train("boosted-trees", data, label="force")["test_mean"] < 0.25  # the noise alone gives 0.08
