"""One head of GAT: y_v = Σ_u α_vu x_u, where α_v is the softmax of LeakyReLU(s_u + t_v) over the entries of row v.

x is [sources, channels], s is [sources] and t is [targets]. An entry of weight w counts w times.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from zoo.graph.kernels.modes import transforming
from zoo.graph.kernels.sparse import SparseMatrix, gather, product, segment_sum

SLOPE = 0.2
# Single precision holds the exponentials of scores up to this size, with room for the sums.
SAFE_SCORE = 40


def graph_attention(
    matrix: SparseMatrix, x: Tensor, s: Tensor, t: Tensor, dropout: Callable[[Tensor], Tensor] | None
) -> Tensor:
    """`matrix` is edgewise, and each of its rows has an entry. `dropout` applies to α."""
    if dropout or transforming() or matrix.rows.weights.requires_grad:
        return _plain(matrix, x, s, t, dropout)
    return _Fused.apply(matrix, x, s, t)


def _plain(
    matrix: SparseMatrix, x: Tensor, s: Tensor, t: Tensor, dropout: Callable[[Tensor], Tensor] | None = None
) -> Tensor:
    rows, targets = matrix.rows, matrix.targets
    assert targets is not None
    offsets = None if matrix.transpose is None else matrix.transpose.offsets
    of_sources = gather(s, rows.columns, offsets, matrix.transposed_order)
    scores = functional.leaky_relu(of_sources + gather(t, targets, rows.offsets), SLOPE)
    peaks = torch.full_like(t, -torch.inf, dtype=scores.dtype).scatter_reduce(
        0, targets.long(), scores.detach(), "amax"
    )
    shares = (scores - peaks.index_select(0, targets.long())).exp() * rows.weights
    return (
        product(matrix, x, dropout(shares) if dropout else shares) / segment_sum(shares, targets, rows.offsets)[:, None]
    )


class _Fused(torch.autograd.Function):
    """Each sum over entries is a column of a sparse product, and no gradient is formed per entry.

    With e the numerators, e' = e · LeakyReLU', G = ∂/∂y over the denominators, and d_v = ⟨G_v, y_v⟩:
    ∂/∂t_v = Σ_u e'_vu (⟨G_v, x_u⟩ − d_v), and ∂/∂s_u is the same sum over v.
    """

    @staticmethod
    def forward(ctx: Any, matrix: Any, x: Tensor, s: Tensor, t: Tensor) -> Tensor:
        rows = matrix.rows
        scores = s.index_select(0, rows.columns).add_(t.index_select(0, matrix.targets))
        shares = functional.leaky_relu(scores, SLOPE)
        # To look at the scores would make the host wait for a GPU.
        if len(shares) and not (s.is_cpu and s.abs().max() + t.abs().max() < SAFE_SCORE):
            peaks = torch.segment_reduce(shares, "max", offsets=rows.offsets, unsafe=True)
            shares -= peaks.index_select(0, matrix.targets)
        shares.exp_().mul_(rows.weights)
        with_ones = functional.pad(x, (0, 1), value=1.0)
        sums = rows.times(with_ones, shares)
        y = sums[:, :-1] / sums[:, -1:]
        # The sign keeps the side of the LeakyReLU, so that one table serves the backward pass.
        ctx.matrix, ctx.kept = matrix, (shares.copysign_(scores), with_ones, sums)
        ctx.save_for_backward(x, s, t)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        matrix, (signed, with_ones, sums) = ctx.matrix, ctx.kept
        if torch.is_grad_enabled():  # a gradient that is to be differentiated takes the formula
            # Views keep the three apart, though s and t are computed from x.
            inputs = [
                part.view_as(part) if part.requires_grad else part.detach().requires_grad_()
                for part in ctx.saved_tensors
            ]
            x, s, t = inputs
            return None, *torch.autograd.grad(_plain(matrix, x, s, t), inputs, gradient, create_graph=True)
        scaled = gradient / sums[:, -1:]
        with_dots = torch.cat([scaled, -(scaled * sums[:, :-1]).sum(1, keepdim=True) / sums[:, -1:]], 1)
        of_t = (matrix.rows.times(with_ones, functional.leaky_relu(signed, -SLOPE)) * with_dots).sum(1)
        signed = signed.index_select(0, matrix.transposed_order)
        of_s = (matrix.transpose.times(with_dots, functional.leaky_relu(signed, -SLOPE)) * with_ones).sum(1)
        return None, matrix.transpose.times(scaled, signed.abs_()), of_s, of_t
