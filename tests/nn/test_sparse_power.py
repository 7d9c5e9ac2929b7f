"""FLODE below full rank, against the dense L^α."""

import dgl
import numpy as np
import pytest
import torch

import zoo
from tests.graphs import assert_close, fractional_power, normalised_adjacency, random_graph, randomise
from tests.models.test_sampled import setup
from tests.nn.test_ode import EQUATIONS, plain_euler
from tests.runs import MODES, SMALL
from zoo.nn import FractionalODE
from zoo.nn.prepared import stored
from zoo.nn.prepared.chunks import ChunkedGraph
from zoo.spectral import singular

OPERATORS = [{"rank": 6}, {"rank": 0}, {"rank": 6, "degree": 2}]


def applied(graph, exponent, **options):
    """The matrix that stands for L^α, and its derivative in α."""
    size = graph.num_nodes()
    ode = FractionalODE(size, 1, ode=False, **options).double()
    prepared, eye = ode.prepare(graph), torch.eye(size, dtype=torch.float64)

    def matrix(alpha):
        weights = {"exponent": alpha, "weight": -torch.ones_like(ode.weight)}
        return torch.func.functional_call(ode, weights, (prepared, eye))

    at = torch.tensor([exponent], dtype=torch.float64)
    return [found.detach().numpy() for found in torch.autograd.functional.jvp(matrix, at, torch.ones_like(at))]


def by_formula(operator, exponent, rank, degree):
    """Give each singular value its power or its stand-in, from a dense SVD."""
    left, values, right = np.linalg.svd(operator)
    if degree:
        grid = np.linspace(0.005, 1, 200)
        series = np.polynomial.Chebyshev.fit(2 * grid**2 - 1, grid ** (exponent - 1), degree, [-1, 1], w=grid)
        powers = values * series(2 * values**2 - 1)
    else:
        powers = values * (np.sum(values[rank:] ** 4) / np.sum(values[rank:] ** 2)) ** ((exponent - 1) / 2)
    powers[:rank] = values[:rank] ** exponent
    return left * powers @ right


def graph_without_ties(both_ways):
    return random_graph(24, 150, both_ways=both_ways)


@pytest.mark.parametrize("options", OPERATORS, ids=str)
@pytest.mark.parametrize("both_ways", [False, True])
@pytest.mark.parametrize("exponent", [-0.3, 0.4, 1.8])
def test_the_operator_and_its_gradient_in_the_exponent_are_the_formulas(options, both_ways, exponent):
    graph = graph_without_ties(both_ways)
    operator, degree = normalised_adjacency(graph), options.get("degree", 0 if options["rank"] else 4)
    matrix, slope = applied(graph, exponent, **options)
    low, middle, high = (by_formula(operator, exponent + step, options["rank"], degree) for step in (-1e-5, 0, 1e-5))
    assert_close(matrix, middle, 1e-7)
    assert_close(slope, (high - low) / 2e-5, 1e-6)


@pytest.mark.parametrize("options", OPERATORS, ids=str)
@pytest.mark.parametrize("exponent", [0.4, 0.7, 1.5])
def test_keeping_the_rest_is_far_nearer_to_the_dense_power_and_its_gradient_than_dropping_it(options, exponent):
    graph = graph_without_ties(False)
    low, power, high = (fractional_power(normalised_adjacency(graph), exponent + step) for step in (-1e-5, 0, 1e-5))
    kept, dropped = applied(graph, exponent, **options), applied(graph, exponent, rank=6, rest=False)
    for own, truncated, wanted in zip(kept, dropped, [power, (high - low) / 2e-5], strict=True):
        assert np.linalg.norm(own - wanted) < 0.7 * np.linalg.norm(truncated - wanted)


@pytest.mark.parametrize("degree", [0, 2])
def test_the_learned_share_goes_from_the_truncated_operator_to_the_whole_one(degree):
    graph, x = graph_without_ties(False), torch.randn(24, 4, dtype=torch.float64)

    def step(**options):
        torch.manual_seed(0)
        return FractionalODE(4, 1, rank=6, exponent=0.5, **options).double()

    learned, truncated, whole = step(degree=degree, learn_rest=True), step(rest=False), step(degree=degree)
    assert_close(learned(graph, x), truncated(graph, x))
    learned.sparse_power.share.data.fill_(0.3)
    assert_close(learned(graph, x), 0.7 * truncated(graph, x) + 0.3 * whole(graph, x))


