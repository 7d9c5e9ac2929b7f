"""From what a user asks for to a plan. Only a checkpoint to start from makes this import PyTorch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.datasets.catalog import is_unnamed, named
from zoo.models.registry import learner_entry
from zoo.recipes.files import is_file, read_recipe
from zoo.recipes.settings import Plan, UserCode, grouped, make_plan
from zoo.utils import extensions
from zoo.utils.errors import ZooError
from zoo.utils.paths import without_secrets

if TYPE_CHECKING:
    from zoo.datasets.problem import Problem
    from zoo.runs.predictors.network import NetworkPredictor


def shortcuts(**values: Any) -> dict[str, Any]:
    """Turn flags and keywords that stand for settings into those settings, where they are given."""
    settings = {}
    for key, value in values.items():
        if value is not None and value is not False:
            group = "data" if key in ("label", "task", "keys") else "train"
            settings[f"{group}.{key}"] = str(value) if isinstance(value, Path) else value
    return settings


@dataclass(frozen=True, eq=False)
class Request:
    """A model, a named dataset and settings, as a command or a function was given them."""

    model: str
    data: Any = None
    """A dataset's name, or None for the recipe's dataset or the quick start. A subclass takes custom data."""
    recipe: str | Path | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    splits: Sequence[int] | str | None = None
    seeds: Sequence[int] | None = None
    plugins: tuple[str, ...] = ()
    data_dir: Path | None = None
    given_model: "NetworkPredictor | None" = None
    """The module that the user has passed, which the run starts from as it would from a checkpoint."""
    user_code: UserCode = UserCode()  # noqa: RUF009 (immutable)

    @cached_property
    def problem(self) -> "Problem":
        """The data, read and split. What the starting checkpoint has seen is in no held-out part."""
        from zoo.runs.transfer import without_seen_items

        problem, start = self._read()
        if start is None:
            return problem
        return without_seen_items(self._start(str(start)).card, problem, without_secrets(str(start)))

    def _read(self) -> tuple["Problem", str | None]:
        """Return the data, and the name of the checkpoint that training starts from."""
        from zoo.datasets.problem import load_problem

        settings = self.plan().settings
        return load_problem(settings.dataset_name, settings.data, self.data_dir), settings.train.init_from

    def _start(self, name: str) -> "NetworkPredictor":
        from zoo.runs.predictors.loading import load_network

        if name not in self._opened:
            self._opened[name] = self.given_model or load_network(name)
        return self._opened[name]

    @cached_property
    def _opened(self) -> dict[str, "NetworkPredictor"]:
        return {}

    def introduce(self) -> None:
        """Say what was understood of the data. A named dataset needs no words."""

    def plan(self, changes: Mapping[str, Any] | None = None) -> Plan:
        """Resolve all settings. `changes` lie over the request's own."""
        learner_entry(self.model)
        if {"data.label", "data.task"} & set(self.overrides):
            raise ZooError("--label and --task are for your own files: give --nodes and --edges, or --smiles.")
        plan = self._plan(self.data, {**self.overrides, **(changes or {})})
        if is_unnamed(plan.settings.dataset_name):
            raise ZooError("Give your own data with --nodes and --edges, or with --smiles.")
        return plan

    def given(self, group: str) -> dict[str, Any]:
        """Return the settings of a group that the user has given, in a recipe file or as overrides."""
        recipe = self.recipe
        from_file = getattr(read_recipe(Path(recipe)), group) if recipe is not None and is_file(recipe) else {}
        given = from_file | grouped(self.overrides)[group]
        return {key: value for key, value in given.items() if (key, value) != ("init_from", "none")}

    def _plan(
        self,
        dataset: str | None,
        overrides: Mapping[str, Any],
        problem: "Problem | None" = None,
        recipe: str | None = None,
    ) -> Plan:
        """Lay `overrides` over the recipe, by default the named `recipe`. A `problem` is data that has been read."""
        nodes = problem.dataset.graphs.num_nodes if problem and problem.dataset.is_one_graph else None
        resolve = partial(
            make_plan, self.model, dataset, self.recipe, overrides, self.splits, self.seeds, recipe, nodes=nodes
        )
        start = self.given("train").get("init_from") or resolve().settings.train.init_from
        if start is None:
            return replace(resolve(), plugins=self.plugins, user_code=self.user_code, data_dir=self.data_dir)
        from zoo.runs.transfer import inherited_settings, start_digest_of

        checkpoint = self._start(start)
        is_same_model = checkpoint.card.model == self.model
        return replace(
            resolve(inherited_settings(checkpoint, problem or dataset) if is_same_model else None),
            start=checkpoint,
            start_digest=start_digest_of(None if self.given_model else start, checkpoint),
            starts_at_random=bool(self.given_model and self.given_model.is_untrained),
            plugins=self.plugins,
            user_code=self.user_code,
            data_dir=self.data_dir,
        )


def make_request(model: str, data: Any, *arguments: Any, **keywords: Any) -> Request:
    """Make the request for a dataset's name or for custom data. It takes the fields of `Request`."""
    data = named(data)
    kind = Request if data is None or isinstance(data, str) else extensions.CustomRequest
    return kind(model, data, *arguments, **keywords)
