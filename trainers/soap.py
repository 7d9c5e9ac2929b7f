"""SOAP: Adam in the eigenbasis of Shampoo's preconditioner (Vyas et al. 2024, arXiv 2409.11321).

For a weight matrix with the gradient G, a step is

    G' = Q_Lᵀ G Q_R                       rotate the gradient
    N' = Adam(G')                         whose moments live in the rotated space
    W ← (1 − lr · decay) W − lr Q_L N' Q_Rᵀ
    L ← β₂ L + (1 − β₂) G Gᵀ,  R ← β₂ R + (1 − β₂) Gᵀ G

Q_L and Q_R start as the identity, and follow the eigenvectors of L and R by power iteration. A vector has no rotation,
so it gets plain AdamW. The state is a flat dictionary of tensors for each parameter, as safetensors can store it.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

BETAS = 0.95, 0.99
EPSILON = 1e-8
# The bases are refreshed after each of the first steps, and then at this interval.
FIRST_REFRESHES = 10
REFRESH_INTERVAL = 20
# A longer side is not rotated, as that would cost more than the step saves.
LONGEST_SIDE = 512
# Added to a factor's eigenvalues, as a share of their sum. Without it, rounding would choose the null space's basis.
RIDGE = 1e-6

State = dict[str, Tensor]


class SOAP(torch.optim.Optimizer):
    """Takes the arguments of ``torch.optim.AdamW``. A parameter with more than two axes is flattened to a matrix."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self._update(parameter, group["lr"], group["weight_decay"])

    def _update(self, parameter: Tensor, lr: float, weight_decay: float) -> None:
        assert parameter.grad is not None
        gradient = parameter.grad.flatten(1) if parameter.dim() > 1 else parameter.grad
        state = self.state[parameter]
        if not state:
            state.update(_initial_state(gradient))
        count = int(state["step"].add_(1))

        rotated = _rotate(gradient, state)
        state["exp_avg"].lerp_(rotated, 1 - BETAS[0])
        state["exp_avg_sq"].lerp_(rotated.square(), 1 - BETAS[1])
        deviation = (state["exp_avg_sq"] / (1 - BETAS[1] ** count)).sqrt_().add_(EPSILON)
        direction = _rotate_back(state["exp_avg"] / deviation, state)
        parameter.mul_(1 - lr * weight_decay)
        parameter.sub_(direction.view_as(parameter), alpha=lr / (1 - BETAS[0] ** count))

        if "left" in state:
            state["left"].addmm_(gradient, gradient.T, beta=BETAS[1], alpha=1 - BETAS[1])
        if "right" in state:
            state["right"].addmm_(gradient.T, gradient, beta=BETAS[1], alpha=1 - BETAS[1])
        if count <= FIRST_REFRESHES or count % REFRESH_INTERVAL == 0:
            _refresh_bases(state)


def _initial_state(gradient: Tensor) -> State:
    state = {"step": torch.zeros(()), "exp_avg": torch.zeros_like(gradient), "exp_avg_sq": torch.zeros_like(gradient)}
    if gradient.dim() == 2:
        for side, size in zip(("left", "right"), gradient.shape, strict=True):
            if 1 < size <= LONGEST_SIDE:
                state[side] = gradient.new_zeros(size, size)
                state[f"{side}_basis"] = torch.eye(size, dtype=gradient.dtype, device=gradient.device)
    return state


def _rotate(matrix: Tensor, state: State) -> Tensor:
    """Return Q_Lᵀ M Q_R."""
    if "left" in state:
        matrix = state["left_basis"].T @ matrix
    return matrix @ state["right_basis"] if "right" in state else matrix


def _rotate_back(matrix: Tensor, state: State) -> Tensor:
    """Return Q_L M Q_Rᵀ."""
    if "left" in state:
        matrix = state["left_basis"] @ matrix
    return matrix @ state["right_basis"].T if "right" in state else matrix


def _refresh_bases(state: State) -> None:
    """Make one power iteration on each basis, and carry Adam's moments over into the new ones."""
    momentum = _rotate_back(state["exp_avg"], state)
    for axis, side in enumerate(("left", "right")):
        if side not in state:
            continue
        factor, basis = state[side], state[f"{side}_basis"]
        scale = factor.diagonal().sum().clamp_min(torch.finfo(factor.dtype).tiny)
        image = (factor / scale) @ basis + RIDGE * basis
        eigenvalues = (basis * image).sum(0)
        order = eigenvalues.argsort(descending=True, stable=True)
        state["exp_avg_sq"] = state["exp_avg_sq"].index_select(axis, order)
        # A stored state is contiguous, and a resumed run must round as an unbroken one does.
        state[f"{side}_basis"] = torch.linalg.qr(image.index_select(1, order)).Q.contiguous()
    state["exp_avg"] = _rotate(momentum, state)
