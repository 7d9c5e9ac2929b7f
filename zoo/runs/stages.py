"""Recipes in stages: each stage is a fit that starts from the best weights of the one before.

The last stage trains in the run's own folder. Each earlier one has a subfolder, such as ``stage1``, which keeps its
checkpoint and its learning curve, so that a stopped run resumes in the stage where it was.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from zoo.nn.weights import frozen_in
from zoo.predictors.loading import load_network
from zoo.predictors.network import NetworkPredictor
from zoo.recipes.settings import Plan
from zoo.runs.learners import Fit
from zoo.storage.files import read_record, write_record
from zoo.storage.layout import CHECKPOINT_FILE, RUN_FILE, STATE_FILE
from zoo.system.console import format_score, note
from zoo.trainers.ranks import Ranks

FitStage = Callable[[Plan, Path], Fit]
"""Fits a plan of one stage in a folder."""


def fit_in_stages(plan: Plan, fit_stage: FitStage, folder: Path, ranks: Ranks) -> Fit:
    """Return the fit of the last stage, or of the first that fails. Its seconds are those of all stages."""
    start, seconds = plan.start, 0.0
    for number, settings in enumerate(plan.earlier_stages, 1):
        place = folder / f"stage{number}"
        finished = ranks.from_leader(partial(_finished_stage, place))
        if finished is None:
            fitted = fit_stage(replace(plan, settings=settings, start=start), place)
            ranks.from_leader(partial(_close_stage, place, fitted))
            if fitted.failed:
                return fitted
            assert isinstance(fitted.predictor, NetworkPredictor)
            finished = fitted.predictor, fitted.position.seconds
        start, stage_seconds = finished
        seconds += stage_seconds
        if plan.start is not None:  # a checkpoint does not say which weights the user has frozen
            _freeze_like(start, plan.start)
        score = "no score" if start.card.val is None else f"val {format_score(start.card.val)}"
        note(f"Stage {number} of {len(plan.earlier_stages) + 1}: {score} ({stage_seconds:,.0f} s)")
    fitted = fit_stage(replace(plan, start=start), folder)
    fitted.position.seconds += seconds
    return fitted


def _finished_stage(place: Path) -> tuple[NetworkPredictor, float] | None:
    """Return the network that a stage has left and the seconds that it took, if it has finished."""
    if not ((place / RUN_FILE).exists() and (place / CHECKPOINT_FILE).exists()):
        return None
    return load_network(place / CHECKPOINT_FILE), read_record(place / RUN_FILE, "run record")["seconds"]


def _close_stage(place: Path, fitted: Fit) -> None:
    """Store a stage's checkpoint, and then the record that marks it as finished. A failed stage starts anew."""
    predictor, position = fitted.predictor, fitted.position
    if not fitted.failed:
        predictor.card = predictor.card.with_scores(position.best_epoch, {"val": position.best_scores or {}})
        predictor.store(place / CHECKPOINT_FILE)
        record = {"seconds": position.seconds, "best_epoch": position.best_epoch, "history": position.history}
        write_record(place / RUN_FILE, "run record", record)
    (place / STATE_FILE).unlink(missing_ok=True)


def _freeze_like(network: NetworkPredictor, first: NetworkPredictor) -> None:
    frozen = set(frozen_in(first.model))
    for name, parameter in network.model.named_parameters():
        parameter.requires_grad_(name not in frozen)
