"""The models of a comparison, each able to propose a trial's settings and to make one fit."""

import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from zoo.comparison.baselines.base import Baseline, Constant
from zoo.comparison.clock import OutOfTime
from zoo.comparison.protocol import Fit, Protocol
from zoo.core.errors import ZooError
from zoo.datasets.catalog import OWN_DATA
from zoo.datasets.dataset import Dataset, Split
from zoo.datasets.options import DataOptions
from zoo.datasets.own.labels import is_labelled
from zoo.experiment.assembly import Experiment
from zoo.experiment.checkpoint import Checkpoint, write_checkpoint
from zoo.experiment.origin import describe_data
from zoo.experiment.plan import Plan, Settings, grouped
from zoo.experiment.pretrained import list_pretrained
from zoo.experiment.request import own_recipe
from zoo.experiment.transfer import Transfer, inherited_settings
from zoo.nn.model import Model, count_parameters
from zoo.recipes.book import find_recipe
from zoo.registry import build_model, model_entry
from zoo.storage.tensors import write_arrays
from zoo.system.devices import memory_advice
from zoo.trainers.feed import feed
from zoo.trainers.loop import Trainer
from zoo.trainers.options import TrainOptions
from zoo.trainers.source import Source

# Above these numbers of nodes, a graph trains in parts, and FLODE at a low rank.
WHOLE_NODES, FULL_RANK_NODES, LOW_RANK = 300_000, 3000, 256
# The last fit has no validation to stop it, so it runs this much longer than the folds' best epochs.
FINAL_EPOCHS = 1.25
BUDGET_TOLERANCE = 0.1
VIRTUAL_NODE = "+virtual-node"


@dataclass
class Fitted:
    expected: dict[str, np.ndarray]
    """For ``val`` and ``test``; and from a network on one graph, for all ``nodes``."""
    parameters: int | None = None
    best_epoch: int | None = None


class Candidate:
    name: str
    kind: str

    def settings(self, trial: int) -> dict[str, Any] | None:
        """What this trial sets; None if there is nothing left to try."""
        raise NotImplementedError

    def paced(self, settings: dict[str, Any], seconds: float) -> dict[str, Any]:
        """The settings, changed so that a fit takes about this long at most."""
        return settings

    def fit(self, settings: Mapping[str, Any], fit: Fit, file: Path, best_epochs: list[int]) -> Fitted:
        """`file` gets the model, if it may be needed. `best_epochs` are those of the trial's folds."""
        raise NotImplementedError


class BaselineCandidate(Candidate):
    def __init__(self, name: str, kind: type[Baseline], protocol: Protocol) -> None:
        self.name = self.kind = name
        self._protocol, self._baseline = protocol, kind(protocol.shown(protocol.runs[0].split))

    def settings(self, trial: int) -> dict[str, Any] | None:
        """Those that change the fewest defaults come first."""
        choices = self._baseline.choices
        places = sorted(
            product(*(range(len(values)) for values in choices.values())),
            key=lambda p: (np.count_nonzero(p), sum(p), p[::-1]),
        )
        return (
            {key: choices[key][i] for key, i in zip(choices, places[trial], strict=True)}
            if trial < len(places)
            else None
        )

    def fit(self, settings: Mapping[str, Any], fit: Fit, file: Path, best_epochs: list[int]) -> Fitted:
        protocol, baseline = self._protocol, self._baseline
        train, val, test = protocol.rows(fit)
        if isinstance(baseline, Constant) and protocol.cross_validates:  # one constant per fold would rank the folds
            train = np.union1d(train, val)
        arrays = baseline.fit(*known_labels(protocol, fit, train), settings, fit.run.seed)
        is_final = fit == protocol.final(fit.run)
        if is_final and fit.run == protocol.runs[0]:
            write_arrays(file, arrays)
        expected = baseline.predict(arrays, np.concatenate([val, test if is_final else test[:0]]))
        return Fitted({"val": expected[: len(val)]} | ({"test": expected[len(val) :]} if is_final else {}))


