"""softmax(Q Kᵀ / √channels) V. Each of Q, K and V is [graphs, heads, nodes, channels]."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from zoo.graph.kernels.dropout import dropout_add
from zoo.graph.kernels.modes import transforming

# Unless a head's width is a multiple of this, CUDA silently falls back to a kernel that keeps nodes × nodes.
KERNEL_WIDTH = 8
# All but cuDNN's, which builds a plan for each new shape, and nearly every batch of graphs has new ones.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def attention(queries: Tensor, keys: Tensor, values: Tensor, real: Tensor, dropout: float) -> Tensor:
    """`real` is [graphs, 1, 1, nodes], and false for padding. Without dropout no nodes × nodes tensor is kept."""
    if dropout or transforming():
        return _plain(queries, keys, values, real, dropout)
    return _Fused.apply(queries, keys, values, real)


def _plain(queries: Tensor, keys: Tensor, values: Tensor, real: Tensor, dropout: float = 0.0) -> Tensor:
    scores = (queries * keys.shape[-1] ** -0.5 @ keys.mT).masked_fill_(~real, -torch.inf)
    return dropout_add(scores.softmax(-1).to(values.dtype), dropout, None) @ values


class _Fused(torch.autograd.Function):
    """PyTorch's fused kernel has no second derivative, so a gradient that is to be differentiated takes the formula."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, values: Tensor, real: Tensor) -> Tensor:
        ctx.save_for_backward(queries, keys, values, real)
        with torch.enable_grad():
            queries, keys, values = ctx.inputs = [part.detach().requires_grad_() for part in (queries, keys, values)]
            width = queries.shape[-1]
            extra = -width % KERNEL_WIDTH if queries.is_cuda else 0
            if extra:
                queries, keys, values = (functional.pad(part, (0, extra)) for part in ctx.inputs)
            with sdpa_kernel(KERNELS):
                output = functional.scaled_dot_product_attention(queries, keys, values, real, scale=width**-0.5)
            ctx.output = output[..., :width]
        return ctx.output.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if not torch.is_grad_enabled():
            return *torch.autograd.grad(ctx.output, ctx.inputs, gradient, retain_graph=True), None
        *parts, real = ctx.saved_tensors
        queries, keys, values = (part if part.requires_grad else part.detach().requires_grad_() for part in parts)
        output = _plain(queries, keys, values, real)
        return *torch.autograd.grad(output, (queries, keys, values), gradient, create_graph=True), None
