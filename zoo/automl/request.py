"""From what a user asks for to a plan, where the data is their own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from zoo.datasets.catalog import CUSTOM_DATA
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.custom.read import read_problem
from zoo.datasets.custom.summary import summary
from zoo.datasets.dataset import Dataset
from zoo.models.registry import learner_entry, needs_direction
from zoo.recipes.settings import Plan, flattened
from zoo.runs.request import Request
from zoo.utils.console import note


@dataclass(frozen=True, eq=False)
class CustomRequest(Request):
    """Its `data` are files, tables or graphs. Reading them decides the default recipe and some data settings."""

    named_models: Sequence[str] | None = None
    """The models that the user has asked for, if those are others than `model`."""

    def introduce(self) -> None:
        for line in summary(CustomProblem.of(self.problem)):
            note(line)

    def plan(self, changes: Mapping[str, Any] | None = None) -> Plan:
        learner_entry(self.model)
        problem, given = CustomProblem.of(self.problem), CustomOptions.parse(self.given("data"), "data.")
        settled = {
            key: value for key, value in problem.settled.items() if key in ("label", "time") or not given.changed(key)
        }
        overrides = {**self.overrides, **(changes or {})} | flattened({"data": settled})
        return self._plan(CUSTOM_DATA, overrides, problem, default_recipe_for(problem))

    def _read(self) -> tuple[CustomProblem, str | None]:
        options = CustomOptions.parse(self.given("data"), "data.")
        problem = read_problem(self.data, options, direction_needed_by=self._direction_needed_by())
        return problem, self.given("train").get("init_from")

    def _direction_needed_by(self) -> str | None:
        """Name the model or the setting by which the user has asked to follow the edges' direction."""
        given = self.given("model")
        if "direction" in given:
            return f"model.direction={given['direction']}" if given["direction"] in ("forward", "reverse") else None
        if given.get("q"):
            return "model.q"
        models = [self.model] if self.named_models is None else self.named_models
        return next((name for name in models if needs_direction(name)), None)


def kind_of_data(dataset: Dataset) -> str:
    if dataset.smiles is not None:
        return "molecules"
    if dataset.task.finds_links:
        return "links"
    if dataset.task.level == "edge" or (dataset.item_name == "node" and dataset.times is not None):
        return "rows"
    return "nodes" if dataset.is_one_graph else "graphs"


def default_recipe_for(problem: CustomProblem) -> str:
    """Name the recipe for custom data that suits a problem. Each kind of data has a recipe of its name."""
    return "known-labels" if problem.is_one_custom_graph else kind_of_data(problem.dataset)
