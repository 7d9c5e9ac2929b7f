"""Every model and mode off the CPU: on a GPU where there is one, and always on the meta device.

Meta tensors have no values. So a step on them fails if it mixes in a tensor of the host, or waits for a result.
"""

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

import zoo
from tests import upstream
from tests.graphs import assert_close, random_graph, randomise
from tests.own_files import read_own
from tests.rows.graphs import payments
from tests.runs import MODES, SIBLINGS, SMALL, data_for, history_of, supports
from tests.training.second_device import second_device, tensors_in
from zoo.datasets.catalog import CUSTOM_DATA
from zoo.datasets.custom.options import CustomOptions
from zoo.graph.adjacency import Adjacency, aggregate
from zoo.graph.kernels.attention import attention
from zoo.graph.packed import PackedGraphs
from zoo.nn.prepared.resident import ResidentGraphs
from zoo.recipes.settings import make_plan
from zoo.runs.experiment import Devices, Experiment, make_experiment
from zoo.trainers.loop import Trainer
from zoo.trainers.source import feed
from zoo.utils.devices import free_on

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device, and --gpu")
PAIRS = [(model, mode) for model in zoo.list_models() for mode in MODES if supports(model, mode)]
RECIPES = [
    ("s2gcn", "peptides-func", "paper"),
    ("s2gatedgcn", "pcqm4mv2", "paper"),
    ("s2gcn", "pcqm-contact", None),
    ("s2dirgcn", "arxiv-year", "paper-pe"),
    ("s2gat", "ogbn-products", "paper"),
    ("s2gcn", "ogbn-products", "neighbor"),
    ("s2dirgcn", "tpugraphs-layout", "paper"),
]
META = torch.device("meta")


