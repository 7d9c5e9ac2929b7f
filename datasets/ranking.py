"""Benchmarks that rank inside each graph: its links, or its configurations."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from zoo.datasets.dataset import Dataset, Examples
from zoo.datasets.splits import Split
from zoo.datasets.tasks.ranking import Pairs, Runtimes
from zoo.graph.matrices import ranges, starts_of
from zoo.utils.cache import Arrays
from zoo.utils.signature import Signature

NEGATIVES_PER_POSITIVE = 2
MOST_STEP_CONFIGS = 512
# Nodes × configurations in one evaluation pass.
PASS_ROWS = 100_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinkRankingDataset(Dataset):
    """`labels` holds the directed positive pairs of one graph after another."""

    pair_counts: np.ndarray

    @cached_property
    def _pair_starts(self) -> np.ndarray:
        return starts_of(self.pair_counts)

    def without_labels_outside(self, items: np.ndarray) -> Self:
        """Keep the pairs. They have no mark for a missing one, and a step reads those of its own graphs alone."""
        return self

    def targets(self, ids: np.ndarray) -> Pairs:
        sizes, counts = self.graphs.sizes[ids], self.pair_counts[ids]
        pairs = self.labels[ranges(self._pair_starts[ids], counts)] + np.repeat(starts_of(sizes), counts)[:, None]
        heads, tails = torch.from_numpy(pairs.T.copy())
        return Pairs(heads, tails, torch.ones(len(pairs)), sizes.tolist())

    def training_examples(self, ids: np.ndarray, rng: np.random.Generator) -> Examples:
        """Add negative samples: for each positive pair's head, other nodes of its graph that are not its true tails."""
        positives, sizes = self.targets(ids), self.graphs.sizes[ids]
        heads, tails = positives.heads.numpy(), positives.tails.numpy()
        first, size = (np.repeat(column, self.pair_counts[ids])[:, None] for column in (starts_of(sizes), sizes))
        candidates, total = first + np.arange(sizes.max()), sizes.sum()
        allowed = (candidates < first + size) & (candidates != heads[:, None])
        allowed &= ~np.isin(heads[:, None] * total + candidates, heads * total + tails)
        order = np.argsort(rng.random(allowed.shape) - allowed, axis=1)[:, :NEGATIVES_PER_POSITIVE]
        rows, positions = np.nonzero(np.take_along_axis(allowed, order, 1))
        all_heads = torch.from_numpy(np.concatenate([heads, heads[rows]]))
        all_tails = torch.from_numpy(np.concatenate([tails, candidates[rows, order[rows, positions]]]))
        labels = torch.cat([positives.labels, torch.zeros(len(rows))])
        return Examples(self.inputs(ids), Pairs(all_heads, all_tails, labels, positives.sizes))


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
    def _positions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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
        shapes, _, starts = self._positions
        rows = self.arrays["configs"][starts[graph] : starts[graph] + shapes[graph].prod()]
        return rows.reshape(*shapes[graph], rows.shape[1])

    def targets(self, ids: np.ndarray) -> list[Tensor]:
        shapes, starts, _ = self._positions
        return [torch.from_numpy(self.labels[starts[graph] : starts[graph] + shapes[graph, 0]]) for graph in ids]

    def training_examples(self, ids: np.ndarray, rng: np.random.Generator) -> Examples:
        count = self.step_configs or min(round(52 * (40_000 / self.graphs.sizes[ids].sum()) ** 0.5), MOST_STEP_CONFIGS)
        return self._examples(
            ids, rng.integers(self._positions[0][ids, :1], size=(len(ids), max(count, 2))), self.inputs(ids)
        )

    def evaluation_batches(self, ids: np.ndarray, batch_size: int) -> list[np.ndarray]:
        return super().evaluation_batches(ids, 1)

    def evaluation_examples(self, ids: np.ndarray) -> list[Examples]:
        (graph,), inputs = ids, self.inputs(ids)
        chosen = np.arange(self._positions[0][graph, 0])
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
        rows = self._positions[1][ids, None] + chosen
        columns = self.labels[rows], self.arrays["config_kinds"][rows], np.repeat(ids[:, None], rows.shape[1], 1)
        configs = torch.from_numpy(np.ascontiguousarray(np.concatenate(blocks)))
        return Examples({**inputs, "configs": configs}, Runtimes(*map(torch.from_numpy, columns)))
