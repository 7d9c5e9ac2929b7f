"""The rows of a comparison that are made from other rows: Correct & Smooth, and the ensemble."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from zoo.automl.baselines.propagation import CLAMPS, LabelPropagation, PropagationOptions
from zoo.automl.predictors.loading import Member
from zoo.automl.predictors.models import ENSEMBLE
from zoo.automl.search.candidates import Candidate, best_of, blocks_of
from zoo.automl.search.protocol import FOLDS, Fold
from zoo.automl.search.study import Study
from zoo.datasets.tasks.base import Task, is_labelled
from zoo.datasets.tasks.metrics import selection_score
from zoo.utils.cache import Arrays
from zoo.utils.tensors import write_arrays

# Selection tries the best members alone, on a sample of the rows, so that it takes about a second.
MOST_MEMBERS, MOST_TRIALS_OF_A_MODEL, MOST_ROWS = 10, 2, 10_000

ROUNDS = 8


def correct_and_smooth(name: str, study: Study, rows: Sequence[Candidate], folder: Path) -> Candidate | None:
    """Spread the best network's errors, and then the labels, over one graph whose nodes have classes."""
    started, protocol = time.monotonic(), study.protocol
    dataset = protocol.dataset
    networks = [row for row in rows if row.is_network and row.member]
    if not networks or not dataset.is_one_graph or not dataset.task.has_classes:
        return None
    base = best_of([row for row in networks if row.status == "finished"] or networks)
    model = next(model for model in study.models if model.name == base.model)
    number = study.best_trial(model, most_fitted=True) or 0
    predictions = model.predictions(number)
    spreading = LabelPropagation(dataset)

    def training_labels(fold: Fold) -> Arrays:
        train = protocol.parts(fold).train
        train = train[is_labelled(dataset.labels[train])]
        labels = spreading.fit(train, dataset.task.truth(dataset.labels[train]), PropagationOptions(), 0)
        return {**labels, CLAMPS: np.ones(1, bool)}

    note = "; ".join(filter(None, [f"after {base.model}", base.note]))
    row = Candidate(name, protocol, base.status, note, trials=1, parameters=base.parameters, spreads_labels=True)
    row.first_fits = base.first_fits
    for fold in base.val:
        corrected = spreading.correct_and_smooth(training_labels(fold), predictions[fold]["nodes"])
        row.val[fold] = corrected[protocol.parts(fold).val]
    for run in base.test:
        labels = training_labels(protocol.final(run))
        tested = [predictions[fold] for fold in study.tested_folds(model, number, run)]
        probabilities = np.mean([found.get("tested-nodes", found["nodes"]) for found in tested], 0)
        row.test[run] = spreading.correct_and_smooth(labels, probabilities)[dataset.split(run.split).test]
        if run == protocol.runs[0] and base.member:
            row.member = Member(kind="corrected", model=name, file=f"{name}/labels.safetensors", parts=[base.member])
            write_arrays(folder / row.member.file, labels)
    row.seconds = time.monotonic() - started
    return row


def ensemble(name: str, study: Study, rows: Sequence[Candidate], folder: Path) -> Candidate | None:
    """Average trials, other than the constant's, with weights that are selected on the metric."""
    started, protocol = time.monotonic(), study.protocol
    members = [member for member in [*rows[1:], *study.runners_up()] if len(member.test) == len(protocol.runs)]
    folds = _common_folds(members, study)
    members = [member for member in members if set(folds) <= set(member.val)]
    # One that is no better than the constant would leave a ranking as it is, and only flatten the probabilities.
    members = [member for member in members if member.selection_score(folds) > rows[0].selection_score(folds)]
    if len({member.model for member in members}) < 2:
        return None
    members = _most_promising(members, folds)
    row = Candidate(name, protocol, trials=1, combined_seconds=sum(other.seconds for other in rows))
    weights = {run: _blend(row, members, [fold for fold in folds if fold.run == run]) for run in protocol.runs}[
        protocol.runs[0]
    ]
    kept = {members[place]: float(weights[place]) for place in np.argsort(-weights, kind="stable") if weights[place]}
    parts = [member.member.model_copy(update={"weight": weight}) for member, weight in kept.items() if member.member]
    row.member = Member(kind="mean", model=name, parts=parts)
    for member, weight in kept.items():
        row.settings[member.model] = row.settings.get(member.model, 0) + weight
        row.first_fits |= {file: weight + row.first_fits.get(file, 0) for file in member.first_fits}
    row.note = " + ".join(f"{weight:.2f} {model}" for model, weight in row.settings.items())
    if len(folds) < len(protocol.judged_folds):
        row.status, row.note = "stopped", f"{len(folds)} of {len(protocol.judged_folds)} folds; {row.note}"
    row.parameters = sum(member.parameters or 0 for member in kept) or None
    row.spreads_labels = any(member.spreads_labels for member in kept)
    row.reads_edges = any(member.reads_edges for member in kept)
    row.seconds = time.monotonic() - started
    return row


