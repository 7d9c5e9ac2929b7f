"""L^α x from sparse products, with or without some exact singular values.

With L = U Σ Vᵀ and a function p(σ) = σ Σⱼ cⱼ Tⱼ(2σ² − 1) that is near σ^α,

    L^α ≈ L Σⱼ cⱼ Tⱼ(2 LᵀL − I) + Uₖ (Σₖ^α − p(Σₖ)) Vₖᵀ

The first term gives every singular value p(σ), and the second corrects the k largest to σ^α. The cⱼ are the
least-squares fit on (0, 1]. At degree 0 beside a decomposition, c₀ = s^(α−1) for the typical dropped value s instead.
Both are exact at α = 1 and at full rank.

With ``learn_rest``, p is multiplied by a learned share. At 0 only the k largest singular values are left.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn

from zoo.graph.adjacency import aggregate
from zoo.graph.kernels.modes import full_precision
from zoo.graph.kernels.sparse import along
from zoo.graph.matrices import Direction
from zoo.graph.operators import Normalisation
from zoo.models.flode.options import ODEOptions
from zoo.nn.layer import Rows
from zoo.nn.module import GraphModule
from zoo.nn.prepared.graph import PreparedGraph, first
from zoo.nn.prepared.requirements import Requirements
from zoo.spectral.fractional import Factors

GRID = (np.arange(200) + 1) / 200


def times(product: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Multiply a complex state by a real matrix, through the state's real view."""
    return torch.view_as_complex(product(torch.view_as_real(x))) if x.is_complex() else product(x)


class SparsePower(GraphModule):
    """Applies L^α to states of the shape [nodes, ..., channels]."""

    def __init__(self, options: ODEOptions, direction: Direction) -> None:
        super().__init__()
        self.degree, self.rows = options.residual_degree, Rows()
        self.operator = Normalisation("sym", "add" if options.self_loops else "keep", direction=direction)
        needs_transpose = self.degree > 0 and direction in ("forward", "reverse")
        self.transpose = self.operator._replace(reverse=needs_transpose)
        learns_share = options.learn_rest and options.keeps_residual and options.rank != 0
        self.share = nn.Parameter(torch.zeros(())) if learns_share else None

    @property
    def products(self) -> int:
        return 2 * self.degree + 1

    def require(self, needs: Requirements) -> Requirements:
        kinds = tuple(dict.fromkeys([*needs.normalisations, self.operator, self.transpose]))
        return replace(needs, normalisations=kinds, products_per_layer=max(needs.products_per_layer, self.products))

    def forward(
        self, rounds: Iterator[PreparedGraph], x: Tensor, exponent: Tensor, finish: Callable[[Tensor, Tensor], Tensor]
    ) -> Tensor:
        """Return ``finish(x, L^α x)`` for the last round's targets. Each product takes the next of the `rounds`."""
        coefficients = self.coefficients(exponent)
        summed = self._series(rounds, x, coefficients) if self.degree else x

        def last_product(graph: PreparedGraph, summed: Tensor, x: Tensor) -> Tensor:
            x, factors = graph.targets(x), graph.factors
            with full_precision(x.device):
                powered = self._product(graph, summed, self.operator)
                if not self.degree:
                    scale = coefficients if factors is None else factors.typical_by_node.pow(exponent - 1)
                    powered = powered * along(scale, powered)
                if self.share is not None:
                    powered = powered * self.share
                if factors is not None:
                    y = times(factors.project, x)
                    powered = powered + times(factors.left.times, y * along(self._missing(factors, exponent), y))
                return finish(x, powered)

        return self.rows(next(rounds), summed, x, work=last_product)

    def coefficients(self, exponent: Tensor) -> Tensor:
        """Return the cⱼ of the least-squares fit, [degree + 1]."""
        fit, grid = _constants(self.degree, exponent.dtype, exponent.device)
        with full_precision(exponent.device):
            return fit @ grid.pow(exponent)

    def _missing(self, factors: Factors, exponent: Tensor) -> Tensor:
        """σ^α − p(σ) for the values of the decomposition."""
        values = factors.values
        if self.degree:
            angles = (2 * values.square() - 1).clamp(-1, 1).acos()
            chebyshev = torch.outer(angles, torch.arange(self.degree + 1, device=values.device)).cos()
            present = values * (chebyshev @ self.coefficients(exponent))
        else:
            present = values * factors.typical_by_value.pow(exponent - 1)
        return factors.power(exponent) - (present if self.share is None else self.share * present)

    def _series(self, rounds: Iterator[PreparedGraph], x: Tensor, coefficients: Tensor) -> Tensor:
        """Σⱼ cⱼ Tⱼ(M) x for M = 2 LᵀL − I, by Clenshaw's recurrence bⱼ = cⱼ x + 2 M bⱼ₊₁ − bⱼ₊₂."""

        def next_term(
            index: int, graph: PreparedGraph, moved: Tensor, x: Tensor, last: Tensor, *before: Tensor
        ) -> Tensor:
            with full_precision(x.device):
                count, factor = graph.num_targets, 2 if index else 1  # the sum itself has M only once
                term = torch.add(first(x, count) * coefficients[index], first(last, count), alpha=-factor)
                term = torch.add(term, self._product(graph, moved, self.transpose), alpha=2 * factor)
                return term - first(before[0], count) if before else term

        terms: list[Tensor] = []  # the last two
        for index in reversed(range(self.degree)):
            there, back = next(rounds), next(rounds)
            terms = terms or [self.rows(there, x, work=lambda _, x: x * coefficients[-1])]
            moved = self.rows(there, terms[0], work=partial(self._product, kind=self.operator))
            terms = [self.rows(back, moved, x, *terms, work=partial(next_term, index)), terms[0]]
        return terms[0]

    @staticmethod
    def _product(graph: PreparedGraph, x: Tensor, kind: Normalisation) -> Tensor:
        (x,) = graph.sources(x)
        with full_precision(x.device):
            return times(partial(aggregate, graph.adjacency(kind)), x)


@cache
def _constants(degree: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the pseudo-inverse that turns σ^α on the grid into the coefficients, [degree + 1, grid], and the grid."""
    basis = GRID[:, None] * np.polynomial.chebyshev.chebvander(2 * GRID**2 - 1, degree)
    with torch.inference_mode(False):
        fit, grid = (torch.tensor(values, dtype=dtype).to(device) for values in (np.linalg.pinv(basis), GRID))
    return fit, grid
