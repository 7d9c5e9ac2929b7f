"""Scores of several runs in one picture: side by side, or against a setting."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from zoo.recipes.settings import setting_text
from zoo.utils.console import printable


class ScorePoint(NamedTuple):
    line: str
    x: Any
    scores: Sequence[float]


def draw_scores(
    axes: Axes, points: Sequence[ScorePoint], metric: str, setting: str | None = None, is_logarithmic: bool = False
) -> None:
    """Draw each point's mean with its standard error, and its single runs. With a `setting`, points form lines."""
    points = [point for point in points if len(point.scores)]
    if setting is None:
        for position, point in enumerate(points):
            axes.plot(point.scores, [position] * len(point.scores), ".", color="grey", alpha=0.5)
            axes.errorbar(np.mean(point.scores), position, xerr=_error(point), fmt="o", color="C0", capsize=3)
        axes.set_yticks(range(len(points)), [printable(point.line) for point in points])
        axes.set(
            xlabel=f"{metric}: single runs, and their mean with its standard error", ylim=(len(points) - 0.5, -0.5)
        )
        return
    values = list(dict.fromkeys(point.x for point in points))
    are_numbers = all(type(value) in (int, float) for value in values)
    values = sorted(values) if are_numbers else values
    # Positions stand on a linear axis, as a logarithmic one would label itself in mathematical markup.
    positions = (np.log(values) if is_logarithmic else values) if are_numbers else np.arange(len(values))
    for line in dict.fromkeys(point.line for point in points):
        own = sorted((point for point in points if point.line == line), key=lambda point: values.index(point.x))
        across = [positions[values.index(point.x)] for point in own]
        means = [np.mean(point.scores) for point in own]
        axes.errorbar(across, means, list(map(_error, own)), fmt="o-", capsize=3, markersize=4, label=printable(line))
    axes.set_xticks(positions, [printable(setting_text(value)) for value in values])
    axes.set(xlabel=setting, ylabel=f"{metric}, with its standard error")
    if any(point.line for point in points):
        axes.legend()


def _error(point: ScorePoint) -> float:
    return float(np.std(point.scores, ddof=1)) / len(point.scores) ** 0.5 if len(point.scores) > 1 else 0.0