class OneDevice(TorchDispatchMode):
    """Some meta kernels accept a host tensor that CUDA's refuse. This refuses them all, but for scalars."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [tensor for tensor in tensors_in((args, kwargs)) if tensor.dim()]
        if len({tensor.device for tensor in tensors}) > 1 and function is not torch.ops.aten.copy_.default:
            raise RuntimeError(f"{function} mixes devices")
        return function(*args, **(kwargs or {}))


@pytest.fixture
def edge_products_on_meta(monkeypatch):
    """PyTorch has no meta kernel for the sampled product."""

    def dots(rows, at_targets, at_sources):
        return rows.weights + at_targets.sum() + at_sources.sum()

    monkeypatch.setattr("zoo.graph.kernels.sparse._entry_dots", dots)


def update_on_meta(settings, dataset, folder):
    experiment = make_experiment(settings, dataset, Devices(META))
    model = experiment.new_model(experiment.dataset.split(0), 0)
    source = experiment.source(model, experiment.dataset.split(0), 0)
    trainer = Trainer(model, source, folder)
    with OneDevice():
        assert trainer.update(feed(source, 0)) >= 1
    assert all(parameter.is_meta for parameter in model.parameters())


@pytest.mark.usefixtures("edge_products_on_meta")
@pytest.mark.parametrize(
    ("model", "mode"), [pytest.param(*pair, marks=pytest.mark.slow if pair[0] in SIBLINGS else ()) for pair in PAIRS]
)
def test_a_step_stays_on_the_device_and_never_waits_for_it(model, mode, tmp_path):
    settings = SMALL | MODES[mode] | {"model.dropout": 0.1, "model.label_input": mode != "batch"}
    update_on_meta(
        make_plan(model, CUSTOM_DATA, overrides=settings).settings, read_own(data_for(mode), CustomOptions()), tmp_path
    )


@pytest.mark.usefixtures("edge_products_on_meta")
@pytest.mark.parametrize("model", ["s2gcn", "gine"])
@pytest.mark.parametrize("data", [{"task": "links"}, {"label": "bad"}], ids=["links", "edges"])
def test_a_step_on_rows_does_too(model, data, tmp_path):
    settings = make_plan(model, CUSTOM_DATA, "rows", SMALL).settings
    update_on_meta(settings, read_own(payments(200), CustomOptions.parse(data)), tmp_path)


@pytest.mark.usefixtures("edge_products_on_meta")
@pytest.mark.parametrize(("model", "name", "recipe"), RECIPES)
def test_the_papers_recipes_stay_on_the_device(model, name, recipe, tmp_path):
    upstream.WRITERS[name](tmp_path)
    update_on_meta(make_plan(model, name, recipe).settings, zoo.load_dataset(name, data_dir=tmp_path), tmp_path)


@pytest.mark.parametrize(
    ("model", "name", "recipe"),
    [*RECIPES[:2], RECIPES[-1], ("gps", "peptides-func", None), ("s2gat", "pascalvoc-sp", None)],
)
def test_a_batch_cut_on_the_device_gives_the_hosts_outputs_and_gradients(model, name, recipe, tmp_path):
    upstream.WRITERS[name](tmp_path)
    data, host = zoo.load_dataset(name, data_dir=tmp_path), torch.device("cpu")
    experiment, ids = Experiment(make_plan(model, name, recipe).settings, data, Devices(host)), np.array([2, 0, 1])
    network = randomise(experiment.new_model(data.splits[0], 0), 0.05).eval()
    inputs = data.training_examples(ids, np.random.default_rng(0)).inputs
    found = []
    for supply in experiment.preprocessed, ResidentGraphs(experiment.preprocessed, host):
        outputs = network(supply.batch(ids), **inputs)
        found.append([outputs, *torch.autograd.grad(outputs.square().mean(), list(network.encoder.parameters()))])
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-4)


def test_an_operator_left_on_the_host_would_be_noticed():
    matrix = Adjacency.of(PackedGraphs.from_dgl(random_graph(5, 3)).matrix())
    with OneDevice(), pytest.raises(RuntimeError, match="mixes devices"):
        aggregate(matrix, torch.ones(5, 2, device=META))


def assert_same_losses(one, other, tolerance):
    for ours, theirs in zip(history_of(one), history_of(other), strict=True):
        assert (ours["loss"], ours["val"]["loss"]) == pytest.approx(
            (theirs["loss"], theirs["val"]["loss"]), rel=tolerance
        )


def test_cached_memory_counts_as_free(monkeypatch):
    with second_device(1000):
        monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 700)
        monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 200)
        assert free_on(torch.device("cuda")) == 1500
        monkeypatch.undo()


def test_attention_gives_cuda_widths_that_its_efficient_kernel_takes(monkeypatch):
    kernel, widths = functional.scaled_dot_product_attention, []
    monkeypatch.setattr(
        functional, kernel.__name__, lambda *parts, **more: widths.append(parts[0].shape[-1]) or kernel(*parts, **more)
    )
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    parts, real = torch.randn(3, 2, 4, 5, 19, requires_grad=True), (torch.arange(5) < 4)[None, None, None]
    found = attention(*parts, real, 0.0)
    wanted = (parts[0] @ parts[1].mT / 19**0.5)[..., :4].softmax(-1) @ parts[2][..., :4, :]
    gradients = [torch.autograd.grad(output.square().sum(), parts)[0] for output in (found, wanted)]
    torch.testing.assert_close((found, gradients[0], widths), (wanted, gradients[1], [24]))


def test_the_second_device_refuses_what_cuda_refuses():
    with second_device(10**10):
        there = 2 * torch.ones(3).to("cuda")
        with pytest.raises(RuntimeError, match="mixes devices"):
            there + torch.ones(3)
        with pytest.raises(TypeError, match="NumPy"):
            there.numpy()


@needs_gpu
@pytest.mark.parametrize(("model", "mode"), PAIRS)
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-3), ("bfloat16", 0.1)])
def test_gpu_training_matches_the_cpu(model, mode, precision, tolerance):
    settings = SMALL | MODES[mode] | {"train.epochs": 2, "train.lr": 1e-3}
    on_cpu = zoo.train(model, data_for(mode), recipe="plain", settings=settings, device="cpu", out="cpu")
    on_gpu = zoo.train(
        model,
        data_for(mode),
        recipe="plain",
        settings=settings | {"train.precision": precision},
        device="cuda",
        out="gpu",
    )
    assert_same_losses(on_gpu, on_cpu, tolerance)


@needs_gpu
@pytest.mark.parametrize("mode", ["batch", "neighbor", "metis"])
def test_gpu_training_with_data_that_does_not_fit(mode, monkeypatch):
    resident = zoo.train(
        "s2gcn", data_for(mode), recipe="plain", settings=SMALL | MODES[mode], device="cuda", out="resident"
    )
    monkeypatch.setattr("zoo.trainers.source.RESIDENT_SHARE", 0)
    monkeypatch.setattr("zoo.runs.experiment.TABLE_SHARE", 0)
    settings = SMALL | MODES[mode] | {"train.workers": 2}
    assert_same_losses(
        zoo.train("s2gcn", data_for(mode), recipe="plain", settings=settings, device="cuda", out="fed"), resident, 2e-3
    )


@needs_gpu
@pytest.mark.parametrize(("model", "name", "recipe"), RECIPES)
def test_the_papers_recipes_train_on_a_gpu(model, name, recipe, tmp_path):
    upstream.WRITERS[name](tmp_path)
    result = zoo.train(model, name, recipe=recipe, epochs=2, splits=[0], device="cuda", data_dir=tmp_path)
    assert result["runs"][0]["status"] == "finished"


@needs_gpu
@pytest.mark.parametrize("q", [0.0, 0.01])
def test_the_block_solver_on_a_gpu(q):
    graph = random_graph(900, 3000)
    on_gpu = zoo.spectral.eigenpairs(graph, 12, q, solver="block", device="cuda")
    assert_close(on_gpu.values, zoo.spectral.eigenpairs(graph, 12, q, solver="dense").values, 1e-6)
