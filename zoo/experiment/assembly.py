"""A dataset, a kind of model and a device, with the preprocessing that all their runs share."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset, Split
from zoo.experiment.plan import Settings
from zoo.models.flode import FlodeModel
from zoo.nn.model import Model, fit_scaling, split_pass
from zoo.prepared.affine import AffineSums
from zoo.prepared.buckets import check_pairs_fit
from zoo.prepared.chunks import ChunkedGraph
from zoo.prepared.graph import PreparedGraph
from zoo.prepared.preprocessing import ONLY_GRAPH, Preprocessed
from zoo.prepared.remembered import RememberedSums
from zoo.prepared.resident import ResidentGraphs, resident_bytes
from zoo.registry import build_model
from zoo.spectral.placement import Placement
from zoo.storage.cache import Arrays, cached
from zoo.storage.folders import cache_folder
from zoo.system.devices import check_dgl_on, free_on
from zoo.system.memory import free_memory
from zoo.trainers.batches import DEFAULT_GRAPHS, BatchSource
from zoo.trainers.nodes import FullSource
from zoo.trainers.ranks import Ranks
from zoo.trainers.sampled import NeighborSource, PartitionSource
from zoo.trainers.source import RunContext, Source, Step

PART_NODES = 160_000
FEWEST_PARTS = 4
CLUSTERS_PER_PART = 32
# On a small graph a part has fewer clusters, so that they keep about this size.
CLUSTER_NODES = 64
# The tables of exact evaluation, and a collection's graphs, stay on the device if they take less than this share of
# the free memory.
TABLE_SHARE = 0.25


class Experiment:
    """Builds each run's model and source of steps. Whatever cannot work is refused here, before anything costly."""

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
        self.blank = self._build(seed=0)
        self.needs = self.blank.requirements()
        if self.needs.dgl:
            check_dgl_on(device)
        if self.needs.dgl and self.mode == "neighbor":
            raise ZooError(
                f"{settings.model_name} has no sampled form for neighbor mode, as a layer on DGL graphs would "
                "normalise by the degrees inside a sample. Use --mode full or partition, or write a zoo.nn.Layer."
            )
        if self.needs.all_pairs:
            if self.mode in ("neighbor", "partition"):
                raise ZooError(
                    f"{settings.model_name} attends over whole graphs, so it has no {self.mode} mode. Use --mode full."
                )
            check_pairs_fit(
                dataset.graphs.sizes, settings.train.batch_size or DEFAULT_GRAPHS, self.needs.pair_bytes, device
            )
        self._remembers = self.needs.sums and settings.train.estimator == "remembered"
        if self.needs.factors and self.mode in ("neighbor", "partition") and not self._remembers:
            raise ZooError("train.estimator=rescaled is for eigenvectors, and rules out sampling FLODE. Leave it out.")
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
        samples = self.mode == "full" and "partition" in self.settings.model.modes() and not self.needs.all_pairs
        first = "Use --mode neighbor or partition, or lower" if samples else "Lower"
        return f"{'Raise train.parts, or lower' if self.mode == 'partition' else first} {', '.join(lower)}."

    @cached_property
    def preprocessed(self) -> Preprocessed:
        return Preprocessed(self.dataset.graphs, self.needs, Placement.of(self.blank, cache_folder()))

    def new_model(self, split: Split, seed: int) -> Model:
        model = self._build(seed)
        fit_scaling(model, self.dataset.training_rows(split, whole_graph=self.settings.model.scaling == "column"))
        if model.head.units is not None:
            model.head.units.fit(self.dataset.labels[self.dataset.label_rows(split.train)])
        return model

    def source(self, model: Model, split: Split, seed: int, trains: bool = True) -> Source:
        """`trains` is False for a source that only evaluates."""
        options, label_input = self.settings.train, self.settings.model.label_input
        context = RunContext(
            self.dataset, split, self.preprocessed, options, self.device, seed, self.ranks, self.first_ranks
        )
        if self.mode == "batch":
            return BatchSource(context, self._resident.batch if trains and self._resident else None)
        if self.mode == "full":
            inputs: dict[str, Any] = self.dataset.inputs(ONLY_GRAPH)
            inputs["x"] = model.encoder.features.compress(inputs["x"])
            whole = Step(self._whole_graph, Step(None, inputs, None).to(self.device).inputs, None)
            return FullSource(context, label_input, whole, split_pass(model) if trains else None)
        estimator = self._estimator(model) if trains and self._remembers else None
        if self.mode == "neighbor":
            fanouts = options.fanouts * (self.settings.model.layers // len(options.fanouts))
            return NeighborSource(context, label_input, self._exact_graph, estimator, fanouts)
        by_metis = trains and options.partitioner == "metis"
        return PartitionSource(
            context, label_input, self._exact_graph, estimator, self.parts, self.clusters if by_metis else None
        )

    @cached_property
    def clusters(self) -> np.ndarray:
        graphs, per_part, size = self.dataset.graphs, CLUSTERS_PER_PART, CLUSTER_NODES
        if self._remembers:  # the smaller a part, the more clusters it needs to resemble the whole graph in its sums
            per_part, size = min(max(per_part, 4 * self.parts), 2 * per_part), size // 8
        count = self.parts * min(per_part, max(1, graphs.num_nodes // (self.parts * size)))

        def build() -> Iterator[Arrays]:
            from zoo.graph.sampling import metis_parts

            yield {"parts": metis_parts(graphs.matrix(np.float32), count)}

        return self.ranks.from_leader(
            lambda: cached(cache_folder(), "parts", (count, *graphs.content()), build)["parts"]
        )

    def _estimator(self, model: Model) -> AffineSums | RememberedSums:
        if isinstance(model, FlodeModel) and (linear := model.affine_encoder()) is not None:
            return AffineSums(self.preprocessed, self.dataset.x, model.encoder.features.scaler, linear)
        return RememberedSums(model)

    def _exact_graph(self, between_chunks: Callable[[], None]) -> PreparedGraph:
        if self.needs.dgl:  # such a layer cannot be split, so it takes the whole graph at once
            return self.preprocessed.batch(ONLY_GRAPH).to(self.device)
        return replace(self._chunked_graph, between_chunks=between_chunks)

    @cached_property
    def _resident(self) -> ResidentGraphs | None:
        """On the CPU a batch costs little beside its step, and products per graph beat padded ones."""
        size = resident_bytes(self.dataset.graphs, self.needs)
        fits = self.device.type != "cpu" and size < TABLE_SHARE * min(free_on(self.device), free_memory())
        return ResidentGraphs(self.preprocessed, self.device) if fits else None

    @cached_property
    def _chunked_graph(self) -> ChunkedGraph:
        room = TABLE_SHARE * free_on(self.device)
        return ChunkedGraph.of(self.preprocessed, self.device, self.settings.model.hidden, room)

    @cached_property
    def _whole_graph(self) -> PreparedGraph:
        return self.preprocessed.batch(ONLY_GRAPH).to(self.device)

    def _build(self, seed: int) -> Model:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            return build_model(self.settings.model_name, self.settings.model, self.dataset.signature).to(self.device)
