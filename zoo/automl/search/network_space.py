"""The space of a network in a comparison, where every network gets the same changes."""

import math
import statistics
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field

from zoo.automl.request import default_recipe_for, kind_of_data
from zoo.automl.search.fitting import Attempt
from zoo.automl.search.protocol import EvaluationProtocol
from zoo.automl.search.spaces import Space, Trial
from zoo.datasets.catalog import CUSTOM_DATA
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.problem import encode
from zoo.models.mpnn.options import MPNNOptions
from zoo.models.registry import baseline_entry, build_model, list_baselines, model_entry
from zoo.nn.model import count_parameters
from zoo.recipes.files import find_recipe
from zoo.recipes.settings import Plan, Settings, flattened, grouped
from zoo.runs.predictors.loading import load_network
from zoo.runs.predictors.sources import list_pretrained
from zoo.runs.transfer import inherited_settings
from zoo.trainers.options import TrainOptions
from zoo.utils.deadline import OutOfTime
from zoo.utils.errors import ZooError, unknown
from zoo.utils.options import Options

VIRTUAL_NODE = "+virtual-node"
# Above these numbers of nodes, a graph trains in parts, and a factorisation has a low rank.
WHOLE_NODES, FULL_RANK_NODES, LOW_RANK = 300_000, 3000, 256
# Above this, the portfolio tries a spectral model early.
MANY_NODES = 50_000
# The last fit has no validation to stop it, so it runs this much longer than the folds' best epochs.
FINAL_EPOCHS = 1.25
FINE_TUNING_EPOCHS = 30
# With less than this share of its recipe's epochs, a network is hardly trained.
USEFUL_SHARE = 0.4
BUDGET_TOLERANCE = 0.1
WIDEST = 4096
PORTFOLIO = Path(__file__).with_name("portfolio.toml")


@dataclass(frozen=True)
class Tuning:
    """How a suite or the portfolio tunes networks. Settings come in groups, ``model`` and ``train``."""

    start: Mapping[str, Any] = field(default_factory=dict)
    """Where all trials begin: for ``all`` models, for the ``spectral`` ones, or for one by its name."""
    tried: Sequence[Mapping[str, Any]] = ()
    """What the first trials change: the groups for all models, and under ``spectral`` or a name those for some."""


class Variant(Options):
    """A row that is a network with some settings fixed, as in an ablation."""

    base: str
    model: dict[str, Any] = Field(default_factory=dict)
    train: dict[str, Any] = Field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        return flattened({"model": self.model, "train": self.train})

    def check(self) -> None:
        """Refuse an unknown network or setting."""
        known = [f"model.{key}" for key in model_entry(self.base).options.model_fields]
        known += [f"train.{key}" for key in TrainOptions.model_fields]
        for key in self.settings:
            if key not in known:
                raise unknown(f"setting of {self.base}", key, known)


def _reads_edges(options: Any) -> bool:
    """Tell whether a network reads the graph at all. Of a user's own, that is not known."""
    is_pointwise = type(options) is MPNNOptions and not options.passes_messages
    return not is_pointwise or bool(options.changed("label_input", "structure", "pe", "rwse_dim", "virtual_node"))


