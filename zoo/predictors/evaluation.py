"""Which rows a fitted model is scored on, and the report of its scores."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zoo.datasets.dataset import Dataset, Split
from zoo.datasets.own.splitters import TEST, make_splits, split_of
from zoo.datasets.problem import Problem
from zoo.datasets.tasks.base import Scores
from zoo.datasets.tasks.metrics import oriented
from zoo.predictors.card import Card
from zoo.system.console import format_score, warn

PartScores = Mapping[str, float | None]
"""The official score under ``val`` and ``test``."""


def splits_for(card: Card, problem: Problem) -> tuple[Split, ...]:
    """Return the splits that labelled data brings, or else the training run's. Other data is all test data."""
    dataset = problem.dataset
    if dataset.splits:
        return dataset.splits
    if problem.item_keys is None or problem.fingerprint == card.fingerprint:
        return make_splits(problem)
    if dataset.smiles is not None:
        as_spelt = replace(problem, item_keys=dataset.smiles)  # as checkpoints of format 1 know their molecules
        if as_spelt.fingerprint == card.fingerprint:
            return make_splits(as_spelt)
    dataset.diagnostics.warn(
        "The ids or labels are not those of the training run, so all labelled rows count as test data. "
        "Any that the model was trained on flatter the score."
    )
    return (split_of(np.where(problem.strata >= 0, TEST, -1)),)


def constant_scores(dataset: Dataset, split: Split) -> dict[str, float | None] | None:
    """Score the best constant answer on a user's own data, where no published score gives a scale."""
    if not dataset.is_own:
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


def make_report(model: str, name: str, dataset: Dataset, split: int, scores: dict[str, Scores]) -> dict[str, Any]:
    """Return what ``zoo eval --json`` prints, for the dataset of this `name`."""
    official = {part: scores[part][dataset.metric] for part in ("val", "test")}
    constant = constant_scores(dataset, dataset.split(split))
    warnings = constant_warnings(dataset.metric, [(official, constant or {})])
    for warning in warnings:
        warn(warning)
    return {
        "metric": dataset.metric,
        **official,
        "model": model,
        "dataset": name,
        "split": split,
        "scores": scores,
        "departures": list(dataset.protocol_changes),
        "constant": constant,
        "warnings": dataset.warnings + warnings,
    }
