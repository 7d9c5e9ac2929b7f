"""Two CPU ranks on the loopback address, and other processes."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import zoo
from tests.runs import MODES, SMALL, assert_same_run, data_for, history_of, labelled_graph, weights_of
from tests.training.ranks_script import COMMAND_BEGINS, DOUBLED, NOISY, PLAIN
from zoo.trainers.batches import BatchSource


def torchrun(folder, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", "-m", *arguments]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, "-m", "torch.distributed.run", *launch]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=os.environ | loopback, **pipes) as launcher:
        try:
            out, err = launcher.communicate(timeout=200)
        finally:
            launcher.terminate()  # which it passes on to its ranks; killing it would leave them running
    assert launcher.returncode == 0, err
    return out, err


def train_alone(settings, mode="batch", **arguments):
    return zoo.train("s2gcn", data_for(mode), recipe="plain", settings=SMALL | settings, device="cpu", **arguments)


pytestmark = pytest.mark.slow  # starting the ranks takes half a minute


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    train_alone(DOUBLED, seeds=[1], out=folder / "begun-alone")
    flags = ["--model=s2gcn", "--epochs=1", "--device=cpu", "--json", "--set=data.cluster_nodes=[10,15]"]
    flags += [f"--set=data.{part}_graphs=4" for part in ("train", "val", "test")]
    printed = torchrun(folder, "tests.training.ranks_script", *flags)
    (folder / "printed.json").write_text(json.dumps(printed))
    return folder


@pytest.fixture(scope="module")
def doubled(tmp_path_factory):
    return train_alone(DOUBLED, out=tmp_path_factory.mktemp("doubled"))


def result_of(folder, name, rank=0):
    return json.loads((folder / f"{name}-{rank}.json").read_text()) | {"folder": folder / name}


def assert_close_runs(one, other):
    torch.testing.assert_close(weights_of(one), weights_of(other), rtol=0, atol=1e-5)
    for theirs, ours in zip(history_of(one), history_of(other), strict=True):
        assert (theirs["loss"], theirs["val"]["loss"]) == pytest.approx((ours["loss"], ours["val"]["loss"]), abs=1e-5)


def test_two_ranks_match_one_with_the_doubled_batch(folder, doubled):
    """13 graphs train, so the last step has one graph and a rank with none."""
    assert_close_runs(result_of(folder, "plain"), doubled)


def test_one_rank_resumes_the_steps_of_two(folder):
    assert (folder / "halfway/split0-seed0/state.safetensors").exists()
    resumed = train_alone(PLAIN, out=folder / "halfway")
    assert_close_runs(resumed, result_of(folder, "plain"))
    assert resumed["runs"][0]["ranks"] == 2


def test_two_ranks_add_a_seed_with_the_steps_of_one(folder, doubled):
    added = result_of(folder, "begun-alone")
    assert_close_runs(added, doubled)
    assert added["runs"][0]["ranks"] == 1


@pytest.mark.parametrize("count", [2, 3, 7])
def test_ranks_get_about_as_many_nodes(count):
    sizes = np.random.default_rng(count).integers(8, 450, 200)
    source = Mock(**{"context.ranks.count": count, "context.dataset.graphs.sizes": sizes})
    shares = BatchSource.assign_to_ranks(source, np.arange(200))
    assert sorted(np.concatenate(shares)) == list(range(200))
    assert np.ptp([sizes[share].sum() for share in shares]) <= sizes.max()


def test_partitions_stay_with_their_number_of_ranks(folder):
    with pytest.raises(zoo.ZooError, match="began on 2 ranks and now has 1"):
        train_alone(MODES["metis"] | NOISY, "metis", seeds=[1], out=folder / "metis")


@pytest.mark.parametrize("name", ["batch", "neighbor", "metis", "random", "five"])
def test_ranks_end_with_equal_weights_and_scores(folder, name):
    torch.testing.assert_close(*(load_file(folder / f"{name}-{rank}.safetensors") for rank in (0, 1)), rtol=0, atol=0)
    assert result_of(folder, name, 0)["test_mean"] == result_of(folder, name, 1)["test_mean"]
    assert len(list((folder / name).rglob("events*"))) == 1


def test_five_nodes_on_two_ranks_are_each_scored_once(folder):
    seen = result_of(folder, "five", 0)["seen"] + result_of(folder, "five", 1)["seen"]
    assert sorted(seen) == sorted(labelled_graph().ndata["feat"][:5, 0].tolist())


@pytest.mark.parametrize("mode", ["batch", "neighbor", "metis", "random"])
def test_a_signal_to_one_rank_stops_both_and_the_run_resumes(folder, mode):
    assert len(list(folder.glob(f"resumed-{mode}-?.stopped"))) == 2
    assert_same_run(result_of(folder, f"resumed-{mode}"), result_of(folder, mode))


def test_the_command_line_under_torchrun_prints_one_result(folder):
    out, err = json.loads((folder / "printed.json").read_text())
    assert json.loads(out)["runs"][0]["ranks"] == 2
    assert err.partition(COMMAND_BEGINS)[2].count("parameters") == 1


def test_sampling_repeats_across_processes_with_four_threads():
    program = """if True:
        import os, zoo, dgl, torch
        from tests.runs import MODES, SMALL, labelled_graph
        for out in "ab":  # each is forked before any thread or sampler has started, and so shares only the imports
            if not (child := os.fork()):
                torch.set_num_threads(4), dgl.utils.set_num_threads(4)
                settings = SMALL | MODES["neighbor"] | {"train.epochs": 1, "train.batch_size": 500}
                zoo.train("sage", labelled_graph(3000, 2000), settings=settings, out=out, device="cpu")
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
    """
    environment = os.environ | {"OMP_WAIT_POLICY": "passive"}  # four threads that spin on two cores would take long
    subprocess.run([sys.executable, "-c", program], env=environment, check=True, timeout=100)
    one, other = (json.loads(Path(out, "result.json").read_text()) | {"folder": out} for out in ("a", "b"))
    assert_same_run(one, other)


def test_two_ranks_resume_soap_and_the_average_in_each_stage(folder):
    assert (folder / "resumed-staged-0.stopped").exists()
    assert_same_run(result_of(folder, "resumed-staged"), result_of(folder, "staged"))
    first, second = (load_file(folder / f"staged-{rank}.safetensors") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