class NetworkSpace(Space):
    """A registered network, or a pretrained checkpoint to fine-tune. It starts from the recipe for one's own data.

    It takes those of the `overrides` that it has, and those of a `variant`, and no trial changes them. With
    `parameters`, each trial's width is set so that the network has about as many.
    """

    is_costly = True

    def __init__(
        self,
        name: str,
        problem: CustomProblem,
        overrides: Mapping[str, Any],
        parameters: int | None,
        tuning: Tuning,
        variant: Variant | None = None,
    ) -> None:
        self.name, self._problem, self._parameters, self._tuning = name, problem, parameters, tuning
        self._start = load_network(name) if name in list_pretrained() else None
        self._model = self._start.card.model if self._start else name.removesuffix(VIRTUAL_NODE)
        if variant:
            self._model, overrides = variant.base, {**overrides, **variant.settings}
        self.keys = {f"model.{key}" for key in model_entry(self._model).options.model_fields}
        self._fixed = self._applicable(overrides)
        self._recipe = find_recipe(self._model, CUSTOM_DATA, default_recipe_for(problem))
        self._base, self.is_paced = self._base_settings(), "train.epochs" not in self._fixed
        self.is_bagged = problem.is_one_custom_graph
        self.reads_edges = problem.dataset.has_context or _reads_edges(self.plan({}).settings.model)

    def check_start(self, protocol: EvaluationProtocol) -> None:
        """On a checkpoint's own benchmark, take it as it is unless the user sets its training. Refuse a leak."""
        card = self._start and self._start.card
        if not card or card.benchmark_parts(self._problem) is None:
            return
        if protocol.cross_validates or card.cross_validated or {run.split for run in protocol.runs} != {card.split}:
            raise ZooError(
                f"{self.name} was fitted on rows that this comparison holds out, which would bias its score. Leave it "
                f"out of --models, and score it with zoo eval {self.name}."
            )
        self.is_fitted = not (self._fixed or protocol.refits)
        self.is_paced = self.is_paced and not self.is_fitted

    def propose(self, trials: Sequence[Trial]) -> dict[str, Any] | None:
        """Propose the listed trials, or else the recipe. Later trials draw the same changes for every network."""
        if self.is_fitted:
            return None if trials else {}
        number, tried = len(trials), self._tuning.tried
        changes = {}
        if number < len(tried):
            for_all = {group: tried[number][group] for group in ("model", "train") if group in tried[number]}
            changes = self._applicable(flattened(for_all) | self._addressed(tried[number]))
        elif number:
            changes = self._draw(number)
        changes = {key: value for key, value in changes.items() if key not in self._fixed}
        if self._parameters and not self._start and "model.hidden" not in self._fixed:
            changes["model.hidden"] = self._width(changes, self._parameters)
        return changes

    def plan(self, changes: Mapping[str, Any]) -> Plan:
        groups = grouped({**self._base, **changes, **self._fixed}) | {"data": self._problem.options.model_dump()}
        if self._problem.dataset.is_one_graph and not self._start:
            fitted = self._recipe.spectrum_for(self._problem.dataset.graphs.num_nodes, groups["model"])
            groups["model"] = fitted | groups["model"]
        return Plan(Settings.parse(self._model, self._problem.name, groups))

    def paced(
        self, changes: dict[str, Any], seconds: float, epoch: Attempt, protocol: EvaluationProtocol
    ) -> dict[str, Any]:
        """Lower the epochs, so that the schedule still ends. A bag makes fewer fits before it makes them too short."""
        planned = self.plan(changes).settings.train.epochs
        if self.is_bagged:
            useful = USEFUL_SHARE * planned * epoch.value
            seconds = float(np.clip(useful, seconds, seconds * len(protocol.folds_of(is_bagged=True))))
        if epoch.value > 2 * seconds:
            raise OutOfTime
        epochs = max(1, int(max(seconds - epoch.seconds, seconds / 2) / epoch.value))
        return changes if epochs >= planned else changes | {"train.epochs": epochs}

    def final_plan(self, trial: Trial) -> Plan:
        """Train a little longer than the folds' best epochs. Only the last epoch is validated, so it is kept."""
        plan = super().final_plan(trial)
        train = plan.settings.train
        epochs = min(train.epochs, math.ceil(FINAL_EPOCHS * statistics.fmean(trial.best_epochs)))
        train = train.model_copy(update={"epochs": epochs, "eval_every": epochs})
        return replace(plan, settings=replace(plan.settings, train=train))

    def _applicable(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in settings.items() if key in self.keys or key.startswith("train.")}

    def _addressed(self, by_addressee: Mapping[str, Any]) -> dict[str, Any]:
        """Gather the settings for ``all`` models, for this one's family and for its name. The later ones win."""
        families = ["all", "spectral"] if "model.spectral_after" in self.keys else ["all"]
        settings: dict[str, Any] = {}
        for addressee in (*families, self._model):
            settings |= flattened(by_addressee.get(addressee, {}))
        return settings

    def _base_settings(self) -> dict[str, Any]:
        dataset, recipe = self._problem.dataset, self._recipe
        model = inherited_settings(self._start, self._problem) if self._start else recipe.model
        base = flattened({"model": model, "train": recipe.train})
        if self._start:
            base |= {
                "train.init_from": self.name,
                "train.lr": recipe.train["lr"] / 2,
                "train.epochs": FINE_TUNING_EPOCHS,
            }
        if dataset.graphs.sizes.max() > FULL_RANK_NODES:
            base |= {"model.rank": LOW_RANK}
        if dataset.is_one_graph and dataset.graphs.num_nodes > WHOLE_NODES:
            base |= {"train.mode": "partition", "train.epochs": 30, "train.warmup": 1}
        base |= self._addressed(self._tuning.start)
        if self.name.endswith(VIRTUAL_NODE):
            return self._applicable(base) | {"model.virtual_node": True, "model.virtual_pooling": "mean"}
        return self._applicable(base)

    def _draw(self, number: int) -> dict[str, Any]:
        rng, dataset = np.random.default_rng(number), self._problem.dataset
        rate = self.plan({}).settings.train.lr * 3 ** rng.uniform(-1, 1)
        changes: dict[str, Any] = {
            "train.lr": float(f"{rate:.2g}"),
            "train.weight_decay": float(rng.choice([0, 0.01, 0.1])),
            "model.dropout": float(rng.choice([0.1, 0.3, 0.6] if dataset.is_one_graph else [0, 0.1, 0.2])),
        }
        if self._start:
            return changes
        changes["model.layers"] = int(rng.choice([2, 3, 4, 6]))
        if number % 2 and dataset.task.level == "graph" and dataset.graphs.marked is None:
            changes["model.readout"] = "sum"  # a mean cannot see a graph's size
        return changes

    def _width(self, changes: Mapping[str, Any], budget: int) -> int:
        """Find the width that comes nearest to the `budget` of parameters."""
        signature = encode(self._problem)[1].model_signature

        def count(width: int) -> int:
            """Count the parameters. A width that cannot be, as one that the heads do not divide, has 0."""
            try:
                options = self.plan({**changes, "model.hidden": width}).settings.model
                with torch.random.fork_rng([]):
                    return count_parameters(build_model(self._model, options, signature))
            except ZooError:
                return 0

        low, high = 1, 4
        while high < WIDEST and count(high) < budget:
            low, high = high, 2 * high
        while high - low > 8:
            middle = (low + high) // 8 * 4
            low, high = (middle, high) if count(middle) < budget else (low, middle)
        counts = {width: count(width) for width in range(max(low, 2), high + 1)}
        possible = [width for width in counts if counts[width]]
        width = min(possible, key=lambda width: abs(counts[width] - budget), default=high)
        if possible and abs(counts[width] - budget) > BUDGET_TOLERANCE * budget:
            raise ZooError(
                f"No width comes within {BUDGET_TOLERANCE:.0%} of {budget:,} parameters; one has {counts[width]:,}."
            )
        return width


class Portfolio(NamedTuple):
    order: list[str]
    """The models, each as often as it gets a trial before the others' later ones."""
    tuning: Tuning

    @classmethod
    def of(cls, problem: CustomProblem) -> Self:
        dataset = encode(problem)[1]
        portfolio = tomllib.loads(PORTFOLIO.read_text(encoding="utf-8"))[kind_of_data(dataset)]
        is_directed = getattr(dataset, "directed", not dataset.graphs.symmetric)
        has = {None: True, "direction": is_directed, "edge-features": dataset.edge_values is not None}
        has["many-nodes"] = dataset.graphs.num_nodes > MANY_NODES
        listed = [entry["model"] for entry in portfolio["order"] if has[entry.get("needs")]]
        unsuited = [name for name in list_baselines() if baseline_entry(name).baseline.unsupported_reason(dataset)]
        others = [name for name in list_baselines() if name not in listed]
        order = [name for name in [*others, *listed] if name not in unsuited]
        return cls(order, Tuning(tried=portfolio.get("tried", ()) if problem.is_one_custom_graph else ()))