def known_labels(protocol: Protocol, fit: Fit, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of `rows` that have a label, and their truth."""
    dataset = protocol.shown(fit.run.split)
    rows = rows[is_labelled(dataset.labels[rows])]
    return rows, dataset.task.truth(dataset.labels[rows])


@dataclass(frozen=True)
class Tuning:
    """The trials of a suite's networks on one dataset. Settings come in groups, ``model`` and ``train``."""

    start: Mapping[str, Any] = field(default_factory=dict)
    """Where all trials begin: for ``all`` models, the ``spectral`` ones, or one by its name."""
    tried: Sequence[Mapping[str, Any]] = ()
    """What the first trials change."""


@dataclass(frozen=True)
class Common:
    """What all networks of a comparison share."""

    dataset: str
    data: DataOptions
    files: Mapping[str, str]
    overrides: Mapping[str, Any]
    """Settings of the model and the trainer. Each model takes those that it has, and no trial changes them."""
    parameters: int | None
    device: torch.device
    tuning: Tuning


class NetworkCandidate(Candidate):
    """A registered model, or a pretrained checkpoint to fine-tune. It starts from the recipe for one's own data."""

    kind = "network"

    def __init__(self, name: str, protocol: Protocol, common: Common) -> None:
        self.name, self._protocol, self._common = name, protocol, common
        self._start = Checkpoint.open(name) if name in list_pretrained() else None
        self._model = self._start.settings.model_name if self._start else name.removesuffix(VIRTUAL_NODE)
        self.fields = model_entry(self._model).options.model_fields
        self._fixed = {
            key: value
            for key, value in common.overrides.items()
            if key.removeprefix("model.") in self.fields or key.startswith("train.")
        }

    @cached_property
    def _base(self) -> dict[str, Any]:
        dataset = self._protocol.dataset
        recipe = find_recipe(self._model, OWN_DATA, own_recipe(dataset))
        model = inherited_settings(self._start, dataset) if self._start else recipe.model
        base = {f"model.{key}": value for key, value in model.items() if key in self.fields}
        base |= {f"train.{key}": value for key, value in recipe.train.items()}
        if self._start:
            base |= {"train.init_from": self.name, "train.lr": recipe.train["lr"] / 2, "train.epochs": 30}
        if dataset.graphs.sizes.max() > FULL_RANK_NODES and "rank" in self.fields:
            base["model.rank"] = LOW_RANK
        if dataset.is_one_graph and dataset.graphs.num_nodes > WHOLE_NODES:
            base |= {"train.mode": "partition", "train.epochs": 30, "train.warmup": 1}
        for who in "all", *["spectral"] * ("spectral_after" in self.fields), self._model:
            base |= self._applicable(self._common.tuning.start.get(who, {}))
        if self.name.endswith(VIRTUAL_NODE):
            base |= {"model.virtual_node": True, "model.virtual_pooling": "mean"}
        return base

    def _applicable(self, groups: Mapping[str, Any]) -> dict[str, Any]:
        return {
            f"{group}.{key}": value
            for group, values in groups.items()
            for key, value in values.items()
            if group == "train" or key in self.fields
        }

    def parsed(self, settings: Mapping[str, Any]) -> Settings:
        groups, common = grouped(self._base | dict(settings) | self._fixed), self._common
        model, train = model_entry(self._model).parse(groups["model"]), TrainOptions.parse(groups["train"], "train.")
        return Settings(self._model, common.dataset, model, common.data, train)

    def settings(self, trial: int) -> dict[str, Any]:
        """A suite's trials, or else the recipe. Later trials draw the same changes for every model."""
        base, rng, changes = self.parsed({}), np.random.default_rng(trial), dict[str, Any]()
        if trial < len(tried := self._common.tuning.tried):
            changes = self._applicable(tried[trial])
        elif trial:
            changes = {
                "train.lr": float(f"{base.train.lr * 3 ** rng.uniform(-1, 1):.2g}"),
                "train.weight_decay": float(rng.choice([0, 0.01, 0.1])),
                "model.dropout": float(
                    rng.choice([0.1, 0.3, 0.6] if self._protocol.dataset.is_one_graph else [0, 0.1, 0.2])
                ),
            }
            changes |= {} if self._start else {"model.layers": int(rng.choice([2, 3, 4, 6]))}
            signature = self._protocol.dataset.signature
            if trial % 2 and signature.level == "graph" and not signature.marked and not self._start:
                changes["model.readout"] = "sum"  # a mean cannot see a graph's size
        changes = {key: value for key, value in changes.items() if key not in self._fixed}
        return changes | (self._width(changes) if self._common.parameters and not self._start else {})

    def _width(self, changes: Mapping[str, Any]) -> dict[str, int]:
        """The width that comes nearest to the budget of parameters."""
        budget = self._common.parameters or 0

        def count(width: int) -> int | None:
            try:
                options = self.parsed({**changes, "model.hidden": width}).model
                with torch.random.fork_rng([]):
                    return count_parameters(build_model(self._model, options, self._protocol.dataset.signature))
            except ZooError:  # as where the heads do not divide it
                return None

        low, high = 1, 4
        while high < 4096 and (count(high) or 0) < budget:
            low, high = high, 2 * high
        while high - low > 8:
            middle = (low + high) // 8 * 4
            low, high = (middle, high) if (count(middle) or 0) < budget else (low, middle)
        counts = {width: found for width in range(max(low, 2), high + 1) if (found := count(width))}
        width = min(counts, key=lambda width: abs(counts[width] - budget), default=high)
        if counts and abs(counts[width] - budget) > BUDGET_TOLERANCE * budget:
            raise ZooError(
                f"No width comes within {BUDGET_TOLERANCE:.0%} of {budget:,} parameters; one has {counts[width]:,}."
            )
        return {"model.hidden": width}

    def paced(self, settings: dict[str, Any], seconds: float) -> dict[str, Any]:
        """Fewer epochs, judged by the time of a few steps, so that the schedule still ends."""
        if "train.epochs" in self._fixed:
            return settings
        started, parsed, fit = time.monotonic(), self.parsed(settings), self._protocol.fits[0]
        split = self._protocol.parts(fit)
        model, source = self._prepared(
            Experiment(parsed, self._protocol.shown(fit.run.split), self._common.device), split, 0
        )
        trainer, steps, times = Trainer(model, source, Path(), lambda *_: None), feed(source, 0), list[float]()
        with torch.random.fork_rng([]), memory_advice("Lower model.hidden or train.batch_size."):
            while len(times) < min(7, parsed.train.epochs * source.steps_per_epoch) and (
                len(times) < 2 or sum(times) < seconds / 10
            ):
                before = time.monotonic()
                trainer.update(steps)
                float(trainer.state.loss_sums[0])  # waits for the device
                times.append(time.monotonic() - before)
        steps.close()
        validation = 0.5 if self._protocol.dataset.is_one_graph else 0.4 * len(split.val) / len(split.train)
        epoch = np.mean(times[1:] or times) * source.steps_per_epoch * (1 + validation)
        if epoch > 2 * seconds:
            raise OutOfTime
        epochs = int(max(seconds - (time.monotonic() - started), seconds / 2) / epoch)
        return settings if epochs >= parsed.train.epochs else settings | {"train.epochs": max(1, epochs)}

    def fit(self, settings: Mapping[str, Any], fit: Fit, file: Path, best_epochs: list[int]) -> Fitted:
        protocol, parsed = self._protocol, self.parsed(settings)
        dataset, parts = protocol.shown(fit.run.split), protocol.parts(fit)
        split = parts._replace(test=parts.test[:0])
        if fit.fold is None:  # only the last epoch is validated, so it is the one that is kept
            epochs = min(parsed.train.epochs, int(np.ceil(FINAL_EPOCHS * np.mean(best_epochs))))
            parsed = replace(parsed, train=parsed.train.model_copy(update={"epochs": epochs, "eval_every": epochs}))
            split = split._replace(val=split.train[:32])
        experiment, place = Experiment(parsed, dataset, self._common.device), file.with_suffix(".training")
        with memory_advice(experiment.memory_advice):
            model, source = self._prepared(experiment, split, fit.run.seed)
            trainer = Trainer(model, source, place, lambda *_: None)
            position = trainer.fit(f"{self.name}, {fit}")
            if trainer.failed and not position.best_epoch:
                raise ZooError("Its outputs stopped being finite.")
            if dataset.is_one_graph:
                nodes = expected_of(dataset, model, source, np.arange(dataset.graphs.num_nodes))
                expected = {"nodes": nodes, "val": nodes[parts.val], "test": nodes[parts.test]}
            else:
                expected = {part: expected_of(dataset, model, source, getattr(parts, part)) for part in ("val", "test")}
        if fit.run == protocol.runs[0]:
            facts = {"split": fit.run.split, "seed": fit.run.seed, "metric": dataset.metric, **describe_data(dataset)}
            plan = Plan(parsed, None, (), (fit.run.split,), (fit.run.seed,), files=self._common.files)
            write_checkpoint(file, model.state_dict(), plan, model.signature, facts)
        shutil.rmtree(place, ignore_errors=True)
        return Fitted(expected, count_parameters(model), position.best_epoch)

    def _prepared(self, experiment: Experiment, split: Split, seed: int) -> tuple[Model, Source]:
        if experiment.settings.model.label_input:
            raise ZooError("A comparison has no model.label_input; its row correct-and-smooth reads the labels.")
        model = experiment.new_model(split, seed)
        if self._start:
            Transfer(self._start, experiment).apply(model)
        return model, experiment.source(model, split, seed)


def expected_of(dataset: Dataset, model: Model, source: Source, ids: np.ndarray) -> np.ndarray:
    outputs = [batch.cpu() for batch, _ in source.predict(model, ids)] or [torch.zeros(0, dataset.task.out_dim)]
    return dataset.task.expected(torch.cat(outputs))
