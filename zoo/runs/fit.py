"""Fitting one model on one split. Runs, sweeps and comparisons all fit through here."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from zoo.assembly import Devices
from zoo.datasets.dataset import Split
from zoo.datasets.own.encoder import encode
from zoo.datasets.problem import Problem
from zoo.datasets.tasks.base import Scores
from zoo.predictors.card import Card
from zoo.recipes.settings import Plan
from zoo.runs.learners import Fit, make_learner
from zoo.trainers.callbacks import Callback
from zoo.trainers.ranks import Ranks


def fit(
    plan: Plan,
    problem: Problem,
    split: Split,
    number: int,
    seed: int,
    devices: Devices,
    folder: Path,
    callbacks: Sequence[Callback] = (),
) -> Fit:
    """Fit an encoder and then a model to the training part of `split`, which is split `number` or a fold of it.

    The learner gets no label outside the training and the validation part. A network keeps its state in `folder`.
    """
    encoder, dataset = encode(problem, split.train)
    visible = dataset.without_labels_outside(np.concatenate([split.train, split.val]))
    learner = make_learner(plan.settings, visible, encoder, devices)
    card = Card.describe(plan, problem, encoder, number, seed)
    return learner.fit(split._replace(test=split.test[:0]), card, folder, callbacks)


def score_fit(
    fitted: Fit, problem: Problem, split: Split, parts: Mapping[str, np.ndarray], ranks: Ranks | None = None
) -> dict[str, Scores]:
    """Score a fit on the validation part and on other `parts`. A network has its validation scores from training."""
    if not fitted.is_usable:
        return {"val": {}}
    val = fitted.position.best_scores
    if val is None:
        return fitted.predictor.scores(problem, split, {"val": split.val, **parts})
    return {"val": val} | (fitted.predictor.scores(problem, split, parts, ranks) if parts else {})
