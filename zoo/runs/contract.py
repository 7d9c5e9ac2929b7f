"""What the trainer and the checkpoints rely on in every model."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor

from zoo.graph.packed import PackedGraphs
from zoo.models.registry import create_model
from zoo.nn.model import Model
from zoo.nn.prepared.chunks import ChunkedGraph
from zoo.nn.prepared.preprocessing import Preprocessed
from zoo.runs.predictors.loading import load_pretrained
from zoo.runs.predictors.modules import save
from zoo.spectral.per_graph import Placement
from zoo.utils.compat import kept_dgl_random_state
from zoo.utils.console import note
from zoo.utils.errors import ZooError

FEATURES, EDGE_FEATURES, OUTPUTS = 3, 2, 2
# As a share of the largest output.
TOLERANCE = 1e-4


def check_model(name: str, **options: Any) -> None:
    """Test a network against the rules that the trainer and the checkpoints rely on.

    Outputs follow a relabelling of the nodes and ignore the other graphs of a batch. Every weight gets a finite
    gradient, and the inputs stay as they were. Evaluation repeats exactly, also after saving and loading. First
    and second derivatives are right, also under ``torch.func``; edge weights get a gradient or a refusal. Samples,
    parts and chunks give the whole graph's outputs, and DGL's generator is not seeded.

    Args:
        name: The name of a built-in or registered network.
        options: The settings to test it with, without the prefix ``model.``.

    Raises:
        ZooError: It names each rule that the model breaks.
    """
    broken: list[str] = []
    with torch.random.fork_rng([]), kept_dgl_random_state():
        torch.default_generator.manual_seed(0)
        for level in ("node", "graph", "link"):
            model = _shaken(create_model(name, FEATURES, OUTPUTS, level, **options))
            broken += [*_training(model), *_relabelling(model.eval()), *_batching(model), *_repeating(model)]
            if level == "graph":
                broken += _derivatives(model.double())
        broken += _sampling(_shaken(create_model(name, FEATURES, OUTPUTS, edge_dim=EDGE_FEATURES, **options)).double())
    if broken:
        raise ZooError(f"{name} breaks the contract of models: {'; '.join(dict.fromkeys(broken))}.")


def _shaken(model: Model) -> Model:
    """Add noise to the weights, as starting values such as 0 would hide faults."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return model


def _graph(edges: list[tuple[int, int]], size: int) -> Any:
    return dgl.graph(tuple(torch.tensor(edges, dtype=torch.int64).view(-1, 2).T), num_nodes=size)


def _connected(size: int) -> Any:
    """Make a directed path with random shortcuts."""
    return _graph([*((i, i + 1) for i in range(size - 1)), *map(tuple, torch.randint(size, (size, 2)).tolist())], size)


def _features(graph: Any) -> Tensor:
    return torch.randn(graph.num_nodes(), FEATURES)


