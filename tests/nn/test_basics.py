import pytest
import torch

from tests.graphs import assert_close
from zoo.nn.basics import BatchNorm, ComplexLinear, Dropout


@pytest.mark.parametrize("rate", [0.01, 0.25, 0.9])
@pytest.mark.parametrize("with_residual", [False, True])
def test_dropout_drops_at_its_rate_and_keeps_the_mean(rate, with_residual):
    x, residual = (torch.ones(1001, 333, requires_grad=True) for _ in range(2))
    out = Dropout(rate)(x, residual if with_residual else None)
    dropped = out.detach() - float(with_residual)
    assert (dropped == 0).float().mean().item() == pytest.approx(rate, abs=0.003)
    assert dropped.max().item() == pytest.approx(1 / (1 - rate), rel=1e-3)
    out.sum().backward()
    assert_close(x.grad, dropped, 1e-6)
    assert not with_residual or torch.equal(residual.grad, residual)


def test_dropout_follows_the_seed_and_is_off_in_evaluation():
    dropout, x = Dropout(0.5), torch.randn(50, 7)
    with torch.random.fork_rng():
        first = dropout(x)
    assert torch.equal(dropout(x), first)
    assert not torch.equal(dropout(x), first)
    assert torch.equal(dropout.eval()(x), x)


def test_complex_linear_is_a_complex_product():
    layer, x = ComplexLinear(3, 2), torch.randn(5, 3, dtype=torch.complex64)
    expected = x @ torch.view_as_complex(layer.weight).T + torch.view_as_complex(layer.bias)
    assert_close(layer(torch.view_as_real(x).flatten(1)), torch.view_as_real(expected).flatten(1), 1e-6)


def test_batch_norm_trains_on_a_single_row():
    norm = BatchNorm(3)
    assert norm(torch.randn(1, 3)).isfinite().all()
    assert torch.equal(norm.running_var, torch.ones(3))


def test_dropout_has_second_derivatives():
    def dropped(x):
        torch.manual_seed(0)
        return Dropout(0.5)(x**2, x) ** 2

    assert torch.autograd.gradgradcheck(dropped, torch.randn(4, 3, dtype=torch.float64, requires_grad=True))
