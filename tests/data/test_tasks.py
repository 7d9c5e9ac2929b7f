"""Losses and metrics against hand-worked values, scikit-learn, SciPy and ogb."""

import numpy as np
import pytest
import torch
from ogb.graphproppred import Evaluator
from scipy.stats import kendalltau
from torch.nn import functional

from zoo.datasets.tasks import metrics
from zoo.datasets.tasks.classification import Classification, MultiLabel
from zoo.datasets.tasks.ranking import ConfigRanking, Runtimes, reciprocal_ranks
from zoo.trainers.ranks import Ranks
from zoo.trainers.source import score


def scores(task, *batches):
    return score(task, task.default_loss, batches, Ranks())


@pytest.mark.parametrize(
    ("metric", "evaluator", "expected"),
    [("balanced-accuracy", None, 0.5), ("accuracy", "ogbn-products", 0.75), ("macro-f1", None, 3 / 7)],
)
def test_always_predicting_the_majority(metric, evaluator, expected):
    batch = torch.tensor([[1.0, 0, 0]] * 5), torch.tensor([0, 0, 0, 1, -1])
    assert scores(Classification("node", 3, metric, "ce", evaluator), batch)[metric] == pytest.approx(expected)


def test_roc_auc_ranks_by_probability_and_is_undefined_for_one_class():
    task, outputs = Classification("node", 2, "roc-auc", "ce"), torch.tensor([[9.0, 8], [0, 1], [0, 40], [0, 50]])
    assert scores(task, (outputs, torch.tensor([0, 1, 0, 1])))["roc-auc"] == 0.75
    assert scores(task, (outputs, torch.tensor([1, 1, 1, 1])))["roc-auc"] is None


def test_average_precision_is_ogbs_and_is_never_averaged_over_batches():
    outputs, labels = torch.randn(60, 128), (torch.rand(60, 128) < 0.3).float()
    labels[:, 0], labels[::7, 1] = 0, torch.nan
    expected = Evaluator("ogbg-molpcba").eval({"y_true": labels.numpy(), "y_pred": outputs.numpy()})["ap"]
    batches = zip(outputs.split(25), labels.split(25), strict=True)
    assert scores(MultiLabel("graph", 128, "ap", "bce"), *batches)["ap"] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("family", ["OF_CLASSES", "OF_LABELS", "OF_VALUES"])
def test_the_order_of_rows_changes_no_digit_of_a_score(family):
    rng = np.random.default_rng(0)
    labels, outputs = rng.lognormal(sigma=4, size=(2, 300)).astype(np.float32)
    if family != "OF_VALUES":
        labels = rng.integers(2, size=300)
    if family == "OF_CLASSES":
        outputs = rng.integers(2, size=300)
    orders = [rng.permutation(300) for _ in range(10)]
    for name, metric in getattr(metrics, family).items():
        assert len({metric(labels[order], outputs[order]) for order in orders}) == 1, name


def test_weighted_and_log_cross_entropy():
    task, outputs, labels = (
        Classification("node", 4, "accuracy", "ce"),
        torch.randn(6, 4),
        torch.tensor([0, 0, 0, 1, 1, 2]),
    )
    weights, terms = 1 - labels.bincount(minlength=4) / 6, functional.cross_entropy(outputs, labels, reduction="none")
    assert torch.allclose(
        task.loss(outputs, labels, "weighted-ce")[0], functional.cross_entropy(outputs, labels, weights)
    )
    assert torch.allclose(task.loss(outputs[:3], labels[:3], "weighted-ce")[0], terms[:3].mean())
    offset = 1 - np.log(2)
    assert torch.allclose(task.loss(outputs, labels, "log-ce")[0], ((offset + terms).log() - np.log(offset)).mean())


def test_the_three_reciprocal_ranks():
    """Node 0 scores itself highest, then its true tail 1, the false tail 2, and its true tail 3."""
    matrix = np.zeros((4, 4))
    matrix[0] = [4, 3, 2, 1]
    raw, filtered, extended = reciprocal_ranks(matrix, np.array([0, 0]), np.array([1, 3]))
    assert (raw, filtered, extended) == pytest.approx([(1 / 2 + 1 / 4) / 2, (1 / 2 + 1 / 3) / 2, (1 + 1 / 2) / 2])


def ranking(outputs, runtimes, kinds, graph):
    columns = torch.tensor([runtimes], dtype=torch.float64), torch.tensor([kinds]), torch.full((1, len(kinds)), graph)
    return torch.tensor(outputs).view(1, -1, 1).requires_grad_(), Runtimes(*columns)


RANKING = ConfigRanking("graph", 1, "kendall-tau", "hinge", (1, 2))


def test_hinge_tau_and_slowdown():
    runtimes = [7e10, 7e10 + 1, 14e10]
    batch = ranking([0.3, 0.0, 0.35], runtimes, [0, 1, 2], 0)
    assert RANKING.loss(*batch, "hinge")[0].item() == pytest.approx((0.4 + 0.05 + 0) / 3)
    found = scores(RANKING, (batch[0].detach(), batch[1]))
    assert found["kendall-tau"] == pytest.approx(kendalltau([0.3, 0.0, 0.35], runtimes).statistic)
    assert (found["top1-slowdown"], found["top2-slowdown"]) == (pytest.approx(1 / 7e10, rel=1e-4), 0)


def test_a_graph_with_one_distinct_configuration_spoils_neither_loss_nor_mean():
    outputs, targets = ranking([0.5, 0.5, 0.5], [1, 2, 3], [0, 0, 0], 0)
    loss, terms = RANKING.loss(outputs, targets, "hinge")
    loss.backward()
    assert (loss, terms, outputs.grad.abs().sum()) == (0, 0, 0)
    other = ranking([0.0, 1.0], [1, 2], [0, 1], 1)
    assert scores(RANKING, (outputs.detach(), targets), (other[0].detach(), other[1]))["kendall-tau"] == pytest.approx(
        1
    )
