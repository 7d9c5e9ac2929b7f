"""A dataset, a kind of model and a device, with the preprocessing that all their runs share."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.core.cache import Arrays, cached
from zoo.core.devices import check_dgl_on
from zoo.core.errors import ZooError
from zoo.core.folders import cache_folder
from zoo.datasets.dataset import Dataset, Split
from zoo.experiment.plan import Settings
from zoo.models.base import Model, fit_scaling, preprocess, split_pass
from zoo.models.layerwise import Layerwise
from zoo.models.network import Network
from zoo.models.structures import ONLY_GRAPH
from zoo.registry import build_model
from zoo.trainers.batches import BatchSource
from zoo.trainers.nodes import FullSource, Inputs, NeighborSource, PartitionSource
from zoo.trainers.ranks import Ranks
from zoo.trainers.source import Setting, Source, Step

PART_NODES = 160_000
FEWEST_PARTS = 4
CLUSTERS_PER_PART = 32
# On a small graph a part has fewer clusters, so that they keep about this size.
CLUSTER_NODES = 64


class Bench:
    """Whatever cannot work is refused here, before anything costly."""

    def __init__(self, settings: Settings, dataset: Dataset, device: torch.device, ranks: Ranks | None = None) -> None:
        self.settings, self.dataset, self.device, self.ranks = settings, dataset, device, ranks or Ranks()
        self.first_ranks = self.ranks.count
        self.mode = settings.mode(dataset.is_one_graph)
        settings.check_task(dataset.task.level, dataset.is_one_graph)
        if settings.train.loss not in ("auto", *dataset.task.losses):
            raise ZooError(
                f"train.loss={settings.train.loss} does not fit this task. Use {' or '.join(dataset.task.losses)}."
            )
        if self.mode == "full" and self.ranks.count > 1:
            raise ZooError("Full-graph training runs on one device. Under torchrun use --mode neighbor or partition.")
        self.parts = settings.train.parts or max(FEWEST_PARTS, -(-dataset.graphs.num_nodes // PART_NODES))
        if self.mode == "partition" and self.parts > dataset.graphs.num_nodes:
            raise ZooError(f"train.parts is more than the graph's {dataset.graphs.num_nodes:,} nodes. Lower it.")
        if settings.model.needs_dgl_kernels():
            check_dgl_on(device)
        self.blank = self._build(seed=0)
        if self.mode in ("neighbor", "partition") and self.blank.encoder.edges is not None:
            raise ZooError(f"Edge features cannot be sampled, so {self.mode} mode would lose them. Use --mode full.")
        dataset.check()

    def keep_steps_of(self, first_ranks: int) -> None:
        """Train on the steps that `first_ranks` ranks would take together, however many there are now."""
        if self.mode == "partition" and first_ranks != self.ranks.count:
            raise ZooError(
                f"This experiment began on {first_ranks} ranks and now has {self.ranks.count}, which changes its "
                "parts. Resume it on as many ranks as before, or choose another --out."
            )
        self.first_ranks = first_ranks

    @property
    def memory_advice(self) -> str:
        fields = type(self.settings.model).model_fields
        spectral = ["model.k"] if self.settings.model.model_dump().get("spectral_after") else []
        size = {"batch": ["train.batch_size"], "neighbor": ["train.batch_size", "train.fanouts"]}.get(self.mode, [])
        configs = ["data.step_configs"] if self.dataset.signature.config_dim else []
        lower = [*size, *configs, *spectral, *(["model.rank"] if "rank" in fields else []), "model.hidden"]
        samples = self.mode == "full" and "partition" in self.settings.model.modes()
        first = "Use --mode neighbor or partition, or lower" if samples else "Lower"
        return f"{'Raise train.parts, or lower' if self.mode == 'partition' else first} {', '.join(lower)}."

    @cached_property
    def structures(self) -> Any:
        return preprocess(self.blank, self.dataset.graphs, cache_folder())

    def new_model(self, split: Split, seed: int) -> Model:
        model = self._build(seed)
        fit_scaling(model, self.dataset.training_rows(split, whole_graph=self.settings.model.scaling == "column"))
        if model.head.units is not None:
            model.head.units.fit(self.dataset.labels[self.dataset.label_rows(split.train)])
        return model

    def source(self, model: Model, split: Split, seed: int, trains: bool = True) -> Source:
        """`trains` is False for a source that only evaluates."""
        options, label_input = self.settings.train, self.settings.model.label_input
        setting = Setting(
            self.dataset, split, self.structures, options, self.device, seed, self.ranks, self.first_ranks
        )
        if self.mode == "batch":
            return BatchSource(setting)
        if self.mode == "full":
            inputs: dict[str, Any] = self.dataset.inputs(ONLY_GRAPH)
            inputs["x"] = model.encoder.features.compress(inputs["x"])
            whole = Step(self._whole_graph, Step(None, inputs, None).to(self.device).inputs, None)
            return FullSource(setting, label_input, whole, split_pass(model) if trains else None)

        def layerwise(inputs: Callable[[slice], Inputs], check: Callable[[], None]) -> Tensor:
            assert isinstance(model, Network)
            return Layerwise(model, self.structures, inputs, check).scores()

        if self.mode == "neighbor":
            fanouts = options.fanouts * (self.settings.model.layers // len(options.fanouts))
            return NeighborSource(setting, label_input, layerwise, fanouts)
        by_metis = trains and options.partitioner == "metis"
        return PartitionSource(setting, label_input, layerwise, self.parts, self.clusters if by_metis else None)

    @cached_property
    def clusters(self) -> np.ndarray:
        graphs = self.dataset.graphs
        count = self.parts * min(CLUSTERS_PER_PART, max(1, graphs.num_nodes // (self.parts * CLUSTER_NODES)))

        def build() -> Iterator[Arrays]:
            from zoo.graph.sampling import metis_parts

            yield {"parts": metis_parts(graphs.matrix(np.float32), count)}

        return self.ranks.from_leader(
            lambda: cached(cache_folder(), "parts", (count, *graphs.content()), build)["parts"]
        )

    @cached_property
    def _whole_graph(self) -> Any:
        return self.structures.batch(ONLY_GRAPH).to(self.device)

    def _build(self, seed: int) -> Model:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            return build_model(self.settings.model_name, self.settings.model, self.dataset.signature).to(self.device)
