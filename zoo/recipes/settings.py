"""Settings resolved as defaults, then recipe, then the user's own. This imports no PyTorch."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import tomli_w

from zoo.datasets.catalog import CUSTOM_DATA, data_options, dataset_entry, is_unnamed
from zoo.datasets.options import DataOptions
from zoo.models.registry import REFERENCE_MODEL, learner_entry, list_baselines, users_code
from zoo.nn.options import ModelOptions
from zoo.recipes.files import GROUPS, Recipe, find_recipe, is_file, read_recipe
from zoo.trainers.options import TrainOptions
from zoo.utils.errors import ZooError, unknown
from zoo.utils.formats import FORMATS
from zoo.utils.options import Options
from zoo.utils.plugins import code_digest

WITHOUT_EFFECT = ("train.workers",)

GIVEN_MODEL = "the model that was passed"
"""What ``train.init_from`` says where the user has passed a module."""


@dataclass(frozen=True)
class UserCode:
    loss: Callable[..., Any] | None = None
    metric: Callable[..., Any] | None = None
    callbacks: Sequence[Any] = ()

    def __post_init__(self) -> None:
        for role, setting in ("loss", "train.loss"), ("metric", "data.metric"):
            if not (getattr(self, role) is None or callable(getattr(self, role))):
                raise ZooError(
                    f"{role} takes a function of the outputs and the targets. A name is the setting {setting}."
                )
        if not isinstance(self.callbacks, list | tuple):
            raise ZooError("callbacks takes a list of functions or of zoo.Callback objects.")
        if any(weight.requires_grad for weight in getattr(self.loss, "parameters", tuple)()):
            raise ZooError(
                "The loss has weights of its own, which the optimiser would not train. Put them in the model."
            )

    @property
    def deciding(self) -> list[Any]:
        """The code that a run's result depends on. Callbacks only watch."""
        return [code for code in (self.loss, self.metric) if code is not None]

    @property
    def names(self) -> dict[str, str]:
        names = {role: name_of(code) for role in ("loss", "metric") if (code := getattr(self, role)) is not None}
        return names | ({"callbacks": ", ".join(map(name_of, self.callbacks))} if self.callbacks else {})


def name_of(code: Any) -> str:
    code = getattr(code, "func", code)  # of a partial function
    return getattr(code, "__name__", type(code).__name__).strip("<>")


@dataclass(frozen=True)
class Settings:
    """All settings of one model on one dataset."""

    model_name: str
    dataset_name: str
    model: Any
    """A network's `ModelOptions`, or a baseline's options."""
    data: DataOptions
    train: TrainOptions

    @classmethod
    def parse(cls, model: str, dataset: str, groups: Mapping[Any, Mapping[str, Any]]) -> Self:
        data_class = data_options(dataset)
        return cls(
            model,
            dataset,
            learner_entry(model).parse(groups["model"]),
            data_class.parse(groups["data"], "data."),
            TrainOptions.parse(groups["train"], "train."),
        )

    @property
    def is_network(self) -> bool:
        return isinstance(self.model, ModelOptions)

    def groups(self, exclude_defaults: bool = False) -> dict[str, dict[str, Any]]:
        return {name: getattr(self, name).model_dump(mode="json", exclude_defaults=exclude_defaults) for name in GROUPS}

    def deciding(self, exclude_defaults: bool = False) -> dict[str, Any]:
        """Return the settings that decide the result, by their full keys."""
        unused = list(WITHOUT_EFFECT)
        if self.train.mode not in ("neighbor", "partition"):
            unused += ["train.estimator", "train.exact_passes"]
        return {key: value for key, value in flattened(self.groups(exclude_defaults)).items() if key not in unused}

    def mode(self, one_graph: bool) -> str:
        if self.train.mode != "auto":
            return self.train.mode
        return "full" if one_graph else "batch"

    def check_task(self, level: str, one_graph: bool) -> None:
        """Refuse a network, a mode and a kind of task that cannot work together."""
        model, mode = self.model, self.mode(one_graph)
        model.check_level(level)
        if one_graph == (mode == "batch"):
            kind, modes = ("one graph", "full, neighbor or partition") if one_graph else ("many graphs", "batch")
            raise ZooError(f"{self.dataset_name} is {kind}, so it cannot train in {mode} mode. Use --mode {modes}.")
        if mode not in model.modes():
            usable = " or ".join(name for name in model.modes() if name != "batch")
            raise ZooError(f"{self.model_name} has no sampled form for {mode} mode. Use --mode {usable}.")
        if model.label_input and not one_graph:
            raise ZooError("model.label_input is for the nodes of one graph. Set it to false.")
        if mode == "neighbor" and len(self.train.fanouts) not in (1, model.layers):
            raise ZooError(f"train.fanouts needs one number, or one for each of the {model.layers} layers.")


