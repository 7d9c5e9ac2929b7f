"""Choosing a class from probabilities, for a metric that the likeliest class does not serve.

Each class's probability is divided by its share in training, raised to a power: the tilt. At 0 the likeliest class is
chosen, and at 1 all classes count alike. With two classes a tilt is a threshold.
"""

from typing import NamedTuple

import numpy as np

TILTS = np.linspace(-1, 2, 31)
MOST_TERMS = 200_000


class Goal(NamedTuple):
    """What a decision is fitted to: the mean recall or the mean F1 of some classes."""

    uses_f1: bool
    classes: slice = slice(None)

    def score(self, labels: np.ndarray, chosen: np.ndarray, count: int) -> float:
        true, said, hits = (
            np.bincount(values, minlength=count) for values in (labels, chosen, labels[labels == chosen])
        )
        scores = 2 * hits / (true + said).clip(1) if self.uses_f1 else hits / true.clip(1)
        return float(scores[self.classes].mean())


def fit_offsets(logits: np.ndarray, labels: np.ndarray, shares: np.ndarray, goal: Goal) -> np.ndarray:
    """Find what to add to each class's `logits`, [items, classes], so that the largest serves the `goal` best."""
    rarity = -np.log(np.where(shares > 0, shares, 1))
    sample = slice(None, None, 1 + logits.size // MOST_TERMS)
    logits, labels = logits[sample], labels[sample]
    scores = [goal.score(labels, (logits + tilt * rarity).argmax(1), len(shares)) for tilt in TILTS]
    from scipy import ndimage  # slow to import, and seldom needed

    smooth = ndimage.convolve1d(scores, [0.25, 0.5, 0.25], mode="nearest")  # few rare labels make the curve jagged
    usual = 0.5 if goal.uses_f1 else 1.0
    return TILTS[(smooth - 1e-9 * np.abs(TILTS - usual)).argmax()] * rarity


def cross_fitted_choices(logits: np.ndarray, labels: np.ndarray, shares: np.ndarray, goal: Goal) -> np.ndarray:
    """Choose the classes of each half of the items by the offsets that suit the other half."""
    by_class = np.argsort(labels, kind="stable")
    halves = by_class[::2], by_class[1::2]
    chosen = np.empty(len(labels), np.int64)
    for own, other in halves, halves[::-1]:
        chosen[own] = (logits[own] + fit_offsets(logits[other], labels[other], shares, goal)).argmax(1)
    return chosen
