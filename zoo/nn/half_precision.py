"""Calling a module whose weights have been cast with ``.half()`` or ``.bfloat16()``.

Eigenvalues and sums over all nodes need more range and more digits than half precision has. So the call runs on
float32 copies of the weights, under autocast for bfloat16, and rounds its outputs.
"""

import functools
import typing
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from zoo.graph.kernels.modes import autocast_device

HALF = (torch.float16, torch.bfloat16)
Method = TypeVar("Method", bound=Callable[..., Any])


class _Bound(nn.Module):
    """Makes a method the forward pass, which is what ``functional_call`` runs."""

    def __init__(self, module: nn.Module, method: Callable[..., Any]) -> None:
        super().__init__()
        self.module, self._method = module, method

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        return self._method(self.module, *arguments, **keywords)


def cast(values: Any, dtypes: Sequence[torch.dtype], wanted: torch.dtype) -> Any:
    """Convert the tensors among some nested `values` that have one of the `dtypes`."""
    return tree_map_only(Tensor, lambda tensor: tensor.to(wanted) if tensor.dtype in dtypes else tensor, values)


def with_half_weights(method: Method) -> Method:
    """Let a module's `method` work on weights in half precision. Gradients and running statistics reach them."""

    @functools.wraps(method)
    def call(module: nn.Module, *arguments: Any, **keywords: Any) -> Any:
        weight = next(module.parameters(), None)
        if weight is None or weight.dtype not in HALF:
            return method(module, *arguments, **keywords)
        bound = _Bound(module, method)
        buffers = {name: buffer for name, buffer in bound.named_buffers() if buffer.dtype in HALF}
        widened = cast(dict(bound.named_parameters()) | buffers, HALF, torch.float32)
        autocast = torch.autocast(autocast_device(weight.device), torch.bfloat16)
        with autocast if weight.dtype == torch.bfloat16 else nullcontext():
            outputs = torch.func.functional_call(bound, widened, *cast((arguments, keywords), HALF, torch.float32))
        for name, buffer in buffers.items() if module.training else ():
            buffer.copy_(widened[name])
        return cast(outputs, [torch.float32], weight.dtype)

    return typing.cast(Method, call)
