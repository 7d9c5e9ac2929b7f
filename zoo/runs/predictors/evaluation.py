"""What a fitted model reports: its scores beside those of a constant answer, and its table of predictions."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zoo.datasets.dataset import Dataset
from zoo.datasets.splits import Split
from zoo.datasets.tasks.base import Scores
from zoo.datasets.tasks.metrics import oriented
from zoo.trainers.source import diverged
from zoo.utils.console import format_score, warn
from zoo.utils.errors import ZooError

PartScores = Mapping[str, float | None]
"""The official score under ``val`` and ``test``."""


def check_finite(predictions: np.ndarray) -> None:
    if not np.isfinite(predictions).all():
        raise ZooError("The model's outputs on this data are not finite. Check the features' sizes and its status.")


def prediction_columns(
    columns: Mapping[str, np.ndarray], states: np.ndarray | None, marks: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Follow the `columns` of some predictions by their embeddings, [items, width], and then by the `marks`."""
    embeddings = {} if states is None else {f"embedding_{index}": column for index, column in enumerate(states.T)}
    return {**columns, **embeddings, **{name: column for name, column in marks.items() if name not in columns}}


def constant_scores(dataset: Dataset, split: Split) -> dict[str, float | None] | None:
    """Score the best constant answer on a user's own data, where no published score gives a scale."""
    if not dataset.is_custom:
        return None
    return {"val": dataset.constant_score(split, split.val), "test": dataset.constant_score(split, split.test)}


def constant_warnings(metric: str, runs: Sequence[tuple[PartScores, PartScores]]) -> list[str]:
    """Warn if the model's mean score does not beat the constant answer's. Each run has the scores of both."""
    for part, name in ("test", "test"), ("val", "validation"):
        pairs = [(own.get(part), constant.get(part)) for own, constant in runs]
        known = [(own, constant) for own, constant in pairs if own is not None and constant is not None]
        if not known:
            continue
        score, constant = map(statistics.fmean, zip(*known, strict=True))
        if oriented(metric, score - constant) > 1e-6 * abs(constant):
            return []
        scores = f"{name} {metric} {format_score(score)} against {format_score(constant)}"
        return [f"The model is no better than a constant answer: {scores}."]
    return []


def make_report(
    model: str, name: str, dataset: Dataset, split: Split, number: int, scores: dict[str, Scores]
) -> dict[str, Any]:
    """Return what ``zoo eval --json`` prints, for split `number` of the dataset of this `name`."""
    if any(map(diverged, scores.values())):
        raise ZooError("The model's outputs on this data are not finite, so there is no score. Check its status.")
    official = {part: scores[part][dataset.metric] for part in ("val", "test")}
    constant = constant_scores(dataset, split)
    warnings = constant_warnings(dataset.metric, [(official, constant or {})])
    for warning in warnings:
        warn(warning)
    return {
        "metric": dataset.metric,
        **official,
        "model": model,
        "dataset": name,
        "split": number,
        "scores": scores,
        "departures": list(dataset.protocol_changes),
        "constant": constant,
        "warnings": dataset.warnings + warnings,
    }
