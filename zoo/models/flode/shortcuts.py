"""FLODE's Euler steps in the singular basis, where only two products touch the nodes.

With y = Vᵀ x, a step adds U Δ to x, where Δ = −c·h·Σ^α y W, and so adds Vᵀ U Δ to y. On an undirected graph with a
diagonal W, each entry of y grows by a factor of its own, which has a closed form at any depth.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from zoo.graph.kernels.sparse import along
from zoo.models.flode.sparse_power import times
from zoo.spectral.fractional import Factors


class StepCoefficients(NamedTuple):
    speed: Tensor
    """−c·h."""
    exponent: Tensor
    weight: Tensor
    """W, [channels, channels], or only its diagonal."""


def mixed(x: Tensor, weight: Tensor) -> Tensor:
    """Return x W."""
    return x * weight if weight.dim() == 1 else x @ weight


class SingularBasis(NamedTuple):
    """`steps` steps, with one set of `coefficients` for all or one for each. `is_exact` solves the ODE instead."""

    factors: Factors
    coefficients: list[StepCoefficients]
    steps: int
    is_exact: bool

    def final_state(self, x: Tensor) -> Tensor:
        y = times(self.factors.project, x)
        is_separable = self.factors.coupling is None and self.coefficients[0].weight.dim() == 1
        change = y * along(self.growth(), y) if is_separable else self._summed_changes(y)
        return x + times(self.factors.left.times, change)

    def growth(self) -> Tensor:
        """Return [singular values, channels]: the factor by which each entry of y grows in all, minus 1."""
        rates = [torch.outer(self._scale(step), step.weight) for step in self.coefficients]
        if self.is_exact:
            return torch.expm1(torch.stack(rates).mean(0) * self.steps)
        growth = _compound(rates[0], self.steps // len(rates))
        for rate in rates[1:]:
            growth = growth + rate + growth * rate
        return growth

    def _summed_changes(self, y: Tensor) -> Tensor:
        coupling, updates = self.factors.coupling, list(map(self._update, self.coefficients))
        first, *later = updates * (self.steps // len(updates))
        total = change = first(y)
        for update in later:
            y = y + (change if coupling is None else times(coupling.times, change))
            change = update(y)
            total = total + change
        return total

    def _update(self, step: StepCoefficients) -> Callable[[Tensor], Tensor]:
        """Return the map from y to Δ."""
        scale = self._scale(step)
        if step.weight.dim() == 1:
            rate = torch.outer(scale, step.weight)
            return lambda y: y * along(rate, y)
        return lambda y: (y @ step.weight) * along(scale, y)

    def _scale(self, step: StepCoefficients) -> Tensor:
        """Return the diagonal of −c·h·Σ^α."""
        return step.speed * self.factors.power(step.exponent)


def _compound(rate: Tensor, count: int) -> Tensor:
    """(1 + rate)^count − 1 by repeated squaring, which keeps the digits of a small rate."""
    if count == 1:
        return rate
    half = _compound(rate, count // 2)
    even = half * (half + 2)
    return torch.addcmul(even + rate, even, rate) if count % 2 else even
