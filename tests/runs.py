"""Small experiments for the tests of training."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import zoo
from tests.graphs import random_graph
from zoo.models.registry import model_entry

MODES = {
    "full": {"train.mode": "full"},
    "batch": {"train.batch_size": 3},
    "neighbor": {"train.mode": "neighbor", "train.batch_size": 8, "train.fanouts": [3]},
    "metis": {"train.mode": "partition", "train.parts": 3},
    "random": {"train.mode": "partition", "train.parts": 3, "train.partitioner": "random"},
}
SMALL = {"model.hidden": 8, "model.layers": 2, "train.epochs": 6, "train.warmup": 1, "train.lr": 0.03}
# Each of these has its layer in an S²GNN or its body in gine, and so is left to -m slow.
SIBLINGS = {"gcn", "gat", "gatedgcn", "dirgcn", "s2gine", "mlp"}
EVERY_MODEL = [pytest.param(model, marks=pytest.mark.slow if model in SIBLINGS else ()) for model in zoo.list_models()]


def labelled_graph(size=48, train=24, seed=0):
    """The label is the sign of the first feature."""
    graph = random_graph(size, 3 * size, seed)
    graph.ndata["feat"] = torch.randn(size, 3, generator=torch.Generator().manual_seed(seed))
    graph.ndata["label"] = (graph.ndata["feat"][:, 0] > 0).long()
    ids, middle = torch.arange(size), (size + train) // 2
    graph.ndata.update(
        {"train_mask": ids < train, "val_mask": (ids >= train) & (ids < middle), "test_mask": ids >= middle}
    )
    return graph


def supports(model, mode):
    return MODES[mode].get("train.mode", "batch") in model_entry(model).parse({}).modes()


def data_for(mode):
    if mode != "batch":
        return labelled_graph()
    return [(labelled_graph(6 + seed % 5, 2, seed), seed % 2) for seed in range(22)]


def weights_of(result, run=0):
    tensors = load_file(Path(result["folder"], result["runs"][run]["checkpoint"]))
    return {name: tensor for name, tensor in tensors.items() if "/" not in name}


def history_of(result, run=0):
    path = Path(result["folder"], "split{split}-seed{seed}/run.json".format(**result["runs"][run]))
    return json.loads(path.read_text())["history"]


def assert_same_run(one, other):
    for run, (first, second) in enumerate(zip(one["runs"], other["runs"], strict=True)):
        assert history_of(one, run) == history_of(other, run)
        assert {**first, "seconds": 0} == {**second, "seconds": 0}
        torch.testing.assert_close(weights_of(one, run), weights_of(other, run), rtol=0, atol=0)
