"""Fits side by side."""

import json
import mmap
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest
import torch
from distributed import Client

import zoo
from tests.comparison.test_command import noisy
from tests.own_files import FILES, save, tables
from tests.runs import SMALL, assert_same_run, labelled_graph
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.read import read_problem
from zoo.runs import jobs
from zoo.utils.pool import Payload

MODELS = ["label-propagation", "mlp", "s2gcn", "correct-and-smooth", "ensemble"]


def table(out, **more):
    settings = {"model.hidden": 8, "train.epochs": 4}
    rows = zoo.compare(noisy(100), label="role", models=MODELS, trials=1, settings=settings, out=out, **more)["rows"]
    assert not list(Path(out).glob(".jobs-*"))
    return [row | {"seconds": 0} for row in rows]


def trials(out, **more):
    search = {"train.lr": "0.001..0.1:log"}
    zoo.sweep("mlp", labelled_graph(), search=search, trials=16, settings=SMALL | {"train.epochs": 2}, out=out, **more)
    return json.loads(Path(out, "sweep.json").read_text())["trials"]


@pytest.mark.slow
def test_studies_are_the_same_in_this_process_and_on_a_cluster(capsys):
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        Client(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as client,
        joblib.parallel_config("dask"),
    ):
        there = table("cluster"), trials("cluster-sweep")
        assert list(client.run(lambda: "zoo.runs.fit" in sys.modules).values()) == [True, True]
    assert "2 at a time on the cluster" in capsys.readouterr().err
    assert there == (table("here", jobs=1), trials("here-sweep", jobs=1))


PLUGIN = """
import os, pathlib, torch, zoo

@zoo.register_model("watched")
class Watched(torch.nn.Linear):
    def __init__(self, options):
        super().__init__(options.hidden, options.hidden)

    def forward(self, graph, states):
        pathlib.Path(f"process{os.getpid()}").touch()
        return super().forward(states)
"""


def training_processes(command, count):
    """Wait until so many processes have begun to train."""
    while len(found := list(Path().glob("process*"))) < count:
        assert command.poll() is None, command.stderr.read()
        time.sleep(0.05)
    return [int(path.name.removeprefix("process")) for path in found]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_worker_costs_its_own_fit_and_a_stopped_command_leaves_none(number):
    save(*tables())
    Path("plugin.py").write_text(PLUGIN)
    flags = ["--label=role", "--plugin=plugin.py", "--model=watched", "--seeds=0,1,2", "--jobs=2", "--epochs=1000000"]
    words = [sys.executable, "-m", "zoo", "run", *FILES, *flags, "--out=run"]
    command = psutil.Popen(words, stderr=subprocess.PIPE, text=True)
    killed, other = training_processes(command, 2)
    os.kill(killed, signal.SIGKILL)
    training_processes(command, 3)
    children = command.children(recursive=True)
    assert other in [child.pid for child in children]
    command.send_signal(number)
    said = command.communicate(timeout=60)[1]
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=0.5)[1])
    assert said.count("A worker was killed") == 1
    if number == signal.SIGTERM:
        assert command.returncode == 143 and said.endswith("The same command resumes the run.\n")
        assert len(list(Path("run").glob("split0-seed*/state.safetensors"))) == 2 and "Traceback" not in said


@pytest.mark.slow
def test_local_workers_give_the_same_table_and_the_same_weights():
    assert table("two", jobs=2) == table("one", jobs=1)
    runs = (
        zoo.train("s2gcn", labelled_graph(), epochs=3, seeds=range(3), jobs=count, out=f"{count}") for count in (1, 2)
    )
    assert_same_run(*runs)


def test_a_payload_maps_its_arrays_and_runs_nothing_that_was_changed():
    payload = Payload.pack({"x": np.arange(1000.0), "name": "mine"}, Path("payload"))
    x = base = payload.unpack()["x"]
    while isinstance(base, np.ndarray):
        base = base.base
    assert isinstance(base.obj, mmap.mmap) and x.sum() == 499_500
    Path("payload").write_bytes(Path("payload").read_bytes().replace(b"mine", b"ours"))
    with pytest.raises(zoo.ZooError, match="was changed"):
        payload.unpack()


def test_the_default_follows_the_cores_the_memory_and_the_gpus(monkeypatch):
    problem = read_problem(labelled_graph(2000, 1000), CustomOptions())
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)

    def chosen(asked=None, device="cpu", most=100, free=1e11, has_user_code=False, repeatable=False):
        monkeypatch.setattr(jobs, "free_memory", lambda: free)
        found = jobs.Jobs.choose(asked, device, problem, most, has_user_code, repeatable)
        return (len(found), found.threads) if device == "cpu" else found.devices

    assert [chosen(), chosen(most=2), chosen(free=6.5e9), chosen(free=0)] == [(8, 1), (2, 4), (4, 2), (1, 8)]
    assert [chosen(has_user_code=True), chosen(2, has_user_code=True)] == [(1, 8), (2, 4)]
    assert [chosen(count, repeatable=True)[1] for count in (1, 2, 8)] == [1, 1, 1]
    assert [chosen(device="cuda"), chosen(device="cuda:1")] == [("cuda:0", "cuda:1", "cuda:2"), ("cuda:1",)]
    assert chosen(4, "cuda")[-1] == "cuda:0"
    on_gpus, on_cpu = (jobs.Jobs.choose(None, device, problem, 100, False, False) for device in ("cuda", "cpu"))
    assert [on_gpus.beside(on_cpu).for_baselines, on_cpu.beside(on_cpu).for_baselines] == [5, 0]


@pytest.mark.parametrize(
    ("more", "message"), [({"jobs": 0}, "whole number"), ({"jobs": 2, "callbacks": [print]}, "callback")]
)
def test_jobs_that_cannot_work_are_refused(more, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.train("gcn", labelled_graph(), seeds=[0, 1], **more)
