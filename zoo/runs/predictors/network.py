"""A fitted network."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.overrides import TorchFunctionMode

from zoo.datasets.catalog import is_built_in
from zoo.datasets.problem import LabelUse, Problem, load_problem
from zoo.datasets.ranking import RankingDataset
from zoo.datasets.splits import Split, part_words
from zoo.datasets.tasks.base import Scores
from zoo.datasets.tasks.ranking import ConfigRanking
from zoo.models.mpnn.options import BUILT_IN_LAYERS, MPNNOptions
from zoo.models.registry import build_model, model_entry
from zoo.nn.model import Model, head_inputs
from zoo.nn.weights import tie, weights_digest
from zoo.recipes.settings import Settings
from zoo.runs.experiment import Devices, Experiment, make_experiment
from zoo.runs.predictors.card import Card
from zoo.runs.predictors.evaluation import check_finite, make_report, prediction_columns
from zoo.runs.predictors.observed_labels import in_order, observed_by, passes
from zoo.runs.predictors.predictor import Predictor, Query, Stored
from zoo.trainers.options import TrainOptions
from zoo.trainers.ranks import Ranks
from zoo.trainers.source import score
from zoo.utils import extensions
from zoo.utils.cache import concatenate
from zoo.utils.console import track
from zoo.utils.devices import memory_advice, usable_device
from zoo.utils.errors import ZooError
from zoo.utils.signature import Signature

MOST_LAYERS = 100_000


@dataclass(eq=False, repr=False, kw_only=True)
class NetworkPredictor(Predictor):
    """`model` moves to the device when it is first used."""

    model: Model
    settings: Settings

    @classmethod
    def restore(cls, card: Card, weights: Mapping[str, Tensor], device: torch.device, path: Path) -> Self:
        """Build the network of a checkpoint, once its settings are known to describe its weights."""
        check_depths(card.settings["model"], path)
        try:
            settings = Settings.parse(card.model, card.dataset, card.settings)
        except ZooError as error:
            hint = "If you registered it yourself, register it first, or pass --plugin."
            raise ZooError(f"{path}: {error} {hint}") from None
        if fault := shape_mismatch(settings, card.signature, weights):
            raise ZooError(f"The record of the checkpoint {path} does not fit its weights: {fault}.")
        with torch.random.fork_rng([]):
            model = build_model(card.model, settings.model, card.signature)
        tie(model, card.tied)
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            raise ZooError(f"The weights in {path} do not fit its model. {error}") from error
        device = usable_device(device, model.requirements().dgl is not None)
        return cls(card=card, device=device, model=model.eval(), settings=settings)

    @property
    def is_untrained(self) -> bool:
        """Whether it is a user's module that is as `zoo.create_model` made it."""
        return self.model.card is None and not self.card.tied and weights_digest(self.model) == self.model.given_digest

    @property
    def label_use(self) -> LabelUse:
        if self.reads_labels:
            return "optional"
        return "required" if self.settings.model.label_input else "ignored"

    def predictions(self, problem: Problem, split: Split, items: np.ndarray) -> np.ndarray:
        return self.card.encode(problem).task.predictions(self.outputs(problem, split, items)[0])

    def scores(
        self, problem: Problem, split: Split, parts: Mapping[str, np.ndarray], ranks: Ranks | None = None
    ) -> dict[str, Scores]:
        experiment = self._experiment(problem, ranks)
        dataset = experiment.dataset

        def score_part(name: str) -> Scores:
            outputs = self.outputs(problem, observed_by(name, split), parts[name])[0]
            loss = dataset.task.chosen_loss(experiment.settings.train.loss)
            return score(dataset.task, loss, [(outputs, dataset.as_tensor(dataset.labels_of(parts[name])))], Ranks())

        if self.reads_labels:
            return experiment.ranks.from_leader(lambda: {name: score_part(name) for name in parts})
        with memory_advice(experiment.memory_advice):
            return experiment.source(self.model, split, 0, trains=False).evaluate(self.model, parts)

    def single_network(self) -> Self:
        return self

    def configured(self, changes: Mapping[str, Mapping[str, Any]]) -> Self:
        if changes["model"]:
            raise ZooError("A checkpoint's model is fixed. Only data.* and train.* settings can change.")
        if not changes["train"]:
            return self
        train = TrainOptions.parse(self.settings.groups()["train"] | dict(changes["train"]), "train.")
        return replace(self, settings=replace(self.settings, train=train))

    def stored(self, labels: bool = True) -> Stored:
        tensors, record = super().stored(labels)
        return tensors | {name: weight.clone() for name, weight in self.model.state_dict().items()}, record

    def _experiment(self, problem: Problem, ranks: Ranks | None = None) -> Experiment:
        """Join the network with this data. A loss or a mode that was meant for other data gives way."""
        dataset, train = self.card.encode(problem), self.settings.train
        if train.loss not in dataset.task.losses or problem.name != self.card.dataset:
            train = train.model_copy(update={"loss": "auto"})
        if not dataset.is_one_graph or train.mode == "batch":
            train = train.model_copy(update={"mode": "auto"})
        if train.precision == "auto":  # so that a checkpoint predicts the same on every machine
            train = train.model_copy(update={"precision": "float32"})
        settings = replace(self.settings, dataset_name=problem.name, data=problem.options, train=train)
        self.model.to(self.device)
        ranks = ranks or Ranks()
        return make_experiment(settings, dataset, Devices(self.device, ranks, ranks.count))

    def evaluation(self, data: Any, query: Query) -> dict[str, Any]:
        if not self._is_plain_benchmark(data):
            return super().evaluation(data, query)
        problem = self.read(data, query)
        dataset = self.card.encode(problem)
        number = self.card.split_number(dataset)
        split = dataset.split(number)
        scores = self.scores(problem, split, {"val": split.val, **dataset.test_parts(split)})
        return make_report(self.name, problem.name, dataset, split, number, scores)

    def tables(self, data: Any, query: Query) -> Iterator[pd.DataFrame]:
        if self._is_plain_benchmark(data) and (query.coverage, query.pairs, query.top, query.sources) == (None,) * 4:
            return iter([self.benchmark_table(self.read(data, query), query.embeddings)])
        return super().tables(data, query)

    def read(self, data: Any, query: Query) -> Problem:
        """Read data without its labels as the training data was read. None means the training data."""
        if not self._is_plain_benchmark(data):
            return extensions.read_for_card(self.card, data, query, "ignored")
        name = data or self.card.dataset
        problem = load_problem(name, self.card.data_options(name, query.data_settings, is_new=False), query.data_dir)
        problem.dataset.diagnostics.print()
        return problem

    def read_with_known_labels(self, data: Any, query: Query) -> tuple[Problem, Split]:
        """Read data as `predict` does. Return it with the split whose labels the network observes."""
        if not self._is_plain_benchmark(data):
            return extensions.read_with_known_labels(self, data, query)
        problem = self.read(data, query)
        return problem, problem.dataset.split(self.card.split_number(problem.dataset))

    def benchmark_table(self, problem: Problem, embeddings: bool) -> pd.DataFrame:
        """Predict every item of a benchmark. For TPUGraphs, the table is a submission."""
        experiment = self._experiment(problem)
        dataset = experiment.dataset
        split = dataset.split(self.card.split_number(dataset))
        if isinstance(dataset, RankingDataset):
            if embeddings:
                raise ZooError("A submission has no place for embeddings. Leave out --embeddings.")
            return self._submission(experiment, dataset, split)
        if not dataset.task.has_table:
            raise ZooError("A link model gives node embeddings, not a table. Get them from zoo.load_pretrained.")
        outputs, states = self.outputs(problem, split, dataset.items, embeddings)
        predictions, parts = dataset.task.predictions(outputs), self.card.benchmark_parts(problem)
        check_finite(predictions)
        marks = {} if parts is None else {"split": part_words(parts[dataset.item_index])}
        columns = prediction_columns(dataset.task.columns(predictions), states, marks)
        return pd.DataFrame(dataset.ids() | columns).infer_objects()

    def _is_plain_benchmark(self, data: Any) -> bool:
        """Tell whether a network from a run on a benchmark meets a benchmark. All else needs the AutoML layer."""
        card = self.card
        is_compared = card.cross_validated or card.val_is_held_out or self.calibration is not None
        return is_built_in(card.dataset) and (data is None or is_built_in(data)) and not is_compared

    def outputs(
        self, problem: Problem, split: Split, items: np.ndarray, embeddings: bool = False
    ) -> tuple[Tensor, np.ndarray | None]:
        """Return the network's outputs for some items, and with `embeddings` the states that its head read."""
        experiment = self._experiment(problem)

        def one_pass(split: Split, items: np.ndarray) -> tuple[Tensor, np.ndarray | None]:
            outputs = [torch.zeros(0, experiment.dataset.task.out_dim)]
            with memory_advice(experiment.memory_advice), head_inputs(self.model, embeddings) as states:
                source = experiment.source(self.model, split, 0, trains=False)
                outputs += [batch.cpu() for batch, _ in source.predict(self.model, items)]
            return torch.cat(outputs), torch.cat(states).numpy() if states else None

        if not (self.reads_labels and len(items)):
            return one_pass(split, items)
        outputs, states = [], []
        for observed, positions in passes(experiment.dataset, split, items):
            own_outputs, all_states = one_pass(split._replace(train=observed), items[positions])
            outputs.append((positions, own_outputs.numpy()))
            states += [] if all_states is None else [(positions, all_states[items[positions]])]
        return torch.from_numpy(in_order(outputs, 0)), in_order(states, 0) if states else None

    def _submission(self, experiment: Experiment, dataset: RankingDataset, split: Split) -> pd.DataFrame:
        """Rank the configurations of each test graph, as the TPUGraphs competition asks."""
        task = dataset.task
        assert isinstance(task, ConfigRanking)
        if not len(split.test):
            raise ZooError("There are no test files to predict. Put them in the collection's test folder.")
        rows = []
        with memory_advice(experiment.memory_advice):
            source = experiment.source(self.model, split, 0, trains=False)
            for ids in track(split.test[:, None], "Ranking", len(split.test)):
                collected = concatenate(task.collect(*found) for found in source.predict(self.model, ids))
                for graph, scores, _, _ in task.by_graph(collected):
                    fastest = np.argsort(scores, kind="stable")[: dataset.submitted]
                    rows.append((dataset.names[graph], ";".join(map(str, fastest))))
        return pd.DataFrame(rows, columns=["ID", "TopConfigs"])


