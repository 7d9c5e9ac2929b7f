"""Writing the command that repeats a run, a comparison or a suite."""

import shlex
from typing import Any

from zoo.datasets.catalog import data_options, is_unnamed
from zoo.recipes.files import is_file
from zoo.recipes.settings import GIVEN_MODEL, WITHOUT_EFFECT, flattened, make_plan, setting_text
from zoo.runs.result import Result
from zoo.utils.errors import ZooError


def command_line(program: str, **flags: Any) -> str:
    """Write a command. A flag's value is text, a number, a list for commas, or a tuple to repeat the flag.

    Flags without a value are left out. ``data`` takes a dataset's name or files by their roles, and ``set`` settings.
    """
    pairs: list[tuple[str, Any]] = []
    for flag, value in flags.items():
        if flag == "set":
            pairs += [(flag, f"{key}={setting_text(own)}") for key, own in value.items()]
        elif flag == "data":
            for key, path in ({"dataset": value} if isinstance(value, str) else value).items():
                role, _, name = key.partition(" ")
                pairs.append((role.replace("folder", "dataset"), f"{name}={path}" if name else path))
        elif isinstance(value, tuple):
            pairs += [(flag, own) for own in value]
        elif value:
            pairs.append((flag, ",".join(map(str, value)) if isinstance(value, list) else value))
    return " ".join([program, *(f"--{flag} {shlex.quote(str(value))}" for flag, value in pairs)])


def command_of(result: Result) -> str:
    """Write the command, or nothing for data from Python and for predictions that were made elsewhere.

    It spells out what differs from today's recipe, so it stays right if that changes.
    """
    if result.command is not None:
        return result.command
    if (is_unnamed(result.dataset) and not result.files) or result.hardware is None:
        return ""
    if {"loss", "metric"} & set(result.own_code) or result.settings["train"].get("init_from") == GIVEN_MODEL:
        return ""
    recipe = result.recipe
    if recipe is None or (is_file(recipe) and not result.earlier_stages):  # flags cannot spell out stages
        recipe = "plain" if is_unnamed(result.dataset) else None
    keys, usual_runs = _differences_from_recipe(result, recipe)
    stored, ranks = flattened(result.settings), result.runs[0].ranks
    runs = {"splits": sorted({run.split for run in result.runs}), "seeds": sorted({run.seed for run in result.runs})}
    return command_line(
        "zoo run" if ranks == 1 else f"torchrun --nproc-per-node {ranks} -m zoo.run",
        model=result.model,
        plugin=result.plugins,
        data=result.files or result.dataset,
        recipe=recipe,
        set={key: stored[key] for key in keys},
        **{flag: numbers for flag, numbers in runs.items() if numbers != usual_runs.get(flag)},
    )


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
    defaults = data_options(result.dataset)().model_dump(mode="json") if is_unnamed(result.dataset) else {}
    return [f"data.{key}" for key, value in defaults.items() if result.settings["data"].get(key, value) != value]
