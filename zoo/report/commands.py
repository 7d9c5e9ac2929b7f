"""The command that gives a result again."""

import shlex
from collections.abc import Mapping

from zoo.core.errors import ZooError
from zoo.datasets.catalog import OWN_DATA
from zoo.datasets.options import OwnOptions
from zoo.recipes.book import is_file
from zoo.recipes.settings import WITHOUT_EFFECT, flattened, make_plan, setting_text
from zoo.runs.request import GIVEN_MODEL
from zoo.runs.result import Result


def data_flags(dataset: str, files: Mapping[str, str]) -> list[tuple[str, str]]:
    flags = []
    for key, path in files.items():
        role, _, name = key.partition(" ")
        flags.append((role.replace("folder", "dataset"), f"{name}={path}" if name else path))
    return flags or [("dataset", dataset)]


def command_of(result: Result) -> str:
    """Write the command, or nothing for data from Python and for predictions that were made elsewhere.

    It spells out what differs from today's recipe, so it stays right if that changes.
    """
    if result.command is not None:
        return result.command
    if (result.dataset == OWN_DATA and not result.files) or result.hardware is None:
        return ""
    if {"loss", "metric"} & set(result.own_code) or result.settings["train"].get("init_from") == GIVEN_MODEL:
        return ""
    recipe = result.recipe
    if recipe is None or (is_file(recipe) and not result.earlier_stages):  # flags cannot spell out stages
        recipe = "plain" if result.dataset == OWN_DATA else None
    flags = [("model", result.model), *(("plugin", path) for path in result.plugins)]
    flags += data_flags(result.dataset, result.files)
    if recipe:
        flags.append(("recipe", recipe))
    stored = flattened(result.settings)
    keys, usual_runs = _differences_from_recipe(result, recipe)
    flags += [("set", f"{key}={setting_text(stored[key])}") for key in keys]
    runs = {"splits": sorted({run.split for run in result.runs}), "seeds": sorted({run.seed for run in result.runs})}
    flags += [(flag, ",".join(map(str, numbers))) for flag, numbers in runs.items() if numbers != usual_runs.get(flag)]
    ranks = result.runs[0].ranks
    program = ["zoo", "run"] if ranks == 1 else ["torchrun", "--nproc-per-node", str(ranks), "-m", "zoo.run"]
    return shlex.join([*program, *(word for flag, value in flags for word in (f"--{flag}", value))])


def _differences_from_recipe(result: Result, recipe: str | None) -> tuple[list[str], dict[str, list[int]]]:
    """Return the keys that the command must set, and the splits and seeds that the recipe runs by itself."""
    stored = flattened(result.settings)
    try:
        plan = make_plan(result.model, result.dataset, recipe)
    except ZooError:  # the model is a plugin's, so its defaults are not known here
        keys = [*result.modified, *_own_data_keys(result)] if recipe == result.recipe else list(stored)
        return [key for key in keys if key in stored and key not in WITHOUT_EFFECT], {}
    today = plan.settings.deciding()
    keys = [key for key in today if key in result.modified or stored.get(key, today[key]) != today[key]]
    splits = range(result.official_splits) if plan.splits == "all" else plan.splits
    return keys, {"splits": list(splits), "seeds": list(plan.seeds)}


def _own_data_keys(result: Result) -> list[str]:
    defaults = OwnOptions().model_dump(mode="json") if result.dataset == OWN_DATA else {}
    return [f"data.{key}" for key, value in defaults.items() if result.settings["data"].get(key, value) != value]