@dataclass(frozen=True)
class Plan:
    """Settings, the splits and seeds to run them on, and where they came from."""

    settings: Settings
    recipe: str | None = None
    modified: tuple[str, ...] = ()
    """The keys that differ from the recipe."""
    splits: tuple[int, ...] | Literal["all"] = "all"
    seeds: tuple[int, ...] = (0,)
    trials: int | None = None
    """The size of the search that found the settings."""
    plugins: tuple[str, ...] = ()
    start_digest: str | None = None
    """A hash of the checkpoint that ``train.init_from`` names."""
    start: Any = None
    """That checkpoint, opened; or the model that the user has passed."""
    starts_at_random: bool = False
    """Whether that model's weights are as they were drawn. Any other draw may then resume its folder."""
    user_code: UserCode = UserCode()
    earlier_stages: tuple[Settings, ...] = ()
    """The stages that come before that of `settings`, which is the last."""
    data_dir: Path | None = None
    """Where a stage with other data settings finds a benchmark's raw files."""

    @cached_property
    def code_digest(self) -> str | None:
        """A hash of the user's own code in the model, the loss and the metric, if there is any."""
        code = users_code(self.settings.model_name, self.settings.model) + self.user_code.deciding
        return code_digest(*code) if code else None

    def folder_name(self, data_digest: str | None) -> str:
        """Name the default folder. Defaults stay out of its hash, so that a release with new settings finds it."""
        settings = self.settings
        identity = [settings.deciding(exclude_defaults=True), data_digest, self.start_digest]
        if self.code_digest:
            identity.append(self.code_digest)
        identity += [stage.deciding(exclude_defaults=True) for stage in self.earlier_stages]
        key = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
        return f"{settings.model_name}-{settings.dataset_name}-{key[:8]}"

    def as_toml(self) -> str:
        """Write a recipe that gives this very plan."""
        settings = self.settings
        stages = [
            {
                group: {key: "none" if value is None else value for key, value in values.items()}
                for group, values in stage.groups().items()
            }
            for stage in (*self.earlier_stages, settings)
        ]
        groups: dict[str, Any] = dict(stages[-1])
        if self.earlier_stages:
            groups["stages"] = [_changed_groups(stage, stages[-1]) for stage in stages]
        head = {"format": FORMATS["recipe"], "models": [settings.model_name], "dataset": settings.dataset_name}
        if self.trials:
            head["trials"] = self.trials
        return tomli_w.dumps({**head, "splits": self.splits, "seeds": self.seeds, **groups})


def make_plan(
    model: str,
    dataset: str | None = None,
    recipe: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    splits: Sequence[int] | int | str | None = None,
    seeds: Sequence[int] | int | None = None,
    default_recipe: str | None = None,
    inherited: Mapping[str, Any] | None = None,
    nodes: int | None = None,
) -> Plan:
    """Lay `overrides` over a recipe, and that over the defaults.

    `inherited` are a checkpoint's model settings. They replace a default recipe's, and lie under those of a named one.
    `nodes` is the size of the data, if that is one graph which has been read.
    """
    quick_start = learner_entry(model).quick_start
    from_file = read_recipe(Path(recipe)) if recipe is not None and is_file(recipe) else None
    dataset = dataset or (from_file and from_file.dataset) or quick_start
    entry = None if is_unnamed(dataset) else dataset_entry(dataset)
    chosen = from_file or _shipped_recipe(model, dataset, default_recipe if recipe is None else str(recipe))
    changes = grouped(overrides or {})
    if nodes and inherited is None:
        chosen = chosen.model_copy(update={"model": chosen.spectrum_for(nodes, changes["model"]) | chosen.model})
    stages = _stages(model, dataset, chosen, changes["train"].get("init_from", "none") not in (None, "none"))
    if inherited is not None:
        layers = [(stage.model, inherited) if recipe is None else (inherited, stage.model) for stage in stages]
        stages = [
            stage.model_copy(update={"model": {**below, **above}})
            for stage, (below, above) in zip(stages, layers, strict=True)
        ]
    resolved = [
        Settings.parse(model, dataset, {group: getattr(stage, group) | changes[group] for group in GROUPS})
        for stage in stages
    ]
    *earlier, settings = resolved
    if earlier:
        _check_stages(resolved)
    if settings.is_network and entry is not None and entry.kind is not None:
        for stage_settings in resolved:
            stage_settings.check_task(entry.level, entry.kind == "nodes")
    runs = distinct_runs(chosen.splits if splits is None else splits, chosen.seeds if seeds is None else seeds)
    modified = {key for pair in zip(resolved, stages, strict=True) for key in _modified(*pair, changes)}
    return Plan(settings, chosen.name, tuple(sorted(modified)), *runs, chosen.trials, earlier_stages=tuple(earlier))


