"""Kills, full disks, rivals and limits."""

import contextlib
import json
import resource
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import dgl
import pytest
import torch
from filelock import FileLock

import zoo
from tests.runs import SMALL, assert_same_run, labelled_graph
from zoo.graph.kernels.modes import full_precision
from zoo.trainers.loop import Trainer
from zoo.utils.devices import memory_advice
from zoo.utils.pool import shielding_new_processes

TINY = ["run", "--model=s2gcn", "--dataset=dsbm", "--set=data.cluster_nodes=20", "--epochs=3", "--splits=0"]


@pytest.mark.slow
def test_sigkill_at_any_moment_changes_no_weight_and_no_result():
    moments = 20
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("kill_script.py"), str(moments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    report = json.loads(Path("report.json").read_text())
    assert [code for code, _ in report["killed"]] == [-signal.SIGKILL] * moments
    assert "resuming" in done.stderr
    for _, result in report["killed"]:
        assert_same_run(result, report["unbroken"])


def test_a_second_process_on_a_folder_is_refused(command):
    Path("run").mkdir()
    with FileLock("run/.lock"):
        assert "Another process is training in run" in command(*TINY, "--out=run", code=2)
    assert "test accuracy" in command(*TINY, "--out=run")


@contextlib.contextmanager
def room_for(size):
    """A write beyond `size` bytes of a file fails, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("size", [100, 5000])  # too little for the log, or for the state
def test_a_disk_that_fills_up_loses_nothing(size, monkeypatch, capsys):
    def train(out):
        return zoo.train("s2gcn", labelled_graph(), settings=SMALL, out=out)

    unbroken, original = train("unbroken"), Trainer.update
    monkeypatch.setattr("zoo.trainers.loop.SECONDS_BETWEEN_SAVES", 0)
    with monkeypatch.context() as patch, contextlib.ExitStack() as disk:

        def update(self, steps):
            if self.state.position.steps == 3:
                disk.enter_context(room_for(size))
                patch.setattr("zoo.trainers.loop.SECONDS_BETWEEN_SAVES", 0 if size > 100 else 30)
            return original(self, steps)

        patch.setattr(Trainer, "update", update)
        with pytest.raises(zoo.ZooError, match=r"Cannot write run/.*Free some space"):
            train("run")
    assert_same_run(train("run"), unbroken)
    assert "resuming in epoch 4" in capsys.readouterr().err


def test_a_cache_that_fills_the_disk_leaves_nothing_behind(command, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE_DIR", "cache")
    with room_for(3000):
        assert "set ZOO_CACHE_DIR" in command(*TINY, code=2)
    assert not list(Path("cache").rglob("*.partial"))
    assert "test accuracy" in command(*TINY)


def test_a_folder_that_cannot_be_written_is_named(command, monkeypatch):
    Path("file").touch()  # nothing can be made below it, not even by the administrator
    assert "Choose another --out" in command(*TINY, "--out=file/run", code=2)
    command(*TINY, "--out=run")
    assert "Cannot write file/out.csv" in command("predict", "run", "--out=file/out.csv", code=2)
    monkeypatch.setenv("ZOO_CACHE_DIR", "file/cache")
    assert "set ZOO_CACHE_DIR" in command(*TINY, code=2)


@pytest.mark.parametrize(
    ("model", "settings", "remedy"),
    [
        ("flode-heat", {}, "model.rank to a count of at most"),
        ("flode-heat", {"rank": 50_000}, "model.rank"),
        ("s2gcn", {"k": 50_000}, r"\bk\b"),
    ],
)
def test_a_decomposition_of_half_a_million_nodes_that_cannot_fit_is_refused(model, settings, remedy):
    nodes = torch.arange(500_000)
    graph = dgl.graph((nodes.repeat(2), torch.cat([nodes.roll(1), torch.randperm(len(nodes))])))
    with pytest.raises(zoo.ZooError, match=f"needs about [\\d,.]+ GB.*{remedy}"):
        zoo.create_model(model, 1, 2, **settings).prepare(graph)


@pytest.mark.parametrize("text", ["CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate"])
def test_every_way_in_which_a_gpu_is_full_ends_in_advice(text):
    with pytest.raises(zoo.ZooError, match="Use less"), memory_advice("Use less."):
        raise RuntimeError(text)


def test_a_layer_leaves_tf32_following_the_global_switch(monkeypatch):
    monkeypatch.setattr(torch.backends, "fp32_precision", "tf32")
    with warnings.catch_warnings(action="ignore"), full_precision(torch.device("cuda")):
        assert torch.backends.cuda.matmul.fp32_precision == "ieee"
    torch.backends.fp32_precision = "ieee"
    assert torch.backends.cuda.matmul.fp32_precision == "ieee"


def test_a_process_that_starts_under_the_shield_does_not_get_ctrl_c():
    program = "import os, signal; os.kill(os.getpid(), signal.SIGINT); print('alive')"
    with shielding_new_processes():
        child = subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True)
    assert child.communicate()[0] == "alive\n"
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])
