"""The baselines and the statistics, each against something independent."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.svm import SVR

from tests.own_files import read_own
from tests.runs import labelled_graph
from zoo.automl.baselines import boosting, kernel, propagation, trees
from zoo.automl.baselines.features import Fingerprints, feature_table
from zoo.automl.predictors.calibration import Calibration, kept_errors, measure_coverage
from zoo.automl.search.candidates import Estimate, jackknife
from zoo.automl.search.combinations import greedy_weights
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.molecules import FOLDED
from zoo.datasets.tasks.kinds import task_class
from zoo.utils.deadline import OutOfTime, time_limit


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
    data, train = read_own(pd.DataFrame({"smiles": smiles, "y": y}), CustomOptions(label=("y",))), np.arange(25)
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
    data, train = read_own(graph, CustomOptions()), np.arange(30)
    arrays = trees.Trees(data).fit(
        train, data.task.truth(data.labels[train]), trees.TreeOptions(share=0.3, leaf=3, label_input=False), 7
    )
    table = feature_table(data, arrays["offsets"], bool(arrays["directed"][0]), structure=True)
    forest = ExtraTreesClassifier(trees.TREES, max_features=0.3, min_samples_leaf=3, random_state=7)
    wanted = forest.fit(table[train], data.labels[train]).predict_proba(table)
    np.testing.assert_allclose(trees.Trees(data).predict(arrays, np.arange(48))[:, [0, 2]], wanted, atol=1e-6)


def test_label_propagation_is_its_closed_form():
    data, train = read_own(labelled_graph(), CustomOptions()), np.arange(20)
    links = data.graphs.matrix().toarray() * (1 - np.eye(48))
    links = np.maximum(links, links.T)
    start = np.eye(2)[data.labels] * (np.arange(48) < 20)[:, None]
    spread = np.linalg.solve(np.eye(48) - 0.7 * links / np.sqrt(np.outer(links.sum(1), links.sum(1))), start)
    model = propagation.LabelPropagation(data)
    arrays = model.fit(train, start[train], propagation.PropagationOptions(spread=0.7), 0)
    np.testing.assert_allclose(model.predict(arrays, np.arange(48)), spread / spread.sum(1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "outputs"), [("classification", 2), ("classification", 4), ("multilabel", 2), ("regression", 2)]
)
def test_the_stored_boosted_trees_are_lightgbms(kind, outputs, monkeypatch):
    boosters, train = [], lightgbm.train
    monkeypatch.setattr(
        lightgbm, "train", lambda *given, **named: boosters.append(train(*given, **named)) or boosters[-1]
    )
    monkeypatch.setattr(boosting, "MOST_REFITTED", 0)
    monkeypatch.setattr(boosting, "WALKS_BETWEEN_CHECKS", 1000)  # so that the rows are predicted in several slices
    graph = labelled_graph(300)
    x = graph.ndata["feat"]
    signs = (x[:, :2] + 0.5 * x[:, 2:] > 0).long()
    classes = signs[:, 0] if outputs == 2 else 3 * signs[:, 0]  # two of the four are missing
    graph.ndata["label"] = {"classification": classes, "multilabel": signs, "regression": 5 + x[:, :2] * x[:, 2:]}[kind]
    data, rows = read_own(graph, CustomOptions()), np.arange(200)
    truth, model = data.task.truth(data.labels[rows]), boosting.BoostedTrees(data)
    arrays = model.fit(rows, truth, boosting.BoostingOptions(edges=False), 0)
    wanted = np.column_stack([booster.predict(x.numpy()) for booster in boosters])
    if kind == "regression":
        wanted = wanted * truth.std(0) + truth.mean(0)
    np.testing.assert_allclose(model.predict(arrays, np.arange(300))[:, -wanted.shape[1] :], wanted, atol=1e-5)
    with time_limit(0), pytest.raises(OutOfTime):
        model.read_off(arrays, x.numpy())


def test_the_ensemble_is_selected_on_the_users_metric():
    """One member has small errors everywhere. The other is exact, but for a few large errors."""
    rng = np.random.default_rng(0)
    errors = np.stack([rng.normal(size=2000), np.where(rng.random(2000) < 0.01, 30, 0)])[:, :, None]
    weights = {
        metric: greedy_weights(task_class("regression").of("graph", 1, metric), errors, np.zeros((2000, 1)))
        for metric in ("mae", "rmse")
    }
    variances = np.square(errors).mean((1, 2))
    np.testing.assert_allclose(weights["rmse"], variances[::-1] / variances.sum(), atol=1 / 16)
    assert weights["mae"].tolist() == [0, 1]


def test_the_jackknife_of_a_mean_is_students_interval():
    errors = np.random.default_rng(0).exponential(size=(20, 1))
    found = jackknife("mae", [(task_class("regression").of("graph", 1), errors)], np.zeros((20, 1)), np.arange(20))
    wanted = stats.ttest_1samp(errors[:, 0], 0).confidence_interval()
    assert found.interval == pytest.approx(tuple(wanted))


@pytest.mark.parametrize("kind", ["regression", "multilabel", "classification"])
def test_conformal_answers_cover_new_items_though_the_model_is_overconfident(kind):
    rng, task = np.random.default_rng(0), task_class(kind).of("graph", 4)
    shares = rng.dirichlet(np.ones(4), 8000)
    labels = {
        "regression": shares + rng.standard_t(3, shares.shape),
        "multilabel": (rng.random(shares.shape) < shares).astype(float),
        "classification": (rng.random((8000, 1)) > shares.cumsum(1)).sum(1),
    }[kind]
    expected = shares**3 / (shares**3).sum(1, keepdims=True)
    limits = Calibration(kept_errors(task, expected[:4000], labels[:4000])).thresholds(task, 0.9)
    assert measure_coverage(task, expected[4000:], labels[4000:], limits)["covered"] == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("count", [22, 200])
def test_a_perfect_score_has_clopper_and_pearsons_bound(count):
    low, high = Estimate(1.0, np.ones(count), count).interval
    assert (low, high) == pytest.approx(stats.binomtest(count, count).proportion_ci())
