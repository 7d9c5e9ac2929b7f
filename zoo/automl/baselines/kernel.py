"""Support vector machines on the MinMax kernel of count fingerprints (Ralaivola et al. 2005)."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse, special

from zoo.automl.baselines.base import Baseline, moments, sample_rows
from zoo.automl.baselines.features import Fingerprints, conditions_of
from zoo.datasets.dataset import Dataset
from zoo.datasets.molecules import FOLDED
from zoo.graph.kernels.dense import linear
from zoo.graph.matrices import ranges
from zoo.utils.cache import Arrays, digest
from zoo.utils.deadline import check_deadline
from zoo.utils.options import Options, Positive, Probability

MOST_ROWS = 8000
CHUNK_ROWS = 1000
MOST_COUNT = 256
# Columns that more than this share of the molecules have are multiplied as dense ones.
DENSE_SHARE = 0.04
EPSILON = 0.1


def _unary(counts: sparse.csr_array) -> sparse.csr_array:
    """Write a count c as c ones, each in a column of its own, so that a dot product is a sum of minima."""
    repeats = counts.data.clip(0, MOST_COUNT)
    columns = np.repeat(counts.indices * MOST_COUNT, repeats) + ranges(np.zeros_like(repeats), repeats)
    starts = np.concatenate([[0], np.cumsum(repeats)])[counts.indptr]
    return sparse.csr_array(
        (np.ones(len(columns), np.float32), columns, starts), (len(starts) - 1, FOLDED * MOST_COUNT)
    )


def min_max(left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
    """Return Σ min(a, b) / Σ max(a, b) for each row a of `left` and b of `right`."""
    right = _unary(right)
    holders = np.bincount(right.indices, minlength=right.shape[1]) / right.shape[0]
    common = np.flatnonzero(holders > DENSE_SHARE)
    rare = np.flatnonzero((holders > 0) & (holders <= DENSE_SHARE))
    dense = torch.from_numpy(right[:, common].toarray())
    others = right[:, rare].T.tocsr()
    totals = right.sum(axis=1)
    kernel = np.empty((left.shape[0], right.shape[0]), np.float32)
    for start in range(0, len(kernel), CHUNK_ROWS):
        check_deadline()
        chunk = _unary(left[start : start + CHUNK_ROWS])
        shared = linear(torch.from_numpy(chunk[:, common].toarray()), dense).numpy()
        shared += (chunk[:, rare] @ others).toarray()
        kernel[start : start + CHUNK_ROWS] = shared / (chunk.sum(axis=1)[:, None] + totals - shared).clip(1)
    return kernel


def _gaussian(left: np.ndarray, right: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    from sklearn.metrics.pairwise import rbf_kernel

    return rbf_kernel(*(((table - mean) / deviation).clip(-6, 6) for table in (left, right)), gamma=0.25 / len(mean))


class KernelOptions(Options):
    descriptors: Probability = 0.0
    """The share of the kernel that is a Gaussian one of RDKit's descriptors."""
    penalty: Positive = 5.0
    """The machines' penalty on errors, C."""


