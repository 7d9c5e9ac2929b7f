"""The fractional Laplacian ODE of FLODE (Maskey et al. 2023), and its explicit Euler steps.

`FractionalODE.states` is the plain method. shortcuts.py reaches the same final state faster where the settings allow,
and sparse_power.py applies L^α without a full decomposition.
"""

import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from zoo.graph.kernels.modes import full_precision
from zoo.graph.kernels.sparse import CSR, along
from zoo.graph.matrices import Direction
from zoo.graph.packed import PackedGraphs
from zoo.models.flode.options import ODEOptions
from zoo.models.flode.shortcuts import SingularBasis, StepCoefficients, mixed
from zoo.models.flode.sparse_power import SparsePower, times
from zoo.nn.layer import Layer
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.requirements import Requirements
from zoo.spectral.fractional import Factorisation, Factors
from zoo.spectral.per_graph import Placement
from zoo.spectral.singular import normalised_adjacency
from zoo.utils.errors import ZooError, unknown

Equation = Literal["heat", "schrodinger"]

DEEP = 8


class FractionalODE(Layer):
    """`steps` Euler steps x ← x − c·h·L^α x W, with c = 1 for heat and c = i for Schrödinger.

    L = D_in^{-1/2} A D_out^{-1/2}, so a node aggregates the sources of its incoming edges, and L^α = U Σ^α Vᵀ.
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
        self.sparse_power = SparsePower(settings, direction) if settings.keeps_residual else None
        self.delegates = settings.keeps_residual
        copies, parts = 1 if settings.shared else steps, (2,) if self.is_complex else ()

        step = torch.zeros(copies, *parts)
        step.view(copies, -1)[:, 0] = settings.step if settings.step is not None else 1 / steps if steps > DEEP else 1
        self.exponent = nn.Parameter(torch.full((copies,), settings.exponent), settings.learn_exponent)
        self.step = nn.Parameter(step, settings.learn_step and settings.ode)
        if settings.mixing == "diagonal":
            self.weight = nn.Parameter(torch.randn(copies, channels, *parts))
        else:
            self.weight = nn.Parameter(torch.randn(copies, channels, channels, *parts) / channels**0.5)

    def require(self, needs: Requirements) -> Requirements:
        options = self.options
        if options.rank == 0:
            return needs
        is_exact = options.solver == "exact"
        wanted = Factorisation(self.direction, options.self_loops, options.rank, is_exact, options.keeps_residual)
        if needs.factors not in (None, wanted):
            raise ZooError(
                "A model has one factorisation: give all of its ODEs the same direction, rank and self_loops."
            )
        needs = replace(needs, factors=wanted, sums=True)
        return self._for_scaled_edges().require(needs) if needs.scales_edges else needs

    def _for_scaled_edges(self) -> SparsePower:
        """Return the operator under ``eweight``. At full rank it is L^α plus the change that the weights make in L."""
        if self.sparse_power:
            return self.sparse_power
        if self.options.solver == "exact" or not self.options.is_full_rank:
            raise ZooError(
                "With solver=exact or rest=false, FLODE passes no messages along edges for eweight to scale."
            )
        return SparsePower(self.options, self.direction)

    def prepare(self, graph: Any, num_nodes: int | None = None, batch: Tensor | None = None) -> Any:
        """Decompose any graph that `Layer.prepare` takes, once for any number of calls."""
        prepared = super().prepare(graph, num_nodes, batch)
        return prepared if self.sparse_power else prepared.factors

    def forward(self, graph: Any, x: Tensor) -> Tensor:
        """Return the state after all steps, in the shape of `x`, [nodes, ..., channels]."""
        if self.sparse_power or getattr(graph, "has_scaled_edges", False):
            return deque(self.states(graph, x), maxlen=1)[0]
        if isinstance(graph, PreparedGraph):
            graph, x = graph.factors, graph.targets(x)
        with full_precision(x.device):
            if self.options.row_norm or not self.options.ode:  # these steps are not linear in the singular basis
                return deque(self.states(graph, x), maxlen=1)[0]
            return self._in_singular_basis(graph).final_state(self._as_state(x))

    def states(self, graph: Any, x: Tensor) -> Iterator[Tensor]:
        """Yield the state at the start and after each step, for the result of `prepare`.

        x ← x − c · h · L^α x W
        """
        x, learned = self._as_state(x), self.coefficients()
        sparse_power = self._for_scaled_edges() if getattr(graph, "has_scaled_edges", False) else self.sparse_power
        rounds = map(graph.layer, itertools.count()) if sparse_power else iter(())
        yield x
        for number, step in enumerate(learned * (self.steps // len(learned)), 1):
            euler_step = partial(self._euler_step, step, number)
            if sparse_power:
                x = sparse_power(rounds, x, step.exponent, euler_step)
            elif self.options.solver == "exact":
                x = SingularBasis(graph, [step], 1, is_exact=True).final_state(x)
            else:
                x = euler_step(x, fractional_power(graph, x, step.exponent))
            yield x

    def coefficients(self) -> list[StepCoefficients]:
        """List −c·h, α and W, once if the steps share them and else for each step."""
        step, weights = (torch.view_as_complex(p) if self.is_complex else p for p in (self.step, self.weight))
        speeds = (step if self.options.ode else torch.ones_like(step)) * (-1j if self.is_complex else -1)
        if self.options.mixing == "symmetric":
            weights = (weights + weights.mT) / 2
        return list(map(StepCoefficients, speeds, self.exponent, weights))

    def _euler_step(self, step: StepCoefficients, number: int, x: Tensor, powered: Tensor) -> Tensor:
        """Make step `number`, counted from 1, from x and `powered` = L^α x."""
        change = mixed(powered, step.speed * step.weight)
        x = x + change if self.options.ode else change
        if self.options.row_norm and number < self.steps:
            return x / torch.linalg.vector_norm(x, dim=-1, keepdim=True).clamp_min(1e-12)
        return x

    def _in_singular_basis(self, factors: Factors) -> SingularBasis:
        return SingularBasis(factors, self.coefficients(), self.steps, self.options.solver == "exact")

    @torch.no_grad()
    def energies(self, graph: Any, x: Tensor) -> Tensor:
        """Return the Dirichlet energy ½ Re tr(xᴴ(I − L)x) / ‖x‖² on a DGL graph, at the start and after each step."""
        graphs, x = PackedGraphs.from_dgl(graph), self._as_state(x)
        matrix = graphs.matrix(Placement.of(self).dtype)
        operator = normalised_adjacency(matrix, graphs.symmetric, self.direction, self.options.self_loops)[0]
        rows = CSR.of(operator).to(x.device)
        states = self.states(self.prepare(graph, len(x)), x)
        units = (state / torch.linalg.vector_norm(state) for state in states)
        return torch.stack([(1 - (unit.conj() * times(rows.times, unit)).real.sum()) / 2 for unit in units])

    @torch.no_grad()
    def dominant_eigenvalue(self, factors: Any) -> float | None:
        """Return the eigenvalue λ of L whose mode grows fastest, so that the energy tends to (1 − λ)/2.

        None where there is no such rule: on a directed graph, or with row_norm, a full W, no ODE, or sparse products.
        """
        if self.sparse_power:
            return None
        if factors.coupling is not None or self.options.changed("mixing", "row_norm", "ode") or not len(factors.values):
            return None
        return float(factors.values[(1 + self._in_singular_basis(factors).growth()).abs().amax(1).argmax()])

    @torch.no_grad()
    def in_real_numbers(self) -> "FractionalODE":
        """Return the same ODE on real states with each number's two parts side by side, which ONNX can hold.

        L^α is real, so only c·h·W changes: it becomes a real matrix of twice the size, in a heat equation.
        """
        if not self.is_complex:
            return self
        if self.options.solver == "exact":
            raise ZooError("ONNX has no complex numbers, which the exact solver needs. Export it as .pt2.")
        mixing = torch.stack(
            [-s.speed * (s.weight if s.weight.dim() > 1 else s.weight.diag()) for s in self.coefficients()]
        )
        of_real, of_imaginary = torch.view_as_real(mixing), torch.view_as_real(1j * mixing)
        weight = torch.stack([of_real, of_imaginary], 2).flatten(3).flatten(1, 2)
        options = self.options.model_dump() | {"mixing": "full", "step": 1.0}
        real = FractionalODE(weight.shape[-1], self.steps, "heat", self.direction, **options)
        real.weight.copy_(weight)
        real.exponent.copy_(self.exponent)
        real.sparse_power = self.sparse_power
        return real.train(self.training).requires_grad_(False)

    def _as_state(self, x: Tensor) -> Tensor:
        return x.to(torch.promote_types(self.weight.dtype, torch.complex64) if self.is_complex else self.weight.dtype)


def fractional_power(factors: Factors, x: Tensor, exponent: Tensor) -> Tensor:
    """Return L^α x = U Σ^α Vᵀ x."""
    y = times(factors.project, x)
    return times(factors.left.times, y * along(factors.power(exponent), y))
