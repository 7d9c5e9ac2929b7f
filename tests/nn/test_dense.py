import pytest
import torch

from tests.graphs import assert_close
from zoo.graph.kernels.dense import inner, linear


@pytest.fixture(autouse=True)
def _always_convolve(monkeypatch):
    monkeypatch.setattr("zoo.graph.kernels.dense.convolutions_are_faster", lambda: True)
    monkeypatch.setattr("zoo.graph.kernels.dense.FEWEST_MULTIPLICATIONS", 1)


@pytest.mark.parametrize("shape", [(300, 17), (1, 17), (300, 1), (30, 4, 17)])
@pytest.mark.parametrize("width", [1, 9])
def test_a_convolution_gives_the_product_and_its_gradients(shape, width):
    x, weight, bias = (torch.randn(size, requires_grad=True) for size in (shape, (shape[-1], width), (width,)))
    ours, plain = linear(x, weight.T, bias).add_(1), x @ weight + bias + 1
    assert_close(ours, plain, 1e-5)
    direction = torch.randn_like(plain)
    for pair in zip(*(torch.autograd.grad(out, (x, weight, bias), direction) for out in (ours, plain)), strict=True):
        assert_close(*pair, 1e-5)


def test_inner_takes_strided_matrices():
    a, b = torch.randn(7, 200).T, torch.randn(200, 10)[:, ::2]
    assert_close(inner(a, b), a.T @ b, 1e-5)


def test_second_derivatives_of_a_convolved_product():
    x, weight = (torch.randn(size, requires_grad=True) for size in ((30, 7), (5, 7)))

    def curvature(product):
        first = torch.autograd.grad(product(x, weight).pow(3).sum(), (x, weight), create_graph=True)
        return torch.autograd.grad(sum(part.square().sum() for part in first), (x, weight))

    for pair in zip(curvature(linear), curvature(torch.nn.functional.linear), strict=True):
        assert_close(*pair, 1e-5)
