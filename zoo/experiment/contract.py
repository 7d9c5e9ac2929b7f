"""What the trainer and the checkpoints rely on in every model."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dgl
import torch
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.datasets.catalog import OWN_DATA
from zoo.experiment.checkpoint import load_pretrained, write_checkpoint
from zoo.experiment.plan import make_plan
from zoo.nn.model import Model
from zoo.registry import create_model

FEATURES, OUTPUTS = 3, 2
# As a share of the largest output.
TOLERANCE = 1e-4


def check_model(name: str, **options: Any) -> None:
    """Raise a `ZooError` that names each rule which the model breaks, with the settings `options`.

    Outputs follow a relabelling of the nodes and ignore the other graphs of a batch. Every weight gets a finite
    gradient, and the inputs stay as they were. Evaluation repeats exactly, also after saving and loading.
    """
    broken: list[str] = []
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        for level in ("node", "graph", "link"):
            model = create_model(name, FEATURES, OUTPUTS, level, **options)
            with torch.no_grad():  # starting values such as 0 would hide faults
                for parameter in model.parameters():
                    parameter.add_(0.1 * torch.randn_like(parameter))
            broken += [*_training(model), *_relabelling(model.eval()), *_batching(model), *_repeating(model, name)]
    if broken:
        raise ZooError(f"{name} breaks the contract of models: {'; '.join(dict.fromkeys(broken))}.")


def _graph(edges: list[tuple[int, int]], size: int) -> Any:
    return dgl.graph(tuple(torch.tensor(edges, dtype=torch.int64).view(-1, 2).T), num_nodes=size)


def _connected(size: int) -> Any:
    """A directed path with random shortcuts."""
    return _graph([*((i, i + 1) for i in range(size - 1)), *map(tuple, torch.randint(size, (size, 2)).tolist())], size)


def _features(graph: Any) -> Tensor:
    return torch.randn(graph.num_nodes(), FEATURES)


def _close(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and bool((one - other).abs().max() <= TOLERANCE * other.abs().max())


def _training(model: Model) -> Iterator[str]:
    batch = dgl.batch([_connected(14), _graph([(0, 1), (1, 2)], 3), _graph([], 1)])
    before = (x := _features(batch)).clone()
    model(batch, x).square().sum().backward()
    learned = {key: parameter.grad for key, parameter in model.named_parameters() if parameter.requires_grad}
    if keys := [key for key, gradient in learned.items() if gradient is None or not gradient.isfinite().all()]:
        yield f"{', '.join(keys)} get no finite gradient"
    if not torch.equal(x, before) or batch.ndata or batch.edata:
        yield "it changes its inputs"


def _relabelling(model: Model) -> Iterator[str]:
    ring = [pair for i in range(12) for pair in ((i, (i + 1) % 12), ((i + 1) % 12, i))]  # its eigenvalues repeat
    for graph in (_connected(14), _graph(ring, 12)):
        x, order = _features(graph), torch.randperm(graph.num_nodes())
        other = dgl.graph(tuple(order.argsort()[end] for end in graph.edges()), num_nodes=len(order))
        scores = model(graph, x)
        if not _close(model(other, x[order]), scores if model.signature.level == "graph" else scores[order]):
            yield "its outputs depend on the order of the nodes"


def _batching(model: Model) -> Iterator[str]:
    graphs = [_graph([], 1), _graph([(0, 1), (1, 0)], 2), _graph([(0, 1), (1, 1)], 3), _connected(20), _graph([], 2)]
    features = list(map(_features, graphs))
    if not _close(model(dgl.batch(graphs), torch.cat(features)), torch.cat(list(map(model, graphs, features)))):
        yield "a graph's outputs in a batch differ from those that it gets alone"


def _repeating(model: Model, name: str) -> Iterator[str]:
    x = _features(graph := _connected(14))
    state = {key: value.clone() for key, value in model.state_dict().items()}
    scores = model(graph, x)
    unchanged = all(torch.equal(value, state[key]) for key, value in model.state_dict().items())
    if not (unchanged and torch.equal(model(model.prepare(graph), x), scores)):
        yield "evaluation does not repeat"
        return
    plan = make_plan(name, OWN_DATA, overrides={f"model.{key}": value for key, value in model.options})
    with tempfile.TemporaryDirectory() as folder:
        write_checkpoint(path := Path(folder, "model.safetensors"), state, plan, model.signature, {})
        if not torch.equal(load_pretrained(path)(graph, x), scores):
            yield "its outputs change when it is saved and loaded, so some state is no parameter or buffer"
