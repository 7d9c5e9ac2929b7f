"""From what a user asks for to a plan. Only own data and a checkpoint to start from make this import PyTorch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.core.errors import ZooError
from zoo.core.secrets import without_secrets
from zoo.datasets.catalog import OWN_DATA
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.files import named
from zoo.recipes.book import is_file, read_recipe
from zoo.recipes.own_code import OwnCode
from zoo.recipes.settings import Plan, flattened, grouped, make_plan
from zoo.registry import learner_entry, needs_direction
from zoo.system.console import note

if TYPE_CHECKING:
    from zoo.datasets.dataset import Dataset
    from zoo.datasets.problem import Problem
    from zoo.predictors.network import NetworkPredictor

GIVEN_MODEL = "the model that was passed"
"""What ``train.init_from`` says of a `Request.given_model`."""


def shortcuts(**values: Any) -> dict[str, Any]:
    """Turn flags and keywords that stand for settings into those settings, where they are given."""
    settings = {}
    for key, value in values.items():
        if value is not None and value is not False:
            group = "data" if key in OwnOptions.model_fields else "train"
            settings[f"{group}.{key}"] = str(value) if isinstance(value, Path) else value
    return settings


def kind_of_data(dataset: "Dataset") -> str:
    if dataset.smiles is not None:
        return "molecules"
    if dataset.task.kind == "links" and dataset.is_own:
        return "links"
    if dataset.task.level == "edge" or (dataset.item_name == "node" and dataset.times is not None):
        return "rows"
    return "nodes" if dataset.is_one_graph else "graphs"


def own_recipe(problem: "Problem") -> str:
    """Name the recipe for one's own data that suits a problem. Each kind of data has a recipe of its name."""
    if problem.was_begun_earlier and problem.dataset.item_name == "node":
        return "nodes"
    return "known-labels" if problem.is_one_own_graph else kind_of_data(problem.dataset)


@dataclass(frozen=True, eq=False)
class Request:
    """A model, data and settings, as a command or a function was given them."""

    model: str
    data: Any = None
    """A dataset's name, a user's files or graphs, or None for the recipe's dataset or the quick start."""
    recipe: str | Path | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    splits: Sequence[int] | str | None = None
    seeds: Sequence[int] | None = None
    plugins: tuple[str, ...] = ()
    data_dir: Path | None = None
    known_problem: "Problem | None" = None
    """The data, if it has been read already."""
    named_models: Sequence[str] | None = None
    """The models that the user has asked for, if those are others than `model`."""
    given_model: "NetworkPredictor | None" = None
    """The module that the user has passed, which the run starts from as it would from a checkpoint."""
    own_code: OwnCode = OwnCode()  # noqa: RUF009 (immutable)

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", named(self.data))

    @property
    def is_own(self) -> bool:
        return not (self.data is None or isinstance(self.data, str))

    @cached_property
    def problem(self) -> "Problem":
        """The data, read and split. What a checkpoint to start from has seen is in no held-out part.

        Its open questions wait for `introduce`, as a folder that an earlier release began has settled them.
        """
        from zoo.datasets.own.read import read_problem

        if self.known_problem is not None:
            return self.known_problem
        if self.is_own:
            options, start = OwnOptions.parse(self.given("data"), "data."), self.given("train").get("init_from")
            problem = read_problem(self.data, options, direction_needed_by=self._direction_needed_by(), asks=False)
        else:
            settings = self.plan().settings
            problem, start = read_problem(settings.dataset_name, settings.data, self.data_dir), settings.train.init_from
        if start is None:
            return problem
        from zoo.predictors.parts import apart_from

        return apart_from(self._start(str(start)).card, problem, without_secrets(str(start)))

    def _start(self, name: str) -> "NetworkPredictor":
        from zoo.predictors.loading import load_network

        if name not in self._opened:
            self._opened[name] = self.given_model or load_network(name)
        return self._opened[name]

    @cached_property
    def _opened(self) -> dict[str, "NetworkPredictor"]:
        return {}

    def introduce(self) -> None:
        """Say what was understood of a user's own data, or raise the questions that it leaves open."""
        if not self.is_own:
            return
        from zoo.datasets.own.summary import summary

        self.problem.dataset.diagnostics.raise_questions()
        for line in summary(self.problem):
            note(line)

    def plan(self, changes: Mapping[str, Any] | None = None) -> Plan:
        """Resolve all settings. `changes` lie over the request's own."""
        learner_entry(self.model)
        if not self.is_own and {"data.label", "data.task"} & set(self.overrides):
            raise ZooError("--label and --task are for your own files: give --nodes and --edges, or --smiles.")
        overrides = {**self.overrides, **(changes or {})}
        if self.is_own:
            given = OwnOptions.parse(self.given("data"), "data.")
            settled = {
                key: value
                for key, value in self.problem.settled.items()
                if key in ("label", "time") or not given.changed(key)
            }
            overrides |= flattened({"data": settled})
        start = self.given("train").get("init_from")
        plan = self._plan(OWN_DATA if self.is_own else self.data, overrides, start)
        if start is None and plan.settings.train.init_from:  # a shipped recipe names it
            plan = self._plan(plan.settings.dataset_name, overrides, plan.settings.train.init_from)
        if plan.settings.dataset_name == OWN_DATA and not self.is_own:
            raise ZooError("Give your own data with --nodes and --edges, or with --smiles.")
        return plan

    def given(self, group: str) -> dict[str, Any]:
        """Return the settings of a group that the user has given, in a recipe file or as overrides."""
        recipe = self.recipe
        from_file = getattr(read_recipe(Path(recipe)), group) if recipe is not None and is_file(recipe) else {}
        given = from_file | grouped(self.overrides)[group]
        return {key: value for key, value in given.items() if (key, value) != ("init_from", "none")}

    def _direction_needed_by(self) -> str | None:
        """Name the model or the setting by which the user has asked to follow the edges' direction."""
        given = self.given("model")
        if "direction" in given:
            return f"model.direction={given['direction']}" if given["direction"] in ("forward", "reverse") else None
        if given.get("q"):
            return "model.q"
        models = [self.model] if self.named_models is None else self.named_models
        return next((name for name in models if needs_direction(name)), None)

    def _plan(self, dataset: str | None, overrides: Mapping[str, Any], start: str | None) -> Plan:
        inherited = start_digest = checkpoint = None
        if start is not None:
            from zoo.runs.transfer import inherited_settings, start_digest_of

            checkpoint = self._start(start)
            start_digest = start_digest_of(None if self.given_model else start, checkpoint)
            if checkpoint.card.model == self.model:
                inherited = inherited_settings(checkpoint, self.problem if self.is_own else dataset)
        default_recipe = own_recipe(self.problem) if self.is_own else None
        plan = make_plan(
            self.model,
            dataset,
            self.recipe,
            overrides,
            self.splits,
            self.seeds,
            default_recipe=default_recipe,
            inherited=inherited,
        )
        plan = replace(plan, start=checkpoint, start_digest=start_digest, plugins=self.plugins, own_code=self.own_code)
        starts_at_random = bool(self.given_model and self.given_model.is_untrained)
        return replace(plan, starts_at_random=starts_at_random, data_dir=self.data_dir)