def _close(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and bool((one - other).abs().max() <= TOLERANCE * other.abs().max())


def _training(model: Model) -> Iterator[str]:
    batch = dgl.batch([_connected(14), _graph([(0, 1), (1, 2)], 3), _graph([], 1)])
    x = _features(batch)
    before = x.clone()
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


def _repeating(model: Model) -> Iterator[str]:
    x = _features(graph := _connected(14))
    state = {key: value.clone() for key, value in model.state_dict().items()}
    scores = model(graph, x)
    unchanged = all(torch.equal(value, state[key]) for key, value in model.state_dict().items())
    if not (unchanged and torch.equal(model(model.prepare(graph), x), scores)):
        yield "evaluation does not repeat"
        return
    with tempfile.TemporaryDirectory() as folder:
        save(model, path := Path(folder, "model.safetensors"))
        if not torch.equal(load_pretrained(path)(graph, x), scores):
            yield "its outputs change when it is saved and loaded, so some state is no parameter or buffer"


def _fails(check: Callable[[], Any]) -> bool:
    try:
        return not check()
    except (RuntimeError, dgl.DGLError):
        return True


def _derivatives(model: Model) -> Iterator[str]:
    """Check the derivatives by the features, and along one random direction of the weights."""
    x, step = _features(graph := _connected(7)).double().requires_grad_(), torch.zeros((), dtype=torch.float64)
    prepared, inputs = model.prepare(graph), (x, step.requires_grad_())
    directions = {key: (weight.detach(), torch.randn_like(weight)) for key, weight in model.named_parameters()}

    def score(x: Tensor, step: Tensor) -> Tensor:
        weights = {key: weight + step * direction for key, (weight, direction) in directions.items()}
        return torch.func.functional_call(model, weights, (prepared, x)).tanh().sum()

    def by_edge_weights(weights: Tensor) -> Tensor:
        weighted = graph.local_var()
        weighted.edata["weight"] = weights
        return model(weighted, x.detach())

    if _fails(lambda: torch.autograd.gradcheck(score, inputs, fast_mode=True)):
        yield "its gradients differ from finite differences"
        return
    try:
        edge_weights = (0.5 + torch.rand(graph.num_edges(), dtype=torch.float64)).requires_grad_()
        if _fails(lambda: torch.autograd.gradcheck(by_edge_weights, edge_weights, fast_mode=True)):
            yield "its gradient by the edge weights is wrong"
    except ZooError:
        pass  # a refusal is an answer
    if _uses_dgl_kernels(score(*inputs)):
        note("DGL's kernels do not promise second derivatives or work under torch.func, so those are not checked.")
        return
    if _fails(lambda: torch.autograd.gradgradcheck(score, inputs, fast_mode=True)):
        yield "its second derivatives are wrong or missing"
    if _fails(lambda: _close(torch.func.grad(score)(*inputs), torch.autograd.grad(score(*inputs), x)[0])):
        yield "it does not work under torch.func.grad"
    several = torch.stack([x, -x]).detach()
    expected = torch.stack([score(one, step) for one in several])
    if _fails(lambda: _close(torch.func.vmap(score, (0, None))(several, step), expected)):
        yield "it does not work under torch.func.vmap"


def _uses_dgl_kernels(output: Tensor) -> bool:
    waiting, seen = [output.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
    return any(getattr(node, "_forward_cls", torch.Tensor).__module__.startswith("dgl.") for node in seen)


def _sampling(model: Model) -> Iterator[str]:
    graph, needs, modes = _connected(14), model.requirements(), model.options.modes()
    x, edges = _features(graph).double(), torch.randn(graph.num_edges(), EDGE_FEATURES, dtype=torch.float64)
    data, nodes = Preprocessed(PackedGraphs.from_dgl(graph), needs, Placement.of(model)), np.arange(14)
    cuts = {}
    if "partition" in modes and not needs.all_pairs:
        cuts["a part"] = lambda: data.part(nodes, whole_degrees=True)
        if not needs.dgl:
            chunked = ChunkedGraph.of(data, x.device, 1)
            cuts["chunks"] = lambda: replace(chunked, bounds=[slice(0, 5), slice(5, 14)])
            if "neighbor" in modes:
                fanouts = [-1] * model.options.layers * data.needs.products_per_layer
                cuts["a neighbor sample"] = lambda: data.sample(nodes, fanouts, 0)[1]
    whole, draws = model.eval()(graph, x, edges), []
    for seed in (1, 2):
        dgl.seed(seed)
        for name, cut in cuts.items():
            prepared = cut()
            try:
                same = _close(
                    model(prepared, x, edges if prepared.edge_ids is None else edges[prepared.edge_ids]), whole
                )
            except (RuntimeError, ZooError):
                same = False
            if not same:
                yield f"all nodes as {name} do not give the whole graph's outputs"
        model.train()(graph, x, edges)
        whole = model.eval()(graph, x, edges)
        draws.append(int(dgl.random.choice(2**31 - 1, 1)))
    if draws[0] == draws[1]:
        yield "it seeds DGL's generator"
    if "a neighbor sample" in cuts:
        yield from _on_few_seeds(model.eval(), len(fanouts))


def _on_few_seeds(model: Model, hops: int) -> Iterator[str]:
    """Check a neighbor sample on a long path, where each layer has fewer targets than sources."""
    size = 4 * hops + 8
    graph = _graph([pair for i in range(size - 1) for pair in ((i, i + 1), (i + 1, i))], size)
    x, edges = _features(graph).double(), torch.randn(graph.num_edges(), EDGE_FEATURES, dtype=torch.float64)
    needs, seeds = model.requirements(), np.array([size // 2, size // 2 + 1])
    nodes, sample = Preprocessed(PackedGraphs.from_dgl(graph), needs, Placement.of(model)).sample(seeds, [-1] * hops, 0)
    try:
        outputs = model(sample, x[nodes], edges if sample.edge_ids is None else edges[sample.edge_ids])
    except ZooError as error:
        yield f"it fails in neighbor mode: {error}".rstrip(".")
    except (RuntimeError, IndexError) as error:
        yield f"it fails in neighbor mode, where a layer must give the rows of graph.targets(x) alone ({error})"
    else:
        if len(outputs) != len(seeds):
            yield "in neighbor mode it gives other rows than the seeds', as it skips a graph.layer(i) or graph.targets"
        elif not needs.sums and not _close(outputs, model(graph, x, edges)[seeds]):
            yield "in neighbor mode its outputs change, as it reads nodes beyond one hop for each graph.layer(i)"