def _stages(model: str, dataset: str, recipe: Recipe, has_start: bool) -> list[Recipe]:
    """List a recipe's stages. Those of the recipe that it comes after are left out if a checkpoint stands for them."""
    own = recipe.each_stage()
    if recipe.after is None or has_start or recipe.train.get("init_from", "none") != "none":
        return own
    before = _stages(model, dataset, find_recipe(model, dataset, recipe.after), has_start)
    return before + [stage.model_copy(update={"model": before[-1].model | stage.model}) for stage in own]


def _check_stages(stages: Sequence[Settings]) -> None:
    last = stages[-1]
    if not last.is_network:
        raise ZooError(f"{last.model_name} is no network, so it has no weights to carry from stage to stage.")
    if any(stage.train.init_from != last.train.init_from for stage in stages):
        raise ZooError("A stage starts from the one before. Set train.init_from for the whole recipe.")
    if is_unnamed(last.dataset_name) and any(stage.data != last.data for stage in stages):
        raise ZooError(
            "On your own data all stages share the data.* settings, or one could train on the test rows of another."
        )


def _changed_groups(groups: Mapping[str, Mapping[str, Any]], base: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Return the settings of `groups` that differ from those of `base`."""
    before = flattened(base)
    changed = grouped({key: value for key, value in flattened(groups).items() if value != before[key]})
    return {group: values for group, values in changed.items() if values}


def distinct_runs(splits: Any, seeds: Any) -> tuple[tuple[int, ...] | Literal["all"], tuple[int, ...]]:
    """Check the splits and the seeds, and drop repeats."""
    runs = Recipe.parse({"splits": splits, "seeds": seeds})
    return "all" if runs.splits == "all" else tuple(dict.fromkeys(runs.splits)), tuple(dict.fromkeys(runs.seeds))


def grouped(overrides: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Sort settings with full keys, such as ``model.hidden``, into their groups."""
    groups: dict[str, dict[str, Any]] = {group: {} for group in GROUPS}
    for full_key, value in overrides.items():
        group, _, key = full_key.partition(".")
        if not key:
            raise ZooError(f"A setting starts with its group: model.{group}, data.{group} or train.{group}.")
        if group not in groups:
            raise unknown("group of settings", group, GROUPS)
        groups[group][key] = value
    return groups


def flattened(groups: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Invert `grouped`."""
    return {f"{group}.{key}": value for group, values in groups.items() for key, value in values.items()}


def setting_text(value: Any) -> str:
    """Write a value as ``--set`` reads it."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}={json.dumps(item)}" for key, item in value.items()) + "}"
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _shipped_recipe(model: str, dataset: str, name: str | None) -> Recipe:
    if model not in list_baselines():
        return find_recipe(model, dataset, name)
    last = find_recipe(REFERENCE_MODEL, dataset, name).each_stage()[-1]
    return last.model_copy(update={"name": None, "model": {}, "train": {}, "stages": (), "after": None})


def _modified(settings: Settings, recipe: Recipe, changes: Mapping[str, Mapping[str, Any]]) -> tuple[str, ...]:
    """List the keys among `changes` whose values differ from the recipe's."""
    before = {group: dict(getattr(recipe, group)) for group in GROUPS}
    before["model"] = {**learner_entry(settings.model_name).defaults, **before["model"]}

    def differs(group: str, key: str) -> bool:
        options: Options = getattr(settings, group)
        default = type(options).model_fields[key].get_default(call_default_factory=True)
        old = options.read(key, before[group].get(key, default))
        return (tuple(old) if isinstance(old, list) else old) != getattr(options, key)

    # To say what one's own columns mean is no change to a recipe.
    groups = [group for group in GROUPS if (settings.dataset_name, group) != (CUSTOM_DATA, "data")]
    keys = (f"{group}.{key}" for group in groups for key in changes[group] if differs(group, key))
    return tuple(sorted(key for key in keys if key not in WITHOUT_EFFECT))
