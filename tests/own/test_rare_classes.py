"""Rare classes work by default: the metric, the threshold, the conformal sets and the report."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import zoo
from zoo.automl.predictors.calibration import Calibration, conformal_columns, kept_errors, measure_coverage
from zoo.datasets.tasks.kinds import task_class


def frauds(size=3000, names=("ok", "fraud")):
    """4% are frauds, whose feature is 1.5 deviations higher. The best rule has a balanced accuracy of 0.773."""
    rng = np.random.default_rng(0)
    is_fraud = rng.random(size) < 0.04
    nodes = pd.DataFrame({"id": range(size), "x": rng.normal(1.5 * is_fraud), "y": np.take(names, is_fraud)})
    return nodes, pd.DataFrame(rng.integers(size, size=(size, 2)), columns=["source", "target"])


@pytest.mark.parametrize("names", [("ok", "fraud"), (0, 1)], ids=str)
def test_the_default_is_the_rare_classs_average_precision_with_a_threshold_that_finds_it(names):
    data, rare = frauds(names=names), names[1]
    result = zoo.train("mlp", data, label="y", epochs=40)
    found = result.predictor.predict(data).query("split == 'test'")
    truth, said = data[0]["y"][found.index] == rare, found["prediction"] == rare
    wanted = {
        "ap": metrics.average_precision_score(truth, found[f"p_{rare}"]),
        "precision": metrics.precision_score(truth, said),
        "recall": metrics.recall_score(truth, said),
    }
    for scores in result["runs"][0]["scores"], result.predictor.evaluate(data)["scores"]:
        assert {name: scores["test"][name] for name in wanted} == pytest.approx(wanted)
    assert (result["metric"], result["constant_mean"]) == ("ap", pytest.approx(truth.mean()))
    assert wanted["recall"] > 0.2


def test_the_threshold_for_average_precision_is_the_one_of_the_best_f1():
    rng = np.random.default_rng(0)
    risks = rng.beta(0.5, 12, 50_000)
    labels, shares = (rng.random(50_000) < risks).astype(int), np.column_stack([1 - risks, risks])
    task = task_class("classification").of("node", 2).suited_to(labels, chooses_metric=True).fitted_to(shares, labels)
    precision, recall, _ = metrics.precision_recall_curve(labels, risks)
    best = (2 * precision * recall / (precision + recall).clip(1e-9)).max()
    assert metrics.f1_score(labels, task.choices(shares)) == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize("loss", ["ce", "weighted-ce"])
def test_the_threshold_serves_balanced_accuracy(loss):
    data = frauds()
    settings = {"data.metric": "balanced-accuracy", "train.loss": loss}
    result = zoo.train("mlp", data, label="y", epochs=40, settings=settings)
    found = result.predictor.predict(data)
    assert metrics.balanced_accuracy_score(data[0]["y"], found["prediction"]) > 0.73
    tested = found["split"] == "test"
    wanted = metrics.balanced_accuracy_score(data[0]["y"][tested], found["prediction"][tested])
    assert result["test_mean"] == pytest.approx(wanted)


def test_several_classes_get_the_mean_of_their_average_precisions():
    rng = np.random.default_rng(0)
    labels, shares = rng.choice(3, 500, p=[0.9, 0.06, 0.04]), rng.dirichlet(np.ones(3), 500)
    task = task_class("classification").of("node", 3).suited_to(labels, chooses_metric=True)
    wanted = metrics.average_precision_score(np.eye(3)[labels], shares)
    assert task.score_predictions(shares, labels) == {"ap": pytest.approx(wanted)}


def test_a_threshold_does_not_flatter_the_rows_that_it_is_fitted_on():
    rng, scores = np.random.default_rng(0), []
    for _ in range(200):
        labels, shares = rng.permutation(np.arange(100) < 10).astype(int), rng.dirichlet([3, 1], 100)
        task = task_class("classification").of("node", 2, "balanced-accuracy").suited_to(labels, chooses_metric=False)
        tasks = task, task.fitted_to(shares, labels)
        scores.append([each.score_predictions(shares, labels)["balanced-accuracy"] for each in tasks])
    held_out, fitted = np.mean(scores, 0)
    assert abs(held_out - 0.5) < 0.015 < 0.04 < fitted - 0.5


@pytest.mark.parametrize("kind", ["classification", "multilabel"])
def test_sets_cover_each_answer(kind):
    rng, task = np.random.default_rng(0), task_class(kind).of("node", 3)
    shares = rng.dirichlet([20, 20, 1], 40_000)
    classes = (rng.random((40_000, 1)) > shares.cumsum(1)).sum(1)
    labels = classes if kind == "classification" else np.eye(3)[classes]
    limits = Calibration(kept_errors(task, shares[::2], labels[::2])).thresholds(task, 0.9)
    sets = conformal_columns(task, shares[1::2], limits)
    column, rare = (sets["set"], "2") if kind == "classification" else (sets["target_2_set"], "1")
    covered = np.mean([rare in found.split("|") for found in column[classes[1::2] == 2]])
    assert covered == pytest.approx(0.9, abs=0.04)
    assert measure_coverage(task, shares[1::2], labels[1::2], limits)["rarest"] == pytest.approx(covered)


def test_a_class_with_too_few_labels_is_in_every_set_and_a_bar_in_a_name_is_escaped():
    task = task_class("classification").of("node", 3, names=["a", "b", "a|b"])
    labels = np.array([0] * 20 + [1] * 20 + [2] * 3)
    shares = 0.85 * np.eye(3)[labels] + 0.05
    limits = Calibration(kept_errors(task, shares, labels)).thresholds(task, 0.9)
    assert list(conformal_columns(task, shares[[0, 20, 40]], limits)["set"]) == [r"a|a\|b", r"b|a\|b", r"a\|b"]


def test_a_comparison_shows_precision_and_recall_and_its_model_decides_alike():
    data = frauds()
    table = zoo.compare(data, label="y", models=["mlp"], trials=1, settings={"train.epochs": 30}, out="c")
    table.predictor.save("model.safetensors")
    found = zoo.predict("model.safetensors", data).query("split == 'test'")
    recall = metrics.recall_score(data[0]["y"][found.index], found["prediction"], pos_label="fraud")
    assert recall > 0
    assert f"a recall of {recall:.4f}" in repr(table)
    assert f"<td>{recall:.1%}</td>" in Path("c/report.html").read_text(encoding="utf-8")
