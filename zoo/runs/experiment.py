"""Joining a network, a dataset and a device."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from zoo.datasets.dataset import Dataset
from zoo.datasets.splits import Split
from zoo.models.registry import build_model
from zoo.nn.model import Model, cached_forward, fit_scaling
from zoo.nn.prepared.affine import AffineSums
from zoo.nn.prepared.chunks import ChunkedGraph
from zoo.nn.prepared.control_variates import ControlVariates
from zoo.nn.prepared.graph import PreparedGraph, check_pairs_fit
from zoo.nn.prepared.preprocessing import ONLY_GRAPH, Preprocessed
from zoo.nn.prepared.resident import ResidentGraphs, resident_bytes
from zoo.nn.scaling import TargetScale
from zoo.recipes.settings import Settings
from zoo.spectral.per_graph import Placement
from zoo.trainers.batches import DEFAULT_GRAPHS, BatchSource
from zoo.trainers.nodes import FullSource
from zoo.trainers.ranks import Ranks
from zoo.trainers.sampled import NeighborSource, PartitionSource
from zoo.trainers.source import RunContext, Source, Step
from zoo.utils import extensions
from zoo.utils.cache import Arrays, cached, digest
from zoo.utils.devices import free_on, make_current, usable_device
from zoo.utils.errors import ZooError
from zoo.utils.memory import free_memory
from zoo.utils.paths import cache_folder

PART_NODES = 160_000
FEWEST_PARTS = 4
CLUSTERS_PER_PART = 32
# On a small graph a part has fewer clusters, so that they keep about this size.
CLUSTER_NODES = 64
# The tables of exact evaluation, and a collection's graphs, stay on the device if they take less than this share of
# the free memory.
TABLE_SHARE = 0.25


@dataclass(frozen=True)
class Devices:
    """Where a network computes."""

    device: torch.device
    ranks: Ranks = Ranks()  # noqa: RUF009 (immutable)
    first_ranks: int = 1
    """The number of ranks that the run began on. It fixes the size of a step, however many share it now."""

    def __post_init__(self) -> None:
        make_current(self.device)


class Experiment:
    """Builds a network and its source of steps. Whatever cannot work is refused here, before anything costly."""

    def __init__(self, settings: Settings, dataset: Dataset, devices: Devices) -> None:
        self.settings, self.dataset, self.devices = settings, dataset, devices
        self.ranks = devices.ranks
        self.mode = settings.mode(dataset.is_one_graph or dataset.has_context)
        self.parts = settings.train.parts or max(FEWEST_PARTS, math.ceil(dataset.graphs.num_nodes / PART_NODES))
        self._check_settings()
        self.blank = self._build(seed=0)
        self.needs = self.blank.requirements()
        self.device = usable_device(devices.device, self.needs.dgl is not None)
        self.blank.to(self.device)
        self._uses_control_variates = self.needs.sums and settings.train.estimator == "remembered"
        self._check_needs()
        dataset.check()

    @property
    def memory_advice(self) -> str:
        """What to change if memory runs out."""
        model = self.settings.model
        lower = {"batch": ["train.batch_size"], "neighbor": ["train.batch_size", "train.fanouts"]}.get(self.mode, [])
        if self.dataset.signature.config_dim:
            lower.append("data.step_configs")
        if self.needs.spectrum:
            lower.append("model.k")
        if hasattr(model, "rank"):
            lower.append("model.rank")
        keys = ", ".join([*lower, "model.hidden"])
        if self.mode == "partition":
            return f"Raise train.parts, or lower {keys}."
        if (
            self.mode == "full"
            and "partition" in model.modes()
            and not (self.needs.all_pairs or self.dataset.has_context)
        ):
            return f"Use --mode neighbor or partition, or lower {keys}."
        return f"Lower {keys}."

    @cached_property
    def preprocessed(self) -> Preprocessed:
        """The graphs with their operators and spectra, which all splits and seeds share."""
        inputs = self.dataset.graphs, self.needs, Placement.of(self.blank, cache_folder())
        summarised = self.dataset.edge_values if self.needs.summaries else None
        key = inputs, digest(summarised)
        return self.dataset.memo.get("preprocessed", key, lambda: Preprocessed(*inputs, summarised))

    def new_model(self, split: Split, seed: int) -> Model:
        """Build the network, and fit the scaling of its features and targets to the training part."""
        model = self._build(seed).to(self.device)
        fit_scaling(model, self.dataset.training_rows(split, whole_graph=self.settings.model.scaling == "column"))
        self._fit_extra_features(model, split, seed)
        for module in model.modules():
            if isinstance(module, TargetScale):
                module.fit(self.dataset.labels_of(split.train))
        return model

    def validation_cost(self, split: Split, source: Source) -> float:
        """Estimate the time of one validation, as a share of the time of an epoch's steps."""
        return 0.5 if self.dataset.is_one_graph else 0.8 * len(split.val) / len(split.train)

    def source(self, model: Model, split: Split, seed: int, trains: bool = True) -> Source:
        """Make the source of steps for the mode. `trains` is False for one that only evaluates."""
        options, label_input = self.settings.train, None
        if self.settings.model.label_input:
            walk = self.dataset.walk if self.needs.walk else None
            label_input = model.label_features(self.dataset.labels, walk)
        context = RunContext(
            self.dataset, split, self.preprocessed, options, self.device, seed, self.ranks, self.devices.first_ranks
        )
        if self.mode == "batch":
            resident = self._on_device("resident", self._resident) if trains else None
            return BatchSource(context, resident and resident.batch)
        if self.mode == "full":
            inputs: dict[str, Any] = self.dataset.inputs(ONLY_GRAPH)
            inputs["x"] = model.encoder.features.compress(inputs["x"])
            whole = Step(
                self._on_device("whole", self._whole_graph), Step(None, inputs, None).to(self.device).inputs, None
            )
            return FullSource(context, label_input, whole, cached_forward(model) if trains else None)
        estimator = self._estimator(model) if trains and self._uses_control_variates else None
        if self.mode == "neighbor":
            fanouts = options.fanouts * (self.settings.model.layers // len(options.fanouts))
            fanouts = tuple(np.repeat(fanouts, self.needs.products_per_layer).tolist())
            return NeighborSource(context, label_input, self._exact_graph, estimator, fanouts)
        clusters = self._clusters() if trains and options.partitioner == "metis" else None
        return PartitionSource(context, label_input, self._exact_graph, estimator, self.parts, clusters)

    def _fit_extra_features(self, model: Model, split: Split, seed: int) -> None:
        if self.needs.structure or self.needs.summaries:
            assert self.preprocessed.structure is not None
            model.encoder.fit_structure(self.preprocessed.structure[self.dataset.training_masks(split.train)[0]])

    def _check_settings(self) -> None:
        settings, dataset = self.settings, self.dataset
        settings.check_task(dataset.task.level, dataset.is_one_graph or dataset.has_context)
        if settings.train.loss not in ("auto", *dataset.task.losses):
            raise ZooError(
                f"train.loss={settings.train.loss} does not fit this task. Use {' or '.join(dataset.task.losses)}."
            )
        if self.mode == "full" and self.ranks.count > 1:
            raise ZooError("Full-graph training runs on one device. Under torchrun use --mode neighbor or partition.")
        if self.mode == "partition" and self.parts > dataset.graphs.num_nodes:
            raise ZooError(f"train.parts is more than the graph's {dataset.graphs.num_nodes:,} nodes. Lower it.")
        if self.mode == "partition" and self.devices.first_ranks != self.ranks.count:
            raise ZooError(
                f"This experiment began on {self.devices.first_ranks} ranks and now has {self.ranks.count}, which "
                "changes its parts. Resume it on as many ranks as before, or choose another --out."
            )

    def _check_needs(self) -> None:
        name, needs = self.settings.model_name, self.needs
        is_sampled = self.mode in ("neighbor", "partition")
        if needs.dgl and self.mode == "neighbor":
            raise ZooError(
                f"{name} has no sampled form for neighbor mode, as a layer on DGL graphs would "
                "normalise by the degrees inside a sample. Use --mode full or partition, or write a zoo.nn.Layer."
            )
        if needs.all_pairs and is_sampled:
            raise ZooError(f"{name} attends over whole graphs, so it has no {self.mode} mode. Use --mode full.")
        if needs.all_pairs:
            batch_size = self.settings.train.batch_size or DEFAULT_GRAPHS
            check_pairs_fit(self.dataset.graphs.sizes, batch_size, needs.pair_bytes, self.device)
        if needs.factors and is_sampled and not self._uses_control_variates:
            raise ZooError("train.estimator=rescaled is for eigenvectors, and rules out sampling FLODE. Leave it out.")

    def _clusters(self) -> np.ndarray:
        """Return each node's METIS cluster."""
        graphs = self.dataset.graphs
        per_part, size = CLUSTERS_PER_PART, CLUSTER_NODES
        if self._uses_control_variates:  # a small part needs many clusters to resemble the whole graph in its sums
            per_part = min(max(per_part, 4 * self.parts), 2 * per_part)
            size //= 8
        count = self.parts * min(per_part, max(1, graphs.num_nodes // (self.parts * size)))

        def build() -> Iterator[Arrays]:
            from zoo.graph.sampling import metis_parts

            yield {"parts": metis_parts(graphs.matrix(np.float32), count)}

        return self.ranks.from_leader(
            lambda: cached(cache_folder(), "parts", (count, *graphs.content()), build)["parts"]
        )

    def _estimator(self, model: Model) -> AffineSums | ControlVariates:
        linear = model.affine_encoder()
        if linear is None:
            return ControlVariates(model, fits_norms=self.settings.train.exact_passes > 0)
        return AffineSums(self.preprocessed, self.dataset.x, model.encoder.features.scaler, linear)

    def _on_device(self, form: str, build: Callable[[], Any]) -> Any:
        """Keep the graphs in one `form` on the device, from one fit to the next."""
        return self.dataset.memo.get("on the device", (form, self.preprocessed, self.settings.model.hidden), build)

    def _exact_graph(self, between_chunks: Callable[[], None]) -> PreparedGraph:
        if self.needs.dgl:  # such a layer cannot be split, so it takes the whole graph at once
            return self._whole_graph()
        return replace(self._on_device("chunks", self._chunked_graph), between_chunks=between_chunks)

    def _resident(self) -> ResidentGraphs | None:
        """Move a collection to a GPU that has room. On the CPU, products per graph beat padded ones."""
        size = resident_bytes(self.dataset.graphs, self.needs)
        fits = self.device.type != "cpu" and size < TABLE_SHARE * min(free_on(self.device), free_memory())
        return ResidentGraphs(self.preprocessed, self.device) if fits else None

    def _chunked_graph(self) -> ChunkedGraph:
        room = TABLE_SHARE * free_on(self.device)
        return ChunkedGraph.of(self.preprocessed, self.device, self.settings.model.hidden, room)

    def _whole_graph(self) -> PreparedGraph:
        return self.preprocessed.batch(ONLY_GRAPH).to(self.device)

    def _build(self, seed: int) -> Model:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            return build_model(self.settings.model_name, self.settings.model, self.dataset.model_signature)


def make_experiment(settings: Settings, dataset: Dataset, devices: Devices) -> Experiment:
    return (extensions.ContextExperiment if dataset.has_context else Experiment)(settings, dataset, devices)
