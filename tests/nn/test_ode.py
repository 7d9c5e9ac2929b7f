from functools import partial

import dgl
import numpy as np
import pytest
import torch
from scipy import linalg

import zoo
from tests.graphs import (
    assert_close,
    cycle,
    fractional_power,
    graph_of,
    normalised_adjacency,
    path,
    random_graph,
    randomise,
    union,
)
from zoo.nn import FractionalODE

EQUATIONS = ["heat", "schrodinger"]


def values_of(ode):
    """α, c·h and W for each step, as NumPy arrays."""
    step, weight = (torch.view_as_complex(p) if ode.is_complex else p for p in (ode.step, ode.weight))
    speed = (step if ode.options.ode else torch.ones_like(step)) * (1j if ode.is_complex else 1)
    matrices = {"diagonal": np.diag, "symmetric": lambda w: (w + w.T) / 2, "full": lambda w: w}[ode.options.mixing]
    rows = zip(*(p.detach().numpy() for p in (ode.exponent, speed, weight)), strict=True)
    return [(alpha, h, matrices(w)) for alpha, h, w in rows] * (ode.steps if ode.options.shared else 1)


def plain_euler(ode, operator, x):
    for number, (alpha, speed, weight) in enumerate(values_of(ode), 1):
        x = (x if ode.options.ode else 0) - speed * fractional_power(operator, alpha) @ x @ weight
        if ode.options.row_norm and number < ode.steps:
            x = x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12)
    return x


@pytest.mark.parametrize("equation", EQUATIONS)
@pytest.mark.parametrize("both_ways", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"row_norm": True}, {"mixing": "symmetric"}, {"mixing": "full"}, {"shared": False}, {"ode": False}],
    ids=str,
)
def test_fast_forms_equal_the_plain_steps(equation, both_ways, options):
    graph, x = random_graph(17, 30, both_ways=both_ways), torch.randn(17, 4, dtype=torch.float64)
    ode = randomise(FractionalODE(4, 5, equation, step=0.4, exponent=0.7, **options).double(), 0.1)
    assert_close(ode(graph, x), plain_euler(ode, normalised_adjacency(graph), x.numpy()))


@pytest.mark.parametrize("direction", ["reverse", "undirected", "sum"])
def test_directions(direction):
    graph, x = random_graph(12, 40), torch.randn(12, 3, dtype=torch.float64)
    edges = [tuple(edge) for edge in torch.stack(graph.edges(), 1).tolist()]
    turned = [(v, u) for u, v in edges]
    meant = {"reverse": turned, "undirected": sorted({*edges, *turned}), "sum": edges + turned}[direction]
    ode = FractionalODE(3, 2, direction=direction).double()
    assert_close(ode(graph, x), plain_euler(ode, normalised_adjacency(graph_of(meant)), x.numpy()))


def exponential(ode, graph, x):
    alpha, speed, weight = values_of(ode)[0]
    operator = fractional_power(normalised_adjacency(graph), alpha)
    columns = zip(np.diag(weight), x.numpy().T, strict=True)
    return np.stack([linalg.expm(-ode.steps * speed * w * operator) @ column for w, column in columns], 1)


@pytest.mark.parametrize("equation", EQUATIONS)
def test_exact_solver_is_the_matrix_exponential(equation):
    graph, x = random_graph(15, 20, both_ways=True), torch.randn(15, 3, dtype=torch.float64)
    ode = randomise(FractionalODE(3, 3, equation, solver="exact", exponent=0.5, step=0.3).double(), 0.1)
    assert_close(ode(graph, x), exponential(ode, graph, x))


@pytest.mark.parametrize("equation", EQUATIONS)
@pytest.mark.parametrize("both_ways", [False, True])
def test_euler_converges_to_the_exponential_in_first_order(equation, both_ways):
    graph, x = random_graph(15, 20, both_ways=both_ways), torch.randn(15, 3, dtype=torch.float64)
    errors = []
    for steps in (64, 128):
        torch.manual_seed(0)
        ode = FractionalODE(3, steps, equation, exponent=0.5).double()
        errors.append(np.abs(ode(graph, x).detach().numpy() - exponential(ode, graph, x)).max())
    assert errors[0] / errors[1] == pytest.approx(2, abs=0.1)


def test_exact_solver_refuses_a_directed_graph():
    with pytest.raises(zoo.ZooError, match="needs an undirected graph"):
        FractionalODE(2, 2, solver="exact").prepare(path(4, both_ways=False))


