"""The rows that are made from other rows: Correct & Smooth after the best network, and the ensemble."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import linalg, optimize

from zoo.comparison.baselines.catalog import CORRECTED, ENSEMBLE
from zoo.comparison.baselines.propagation import LabelPropagation
from zoo.comparison.candidates import known_labels
from zoo.comparison.intervals import blocks_of
from zoo.comparison.protocol import FOLDS
from zoo.comparison.rows import Member, Row
from zoo.comparison.trials import Trials
from zoo.storage.tensors import write_arrays

SMALLEST_WEIGHT = 0.02


def correct_and_smooth(network: Trials, folder: Path) -> Row:
    started, base, number = time.monotonic(), network.row(), network.best(thorough=True) or 0
    protocol, first = base.protocol, base.protocol.runs[0]
    row = Row(CORRECTED, protocol, base.status, "; ".join(filter(None, [f"after {base.model}", base.note])))
    spreading, expected = LabelPropagation(protocol.shown(first.split)), network.expected(number)
    for fit in base.val:
        train, val, _ = protocol.rows(fit)
        arrays = spreading.fit(*known_labels(protocol, fit, train), {}, 0)
        row.val[fit] = spreading.correct_and_smooth(arrays, expected[fit]["nodes"])[val]
    for index, run in enumerate(base.test):
        train, _, test = protocol.rows(protocol.final(run))
        arrays = spreading.fit(*known_labels(protocol, protocol.final(run), train), {}, 0)
        shares = np.mean([expected[fit]["nodes"] for fit in network.tested_fits(number, index)], 0)
        row.test[run] = spreading.correct_and_smooth(arrays, shares)[test]
        if run == first and base.member:
            row.member = Member(kind=CORRECTED, file=f"{CORRECTED}/labels.safetensors", parts=[base.member])
            write_arrays(folder / row.member.file, arrays)
    row.parameters, row.trials, row.seconds = base.parameters, 1, time.monotonic() - started
    return row


def best_weights(errors: np.ndarray) -> np.ndarray:
    """Weights of 0 or more that add up to 1 and make the mean of `errors`, [members, terms], least in square."""
    products = errors @ errors.T
    products = products / (np.trace(products) or 1) + 1e-9 * np.eye(len(errors))
    # Any multiple of the best weights solves this, so they are scaled afterwards.
    system = np.vstack([linalg.cholesky(products), np.ones(len(errors))])
    weights = optimize.nnls(system, np.eye(len(errors) + 1)[-1], maxiter=1000)[0]
    weights[weights < SMALLEST_WEIGHT * weights.max()] = 0
    return weights / weights.sum()


def ensemble(members: Sequence[Row]) -> Row:
    """Of rows that have every fold. Each held-out item is scored with weights that were fitted to other items."""
    started, protocol = time.monotonic(), members[0].protocol
    dataset, row = protocol.dataset, Row(ENSEMBLE, protocol, trials=1)
    for run in protocol.runs:
        ids = members[0].held_out(run)[0]
        expected = np.stack([member.held_out(run)[1] for member in members])
        truth = dataset.task.truth(dataset.labels[dataset.label_rows(ids)])
        errors = np.nan_to_num(expected - truth) / (getattr(dataset.task, "scales", ()) or 1)
        blocks, mixed = blocks_of(dataset, ids) % FOLDS, np.empty_like(truth)
        for block in np.unique(blocks):
            weights = best_weights(errors[:, blocks != block].reshape(len(members), -1))
            mixed[blocks == block] = np.tensordot(weights, expected[:, blocks == block], 1)
        fits = [fit for fit in members[0].val if fit.run == run]
        row.val |= zip(
            fits, np.split(mixed, np.cumsum([len(members[0].val[fit]) for fit in fits[:-1]], dtype=int)), strict=True
        )
        weights = best_weights(errors.reshape(len(members), -1))
        row.test[run] = np.tensordot(weights, np.stack([member.test[run] for member in members]), 1)
        if run == protocol.runs[0]:
            kept = [(member, float(weight)) for member, weight in zip(members, weights, strict=True) if weight]
            parts = [member.member.model_copy(update={"weight": weight}) for member, weight in kept if member.member]
            row.member, row.settings = (
                Member(kind="mean", parts=parts),
                {member.model: weight for member, weight in kept},
            )
            row.note = " + ".join(f"{weight:.2f} {member.model}" for member, weight in kept)
            row.parameters = sum(member.parameters or 0 for member, _ in kept) or None
    row.seconds = time.monotonic() - started
    return row
