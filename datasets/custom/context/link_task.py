"""Finding the missing links of one graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import special
from torch import Tensor
from torch.nn import functional

from zoo.datasets.tasks import metrics
from zoo.datasets.tasks.base import Level, Scores, Task, masked_mean
from zoo.datasets.tasks.metrics import margin_of_mean
from zoo.utils.cache import Arrays

IS_LINK, LOSS_WEIGHT, IS_RANKED = range(3)
"""The columns of the labels. An edge's row comes first, and then those of its non-edges."""
HITS = {"hits@1": 1, "hits@10": 10, "hits@100": 100}
MARGIN, RANKED = "-margin", "ranked"


@dataclass(frozen=True)
class MissingLinks(Task):
    """Each edge is scored against one random candidate of its source, and some edges are ranked among all of them."""

    kind = "links"
    losses = ("bce",)
    metric_names = ("mrr", *HITS, "roc-auc")
    finds_links = True

    @classmethod
    def of(cls, level: Level, size: int, metric: str = "auto", names: Sequence[str] = ()) -> Self:
        return super().of("edge", 1, metric)

    def effective_size(self, metric: str, labels: np.ndarray) -> int:
        return int(labels[:, IS_LINK] @ (labels[:, IS_LINK] if metric == "roc-auc" else labels[:, IS_RANKED]))

    def loss(self, outputs: Tensor, targets: Tensor, kind: str) -> tuple[Tensor, Tensor]:
        is_link, weights = targets[:, IS_LINK].to(outputs.dtype), targets[:, LOSS_WEIGHT].to(outputs.dtype)
        terms = functional.binary_cross_entropy_with_logits(outputs[:, 0], is_link, reduction="none")
        return masked_mean(terms, weights), weights.sum()

    def for_user_code(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return outputs, targets[:, [IS_LINK]]

    def scores(self, collected: Arrays) -> Scores:
        """Score the ranks, with a tie as half a loss. Each score has a 95% margin of error, such as ``mrr-margin``."""
        scores, labels = collected["outputs"][:, 0], collected["labels"]
        is_link, is_ranked = labels[:, IS_LINK] == 1, labels[:, IS_RANKED] == 1
        edges = np.cumsum(is_link) - 1
        losses = np.heaviside(scores - scores[is_link][edges], 0.5)
        ranks = 1 + np.bincount(edges, losses * (is_ranked & ~is_link))[is_ranked[is_link]]
        by_edge = {"mrr": 1 / ranks, **{name: ranks <= most for name, most in HITS.items()}}
        is_plain = is_link | ~is_ranked
        return {
            **{name: metrics.mean_or_none(values) for name, values in by_edge.items()},
            "roc-auc": metrics.roc_auc(labels[is_plain, IS_LINK], scores[is_plain]),
            **{name + MARGIN: margin_of_mean(values) for name, values in by_edge.items()},
            # Each edge against its own candidate varies more than against all of them, so this margin errs wide.
            "roc-auc" + MARGIN: margin_of_mean(losses[is_plain & ~is_link]),
            RANKED: float(len(ranks)),
        }

    def predictions(self, outputs: Tensor) -> np.ndarray:
        return special.expit(outputs.double().numpy())

    def outputs_for(self, predictions: np.ndarray) -> Tensor:
        return torch.from_numpy(predictions.astype(np.float64))  # every metric goes by their order alone

    def truth(self, labels: np.ndarray) -> np.ndarray:
        return labels[:, [IS_LINK]].astype(np.float64)

    def no_labels(self, count: int) -> np.ndarray:
        return np.zeros((count, 3), np.float32)