@pytest.mark.parametrize("equation", EQUATIONS)
@pytest.mark.parametrize("exponent", [0.8, -0.5])
@pytest.mark.parametrize("sign", [1, -1])
def test_frequency_dominance(equation, exponent, sign):
    """The mode that grows fastest decides the energy: an end of the spectrum, or for α < 0 a value next to 0."""
    graph = cycle(5)
    values = np.linalg.eigvalsh(normalised_adjacency(graph))
    ode = FractionalODE(1, 1500, equation, exponent=exponent, step=0.05).double()
    with torch.no_grad():
        ode.weight.copy_(torch.tensor([0.0, sign] if equation == "schrodinger" else -sign))
    dominant = values[np.argmax(sign * np.sign(values) * np.abs(values) ** exponent)]
    energies = ode.energies(graph, torch.randn(5, 1, dtype=torch.float64))
    assert energies[-1].item() == pytest.approx((1 - dominant) / 2, abs=1e-6)


def test_a_zero_singular_value_is_dropped_and_the_exponent_has_a_gradient():
    ode, graph = FractionalODE(2, 2, exponent=0.3), path(3, both_ways=False)
    assert_close(ode.prepare(graph).values, [1, 1], 1e-6)
    ode(graph, torch.randn(3, 2)).sum().backward()
    assert ode.exponent.grad.isfinite().all()


@pytest.mark.parametrize("both_ways", [False, True])
@pytest.mark.parametrize(("size", "rank", "count"), [(40, 7, 7), (40, 0.25, 10), (300, 12, 12)])
def test_rank_keeps_the_largest_singular_values(both_ways, size, rank, count, monkeypatch):
    monkeypatch.setattr("zoo.spectral.singular.DENSE_NODES", 100)  # the largest graph takes the truncated solver
    graph, x = random_graph(size, 4 * size, both_ways=both_ways), torch.randn(size, 2, dtype=torch.float64)
    left, values, right = np.linalg.svd(normalised_adjacency(graph))
    ode = FractionalODE(2, 2, rank=rank, rest=False).double()
    assert_close(ode(graph, x), plain_euler(ode, left[:, :count] * values[:count] @ right[:count], x.numpy()), 2e-3)


def test_rank_never_cuts_a_repeated_value():
    assert len(FractionalODE(1, 1, rank=2, rest=False).prepare(cycle(7)).values) == 1


def test_rank_below_the_number_of_components_says_what_it_does(capsys):
    factors = FractionalODE(1, 1, rank=1, rest=False).prepare(union(cycle(3), cycle(5), cycle(3)))
    assert factors.right.times(torch.ones(1, 1)).abs().gt(1e-6).flatten().tolist() == [0] * 3 + [1] * 5 + [0] * 3
    assert "largest component" in capsys.readouterr().err


@pytest.mark.parametrize("equation", EQUATIONS)
@pytest.mark.parametrize("both_ways", [False, True])
def test_gradients_match_finite_differences(equation, both_ways):
    ode = FractionalODE(2, 3, equation, exponent=0.6, step=0.3).double()
    factors = ode.prepare(random_graph(7, 9, both_ways=both_ways))
    names, weights = zip(*ode.named_parameters(), strict=True)

    def run(x, *values):
        return torch.func.functional_call(ode, dict(zip(names, values, strict=True)), (factors, x))

    assert torch.autograd.gradcheck(run, (torch.randn(7, 2, dtype=torch.float64, requires_grad=True), *weights))


def test_a_deep_model_starts_finite():
    assert FractionalODE(16, 256, "schrodinger")(cycle(9), torch.randn(9, 16)).isfinite().all()


def hubs(leaves, both_ways):
    """Leaves that share their neighbours, and two isolated nodes."""
    edges = [(leaf, hub) for leaf in range(3, 3 + leaves) for hub in range(1 + leaf % 3)]
    return graph_of([*edges, (0, 1)], leaves + 5, both_ways)


@pytest.mark.parametrize("both_ways", [False, True])
@pytest.mark.parametrize("leaves", [[6], [6, 3, 40]], ids=str)
def test_nodes_with_equal_neighbours(both_ways, leaves):
    graph = dgl.batch([hubs(count, both_ways) for count in leaves])
    ode, x = FractionalODE(3, 2, exponent=0.5).double(), torch.randn(graph.num_nodes(), 3, dtype=torch.float64)
    assert_close(ode(graph, x), plain_euler(ode, normalised_adjacency(graph), x.numpy()))
    assert torch.autograd.gradcheck(partial(ode, ode.prepare(graph)), x.requires_grad_(), fast_mode=True)


def test_the_truncated_solver_on_nodes_with_equal_neighbours(monkeypatch):
    monkeypatch.setattr("zoo.spectral.singular.DENSE_NODES", 100)
    edges = torch.stack(random_graph(100, 400).edges(), 1).tolist()
    graph = graph_of([(u + i, v + j) for u, v in edges for i in (0, 100) for j in (0, 100)], 200)
    left, values, right = np.linalg.svd(normalised_adjacency(graph))
    ode, x = FractionalODE(2, 2, rank=12, rest=False).double(), torch.randn(200, 2, dtype=torch.float64)
    assert_close(ode(graph, x), plain_euler(ode, left[:, :12] * values[:12] @ right[:12], x.numpy()), 2e-3)