class FingerprintKernel(Baseline):
    """The kernel is ⅔ of Morgan counts and ⅓ of atom pairs; a share of it may be a Gaussian one of descriptors.

    Columns beside the SMILES have a Gaussian kernel of their own, which is added to that one and multiplied with it.
    Each target, or each class against the rest, has a machine. Probabilities come from Platt's sigmoid.
    """

    options = KernelOptions
    search: ClassVar = {"descriptors": (0.0, 0.5, 0.85), "penalty": (5.0, 1.0, 25.0)}

    @classmethod
    def unsupported_reason(cls, dataset: Dataset) -> str | None:
        return "needs SMILES" if dataset.smiles is None else None

    def fit(self, rows: np.ndarray, truth: np.ndarray, options: KernelOptions, seed: int) -> Arrays:
        mean, deviation = moments(truth)
        sample = sample_rows(truth, MOST_ROWS, seed, favours_rare=not self.regresses)
        rows, truth = rows[sample], truth[sample]
        arrays = {
            "mixing": np.array([options.descriptors]),
            "moments": np.stack(moments(self._fingerprints.descriptors[rows].astype(np.float64))),
        }
        if self._conditions.shape[1]:
            arrays["conditions"] = self._conditions[rows]
        kernel = self._kernel(arrays, rows, self._fingerprints.take(rows), rows)
        weights, biases = np.zeros(truth.shape), np.zeros(truth.shape[1])
        is_binary = self.task.has_classes and self.task.out_dim == 2
        for target in [1] if is_binary else range(truth.shape[1]):
            check_deadline()
            known = np.flatnonzero(~np.isnan(truth[:, target]))
            values = truth[known, target]
            own = kernel if len(known) == len(rows) else kernel[np.ix_(known, known)]
            if not self.regresses:
                weights[known, target], bias = _classifier(own, values, options.penalty, seed)
                # The sample favours the rare answer, which shifts the odds.
                shares = np.clip([mean[target], moments(values[:, None])[0][0]], 1e-6, 1 - 1e-6)
                biases[target] = bias + special.logit(shares[0]) - special.logit(shares[1])
            elif len(known):
                found, bias = _regressor(own, (values - mean[target]) / deviation[target], options.penalty)
                weights[known, target] = found * deviation[target]
                biases[target] = bias * deviation[target] + mean[target]
        if is_binary:
            weights[:, 0], biases[0] = -weights[:, 1], -biases[1]
        is_support = np.asarray(weights.any(1))
        is_support[0] = True  # so that there is one
        support = rows[is_support]
        arrays |= {"weights": weights[is_support], "biases": biases, **self._fingerprints.take(support).packed()}
        if "conditions" in arrays:
            arrays["conditions"] = self._conditions[support]
        self.dataset.memo.get("support", _support_key(arrays), lambda: support)
        return arrays

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        support = Fingerprints.unpacked(arrays)
        support_rows = self.dataset.memo.get("support", _support_key(arrays), lambda: None)  # known just after a fit
        scores = [arrays["weights"][:0]]
        for start in range(0, len(rows), 5 * CHUNK_ROWS):
            kernel = self._kernel(arrays, rows[start : start + 5 * CHUNK_ROWS], support, support_rows)
            scores.append(kernel @ arrays["weights"])
        values = np.concatenate(scores) + arrays["biases"]
        if self.regresses:
            return values
        shares = special.expit(values)
        return shares / shares.sum(1, keepdims=True) if self.task.has_classes else shares

    def _kernel(
        self, arrays: Arrays, rows: np.ndarray, support: Fingerprints, support_rows: np.ndarray | None
    ) -> np.ndarray:
        """Return [rows, support]. If the support's rows in this dataset are known, all folds share one matrix."""
        fingerprints = self._fingerprints
        if support_rows is not None and len(self.molecules) <= 1.25 * MOST_ROWS:
            whole = self.dataset.memo.get("kernel", None, lambda: _of_counts(fingerprints, fingerprints))
            kernel = whole[np.ix_(rows, support_rows)].astype(np.float64)
        else:
            kernel = _of_counts(fingerprints.take(rows), support).astype(np.float64)
        if share := arrays["mixing"][0]:
            gaussian = _gaussian(fingerprints.descriptors[rows], support.descriptors, *arrays["moments"])
            kernel += share * (gaussian - kernel)
        if "conditions" in arrays:
            from sklearn.metrics.pairwise import rbf_kernel

            alike = rbf_kernel(self._conditions[rows], arrays["conditions"], gamma=0.25 / self._conditions.shape[1])
            kernel = (kernel + alike + kernel * alike) / 3
        return kernel

    @cached_property
    def _conditions(self) -> np.ndarray:
        return conditions_of(self.dataset)

    @cached_property
    def _fingerprints(self) -> Fingerprints:
        return Fingerprints.of(self.molecules, self.dataset.memo)


def _support_key(arrays: Arrays) -> str:
    return digest(arrays["morgan_keys"], arrays["morgan_counts"], arrays["pairs_keys"], arrays["pairs_counts"])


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
    """Fit the weights and the bias of the log-odds. The sigmoid is fitted to a third that a first machine never saw."""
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
    slope = max(sigmoid.coef_[0, 0], 0.05)
    check_deadline()
    weights, bias = machine(np.arange(len(labels)))
    return slope * weights, slope * bias + sigmoid.intercept_[0]
