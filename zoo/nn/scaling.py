"""Feature scaling that travels in the checkpoint."""

from collections.abc import Callable, Iterable
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from zoo.nn.half_precision import HALF
from zoo.nn.options import Scaling

# Robust scaling is about linear up to this many deviations from the median.
KNEE = 1.5
NORMAL_SPAN = 3.29
MOST_ROWS = 100_000


def _compressed(x: Tensor) -> Tensor:
    """Replace magnitudes of 1 and more by 1 + ln |x|."""
    return torch.where(x.abs() >= 1, x.sign() * (1 + x.abs().clamp_min(1).log()), x)


def _asinh(x: Tensor) -> Tensor:
    """Compute asinh. PyTorch's own is not vectorised, and takes several times as long."""
    signs = torch.ones_like(x).copysign(x.detach())
    return signs * torch.addcmul(torch.hypot(x, x.new_ones(())), signs, x).log()


class _Statistics(nn.Module):
    """Keeps its buffers out of half precision, where a large mean would lose its digits or overflow."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        def convert(buffer: Tensor) -> Tensor:
            converted = fn(buffer)
            return buffer.to(converted.device) if converted.dtype in HALF else converted

        return super()._apply(convert, recurse)


class Scaler(_Statistics):
    """Until it is fitted, a scaler shifts by 0 and multiplies by 1."""

    shift: Tensor
    factor: Tensor

    def __init__(self, kind: Scaling, columns: int, double: bool = False) -> None:
        super().__init__()
        self.kind = kind
        self.fits = kind in ("column", "standard", "auto", "robust", "log") and columns > 0
        if self.fits:
            self.register_buffer("shift", torch.zeros(columns, dtype=torch.float64 if double else None))
            self.register_buffer("factor", torch.ones(columns))

    def forward(self, x: Tensor) -> Tensor:
        if self.kind == "row" and x.shape[-1]:
            return x / x.abs().amax(-1, keepdim=True).clamp_min(1)
        if self.kind == "row-sum":
            return x / x.abs().sum(-1, keepdim=True).clamp_min(1)
        if not self.fits:
            return x
        if self.kind == "robust":
            return KNEE * _asinh((x - self.shift) * self.factor / KNEE)
        return ((_compressed(x) if self.kind == "log" else x) - self.shift) * self.factor

    @property
    def is_blank(self) -> bool:
        return not self.shift.any() and bool((self.factor == 1).all())

    def keeps_zeros(self) -> bool:
        return not self.fits or not self.shift.any()

    def fit(self, chunks: Iterable[np.ndarray]) -> None:
        """Fit to rows that come in chunks. Of each row, the last columns are the numeric ones."""
        if not self.fits:
            return
        columns = len(self.factor)
        if self.kind == "robust":
            self._fit_robustly([chunk[:, -columns:] for chunk in chunks])
            return
        count, origin, binary = 0, None, torch.full((columns,), self.kind == "auto")
        total, squares = torch.zeros(2, columns, dtype=torch.float64)
        lowest, highest = torch.full((columns,), torch.inf), torch.full((columns,), -torch.inf)
        for chunk in filter(len, chunks):
            rows = torch.from_numpy(chunk[:, -columns:].astype(np.float64))
            rows = _compressed(rows) if self.kind == "log" else rows
            if origin is None:  # deviations from a typical row keep their digits beside a large mean
                origin = rows.mean(0) if self.kind in ("standard", "auto") else torch.zeros(columns)
            count, total, squares = (
                count + len(rows),
                total + (rows - origin).sum(0),
                squares + (rows - origin).square().sum(0),
            )
            lowest, highest = lowest.minimum(rows.amin(0)), highest.maximum(rows.amax(0))
            binary &= ((rows == 0) | (rows == 1)).all(0)
        if origin is None:
            return
        varies = highest > lowest
        if self.kind == "column":
            self.factor.copy_(1 / squares.sqrt().clamp_min(1))
        elif self.kind == "log":
            self.factor.copy_(torch.where(varies, 1 / highest.abs().maximum(lowest.abs()), 0))
        else:
            self.shift.copy_((origin + total / count) * ~binary)
            self.factor.copy_(torch.where(varies & ~binary, (squares / count - (total / count).square()).rsqrt(), 1))

    def _fit_robustly(self, chunks: list[np.ndarray]) -> None:
        """Take the median, and the deviation of the normal distribution whose middle 90% are as wide."""
        count = sum(map(len, chunks))
        if not count:
            return
        rows = np.concatenate([chunk[:: 1 + count // MOST_ROWS] for chunk in chunks]).astype(np.float64)
        low, median, high = np.quantile(rows, [0.05, 0.5, 0.95], axis=0)
        deviation = np.where(high > low, (high - low) / NORMAL_SPAN, np.ptp(rows, axis=0))
        is_scaled = (deviation > 0) & ~((rows == 0) | (rows == 1)).all(0)
        self.shift.copy_(torch.from_numpy(np.where(is_scaled | (deviation == 0), median, 0)))
        self.factor.copy_(torch.from_numpy(1 / np.where(is_scaled, deviation, 1)))


class TargetScale(_Statistics):
    """Turns outputs of about size 1 into the targets' own units."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, targets: int, double: bool) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(targets, dtype=torch.float64 if double else None))
        self.register_buffer("deviation", torch.ones(targets))

    def forward(self, scores: Tensor) -> Tensor:
        return scores * self.deviation + self.mean  # in the precision of the mean

    def fit(self, targets: np.ndarray) -> None:
        known = np.ma.masked_invalid(targets.astype(np.float64))
        self.mean.copy_(torch.from_numpy(known.mean(0).filled(0)))
        self.deviation.copy_(torch.from_numpy(np.ma.masked_equal(known.std(0), 0).filled(1)))
