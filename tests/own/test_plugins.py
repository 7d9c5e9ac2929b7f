import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import zoo

PLUGIN = '''
from __future__ import annotations

from typing import Literal

import zoo
import dgl
import torch


class Settings(zoo.ModelOptions):
    aggregator: Literal["mean", "pool"] = "mean"


@zoo.register_model("mine", Settings)
class Mine(torch.nn.Module):
    """One SAGE layer"""

    def __init__(self, options):
        super().__init__()
        self.layer = dgl.nn.SAGEConv(options.hidden, options.hidden, options.aggregator)

    def forward(self, graph, states):
        return self.layer(graph, states)


@zoo.register_spatial("gin")
def gin(in_dim, out_dim):
    return dgl.nn.GINConv(torch.nn.Linear(in_dim, out_dim))


class Ring(zoo.DataOptions):
    size: int = 30


@zoo.register_dataset("ring", Ring, metric="macro-f1")
def ring(options):
    nodes = torch.arange(options.size)
    graph = dgl.graph((nodes, nodes.roll(1)))
    graph.ndata.update({"feat": torch.eye(3)[nodes % 3], "label": nodes % 3})
    return graph
'''


@pytest.mark.parametrize(
    "arguments",
    [
        "--model=mine --set=model.aggregator=pool --dataset=dsbm --set=data.cluster_nodes=20 --splits=0",
        "--model=s2gcn --set=model.spatial=gin --dataset=dsbm --set=data.cluster_nodes=20 --splits=0",
        "--model=gcn --dataset=ring --set=data.size=24",
    ],
)
def test_from_a_file_to_a_checkpoint_and_the_leaderboard(command, forget_plugins, arguments):
    Path("mine.py").write_text(PLUGIN)
    common = ["--json", "--device=cpu"]
    result = json.loads(command("run", *arguments.split(), "--plugin=mine.py", "--epochs=3", "--out=run", *common))
    forget_plugins()
    assert "pass --plugin" in command("eval", "run", code=2)
    assert json.loads(command("eval", "run", "--plugin=mine.py", *common))["test"] == result["test_mean"]
    forget_plugins()
    boards = json.loads(command("leaderboard", "run", "--format=json"))["boards"]
    (row,) = (row for board in boards for row in board["rows"] if row["yours"])
    again = json.loads(command(*shlex.split(row["command"])[1:], *common))
    assert (row["mean"], again["settings"]) == (result["test_mean"], result["settings"])


def test_a_plugins_settings_are_checked(command):
    Path("mine.py").write_text(PLUGIN)
    assert "'mean' or 'pool'" in command(
        "run", "--model=mine", "--plugin=mine.py", "--set=model.aggregator=max", code=2
    )
    zoo.check_model("mine")


def test_an_entry_point_needs_no_flag_and_a_broken_one_harms_nothing(tmp_path, monkeypatch):
    Path("mine.py").write_text("import zoo\nzoo.register_model('mine')(print)\nzoo.register_dataset('ring')(print)")
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    Path("mine-1.dist-info/entry_points.txt").write_text("[dgl_zoo.plugins]\nmine = mine\nbroken = missing\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    done = subprocess.run([sys.executable, "-m", "zoo", "list"], capture_output=True, text=True, check=True)
    assert "\nmine " in done.stdout and "\nring " in done.stdout
    assert "plugin broken is left out" in done.stderr


@pytest.mark.parametrize("name", ["gcn", "../up", "Capital"])
def test_a_taken_or_odd_name_is_refused(name):
    with pytest.raises(zoo.ZooError, match="name"):
        zoo.register_model(name)