# Each is given the rows before it, and returns None where it does not apply.
COMBINATIONS: dict[str, Callable[[str, Study, Sequence[Candidate], Path], Candidate | None]] = {
    "correct-and-smooth": correct_and_smooth,
    ENSEMBLE: ensemble,
}


def _common_folds(members: Sequence[Candidate], study: Study) -> list[Fold]:
    """Return the folds that the ensemble is selected on: all, unless that leaves out the leader or every network."""
    folds = study.protocol.judged_folds
    if not members or len(study.protocol.runs) > 1:
        return folds
    hopeful = [
        member for member in members if member.is_network and study.candidate(study.models[0], 0).loses_to(member)
    ]
    count = min(len(best_of(members).val), max((len(member.val) for member in hopeful), default=len(folds)))
    return folds[:count]


def _most_promising(members: Sequence[Candidate], folds: Sequence[Fold]) -> list[Candidate]:
    """Keep the best members, but no more than a few trials of one model, as unlike members add most."""
    counts: Counter[str] = Counter()
    kept = []
    for member in sorted(members, key=lambda member: -member.selection_score(folds)):
        counts[member.model] += 1
        if counts[member.model] <= MOST_TRIALS_OF_A_MODEL:
            kept.append(member)
    return kept[:MOST_MEMBERS]


def _blend(row: Candidate, members: Sequence[Candidate], folds: Sequence[Fold]) -> np.ndarray:
    """Fill in the ensemble's predictions for the `folds` of one run, and return its weights.

    Each held-out item is predicted with weights that were selected on other items. The test gets the mean of those.
    """
    dataset, run = row.protocol.dataset, folds[0].run
    items = members[0].held_out(run, folds)[0]
    predictions = np.stack([member.held_out(run, folds)[1] for member in members])
    labels = dataset.labels_of(items)
    blocks = blocks_of(dataset, items) % FOLDS
    is_sampled = np.arange(len(blocks)) % (1 + len(blocks) // MOST_ROWS) == 0
    if dataset.task.finds_links:  # an edge's negatives come with it
        is_sampled = np.ones(len(blocks), bool)
    blended = np.empty(predictions.shape[1:])
    selected = []
    for block in np.unique(blocks):
        others = np.flatnonzero((blocks != block) & is_sampled)
        selected.append(greedy_weights(dataset.task, predictions[:, others], labels[others]))
        blended[blocks == block] = np.tensordot(selected[-1], predictions[:, blocks == block], 1)
    ends = np.cumsum([len(members[0].val[fold]) for fold in folds])
    row.val |= zip(folds, np.split(blended, ends[:-1]), strict=True)
    weights = np.mean(selected, 0)
    row.test[run] = np.tensordot(weights, np.stack([member.test[run] for member in members]), 1)
    return weights


def greedy_weights(task: Task, predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Weigh the members whose `predictions` are [members, items, outputs], by how often each is selected.

    Each round adds the member with which the mean scores best in the task's metric. Among equals, and where the metric
    is undefined, the squared error decides.
    """
    from sklearn import config_context

    truth = task.truth(labels)

    def score_of(mean: np.ndarray) -> tuple[float, float]:
        score = selection_score(task.metric, task.score_predictions(mean, labels))
        return -np.inf if score is None else score, -float(np.nansum(np.square(mean - truth)))

    counts, total = np.zeros(len(predictions)), np.zeros(predictions.shape[1:])
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for size in range(1, ROUNDS + 1):
            scores = [score_of((total + member) / size) for member in predictions]
            best = scores.index(max(scores))
            counts[best] += 1
            total += predictions[best]
    return counts / ROUNDS
