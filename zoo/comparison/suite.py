"""Many models over many datasets under one protocol."""

import shlex
import time
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo.comparison.candidates import Tuning
from zoo.comparison.outcome import SuiteName
from zoo.comparison.run import Comparison, run_comparison
from zoo.core.errors import ZooError, unknown
from zoo.datasets.catalog import data_options
from zoo.leaderboard.records import records_under, setting_text, shipped_records
from zoo.leaderboard.suites import SuiteTable, as_latex, suite_tables
from zoo.registry import list_models, model_entry
from zoo.storage.cache import digest
from zoo.storage.files import write_bytes
from zoo.system.console import note

SUITES = Path(__file__).with_name("suites.toml")
LATEX_FILE = "table.tex"
SIZES = ("trials", "parameters", "splits", "seeds")


def run_suite(asked: Comparison, device: str, out: Path | None, data_dir: Path | None) -> tuple[SuiteTable, Path]:
    """`asked.data` names the suite, and the rest lies over the suite's own. Every registered model joins it.

    The table also has the shipped results of the models that were not run, if the protocol is theirs.
    """
    suites = tomllib.loads(SUITES.read_text(encoding="utf-8"))
    if (suite := suites.get(asked.data)) is None:
        raise unknown("suite", asked.data, suites)
    if asked.minutes is not None:
        raise ZooError("A suite gives every model equal --trials, so it takes no --minutes.")
    members = [suite | member for member in suite["datasets"]]
    given = {key: value for key in SIZES if (value := getattr(asked, key))}
    changes = {
        key: value
        for key, value in given.items()
        if any(setting_text(value) != setting_text(member.get(key)) for member in members)
    } | dict(asked.overrides)
    title, _ = name = _name(asked, changes)
    folder = out or Path("runs", f"suite-{asked.data}" + f"-{digest(title)[:8]}" * bool(changes))
    users = [model for model in list_models() if not isinstance(model_entry(model).body, str)]
    keys = {f"data.{key}" for member in members for key in data_options(member["name"]).model_fields}
    if misfits := [key for key in asked.overrides if key.startswith("data.") and key not in keys]:
        raise unknown("setting of these datasets", misfits[0], sorted(keys))
    for number, member in enumerate(members, 1):
        note(f"{member['name']}, {number} of {len(members)}")
        models = [*(asked.models or [*suite["models"], *member.get("more_models", ())]), *users]
        overrides, sizes = _overrides(member, asked), {key: member.get(key) for key in SIZES} | given
        comparison = replace(asked, data=member["name"], models=models, overrides=overrides, **sizes)
        comparison = replace(comparison, suite=name, tuning=Tuning(member.get("start", {}), member.get("tried", ())))
        run_comparison(comparison, device, folder / member["name"], data_dir, time.monotonic())
    (table,) = (table for table in suite_tables([*shipped_records(), *records_under([folder])]) if table.title == title)
    write_bytes(folder / LATEX_FILE, as_latex([table]).encode())
    return table, folder


def _name(asked: Comparison, changes: dict[str, Any]) -> SuiteName:
    texts = {key: setting_text(value) for key, value in changes.items()}
    flags = [("suite", asked.data), *(("plugin", path) for path in asked.plugins)]
    flags += [(key, text.strip("[]")) if key in SIZES else ("set", f"{key}={text}") for key, text in texts.items()]
    return SuiteName(
        "; ".join([asked.data, *(f"{key}={text}" for key, text in texts.items())]),
        shlex.join(["zoo", "compare", *(word for flag, value in flags for word in (f"--{flag}", value))]),
    )


def _overrides(member: dict[str, Any], asked: Comparison) -> dict[str, Any]:
    """The dataset takes the data settings that it has."""
    fields = data_options(member["name"]).model_fields
    given = {key: value for key, value in asked.overrides.items() if key[:5] != "data." or key[5:] in fields}
    return {f"data.{key}": value for key, value in member.get("data", {}).items()} | given