class _WithoutValues(TorchFunctionMode):
    """Skips initialising and computing weights, whose meta kernels take seconds to import."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        name, keywords = getattr(function, "__name__", ""), keywords or {}
        if name.endswith("_") and not name.endswith("__"):
            return arguments[0] if arguments else keywords["tensor"]
        return (torch.empty if function is torch.randn else function)(*arguments, **keywords)


def check_depths(options: Mapping[str, Any], path: Path) -> None:
    """Refuse an absurd depth before the settings are even parsed, which takes time for each layer."""
    for key, value in options.items():
        if key.endswith("layers") and isinstance(value, int | float) and value > MOST_LAYERS:
            raise ZooError(f"The record of the checkpoint {path} does not fit its weights: model.{key} is {value:,}.")


def _is_built_in(settings: Settings) -> bool:
    has_other_layers = isinstance(settings.model, MPNNOptions) and settings.model.spatial not in BUILT_IN_LAYERS
    return isinstance(model_entry(settings.model_name).body, str) and not has_other_layers


def shape_mismatch(settings: Settings, signature: Signature, weights: Mapping[str, Tensor]) -> str | None:
    """Describe the first difference between the weights that the settings ask for and those that are there."""
    room = iter(range(2 * len(weights) + 16))  # a layer may replace a weight while it is built

    def count(*_: Any) -> None:
        if next(room, None) is None:
            raise ZooError(f"its settings ask for more than its {len(weights):,} tensors")

    try:
        with register_module_parameter_registration_hook(count), torch.device("meta"), _WithoutValues():
            wanted = build_model(settings.model_name, settings.model, signature).state_dict()
    except ZooError as error:
        return str(error).rstrip(".")
    except (RuntimeError, TypeError, OverflowError):
        # A user's model may need values to be built; loading its weights then checks them.
        return "its settings ask for tensors of an impossible size" if _is_built_in(settings) else None
    for name in {**wanted, **weights}:
        if name not in weights or name not in wanted:
            return f"{name} is {'missing' if name in wanted else 'no part of the model'}"
        if not torch.nn.parameter.is_lazy(wanted[name]) and wanted[name].shape != weights[name].shape:
            return f"{name} has the shape {list(weights[name].shape)}, not {list(wanted[name].shape)}"
    return None
