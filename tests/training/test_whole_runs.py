"""Whole runs on a second device: training, validating, saving, loading and predicting."""

import json
from pathlib import Path

import dgl
import numpy as np
import pandas as pd
import pytest
import torch

import zoo
from tests.own_files import tables
from tests.rows.graphs import payments
from tests.runs import MODES, supports
from tests.shops import tastes
from tests.training.second_device import second_device
from tests.training.test_devices import assert_same_losses
from zoo.models.registry import model_entry

pytestmark = pytest.mark.filterwarnings("ignore:'pin_memory'")
ROOMY, TIGHT = 10**10, 1000
TINY = {"model.hidden": 4, "model.layers": 1, "model.dropout": 0.0, "train.epochs": 1, "train.warmup": 0}
ONE_GRAPH = {
    "full": MODES["full"],
    "neighbor": MODES["neighbor"] | {"train.batch_size": 12},
    "metis": MODES["metis"] | {"train.parts": 2},
}
ALL_MODES = ONE_GRAPH | {"batch": {"train.batch_size": 4}}


def with_categories(mode):
    nodes, edges = tables(30)
    if mode == "batch":
        places = np.arange(30)
        nodes["graph"], nodes["role"] = places // 3, np.where(places // 3 % 2, "junior", "senior")
        ids = nodes["id"].to_numpy()
        edges = pd.DataFrame({"source": ids, "target": ids[places // 3 * 3 + (places + 1) % 3]})
    return nodes, edges.assign(kind=np.resize(["call", "mail"], len(edges)))


def assert_runs_as_on_the_cpu(model, data, free_bytes, settings, query=None, **options):
    on_cpu = zoo.train(model, data, settings=TINY | settings, device="cpu", out="cpu", **options)
    with second_device(free_bytes):
        on_device = zoo.train(model, data, settings=TINY | settings, device="cuda", out="device", **options)
        predictions = zoo.load("device", "cuda").predict(data, **query or {})
    assert_same_losses(on_device, on_cpu, 2e-3)
    pd.testing.assert_frame_equal(predictions, zoo.load("device", "cpu").predict(data, **query or {}), atol=1e-4)


def cases():
    """Each model meets each of its modes, with much and with little memory. One model of each body is quick."""
    models = zoo.list_models()
    bodies = [model_entry(model).body for model in models]
    for row, model in enumerate(models):
        for column, mode in enumerate(mode for mode in ALL_MODES if supports(model, mode)):
            for free_bytes in ROOMY, TIGHT:
                is_quick = bodies.index(bodies[row]) == row and (free_bytes == TIGHT) == bool((row + column) % 2)
                yield pytest.param(model, mode, free_bytes, marks=() if is_quick else pytest.mark.slow)


@pytest.mark.parametrize(("model", "mode", "free_bytes"), list(cases()))
def test_every_model_in_every_mode_with_categories_and_known_labels(model, mode, free_bytes):
    assert_runs_as_on_the_cpu(model, with_categories(mode), free_bytes, ALL_MODES[mode], label="role")


@pytest.mark.parametrize(
    ("mode", "free_bytes"), [("full", ROOMY), ("neighbor", TIGHT), ("metis", ROOMY), ("metis", TIGHT)]
)
def test_types(mode, free_bytes):
    assert_runs_as_on_the_cpu("s2gcn", tastes(30), free_bytes, ONE_GRAPH[mode], label="age")


@pytest.mark.parametrize("free_bytes", [ROOMY, TIGHT])
@pytest.mark.parametrize(
    ("options", "query"),
    [({"task": "links"}, {"pairs": payments(80)[["source", "target"]][:3]}), ({"label": "bad"}, {})],
    ids=["links", "edges"],
)
def test_rows(options, query, free_bytes):
    assert_runs_as_on_the_cpu("s2gine", payments(80), free_bytes, {}, query, **options)


def test_layers_of_a_dgl_without_cuda_stay_on_the_cpu(monkeypatch, capsys):
    monkeypatch.setattr("zoo.utils.devices.dgl_reaches", lambda device: False)
    zoo.register_spatial("gin")(lambda in_dim, out_dim: dgl.nn.GINConv(torch.nn.Linear(in_dim, out_dim)))
    assert_runs_as_on_the_cpu("s2gcn", tables(30), ROOMY, {"model.spatial": "gin"}, label="role")
    assert "need a CUDA build of DGL for cuda:0" in capsys.readouterr().err
    assert json.loads(Path("device/result.json").read_text())["hardware"].get("gpu") is None


@pytest.mark.parametrize(
    ("model", "settings", "gpu"), [("gcn", TINY, "second device"), ("label-propagation", {}, None)]
)
def test_a_result_names_a_gpu_only_if_the_model_used_it(model, settings, gpu):
    with second_device(ROOMY):
        result = zoo.train(model, tables(30), label="role", settings=settings, device="cuda")
    assert result["hardware"].get("gpu") == gpu
