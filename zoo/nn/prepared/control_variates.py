"""Sums over all nodes, such as C = Vᴴ Z, in a training step that has only the nodes S in hand.

Each epoch begins with an exact pass, of which the sums C̄ and the weights are kept as a snapshot. A step computes Z on
S twice, with the same sample and the same dropout: Z̄_S with the snapshot's weights, and Z_S with the present ones.
Then

    C ≈ C̄ + Wᴴ (Z_S − Z̄_S)

C̄ is a control variate, and the noise of sampling and dropout cancels, as in SVRG (Johnson and Zhang 2013). W is V_S,
calibrated so that it gives the known sums: Wᴴ X_S ≈ Vᴴ X for X = [Z̄, V, 1]. So whatever part of the change is linear
in X counts for all nodes, in the value and in the gradient. This is the regression estimator of survey sampling
(Deville and Särndal 1992).
"""

import copy
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from zoo.graph.adjacency import NodeSums
from zoo.graph.kernels.block_diagonal import BlockDiagonal, dense_matrix
from zoo.graph.kernels.dense import inner
from zoo.graph.kernels.modes import full_precision
from zoo.nn.prepared.chunks import ChunkedGraph
from zoo.nn.prepared.graph import PreparedGraph

# The calibration's ridge, as a share of each regressor's sum of squares.
RIDGE = 0.1
# More rows than this add time to the calibration, and little accuracy.
MOST_ROWS = 8192


class ControlVariates:
    """Holds a copy of the weights, and for each sum [columns, channels + columns + 1] values. Nothing is per node."""

    def __init__(self, model: nn.Module, fits_norms: bool = True) -> None:
        self._fits_norms = fits_norms
        self._model, self._earlier = model, copy.deepcopy(model).train()
        for module in self._earlier.modules():
            if isinstance(module, nn.BatchNorm1d):
                module.momentum = 0.0
        self.totals: list[Tensor] = []

    def recording(self, graph: PreparedGraph) -> tuple[PreparedGraph, list[Tensor]]:
        """Return the whole `graph`, and the list that a pass over it fills with its sums.

        With `fits_norms` it sets the statistics of batch normalisation. Running means lag behind the weights, so sums
        that were made with those would not fit the steps that they serve.
        """
        recorder = _Recorder()
        if self._fits_norms and isinstance(graph, ChunkedGraph):
            norms = [module for module in self._model.modules() if isinstance(module, nn.BatchNorm1d)]
            graph = replace(graph, norms=tuple(norm for norm in norms if not norm.affine or norm.weight.requires_grad))
        return graph.with_sums(recorder), recorder.totals

    def set_exact_sums(self, totals: Iterable[Tensor]) -> None:
        """`totals` were recorded with the model's present weights."""
        self.totals = [total.to(next(self._model.parameters()).device) for total in totals]
        self._earlier.load_state_dict(self._model.state_dict())

    def estimating(self, graph: PreparedGraph, inputs: Mapping[str, Any]) -> PreparedGraph:
        """Return a step's `graph`, on which the next forward pass estimates its sums."""
        replay, device = _Replay(self.totals), graph.sizes.device
        if self._earlier.training != self._model.training:
            self._earlier.train(self._model.training)
        with torch.no_grad(), torch.random.fork_rng([device] if device.type == "cuda" else []), suppress(_Replayed):
            self._earlier(graph.with_sums(replay), **inputs)
        return graph.with_sums(_Estimator(self.totals, replay.states))

    def state_dict(self) -> dict[str, Tensor]:
        totals = {f"totals.{index}": total for index, total in enumerate(self.totals)}
        return self._earlier.state_dict(prefix="weights.") | totals

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        weights = {key.removeprefix("weights."): value for key, value in state.items() if key.startswith("weights.")}
        self.set_exact_sums(state[f"totals.{index}"] for index in range(len(state) - len(weights)))
        self._earlier.load_state_dict(weights)


class _Projections(NodeSums):
    def total(self, z: Tensor, size: Tensor) -> Tensor:
        """Sum over all nodes, as the projection on one column of ones."""
        return self.project(dense_matrix(size.new_ones(len(z), 1)), z)


class _Recorder(_Projections):
    def __init__(self) -> None:
        self.totals: list[Tensor] = []

    def project(self, basis: BlockDiagonal, z: Tensor) -> Tensor:
        return self.share(basis, z, first=True)

    def share(self, basis: BlockDiagonal, z: Tensor, first: bool) -> Tensor:
        found, rows = basis.transposed_times(z), basis.dense()
        totals = torch.cat([found.flatten(1), basis.transposed_times(rows), rows.sum(0)[:, None]], 1)
        self.totals.append(totals if first else self.totals.pop() + totals)
        return found


class _Replayed(Exception):
    """Ends the pass with the snapshot's weights at its last sum."""


class _Replay(_Projections):
    def __init__(self, totals: list[Tensor]) -> None:
        self._totals, self.states = totals, list[Tensor]()

    def project(self, basis: BlockDiagonal, z: Tensor) -> Tensor:
        self.states.append(z)
        if len(self.states) == len(self._totals):
            raise _Replayed
        return self._totals[len(self.states) - 1][:, : z.shape[1:].numel()].contiguous().unflatten(1, z.shape[1:])


class _Estimator(_Projections):
    def __init__(self, totals: list[Tensor], earlier_states: list[Tensor]) -> None:
        self._sums = zip(totals, earlier_states, strict=True)

    def project(self, basis: BlockDiagonal, z: Tensor) -> Tensor:
        (totals, earlier), rows = next(self._sums), basis.dense()
        with full_precision(z.device):
            earlier = earlier.flatten(1).to(rows.dtype)
            change, every = z.flatten(1) - earlier, slice(None, None, -(-len(z) // MOST_ROWS))
            regressors = torch.cat([earlier[every], rows[every], rows.new_ones(len(rows[every]), 1)], 1)
            missing = totals - torch.cat([inner(rows, earlier), inner(rows, rows), rows.sum(0)[:, None]], 1)
            gram = regressors.T @ regressors
            gram.diagonal().mul_(1 + RIDGE).add_(1e-12)
            correction = regressors @ torch.cholesky_solve(missing.T, torch.linalg.cholesky_ex(gram).L)
            estimate = totals[:, : change.shape[1]] + basis.transposed_times(change) + correction.T @ change[every]
        return estimate.unflatten(1, z.shape[1:])
