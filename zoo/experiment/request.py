"""From what a user asks for to a plan. Only own data and a checkpoint to start from make this import PyTorch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.core.errors import ZooError
from zoo.datasets.catalog import OWN_DATA
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.files import Files, named
from zoo.experiment.plan import Plan, make_plan
from zoo.nn.model_options import ModelOptions
from zoo.recipes.book import is_file, read_recipe
from zoo.registry import model_entry
from zoo.system.console import note

if TYPE_CHECKING:
    from zoo.datasets.dataset import Dataset


def shortcuts(**values: Any) -> dict[str, Any]:
    """The settings that have flags and keywords of their own, where they are given."""
    return {
        f"{'data' if key in OwnOptions.model_fields else 'train'}.{key}": str(value) if key == "init_from" else value
        for key, value in values.items()
        if value is not None and value is not False
    }


@dataclass(frozen=True, eq=False)
class Request:
    model: str
    data: Any = None
    """A dataset's name, a user's files or graphs, or None for the recipe's dataset or the quick start."""
    recipe: str | Path | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    splits: Sequence[int] | str | None = None
    seeds: Sequence[int] | None = None
    plugins: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", named(self.data))

    @property
    def is_own(self) -> bool:
        return not (self.data is None or isinstance(self.data, str))

    @cached_property
    def own_data(self) -> "Dataset | None":
        if not self.is_own:
            return None
        from zoo.datasets.own.read import read_own

        return read_own(self.data, OwnOptions.parse(self._given("data"), "data."))

    def introduce(self) -> None:
        """Say what was understood of a user's own data."""
        if self.own_data is None:
            return
        from zoo.datasets.own.summary import summary

        for line in summary(self.own_data):
            note(line)
        if not self.own_data.graphs.symmetric:
            note(_direction(self.plan().settings.model))

    def plan(self, changes: Mapping[str, Any] | None = None) -> Plan:
        """`changes` are settings that lie over the request's own."""
        model_entry(self.model)
        if not self.is_own and {"data.label", "data.task"} & set(self.overrides):
            raise ZooError("--label and --task are for your own files: give --nodes and --edges, or --smiles.")
        start = self._given("train").get("init_from")
        plan = self._plan(changes or {}, start)
        if start is None and (start := plan.settings.train.init_from):  # a shipped recipe names it
            plan = self._plan(changes or {}, start, plan.settings.dataset_name)
        if plan.settings.dataset_name == OWN_DATA and not self.is_own:
            raise ZooError("Give your own data with --nodes and --edges, or with --smiles.")
        return replace(plan, files=self.data.given() if isinstance(self.data, Files) else {}, plugins=self.plugins)

    def _given(self, group: str) -> dict[str, Any]:
        """A group's settings in the recipe file and the overrides."""
        recipe = self.recipe
        from_file = getattr(read_recipe(Path(recipe)), group) if recipe is not None and is_file(recipe) else {}
        typed = {key.partition(".")[2]: value for key, value in self.overrides.items() if key.startswith(f"{group}.")}
        return {key: value for key, value in (from_file | typed).items() if (key, value) != ("init_from", "none")}

    def _plan(self, changes: Mapping[str, Any], start: str | None, dataset: str | None = None) -> Plan:
        dataset, inherited, start_digest = OWN_DATA if self.is_own else dataset or self.data, None, None
        if start is not None:
            from zoo.experiment.checkpoint import Checkpoint
            from zoo.experiment.transfer import inherited_settings
            from zoo.storage.cache import digest

            checkpoint = Checkpoint.open(str(start))
            start_digest = digest(checkpoint.path)
            if checkpoint.settings.model_name == self.model:
                inherited = inherited_settings(checkpoint, self.own_data or dataset)
        given = self.recipe, {**self.overrides, **changes}, self.splits, self.seeds
        plan = make_plan(self.model, dataset, *given, default_recipe=self._default_recipe(), inherited=inherited)
        return replace(plan, start_digest=start_digest)

    def _default_recipe(self) -> str | None:
        if self.own_data is None:
            return None
        # A loaded dataset of molecules trains as any other collection, as it did in the first release.
        return own_recipe(self.own_data, molecules=self.own_data is not self.data)


def own_recipe(dataset: "Dataset", molecules: bool = True) -> str:
    """The name of the recipe for one's own data that suits `dataset`."""
    if molecules and dataset.smiles is not None:
        return "molecules"
    return "nodes" if dataset.is_one_graph else "graphs"


def _direction(options: ModelOptions) -> str:
    if options.direction in ("undirected", "sum"):
        return "The model passes messages both ways; model.direction=forward follows the edges."
    way = "follows" if options.direction == "forward" else "runs against"
    return f"The model {way} the edges; if they have no direction, set model.direction=undirected."
