"""Settings resolved as defaults, then recipe, then the user's own. This imports no PyTorch."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import tomli_w

from zoo.core.errors import ZooError, unknown
from zoo.core.options import Options
from zoo.datasets.catalog import OWN_DATA, data_options, dataset_entry
from zoo.datasets.options import DataOptions
from zoo.nn.model_options import ModelOptions
from zoo.recipes.book import GROUPS, Recipe, find_recipe, is_file, read_recipe
from zoo.registry import model_entry
from zoo.storage.formats import FORMATS
from zoo.trainers.options import TrainOptions

WITHOUT_EFFECT = ("train.workers",)


@dataclass(frozen=True)
class Settings:
    model_name: str
    dataset_name: str
    model: ModelOptions
    data: DataOptions
    train: TrainOptions

    @classmethod
    def parse(cls, model: str, dataset: str, groups: Mapping[str, Mapping[str, Any]]) -> Self:
        data = data_options(dataset)
        options = model_entry(model).parse(groups["model"])
        return cls(
            model, dataset, options, data.parse(groups["data"], "data."), TrainOptions.parse(groups["train"], "train.")
        )

    def groups(self, exclude_defaults: bool = False) -> dict[str, dict[str, Any]]:
        return {name: getattr(self, name).model_dump(mode="json", exclude_defaults=exclude_defaults) for name in GROUPS}

    def deciding(self, exclude_defaults: bool = False) -> dict[str, Any]:
        """The settings that decide the result, by their full keys."""
        groups = self.groups(exclude_defaults)
        flat = {f"{group}.{key}": value for group in GROUPS for key, value in groups[group].items()}
        unused = (*WITHOUT_EFFECT, *["train.estimator"] * (self.train.mode not in ("neighbor", "partition")))
        return {key: value for key, value in flat.items() if key not in unused}

    def mode(self, one_graph: bool) -> str:
        return self.train.mode if self.train.mode != "auto" else "full" if one_graph else "batch"

    def check_task(self, level: str, one_graph: bool) -> None:
        """Say why this model, mode and kind of task cannot work together."""
        model, mode = self.model, self.mode(one_graph)
        model.check_level(level)
        if one_graph == (mode == "batch"):
            kind, modes = ("one graph", "full, neighbor or partition") if one_graph else ("many graphs", "batch")
            raise ZooError(f"{self.dataset_name} is {kind}, so it cannot train in {mode} mode. Use --mode {modes}.")
        if mode not in model.modes():
            usable = " or ".join(name for name in model.modes() if name != "batch")
            raise ZooError(f"{self.model_name} has no sampled form for {mode} mode. Use --mode {usable}.")
        if model.label_input and not one_graph:
            raise ZooError("model.label_input is for node classification on one graph. Set it to false.")
        if mode == "neighbor" and len(self.train.fanouts) not in (1, model.layers):
            raise ZooError(f"train.fanouts needs one number, or one for each of the {model.layers} layers.")


@dataclass(frozen=True)
class Plan:
    settings: Settings
    recipe: str | None
    modified: tuple[str, ...]
    splits: tuple[int, ...] | Literal["all"]
    seeds: tuple[int, ...]
    trials: int | None = None
    """The size of the search that found the settings."""
    files: Mapping[str, str] = field(default_factory=dict)
    plugins: tuple[str, ...] = ()
    start_digest: str | None = None
    """Of the checkpoint that ``train.init_from`` names."""

    def folder_name(self, data_digest: str | None) -> str:
        """Defaults stay out of the hash, so that a release with new settings finds the same folder."""
        settings = self.settings
        key = json.dumps([settings.deciding(exclude_defaults=True), data_digest, self.start_digest], sort_keys=True)
        return f"{settings.model_name}-{settings.dataset_name}-{hashlib.sha256(key.encode()).hexdigest()[:8]}"

    def as_toml(self) -> str:
        """A recipe file that gives this very plan."""
        settings = self.settings
        groups = {
            group: {key: "none" if value is None else value for key, value in values.items()}
            for group, values in settings.groups().items()
        }
        head = {"format": FORMATS["recipe"], "models": [settings.model_name], "dataset": settings.dataset_name}
        head |= {"trials": self.trials} if self.trials else {}
        return tomli_w.dumps({**head, "splits": self.splits, "seeds": self.seeds, **groups})


def make_plan(
    model: str,
    dataset: str | None = None,
    recipe: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    splits: Sequence[int] | int | str | None = None,
    seeds: Sequence[int] | int | None = None,
    *,
    default_recipe: str | None = None,
    inherited: Mapping[str, Any] | None = None,
) -> Plan:
    """`inherited` model settings, a checkpoint's, replace a default recipe's and lie under those of a given one."""
    quick_start = model_entry(model).quick_start
    from_file = read_recipe(Path(recipe)) if recipe is not None and is_file(recipe) else None
    dataset = dataset or (from_file and from_file.dataset) or quick_start
    entry = None if dataset == OWN_DATA else dataset_entry(dataset)
    chosen = from_file or find_recipe(model, dataset, default_recipe if recipe is None else str(recipe))
    if inherited is not None:
        unset = {key: value for key, value in chosen.model.items() if recipe is not None or key not in inherited}
        chosen = chosen.model_copy(update={"model": {**inherited, **unset}})
    changes = grouped(overrides or {})
    settings = Settings.parse(model, dataset, {group: getattr(chosen, group) | changes[group] for group in GROUPS})
    if entry is not None and entry.kind is not None:
        settings.check_task(entry.level, entry.kind == "nodes")
    given = {"splits": splits, "seeds": seeds}
    runs = Recipe.parse({key: getattr(chosen, key) if value is None else value for key, value in given.items()})
    distinct = runs.splits if runs.splits == "all" else tuple(dict.fromkeys(runs.splits))
    modified = _modified(settings, chosen, changes)
    return Plan(settings, chosen.name, modified, distinct, tuple(dict.fromkeys(runs.seeds)), chosen.trials)


def grouped(overrides: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    groups: dict[str, dict[str, Any]] = {group: {} for group in GROUPS}
    for full_key, value in overrides.items():
        group, _, key = full_key.partition(".")
        if not key:
            raise ZooError(f"A setting starts with its group: model.{group}, data.{group} or train.{group}.")
        if group not in groups:
            raise unknown("group of settings", group, GROUPS)
        groups[group][key] = value
    return groups


def _modified(settings: Settings, recipe: Recipe, changes: Mapping[str, Mapping[str, Any]]) -> tuple[str, ...]:
    def differs(group: str, key: str) -> bool:
        options: Options = getattr(settings, group)
        before = {**(model_entry(settings.model_name).defaults if group == "model" else {}), **getattr(recipe, group)}
        default = type(options).model_fields[key].get_default(call_default_factory=True)
        old = options.read(key, before.get(key, default))
        return (tuple(old) if isinstance(old, list) else old) != getattr(options, key)

    # To say what one's own columns mean is no change to a recipe.
    groups = [group for group in GROUPS if (settings.dataset_name, group) != (OWN_DATA, "data")]
    keys = (f"{group}.{key}" for group in groups for key in changes[group] if differs(group, key))
    return tuple(sorted(key for key in keys if key not in WITHOUT_EFFECT))
