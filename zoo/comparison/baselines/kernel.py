"""Support vector machines on the MinMax kernel of count fingerprints (Ralaivola et al. 2005)."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse, special

from zoo.comparison.baselines.base import Baseline, moments, sample_of
from zoo.comparison.baselines.features import Fingerprints
from zoo.datasets.dataset import Dataset
from zoo.datasets.fingerprints import FOLDED
from zoo.ops.dense import linear
from zoo.ops.indices import ranges
from zoo.storage.cache import Arrays

MOST_ROWS = 8000
CHUNK_ROWS = 1000
MOST_COUNT = 256
# Columns that more than this share of the molecules have are multiplied as dense ones.
DENSE_SHARE = 0.04
EPSILON = 0.1


def _unary(counts: sparse.csr_array) -> sparse.csr_array:
    """A count c as c ones, each in a column of its own, so that a dot product is a sum of minima."""
    repeats = counts.data.clip(0, MOST_COUNT)
    columns = np.repeat(counts.indices * MOST_COUNT, repeats) + ranges(np.zeros_like(repeats), repeats)
    starts = np.concatenate([[0], np.cumsum(repeats)])[counts.indptr]
    return sparse.csr_array(
        (np.ones(len(columns), np.float32), columns, starts), (len(starts) - 1, FOLDED * MOST_COUNT)
    )


def min_max(left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
    """Σ min(a, b) / Σ max(a, b) for each row a of `left` and b of `right`."""
    right = _unary(right)
    holders = np.bincount(right.indices, minlength=right.shape[1]) / right.shape[0]
    common, rare = np.flatnonzero(holders > DENSE_SHARE), np.flatnonzero((holders > 0) & (holders <= DENSE_SHARE))
    dense, others, totals = torch.from_numpy(right[:, common].toarray()), right[:, rare].T.tocsr(), right.sum(axis=1)
    kernel = np.empty((left.shape[0], right.shape[0]), np.float32)
    for start in range(0, len(kernel), CHUNK_ROWS):
        chunk = _unary(left[start : start + CHUNK_ROWS])
        shared = (
            linear(torch.from_numpy(chunk[:, common].toarray()), dense).numpy() + (chunk[:, rare] @ others).toarray()
        )
        kernel[start : start + CHUNK_ROWS] = shared / (chunk.sum(axis=1)[:, None] + totals - shared).clip(1)
    return kernel


def _gaussian(left: np.ndarray, right: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    from sklearn.metrics.pairwise import rbf_kernel

    return rbf_kernel(*(((table - mean) / deviation).clip(-6, 6) for table in (left, right)), gamma=0.25 / len(mean))


class FingerprintKernel(Baseline):
    """The kernel is ⅔ of Morgan counts and ⅓ of atom pairs; a share of it may be a Gaussian one of descriptors.

    Each target, or each class against the rest, has a machine. Probabilities come from Platt's sigmoid.
    """

    choices: ClassVar = {"descriptors": (0.0, 0.5, 0.85), "C": (5.0, 1.0, 25.0)}

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        self._fitted: tuple[Arrays, np.ndarray] | None = None
        """The last fit, and the rows that support it."""

    @classmethod
    def misfit(cls, dataset: Dataset) -> str | None:
        return "needs SMILES" if dataset.smiles is None else None

    def fit(self, rows: np.ndarray, truth: np.ndarray, settings: Mapping[str, Any], seed: int) -> Arrays:
        kept = sample_of(truth, MOST_ROWS, self.regresses, seed)
        (mean, deviation), shares = moments(truth), moments(truth[kept])[0]
        rows, truth = rows[kept], truth[kept]
        arrays = {
            "mixing": np.array([settings["descriptors"]]),
            "moments": np.stack(moments(self._fingerprints.descriptors[rows].astype(np.float64))),
        }
        kernel = self._kernel(arrays, rows, self._fingerprints.take(rows), rows)
        weights, biases = np.zeros(truth.shape), np.zeros(truth.shape[1])
        is_binary = self.task.kind == "classification" and self.task.out_dim == 2
        for target in range(is_binary, truth.shape[1]):
            known = np.flatnonzero(~np.isnan(truth[:, target]))
            own, values = kernel if len(known) == len(rows) else kernel[np.ix_(known, known)], truth[known, target]
            if not self.regresses:
                weights[known, target], biases[target] = _classifier(own, values, settings["C"], seed)
                # A sample favours the rare answer, which shifts the odds.
                biases[target] += np.subtract(*special.logit(np.clip([mean[target], shares[target]], 1e-6, 1 - 1e-6)))
            elif len(known):
                found, bias = _regressor(own, (values - mean[target]) / deviation[target], settings["C"])
                weights[known, target], biases[target] = (
                    found * deviation[target],
                    bias * deviation[target] + mean[target],
                )
        if is_binary:
            weights[:, 0], biases[0] = -weights[:, 1], -biases[1]
        support = weights.any(1) | (np.arange(len(rows)) == 0)
        arrays |= {"weights": weights[support], "biases": biases, **self._fingerprints.take(rows[support]).packed()}
        self._fitted = arrays, rows[support]
        return arrays

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        support, own = (
            Fingerprints.unpacked(arrays),
            self._fitted[1] if self._fitted and self._fitted[0] is arrays else None,
        )
        chunks = np.array_split(rows, 1 + len(rows) // (5 * CHUNK_ROWS))
        scores = [self._kernel(arrays, chunk, support, own) @ arrays["weights"] for chunk in chunks if len(chunk)]
        values = np.concatenate([arrays["weights"][:0], *scores]) + arrays["biases"]
        if self.regresses:
            return values
        shares = special.expit(values)
        return shares / shares.sum(1, keepdims=True) if self.task.kind == "classification" else shares

    def _kernel(self, arrays: Arrays, rows: np.ndarray, support: Fingerprints, own: np.ndarray | None) -> np.ndarray:
        """`own` are the rows of the `support` in this dataset, if they are known; the folds then share one matrix."""
        if own is not None and len(self.molecules) <= 1.25 * MOST_ROWS:
            kernel = self._whole[np.ix_(rows, own)].astype(np.float64)
        else:
            kernel = _of_counts(self._fingerprints.take(rows), support).astype(np.float64)
        if share := arrays["mixing"][0]:
            kernel += share * (
                _gaussian(self._fingerprints.descriptors[rows], support.descriptors, *arrays["moments"]) - kernel
            )
        return kernel

    @cached_property
    def _fingerprints(self) -> Fingerprints:
        return Fingerprints.of(self.molecules)

    @cached_property
    def _whole(self) -> np.ndarray:
        return _of_counts(self._fingerprints, self._fingerprints)


def _of_counts(left: Fingerprints, right: Fingerprints) -> np.ndarray:
    return (2 * min_max(left.morgan, right.morgan) + min_max(left.pairs, right.pairs)) / 3


def _dual(machine: Any, count: int) -> tuple[np.ndarray, float]:
    weights = np.zeros(count)
    weights[machine.support_] = machine.dual_coef_[0]
    return weights, machine.intercept_[0]


def _regressor(kernel: np.ndarray, values: np.ndarray, penalty: float) -> tuple[np.ndarray, float]:
    from sklearn.svm import SVR

    return _dual(SVR(kernel="precomputed", C=penalty, epsilon=EPSILON).fit(kernel, values), len(values))


def _classifier(kernel: np.ndarray, labels: np.ndarray, penalty: float, seed: int) -> tuple[np.ndarray, float]:
    """The weights and the bias of the log-odds. The sigmoid is fitted on a third that a first machine does not see."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import SVC

    def machine(rows: np.ndarray) -> tuple[np.ndarray, float]:
        own = kernel if len(rows) == len(labels) else kernel[np.ix_(rows, rows)]
        return _dual(SVC(kernel="precomputed", C=penalty).fit(own, labels[rows]), len(rows))

    if min(labels.sum(), (1 - labels).sum()) < 3:
        return np.zeros(len(labels)), special.logit((labels.sum() + 0.5) / (len(labels) + 1))
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    held, rest = order[::3], np.delete(order, slice(None, None, 3))
    weights, bias = machine(rest)
    sigmoid = LogisticRegression(C=10).fit((kernel[np.ix_(held, rest)] @ weights + bias)[:, None], labels[held])
    (weights, bias), slope = machine(np.arange(len(labels))), max(sigmoid.coef_[0, 0], 0.05)
    return slope * weights, slope * bias + sigmoid.intercept_[0]
