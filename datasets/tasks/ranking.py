"""Ranking inside each graph of a collection: its links, or its configurations by runtime."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from zoo.datasets.tasks.base import Scores, Task, masked_mean
from zoo.datasets.tasks.metrics import mean_or_none
from zoo.graph.kernels.containers import TensorContainer
from zoo.graph.matrices import starts_of
from zoo.utils.cache import Arrays

VARIANTS = ("mrr-raw", "mrr-filtered", "mrr-extended")
MARGIN = 0.1


@dataclass(frozen=True, eq=False)
class Pairs(TensorContainer):
    """Node pairs of a batch whose graphs have `sizes` nodes."""

    heads: Tensor
    tails: Tensor
    labels: Tensor
    sizes: list[int]


def reciprocal_ranks(scores: np.ndarray, heads: np.ndarray, tails: np.ndarray) -> list[float]:
    """Return one graph's mean 1/rank: among all nodes, without the head's other true tails, and without the head too.

    A tie counts as half a loss, so a model with constant scores gains nothing from the order of the nodes.
    """
    rows, own = scores[heads], scores[heads, tails][:, None]
    losses = (rows > own) + 0.5 * (rows == own)
    true_tails = np.zeros(scores.shape, bool)
    true_tails[heads, tails] = True
    nodes = np.arange(len(scores))
    rivals = nodes != tails[:, None], ~true_tails[heads], ~true_tails[heads] & (nodes != heads[:, None])
    return [float(np.mean(1 / (1 + (losses * rival).sum(axis=1)))) for rival in rivals]


@dataclass(frozen=True)
class LinkRanking(Task):
    """A model gives node embeddings, and a pair's score is their dot product."""

    kind = "link-ranking"
    losses = ("bce",)
    has_table = False

    def loss(self, outputs: Tensor, targets: Pairs, kind: str) -> tuple[Tensor, Tensor]:
        scores = (outputs.index_select(0, targets.heads) * outputs.index_select(0, targets.tails)).sum(1)
        terms = functional.binary_cross_entropy_with_logits(scores, targets.labels.to(scores.dtype), reduction="none")
        ones = torch.ones_like(terms)
        return masked_mean(terms, ones), ones.sum()

    def collect(self, outputs: Tensor, targets: Pairs) -> dict[str, np.ndarray]:
        embeddings, heads, tails = (part.cpu().numpy() for part in (outputs, targets.heads, targets.tails))
        ranks = []
        for start, size in zip(starts_of(np.array(targets.sizes)), targets.sizes, strict=True):
            nodes, inside = embeddings[start : start + size], (heads >= start) & (heads < start + size)
            if inside.any():
                ranks.append(reciprocal_ranks(nodes @ nodes.T, heads[inside] - start, tails[inside] - start))
        return {"ranks": np.reshape(ranks, (-1, len(VARIANTS)))}

    def scores(self, collected: Arrays) -> Scores:
        return {name: mean_or_none(ranks) for name, ranks in zip(VARIANTS, collected["ranks"].T, strict=True)}


@dataclass(frozen=True, eq=False)
class Runtimes(TensorContainer):
    """Each is [graphs, configurations]."""

    runtimes: Tensor
    """In double precision: single would merge close values."""
    kinds: Tensor
    """Equal for configurations with equal features, which no model can tell apart."""
    graphs: Tensor


@dataclass(frozen=True)
class ConfigRanking(Task):
    """A lower score predicts a faster configuration."""

    top: tuple[int, ...] = ()
    """The numbers of best-ranked configurations whose slowdown is scored."""

    kind = "ranking"
    losses = ("hinge",)
    has_table = False

    def loss(self, outputs: Tensor, targets: Runtimes, kind: str) -> tuple[Tensor, Tensor]:
        runtimes, kinds = targets.runtimes, targets.kinds
        slower = (runtimes[:, :, None] > runtimes[:, None]) & (kinds[:, :, None] != kinds[:, None])
        return masked_mean((MARGIN - (outputs - outputs.mT)).relu(), slower), slower.sum()

    def collect(self, outputs: Tensor, targets: Runtimes) -> dict[str, np.ndarray]:
        columns = {"outputs": outputs, "runtimes": targets.runtimes, "kinds": targets.kinds, "graphs": targets.graphs}
        return {name: column.flatten().cpu().numpy() for name, column in columns.items()}

    def by_graph(self, collected: Arrays) -> Iterable[tuple[int, np.ndarray, np.ndarray, int]]:
        """Return each graph's id, scores, runtimes and number of distinct configurations."""
        order = np.argsort(collected["graphs"], kind="stable")
        ids, starts = np.unique(collected["graphs"][order], return_index=True)
        for graph, rows in zip(ids, np.split(order, starts[1:]), strict=False):
            # Equal configurations get one score, so that rounding does not order them.
            _, firsts, kinds = np.unique(collected["kinds"][rows], return_index=True, return_inverse=True)
            yield int(graph), collected["outputs"][rows][firsts][kinds], collected["runtimes"][rows], len(firsts)

    def scores(self, collected: Arrays) -> Scores:
        from scipy.stats import kendalltau

        taus: list[float] = []
        slowdowns: dict[int, list[float]] = {k: [] for k in self.top}
        for _, outputs, runtimes, distinct in self.by_graph(collected):
            if not runtimes.all():  # a test graph, without labels
                continue
            if distinct > 1 and np.ptp(runtimes) > 0:  # else τ is undefined for every model
                taus.append(kendalltau(outputs, runtimes).statistic if np.ptp(outputs) > 0 else 0.0)
            ranked = runtimes[np.argsort(outputs, kind="stable")]
            for k in self.top:
                slowdowns[k].append(ranked[:k].min() / runtimes.min() - 1)
        return {"kendall-tau": mean_or_none(taus)} | {f"top{k}-slowdown": mean_or_none(v) for k, v in slowdowns.items()}
