"""Margins of error."""

import numpy as np

CONFIDENCE = 0.95


def student_margin(samples: np.ndarray, confidence: float = CONFIDENCE) -> float | None:
    """Return half the width of Student's interval for the mean, if there are enough finite samples for one."""
    from scipy import special

    samples = samples[np.isfinite(samples)]
    if len(samples) < 2:
        return None
    return float(special.stdtrit(len(samples) - 1, (1 + confidence) / 2) * samples.std(ddof=1) / len(samples) ** 0.5)


def bounded_margin(margin: float, score: float, count: int) -> float:
    """Widen the margin of a score between 0 and 1 by what its `count` items may have missed.

    A sample's spread says nothing of a kind of item that it lacks, so a perfect score would have a margin of 0. Such
    items may be a share of up to 1 − 0.025^(1/count), which is Clopper and Pearson's bound.
    """
    unseen = 1 - ((1 - CONFIDENCE) / 2) ** (1 / max(count, 1))
    return float(np.hypot(margin, unseen * max(score, 1 - score)))


def margin_of_mean(values: np.ndarray) -> float | None:
    """Return the margin of error of the mean of some values between 0 and 1."""
    if not len(values):
        return None
    return bounded_margin(student_margin(values.astype(float)) or 0.0, float(values.mean()), len(values))
