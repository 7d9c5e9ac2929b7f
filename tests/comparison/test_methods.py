"""The baselines and the statistics, each against something independent."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, stats
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.svm import SVR

from tests.own_files import read_own
from tests.runs import labelled_graph
from zoo.baselines import kernel, propagation, trees
from zoo.baselines.features import Fingerprints, structure_features
from zoo.datasets.fingerprints import FOLDED
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.labels import make_task
from zoo.predictors import conformal
from zoo.search.combinations import best_weights
from zoo.search.intervals import jackknife


def dense_min_max(left, right):
    left, right = left.toarray()[:, None], right.toarray()
    return np.minimum(left, right).sum(-1) / np.maximum(left, right).sum(-1)


def test_min_max_is_its_formula():
    rng = np.random.default_rng(0)
    rates = np.r_[np.full(20, 2.0), np.full(FOLDED - 20, 0.01)]
    left, right = (sparse.csr_array(rng.poisson(rates, (count, FOLDED))) for count in (7, 60))
    np.testing.assert_allclose(kernel.min_max(left, right), dense_min_max(left, right), rtol=1e-6)


def test_the_stored_kernel_machine_is_scikit_learns():
    smiles = ["C" * length + end for length in range(1, 13) for end in ("O", "N", "c1ccccc1")]
    y = np.random.default_rng(0).normal(5, 2, len(smiles))
    data, train = read_own(pd.DataFrame({"smiles": smiles, "y": y}), OwnOptions(label=("y",))), np.arange(25)
    arrays = kernel.FingerprintKernel(data).fit(
        train, y[train, None], kernel.KernelOptions(penalty=5, descriptors=0), 0
    )
    found = Fingerprints.of(data.smiles, data.memo)
    matrix = (2 * dense_min_max(found.morgan, found.morgan) + dense_min_max(found.pairs, found.pairs)) / 3
    machine = SVR(kernel="precomputed", C=5).fit(matrix[:25, :25], stats.zscore(y[train]))
    wanted = machine.predict(matrix[:, :25]) * y[train].std() + y[train].mean()
    np.testing.assert_allclose(kernel.FingerprintKernel(data).predict(arrays, np.arange(36))[:, 0], wanted, atol=0.01)


def test_the_stored_trees_are_scikit_learns_though_a_class_is_missing():
    graph = labelled_graph()
    graph.ndata["label"] *= 2
    data, train = read_own(graph, OwnOptions()), np.arange(30)
    arrays = trees.Trees(data).fit(train, data.task.truth(data.labels[train]), trees.TreeOptions(share=0.3, leaf=3), 7)
    table = structure_features(data, arrays["offsets"], bool(arrays["directed"]))
    forest = ExtraTreesClassifier(200, max_features=0.3, min_samples_leaf=3, random_state=7)
    wanted = forest.fit(table[train], data.labels[train]).predict_proba(table)
    np.testing.assert_allclose(trees.Trees(data).predict(arrays, np.arange(48))[:, [0, 2]], wanted, atol=1e-6)


def test_label_propagation_is_its_closed_form():
    data, train = read_own(labelled_graph(), OwnOptions()), np.arange(20)
    links = data.graphs.matrix().toarray() * (1 - np.eye(48))
    links = np.maximum(links, links.T)
    start = np.eye(2)[data.labels] * (np.arange(48) < 20)[:, None]
    spread = np.linalg.solve(np.eye(48) - 0.7 * links / np.sqrt(np.outer(links.sum(1), links.sum(1))), start)
    model = propagation.LabelPropagation(data)
    arrays = model.fit(train, start[train], propagation.PropagationOptions(spread=0.7), 0)
    np.testing.assert_allclose(model.predict(arrays, np.arange(48)), spread / spread.sum(1, keepdims=True), atol=1e-5)


def test_the_ensembles_weights_are_the_best_on_the_simplex():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(4, 500)) * [[1], [1.5], [2], [0]]
    errors[3] = 2 * errors[0] + 0.1 * errors[2]
    limits = {"bounds": [(0, 1)] * 4, "constraints": {"type": "eq", "fun": lambda w: w.sum() - 1}}
    wanted = optimize.minimize(lambda w: np.square(w @ errors).mean(), np.full(4, 0.25), tol=1e-12, **limits).x
    np.testing.assert_allclose(best_weights(errors), wanted, atol=1e-4)


def test_the_jackknife_of_a_mean_is_students_interval():
    errors = np.random.default_rng(0).exponential(size=(20, 1))
    found = jackknife("mae", [(make_task("regression", "graph", 1), errors)], np.zeros((20, 1)), np.arange(20))
    wanted = stats.ttest_1samp(errors[:, 0], 0).confidence_interval()
    assert found.interval == pytest.approx(tuple(wanted))


@pytest.mark.parametrize("kind", ["regression", "multilabel", "classification"])
def test_conformal_answers_cover_new_items_though_the_model_is_overconfident(kind):
    rng, task = np.random.default_rng(0), make_task(kind, "graph", 4)
    shares = rng.dirichlet(np.ones(4), 8000)
    labels = {
        "regression": shares + rng.standard_t(3, shares.shape),
        "multilabel": (rng.random(shares.shape) < shares).astype(float),
        "classification": (rng.random((8000, 1)) > shares.cumsum(1)).sum(1),
    }[kind]
    expected = shares**3 / (shares**3).sum(1, keepdims=True)
    limits = conformal.thresholds(
        conformal.calibration(task, expected[:4000], labels[:4000]), 0.9, kind != "regression"
    )
    assert conformal.measure(task, expected[4000:], labels[4000:], limits)["covered"] == pytest.approx(0.9, abs=0.02)
