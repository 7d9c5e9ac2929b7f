import numpy as np
import pytest
import scipy.linalg
import torch

import zoo
from tests.runs import MODES, SMALL, assert_same_run, data_for, history_of, labelled_graph, supports
from zoo.graph.kernels.block_diagonal import BlockDiagonal
from zoo.nn.layer import Layer


def train(mode, precision, model="s2gcn"):
    settings = SMALL | MODES[mode] | {"train.precision": precision, "train.epochs": 1, "train.lr": 1e-4}
    return zoo.train(model, data_for(mode), recipe="plain", settings=settings, out=precision)


@pytest.mark.parametrize("model", zoo.list_models())
@pytest.mark.parametrize("mode", ["batch", pytest.param("neighbor", marks=pytest.mark.slow)])
def test_bfloat16_stays_close_to_single_precision(model, mode):
    mode = mode if supports(model, mode) else "full"
    half, single = (history_of(train(mode, kind, model))[0] for kind in ("bfloat16", "float32"))
    assert half["loss"] != single["loss"]
    assert (half["loss"], half["val"]["loss"]) == pytest.approx((single["loss"], single["val"]["loss"]), rel=0.05)


@pytest.mark.parametrize("name", [name for name in zoo.list_models() if not name.startswith("flode")])
def test_activations_stay_in_bfloat16_up_to_the_head(name):
    model, graph, kinds = zoo.create_model(name, 3, 2, hidden=8), labelled_graph(), set()

    def record(layer, arguments):
        kinds.update(value.dtype for value in arguments if isinstance(value, torch.Tensor))

    for layer in (module for module in model.body.modules() if isinstance(module, Layer)):
        layer.register_forward_pre_hook(record)
    with torch.autocast("cpu", torch.bfloat16):
        scores = model(graph, graph.ndata["feat"])
    scores.sum().backward()
    assert (kinds, scores.dtype) == ({torch.bfloat16}, torch.float32)
    assert {weight.grad.dtype for weight in model.parameters() if weight.grad is not None} == {torch.float32}


@pytest.mark.parametrize("count", [2, 8, 19])
def test_blocks_in_groups_of_like_size_multiply_as_the_dense_matrix(count):
    rng = np.random.default_rng(count)
    shapes = [(70, 40), (5, 0), *rng.integers(1, 70, (count - 2, 2))]
    blocks = [rng.integers(-1, 2, shape).astype(np.float32) for shape in shapes]  # whose sums bfloat16 holds exactly
    matrix, dense = BlockDiagonal.of(blocks, torch.device("cpu")), torch.tensor(scipy.linalg.block_diag(*blocks))
    for multiply, expected in (matrix.times, dense), (matrix.transposed_times, dense.T):
        x = torch.randint(-1, 2, (expected.shape[1], 3)).bfloat16()
        torch.testing.assert_close(multiply(x), (expected @ x.float()).bfloat16(), rtol=0, atol=0)


def test_auto_is_single_precision_without_the_hardware(monkeypatch):
    monkeypatch.setattr("zoo.trainers.source.has_bfloat16", lambda device: False)
    assert_same_run(train("batch", "auto"), train("batch", "float32"))


def test_auto_trains_in_bfloat16_with_the_hardware_and_predicts_alike_everywhere(monkeypatch):
    monkeypatch.setattr("zoo.trainers.source.has_bfloat16", lambda device: True)
    result = train("batch", "auto")
    assert history_of(result) == history_of(train("batch", "bfloat16"))
    with_hardware = result.predictor.predict(data_for("batch"))
    monkeypatch.setattr("zoo.trainers.source.has_bfloat16", lambda device: False)
    assert with_hardware.equals(result.predictor.predict(data_for("batch")))
