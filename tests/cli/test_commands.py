import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

import zoo
from tests import upstream
from tests.own_files import FILES, save, tables
from zoo.utils.tensors import read_tensors, write_tensors

TINY = ["--dataset=dsbm", "--set=data.cluster_nodes=20", "--epochs=3", "--splits=0"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["zoo", "--help"],
        ["zoo", "leaderboard"],
        ["zoo.run", "--help"],
        ["zoo.run", "--model=s2gcn", "--print-config"],
        *(["zoo", "list", subject] for subject in ("models", "datasets", "recipes", "pretrained")),
    ],
    ids=" ".join,
)
def test_light_commands_import_no_torch(arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", *arguments], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and done.stdout
    assert "typer" in imported
    assert not imported & {"torch", "dgl", "scipy.sparse", "scipy.stats"}


@pytest.mark.slow
def test_a_run_on_tables_imports_nothing_heavy_that_it_does_not_need():
    save(*tables())
    words = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "zoo",
        "run",
        "--model=s2gcn",
        *FILES,
        "--label=role",
        "--epochs=1",
    ]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "torch" in imported and not imported & {"dgl", "rdkit", "sklearn", "lightgbm"}


def test_dgl_and_ogb_import_quietly_and_stay_off_the_network(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("DGLBACKEND", raising=False)
    program = "import sys, zoo, dgl, ogb; assert 'outdated' not in sys.modules and ogb.version.check_outdated is None"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not (tmp_path / ".dgl").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model=s2gnc"], "Did you mean 's2gcn'"),
        (["--model=gcn", "--dataset=Chamelion"], "Did you mean 'chameleon'"),
        (["--model=gcn", "--set=model.hiden=3"], "Did you mean 'model.hidden'"),
        (["--model=gcn", "--set=hidden=3"], "starts with its group"),
        (["--model=gcn", "--set=model.dropout=1.5"], "less than 1"),
        (["--model=gcn", "--set=train.lr"], "KEY=VALUE"),
        (["--model=s2gcn", "--recipe=papr"], "Did you mean 'paper'"),
        (["--model=gcn", "--recipe=missing.toml"], "Cannot read the recipe"),
        (["--model=gcn", "--dataset=cora"], "--data-dir"),
        (["--model=gcn", "--mode=neighbor"], "Use --mode batch"),
        (["--model=gps", "--dataset=ogbn-products", "--mode=neighbor"], "Use --mode full"),
        (["--model=gcn", "--dataset=cora", "--dataset", "citeseer"], "--dataset is given twice"),
        (["--model=gcn", "--device=gpu"], "Choose auto, cpu, cuda"),
        (["--model=gcn", "--device=cuda:99"], "no GPU cuda:99"),
        (["--model=gcn", "--seeds=a"], "whole numbers"),
        (["--model=gcn", *TINY, "--splits=10"], "splits 0 to 9"),
    ],
    ids=str,
)
def test_a_mendable_fault_exits_with_2_and_says_what_to_do(command, arguments, message):
    assert message in command("run", *arguments, code=2)
    assert not Path("runs").exists()


@pytest.mark.parametrize("model", ["s2gcn", "flode-schrodinger"])
@pytest.mark.parametrize("mode", ["full", "neighbor", "partition"])
def test_run_then_eval_then_predict(command, model, mode):
    arguments = [f"--model={model}", *TINY, "--set=model.dropout=0.9", "--set=model.scaling=standard", f"--mode={mode}"]
    result = json.loads(command("run", *arguments, "--seeds=0,1", "--out=run", "--json"))
    assert {"data.cluster_nodes", "model.dropout", "train.epochs"} <= set(result["modified"])
    best = max(result["runs"], key=lambda run: run["val"])
    for name in ("run", f"run/{best['checkpoint']}"):
        report = json.loads(command("eval", name, "--json"))
        assert (report["metric"], report["val"], report["test"]) == ("accuracy", best["val"], best["test"])

    command("predict", "run", "--out=out.csv")
    table, data = pd.read_csv("out.csv"), zoo.load_dataset("dsbm", cluster_nodes=20)
    assert (table["prediction"] == data.y.numpy())[data.splits[0].test].mean() == best["test"]
    assert table["prediction"].tolist() == zoo.load_pretrained("run")(data.graph, data.x).argmax(1).tolist()


def test_the_printed_settings_are_a_recipe_for_the_same_folder(command):
    Path("mine.toml").write_text(command("run", "--model=s2gat", *TINY, "--print-config"), encoding="utf-8")
    assert command("run", "--model=s2gat", *TINY) == command("run", "--model=s2gat", "--recipe=mine.toml")
    assert len(list(Path("runs").iterdir())) == 1


@pytest.mark.parametrize(
    ("name", "rows"), [("layout", {"layout:xla:random:d": 12}), ("tile", {"tile:xla:kernel_7": 5})]
)
def test_tpugraphs_submission(command, tmp_path, name, rows):
    upstream.WRITERS[f"tpugraphs-{name}"](tmp_path)
    command("run", "--model=s2dirgcn", f"--dataset=tpugraphs-{name}", "--epochs=1", "--out=run", "--data-dir", tmp_path)
    command("predict", "run", "--out=submission.csv", "--data-dir", tmp_path)
    table = pd.read_csv("submission.csv")
    assert list(table) == ["ID", "TopConfigs"]
    assert {id_: len(set(map(int, order.split(";")))) for id_, order in table.to_numpy()} == rows


def test_prepare_leaves_the_run_nothing_to_decompose(command, monkeypatch):
    settings = ["--model=s2gcn", "--dataset=dsbm", "--set=data.cluster_nodes=21"]
    assert "105 nodes" in command("prepare", *settings)
    monkeypatch.delattr("zoo.spectral.eigen.decompose")
    assert "test accuracy" in command("run", *settings, "--epochs=1", "--splits=0")


def test_checkpoints_that_cannot_be_opened_are_named_as_what_they_are(command):
    command("run", "--model=gcn", *TINY, "--out=run")
    good = Path("run/split0-seed0/model.safetensors")
    Path("cut.safetensors").write_bytes(good.read_bytes()[:-9])
    save_file({"weight": torch.ones(1)}, "foreign.safetensors")
    weights, record = read_tensors(good, "checkpoint")
    write_tensors(Path("newer.safetensors"), "checkpoint", weights, record | {"format": 99})
    for name, message in [
        ("cut", "cut short"),
        ("foreign", "not a dgl-zoo"),
        ("newer", "Upgrade"),
        ("none", "no file"),
    ]:
        assert message in command("eval", f"{name}.safetensors", code=2)
    assert "does not fit this checkpoint" in command("eval", "run", "--dataset=over-squashing", code=2)


def test_doctor(command):
    assert "A training step of s2gcn works" in command("doctor")
