"""The fractional Laplacian ODE of FLODE (Maskey et al. 2023)."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from zoo.core.errors import ZooError, unknown
from zoo.graph.matrices import Direction
from zoo.graph.packed import PackedGraphs
from zoo.nn.layer import Layer
from zoo.nn.options import ODEOptions
from zoo.nn.sparse_power import SparsePower, times
from zoo.ops.modes import full_precision
from zoo.ops.sparse import CSR, along
from zoo.prepared.graph import PreparedGraph
from zoo.prepared.requirements import Requirements
from zoo.spectral.fractional import Factorisation, Factors
from zoo.spectral.placement import Placement
from zoo.spectral.singular import normalised_adjacency

Equation = Literal["heat", "schrodinger"]

DEEP = 8


def _compound(rate: Tensor, count: int) -> Tensor:
    """(1 + rate)^count − 1 by repeated squaring, which keeps the digits of a small rate."""
    if count == 1:
        return rate
    half = _compound(rate, count // 2)
    even = half * (half + 2)
    return torch.addcmul(even + rate, even, rate) if count % 2 else even


class FractionalODE(Layer):
    """`steps` Euler steps x ← x − c·h·L^α x W, with c = 1 for heat and c = i for Schrödinger.

    L = D_in^{-1/2} A D_out^{-1/2}, so a node gathers from the sources of its incoming edges, and L^α = U Σ^α Vᵀ.
    The Schrödinger state is complex. `options` are FLODE's settings, such as ``rank`` and ``solver``. Below
    full rank, `SparsePower` stands in for the singular values that are not decomposed.

    >>> import dgl, torch
    >>> ode = FractionalODE(8, steps=4)
    >>> factors = ode.prepare(dgl.graph(([0, 1, 2], [1, 2, 0])))
    >>> ode(factors, torch.ones(3, 8)).shape
    torch.Size([3, 8])
    """

    keeps_precision = True

    def __init__(
        self, channels: int, steps: int, equation: Equation = "heat", direction: Direction = "forward", **options: Any
    ) -> None:
        super().__init__()
        if equation not in ("heat", "schrodinger"):
            raise unknown("equation", equation, ["heat", "schrodinger"])
        if direction not in (directions := ("forward", "reverse", "undirected", "sum")):
            raise unknown("direction", direction, directions)
        if steps < 1:
            raise ZooError("A fractional ODE takes at least one step.")
        self.options = settings = ODEOptions.parse(options)
        self.steps, self.direction, self.is_complex = steps, direction, equation == "schrodinger"
        self.sparse_power = SparsePower(settings, direction) if settings.keeps_rest else None
        self.delegates = settings.keeps_rest
        copies, parts = 1 if settings.shared else steps, (2,) if self.is_complex else ()

        step = torch.zeros(copies, *parts)
        step.view(copies, -1)[:, 0] = settings.step if settings.step is not None else 1 / steps if steps > DEEP else 1
        self.exponent = self._value(torch.full((copies,), settings.exponent), settings.learn_exponent)
        self.step = self._value(step, settings.learn_step and settings.ode)
        if settings.mixing == "diagonal":
            self.weight = nn.Parameter(torch.randn(copies, channels, *parts))
        else:
            self.weight = nn.Parameter(torch.randn(copies, channels, channels, *parts) / channels**0.5)

    @staticmethod
    def _value(start: Tensor, learned: bool) -> nn.Parameter:
        return nn.Parameter(start, requires_grad=learned)

    def require(self, needs: Requirements) -> Requirements:
        options = self.options
        if options.rank == 0:
            return needs
        is_exact = options.solver == "exact"
        wanted = Factorisation(self.direction, options.self_loops, options.rank, is_exact, options.keeps_rest)
        if needs.factors not in (None, wanted):
            raise ZooError(
                "A model has one factorisation: give all of its ODEs the same direction, rank and self_loops."
            )
        return replace(needs, factors=wanted, sums=True)

    def prepare(self, graph: Any, num_nodes: int | None = None, batch: Tensor | None = None) -> Any:
        """Decompose any graph that `Layer.prepare` takes, once for any number of calls."""
        prepared = super().prepare(graph, num_nodes, batch)
        return prepared if self.sparse_power else prepared.factors

    def forward(self, graph: Any, x: Tensor) -> Tensor:
        if self.sparse_power:
            for state in self._sparse_states(
                graph if isinstance(graph, PreparedGraph) else self.prepare(graph, len(x)), x
            ):
                x = state  # only the last is kept
            return x
        if isinstance(graph, PreparedGraph):
            graph, x = graph.factors, graph.targets(x)
        factors = graph if isinstance(graph, Factors) else self.prepare(graph, len(x))
        x = self._as_state(x)
        with full_precision(x.device):
            if self.options.row_norm or not self.options.ode:
                *_, x = self._states(factors, x)
                return x
            # Only two products touch the nodes; the steps in between stay in the singular basis.
            start = times(factors.project, x)
            separable = factors.coupling is None and self.options.mixing == "diagonal"
            change = start * along(self._growth(factors), start) if separable else self._summed_updates(factors, start)
            return x + times(factors.left.times, change)

    @torch.no_grad()
    def energies(self, graph: Any, x: Tensor) -> Tensor:
        """The normalised Dirichlet energy ½ Re tr(xᴴ(I − L)x) / ‖x‖² on a DGL graph, before and after each step."""
        graphs, x = PackedGraphs.from_dgl(graph), self._as_state(x)
        matrix = graphs.matrix(Placement.of(self).dtype)
        operator = normalised_adjacency(matrix, graphs.symmetric, self.direction, self.options.self_loops)[0]
        rows = CSR.of(operator).to(x.device)
        states = (self._sparse_states if self.sparse_power else self._states)(self.prepare(graph, len(x)), x)
        units = (state / torch.linalg.vector_norm(state) for state in states)
        return torch.stack([(1 - (unit.conj() * times(rows.times, unit)).real.sum()) / 2 for unit in units])

    @torch.no_grad()
    def dominant_eigenvalue(self, factors: Any) -> float | None:
        """The eigenvalue λ of L whose mode grows fastest, so that the energy tends to (1 − λ)/2.

        None where there is no such rule: on a directed graph, or with row normalisation, a full W, no ODE, or a rest.
        """
        if self.sparse_power:
            return None
        if factors.coupling is not None or self.options.changed("mixing", "row_norm", "ode") or not len(factors.values):
            return None
        return float(factors.values[(1 + self._growth(factors)).abs().amax(1).argmax()])

    def _as_state(self, x: Tensor) -> Tensor:
        return x.to(self.weight.dtype.to_complex() if self.is_complex else self.weight.dtype)

    def _updates(self, factors: Factors) -> list[Callable[[Tensor], Tensor]]:
        """For each step, the map y ↦ −c·h·Σ^α y W in the singular basis."""

        def update(scale: Tensor, weight: Tensor) -> Callable[[Tensor], Tensor]:
            if self.options.mixing == "diagonal":
                rate = torch.outer(scale, weight)
                return lambda y: y * along(rate, y)
            matrix = self._matrix(weight)
            return lambda y: (y @ matrix) * along(scale, y)

        updates = [update(*pair) for pair in self._coefficients(factors)]
        return updates * (self.steps // len(updates))

    def _coefficients(self, factors: Factors) -> list[tuple[Tensor, Tensor]]:
        """−c·h·Σ^α and W, once or for each step."""
        return [(speed * factors.power(exponent), weight) for speed, exponent, weight in self._learned()]

    def _learned(self) -> list[tuple[Tensor, Tensor, Tensor]]:
        """−c·h, α and W, once or for each step."""
        step, weight = (torch.view_as_complex(p) if self.is_complex else p for p in (self.step, self.weight))
        speed = (step if self.options.ode else torch.ones_like(step)) * (-1j if self.is_complex else -1)
        return list(zip(speed, self.exponent, weight, strict=True))

    def _matrix(self, weight: Tensor) -> Tensor:
        return (weight + weight.T) / 2 if self.options.mixing == "symmetric" else weight

    def _growth(self, factors: Factors) -> Tensor:
        """On an undirected graph each mode grows by a factor of its own, cheap at any depth. Returns it − 1."""
        rates = [torch.outer(*pair) for pair in self._coefficients(factors)]
        if self.options.solver == "exact":
            return torch.expm1(torch.stack(rates).mean(0) * self.steps)
        growth = _compound(rates[0], self.steps // len(rates))
        for rate in rates[1:]:
            growth = growth + rate + growth * rate
        return growth

    def _summed_updates(self, factors: Factors, y: Tensor) -> Tensor:
        first, *later = self._updates(factors)
        total = change = first(y)
        for update in later:
            y = y + (change if factors.coupling is None else times(factors.coupling.times, change))
            change = update(y)
            total = total + change
        return total

    def _states(self, factors: Factors, x: Tensor) -> Iterator[Tensor]:
        """The state at the start and after each step."""
        yield x
        for index, update in enumerate(self._updates(factors), 1):
            y = times(factors.project, x)
            change = y * torch.expm1(update(torch.ones_like(y))) if self.options.solver == "exact" else update(y)
            x = self._stepped(x, times(factors.left.times, change), index)
            yield x

    def _sparse_states(self, graph: PreparedGraph, x: Tensor) -> Iterator[Tensor]:
        """The state at the start and after each step, where the steps pass messages."""
        assert self.sparse_power is not None

        def finish(index: int, speed: Tensor, weight: Tensor, x: Tensor, powered: Tensor) -> Tensor:
            weight = speed * weight
            change = powered * weight if self.options.mixing == "diagonal" else powered @ self._matrix(weight)
            return self._stepped(x, change, index)

        x, rounds, learned = self._as_state(x), map(graph.layer, itertools.count()), self._learned()
        yield x
        for index, (speed, exponent, weight) in enumerate(learned * (self.steps // len(learned)), 1):
            x = self.sparse_power(rounds, x, exponent, partial(finish, index, speed, weight))
            yield x

    def _stepped(self, x: Tensor, change: Tensor, index: int) -> Tensor:
        """The state after step `index`, counted from 1."""
        x = x + change if self.options.ode else change
        if self.options.row_norm and index < self.steps:
            return x / torch.linalg.vector_norm(x, dim=-1, keepdim=True).clamp_min(1e-12)
        return x