@pytest.mark.parametrize("equation", EQUATIONS)
@pytest.mark.parametrize(
    "extra", [{}, {"row_norm": True}, {"mixing": "symmetric", "shared": False}, {"ode": False}], ids=str
)
@pytest.mark.parametrize(
    "exact",
    [*(options | {"learn_exponent": False} for options in OPERATORS), {"rank": 24, "degree": 1, "exponent": 0.6}],
    ids=str,
)
def test_the_steps_are_exact_at_exponent_one_and_with_all_singular_values(equation, extra, exact):
    graph, x = graph_without_ties(False), torch.randn(24, 4, dtype=torch.float64)
    ode = FractionalODE(4, 3, equation, step=0.4, **extra, **exact).double()
    assert_close(ode(graph, x), plain_euler(ode, normalised_adjacency(graph), x.numpy()), 1e-7)


@pytest.mark.parametrize("options", OPERATORS, ids=str)
def test_each_graph_of_a_batch_has_its_own_rest(options):
    graphs, x = [random_graph(20, 60), random_graph(30, 300, 1)], torch.randn(50, 3, dtype=torch.float64)
    ode = randomise(FractionalODE(3, 2, exponent=0.5, direction="reverse", **options).double(), 0.1)
    assert_close(ode(dgl.batch(graphs), x), torch.cat([ode(graphs[0], x[:20]), ode(graphs[1], x[20:])]))


def test_probes_estimate_the_typical_dropped_value(monkeypatch):
    graph = random_graph(300, 1500)
    exact = FractionalODE(1, 1, rank=20).prepare(graph).factors.typical_by_node
    monkeypatch.setattr(singular, "MOST_GRAM_ENTRIES", 0)
    monkeypatch.setattr(singular, "DENSE_NODES", 299)
    stored.RECENT.__init__()
    estimate = FractionalODE(1, 1, rank=20).prepare(graph).factors.typical_by_node
    assert 0 < abs(estimate / exact - 1) < 0.03


@pytest.mark.parametrize("name", ["flode-heat", "flode-schrodinger"])
@pytest.mark.parametrize("options", OPERATORS, ids=str)
def test_samples_parts_and_chunks_give_the_full_outputs(name, options, monkeypatch):
    monkeypatch.setattr("zoo.nn.prepared.chunks.CHUNK_NODES", 9)
    model, data, x, full = setup(name, options | {"exponent": 0.6, "encoder_layers": 2})
    seeds = np.random.default_rng(0).permutation(62)[: 62 if options["rank"] else 3]  # a sum needs all nodes
    nodes, blocks = data.sample(seeds, [-1] * 2 * data.needs.products_per_layer, seed=0)
    assert_close(model(blocks, x[nodes]), full[seeds])
    assert_close(model(data.part(np.arange(62), whole_degrees=True), x), full)
    assert_close(model(ChunkedGraph.of(data, x.device, 8), x), full)


@pytest.mark.parametrize("mode", ["full", "neighbor", "metis"])
def test_a_label_that_the_neighbours_decide_is_learned_only_with_the_rest(mode):
    graph = random_graph(900, 1350, both_ways=True)
    graph.ndata["feat"] = x = torch.randn(900, 1)
    graph.ndata["label"] = (torch.from_numpy(normalised_adjacency(graph)).float() @ x > 0).long()[:, 0]
    settings = SMALL | MODES[mode] | {"model.layers": 1, "model.dropout": 0.0, "train.epochs": 25}
    if mode == "neighbor":
        settings |= {"train.batch_size": 270, "train.fanouts": [10]}
    variants = [{"model.rank": 64, "model.rest": False}, {"model.rank": 0, "model.degree": 1}]
    variants += [{"model.rank": 64, "model.learn_rest": False}, {"model.rank": 64, "train.epochs": 40}]  # from none
    dropped, *kept = (
        zoo.train("flode-heat", graph, recipe="nodes", settings=settings | own)["test_mean"] for own in variants
    )
    assert dropped < 0.7 < 0.85 < min(kept)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 0, "rest": False}, "leaves none"),
        ({"degree": 2}, "lower rank"),
        ({"rank": 4, "solver": "exact"}, "rest=false"),
    ],
)
def test_settings_that_conflict_are_refused(options, message):
    with pytest.raises(zoo.ZooError, match=message):
        FractionalODE(2, 1, **options)
