"""Ranking a graph's configurations by runtime. Configurations are a second batch axis over one graph."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from zoo.core.signature import Signature
from zoo.datasets.dataset import Dataset, Examples, Split
from zoo.datasets.tasks.base import Scores, Task, masked_mean
from zoo.datasets.tasks.metrics import mean_or_none
from zoo.ops.containers import TensorContainer
from zoo.ops.indices import starts_of
from zoo.storage.cache import Arrays

MARGIN = 0.1
MOST_STEP_CONFIGS = 512
# Nodes × configurations in one evaluation pass.
PASS_ROWS = 100_000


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

    def loss(self, outputs: Tensor, targets: Runtimes, kind: str) -> tuple[Tensor, Tensor]:
        runtimes, kinds = targets.runtimes, targets.kinds
        slower = (runtimes[:, :, None] > runtimes[:, None]) & (kinds[:, :, None] != kinds[:, None])
        return masked_mean((MARGIN - (outputs - outputs.mT)).relu(), slower), slower.sum()

    def collect(self, outputs: Tensor, targets: Runtimes) -> dict[str, np.ndarray]:
        columns = {"outputs": outputs, "runtimes": targets.runtimes, "kinds": targets.kinds, "graphs": targets.graphs}
        return {name: column.flatten().cpu().numpy() for name, column in columns.items()}

    def by_graph(self, collected: Arrays) -> Iterable[tuple[int, np.ndarray, np.ndarray, int]]:
        """Each graph's id, scores, runtimes and number of distinct configurations."""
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


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RankingDataset(Dataset):
    """`labels` holds the runtimes of one graph's configurations after another's."""

    arrays: Arrays
    """``configs`` stays on disk, and only the configurations in use are read."""
    names: tuple[str, ...]
    step_configs: int | None
    submitted: int | None = None
    """How many configurations of each graph a submission lists; None means all."""

    @cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each graph's [configurations, rows of each], and where its runtimes and its rows start."""
        shapes = self.arrays["config_shapes"]
        return shapes, starts_of(shapes[:, 0]), starts_of(shapes.prod(axis=1))

    @property
    def signature(self) -> Signature:
        return super().signature.model_copy(update={"config_dim": self.arrays["configs"].shape[1]})

    def without_labels_outside(self, items: np.ndarray) -> Self:
        """Keep the runtimes. They have no mark for a missing one, and a step reads those of its own graphs alone."""
        return self

    def configs(self, graph: int) -> np.ndarray:
        """[configurations, rows, features]: a row per configurable node, or one row for all nodes."""
        shapes, _, starts = self._places
        rows = self.arrays["configs"][starts[graph] : starts[graph] + shapes[graph].prod()]
        return rows.reshape(*shapes[graph], rows.shape[1])

    def targets(self, ids: np.ndarray) -> list[Tensor]:
        shapes, starts, _ = self._places
        return [torch.from_numpy(self.labels[starts[graph] : starts[graph] + shapes[graph, 0]]) for graph in ids]

    def training_examples(self, ids: np.ndarray, rng: np.random.Generator) -> Examples:
        count = self.step_configs or min(round(52 * (40_000 / self.graphs.sizes[ids].sum()) ** 0.5), MOST_STEP_CONFIGS)
        return self._examples(
            ids, rng.integers(self._places[0][ids, :1], size=(len(ids), max(count, 2))), self.inputs(ids)
        )

    def evaluation_batches(self, ids: np.ndarray, batch_size: int) -> list[np.ndarray]:
        return super().evaluation_batches(ids, 1)

    def evaluation_examples(self, ids: np.ndarray) -> list[Examples]:
        (graph,), inputs = ids, self.inputs(ids)
        chosen = np.arange(self._places[0][graph, 0])
        step = min(max(1, PASS_ROWS // int(self.graphs.sizes[graph])), MOST_STEP_CONFIGS)
        return [
            self._examples(ids, chosen[None, start : start + step], inputs) for start in range(0, len(chosen), step)
        ]

    def training_rows(self, split: Split, whole_graph: bool) -> dict[str, Iterable[np.ndarray]]:
        configs = (np.concatenate(part) for graph in split.train for part in self._config_chunks(graph))
        return {**super().training_rows(split, whole_graph), "configs": configs}

    def _config_chunks(self, graph: int) -> list[np.ndarray]:
        configs = self.configs(graph)
        return np.array_split(configs, min(len(configs), 1 + configs.size // 4_000_000))

    def _examples(self, ids: np.ndarray, chosen: np.ndarray, inputs: dict[str, Tensor]) -> Examples:
        assert self.graphs.marked is not None
        blocks = []
        for graph, picks in zip(ids, chosen, strict=True):
            configurable = int(self.graphs.marked[self.graphs.node_rows(np.array([graph]))].sum())
            block = self.configs(graph)[picks].swapaxes(0, 1)
            blocks.append(np.broadcast_to(block, (configurable, *block.shape[1:])))
        rows = self._places[1][ids, None] + chosen
        columns = self.labels[rows], self.arrays["config_kinds"][rows], np.repeat(ids[:, None], rows.shape[1], 1)
        configs = torch.from_numpy(np.ascontiguousarray(np.concatenate(blocks)))
        return Examples({**inputs, "configs": configs}, Runtimes(*map(torch.from_numpy, columns)))
