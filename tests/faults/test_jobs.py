"""Fits side by side."""

import json
import mmap
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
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
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.read import read_problem
from zoo.runs import jobs
from zoo.storage.parcels import Parcel

MODELS = ["label-propagation", "boosted-trees", "mlp", "s2gcn", "correct-and-smooth", "ensemble"]


def table(out, **more):
    settings = {"model.hidden": 8, "train.epochs": 4}
    rows = zoo.compare(noisy(100), label="role", models=MODELS, trials=2, settings=settings, out=out, **more)["rows"]
    assert not list(Path(out).glob(".jobs-*"))
    return [row | {"seconds": 0} for row in rows]


def trials(out, **more):
    search = {"train.lr": "0.001..0.1:log"}
    zoo.sweep("mlp", labelled_graph(), search=search, trials=16, settings=SMALL | {"train.epochs": 2}, out=out, **more)
    return json.loads(Path(out, "sweep.json").read_text())["trials"]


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


def test_a_killed_worker_costs_its_own_fit_and_a_registered_model_travels(capsys):
    parent = os.getpid()

    @zoo.register_model("fragile")
    class Fragile(torch.nn.Linear):
        def __init__(self, options):
            super().__init__(options.hidden, options.hidden)

        def forward(self, graph, states):
            if os.getpid() != parent:
                Path(f"worker{os.getpid()}").touch()
                with suppress(FileNotFoundError):
                    Path("doomed").unlink()
                    os.kill(os.getpid(), signal.SIGKILL)
            return super().forward(states)

    def run(count):
        return zoo.train("fragile", labelled_graph(), epochs=3, seeds=range(3), jobs=count, out=f"jobs{count}")

    Path("doomed").touch()
    assert_same_run(run(2), run(1))
    assert capsys.readouterr().err.count("A worker was killed") == 1
    workers = [int(path.name.removeprefix("worker")) for path in Path().glob("worker*")]
    assert len(workers) == 3 and not any(map(psutil.pid_exists, workers))


@pytest.mark.parametrize("number", [signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)])
def test_a_stopped_command_leaves_no_worker(number):
    save(*tables())
    flags = ["--label=role", "--model=gcn", "--seeds=0,1,2", "--jobs=2", "--epochs=1000000", "--out=run"]
    process = psutil.Popen([sys.executable, "-m", "zoo", "run", *FILES, *flags], stderr=subprocess.PIPE, text=True)
    while len(list(Path("run").glob("split0-seed*/**/events*"))) < 2:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.1)
    children = process.children(recursive=True)
    process.send_signal(number)
    said = process.communicate(timeout=60)[1]  # its end waits for all that share the pipe
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=0.5)[1])
    if number == signal.SIGTERM:
        assert (process.returncode, said.splitlines()[-1]) == (
            143,
            "Stopped and saved. The same command resumes the run.",
        )
        assert len(list(Path("run").glob("split0-seed*/state.safetensors"))) == 2 and "Traceback" not in said


def test_a_parcel_maps_its_arrays_and_runs_nothing_that_was_changed():
    parcel = Parcel.pack({"x": np.arange(1000.0), "name": "mine"}, Path("parcel"))
    x = base = parcel.unpack()["x"]
    while isinstance(base, np.ndarray):
        base = base.base
    assert isinstance(base.obj, mmap.mmap) and x.sum() == 499_500
    Path("parcel").write_bytes(Path("parcel").read_bytes().replace(b"mine", b"ours"))
    with pytest.raises(zoo.ZooError, match="was changed"):
        parcel.unpack()


def test_the_default_follows_the_cores_the_memory_and_the_gpus(monkeypatch):
    problem = read_problem(labelled_graph(2000, 1000), OwnOptions())
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)

    def chosen(asked=None, device="cpu", most=100, free=1e11, has_own_code=False, repeatable=False):
        monkeypatch.setattr(jobs, "free_memory", lambda: free)
        found = jobs.Jobs.choose(asked, device, problem, most, has_own_code, repeatable)
        return (len(found), found.threads) if device == "cpu" else found.devices

    assert [chosen(), chosen(most=2), chosen(free=6.5e9), chosen(free=0)] == [(8, 1), (2, 4), (4, 2), (1, 8)]
    assert [chosen(has_own_code=True), chosen(2, has_own_code=True)] == [(1, 8), (2, 4)]
    assert [chosen(count, repeatable=True)[1] for count in (1, 2, 8)] == [1, 1, 1]
    assert [chosen(device="cuda"), chosen(device="cuda:1")] == [("cuda:0", "cuda:1", "cuda:2"), ("cuda:1",)]
    assert chosen(4, "cuda")[-1] == "cuda:0"


@pytest.mark.parametrize(
    ("more", "message"), [({"jobs": 0}, "whole number"), ({"jobs": 2, "callbacks": [print]}, "callback")]
)
def test_jobs_that_cannot_work_are_refused(more, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.train("gcn", labelled_graph(), seeds=[0, 1], **more)
