"""The rows of a comparison that are made from other rows: Correct & Smooth, and the ensemble."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from scipy import linalg, optimize

from zoo.baselines.propagation import LabelPropagation, PropagationOptions
from zoo.datasets.tasks.base import is_labelled
from zoo.predictors.loading import Member
from zoo.search.candidates import Candidate, best_of
from zoo.search.intervals import blocks_of
from zoo.search.protocol import FOLDS, Fold, RunKey
from zoo.search.study import Study
from zoo.storage.cache import Arrays
from zoo.storage.tensors import write_arrays

SMALLEST_WEIGHT = 0.02


def correct_and_smooth(name: str, study: Study, rows: Sequence[Candidate], folder: Path) -> Candidate | None:
    """Spread the best network's errors, and then the labels, over one graph whose nodes have classes."""
    started, protocol = time.monotonic(), study.protocol
    dataset = protocol.dataset
    networks = [row for row in rows if row.is_network and row.member]
    if not networks or not dataset.is_one_graph or dataset.task.kind != "classification":
        return None
    base = best_of([row for row in networks if row.status == "finished"] or networks)
    model = next(model for model in study.models if model.name == base.model)
    number = study.best_trial(model, most_fitted=True) or 0
    predictions = model.predictions(number)
    spreading = LabelPropagation(dataset)

    def training_labels(fold: Fold) -> Arrays:
        train = protocol.parts(fold).train
        train = train[is_labelled(dataset.labels[train])]
        return spreading.fit(train, dataset.task.truth(dataset.labels[train]), PropagationOptions(), 0)

    note = "; ".join(filter(None, [f"after {base.model}", base.note]))
    row = Candidate(name, protocol, base.status, note, trials=1, parameters=base.parameters, spreads_labels=True)
    for fold in base.val:
        corrected = spreading.correct_and_smooth(training_labels(fold), predictions[fold]["nodes"])
        row.val[fold] = corrected[protocol.parts(fold).val]
    for run in base.test:
        labels = training_labels(protocol.final(run))
        probabilities = np.mean([predictions[fold]["nodes"] for fold in study.tested_folds(model, number, run)], 0)
        row.test[run] = spreading.correct_and_smooth(labels, probabilities)[dataset.split(run.split).test]
        if run == protocol.runs[0] and base.member:
            row.member = Member(kind="corrected", model=name, file=f"{name}/labels.safetensors", parts=[base.member])
            write_arrays(folder / row.member.file, labels)
    row.seconds = time.monotonic() - started
    return row


def ensemble(name: str, study: Study, rows: Sequence[Candidate], folder: Path) -> Candidate | None:
    """Average the finished rows, other than the constant, with the weights of the least held-out squared error."""
    started, protocol = time.monotonic(), study.protocol
    members = [row for row in rows[1:] if row.status == "finished"]
    if len(members) < 2:
        return None
    row = Candidate(name, protocol, trials=1, combined_seconds=sum(other.seconds for other in rows))
    weights = {run: _blend(row, members, run) for run in protocol.runs}[protocol.runs[0]]
    kept = {member: float(weight) for member, weight in zip(members, weights, strict=True) if weight}
    parts = [member.member.model_copy(update={"weight": weight}) for member, weight in kept.items() if member.member]
    row.member = Member(kind="mean", model=name, parts=parts)
    row.settings = {member.model: weight for member, weight in kept.items()}
    row.note = " + ".join(f"{weight:.2f} {member.model}" for member, weight in kept.items())
    row.parameters = sum(member.parameters or 0 for member in kept) or None
    row.spreads_labels = any(member.spreads_labels for member in kept)
    row.seconds = time.monotonic() - started
    return row


# Each is given the rows before it, and returns None where it does not apply.
COMBINATIONS: dict[str, Callable[[str, Study, Sequence[Candidate], Path], Candidate | None]] = {
    "correct-and-smooth": correct_and_smooth,
    "ensemble": ensemble,
}


def best_weights(errors: np.ndarray) -> np.ndarray:
    """Find weights of 0 or more that add up to 1 and make the mean of `errors`, [members, terms], least in square."""
    products = errors @ errors.T
    products = products / (np.trace(products) or 1) + 1e-9 * np.eye(len(errors))
    # Any multiple of the best weights solves this, so they are scaled afterwards.
    system = np.vstack([linalg.cholesky(products), np.ones(len(errors))])
    weights = optimize.nnls(system, np.eye(len(errors) + 1)[-1], maxiter=1000)[0]
    weights[weights < SMALLEST_WEIGHT * weights.max()] = 0
    return weights / weights.sum()


def _blend(row: Candidate, members: Sequence[Candidate], run: RunKey) -> np.ndarray:
    """Fill in the ensemble's predictions for one run, and return its weights.

    Each held-out item is predicted with weights that were fitted to other items.
    """
    dataset = row.protocol.dataset
    items = members[0].held_out(run)[0]
    predictions = np.stack([member.held_out(run)[1] for member in members])
    truth = dataset.task.truth(dataset.labels_of(items))
    errors = np.nan_to_num(predictions - truth) / (getattr(dataset.task, "scales", ()) or 1)
    blocks = blocks_of(dataset, items) % FOLDS
    blended = np.empty_like(truth)
    for block in np.unique(blocks):
        weights = best_weights(errors[:, blocks != block].reshape(len(members), -1))
        blended[blocks == block] = np.tensordot(weights, predictions[:, blocks == block], 1)
    folds = [fold for fold in members[0].val if fold.run == run]
    ends = np.cumsum([len(members[0].val[fold]) for fold in folds])
    row.val |= zip(folds, np.split(blended, ends[:-1]), strict=True)
    weights = best_weights(errors.reshape(len(members), -1))
    row.test[run] = np.tensordot(weights, np.stack([member.test[run] for member in members]), 1)
    return weights
