"""``zoo compare --suite``: a comparison on each of several datasets, under one protocol."""

import shlex
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError, unknown
from zoo.datasets.catalog import data_options
from zoo.recipes.settings import flattened, grouped, setting_text
from zoo.registry import list_models, model_entry
from zoo.report.boards import shipped_results
from zoo.report.suites import SuiteTable, as_latex, suite_tables
from zoo.runs.folder import DEFAULT_PARENT
from zoo.runs.result import results_under
from zoo.search.compare import ComparisonRequest, Suite, run_comparison
from zoo.search.network_space import Tuning
from zoo.search.suite_files import SuiteDataset, find_suite
from zoo.storage.cache import digest
from zoo.storage.files import write_bytes
from zoo.storage.layout import LATEX_FILE
from zoo.system.code import code_digest
from zoo.system.console import note

SIZES = ("trials", "parameters", "splits", "seeds")


def run_suite(asked: ComparisonRequest, device: str, out: Path | None) -> tuple[SuiteTable, Path]:
    """Run the suite that ``asked.data`` names, with the rest of the request over the suite's own settings.

    Every registered model joins it. The table also has the shipped results of the models that were not run, if the
    protocol is theirs.
    """
    name, suite = find_suite(asked.data)
    if asked.minutes is not None:
        raise ZooError("A suite gives every model equal --trials, so it takes no --minutes.")
    members = suite.members()
    _check_data_settings(asked, members)
    sizes = {key: getattr(asked, key) for key in SIZES if getattr(asked, key)}
    changed_sizes = {
        key: value
        for key, value in sizes.items()
        if any(setting_text(value) != setting_text(getattr(member, key)) for member in members)
    }
    title, command = _title_and_command(name, asked, changed_sizes | dict(asked.overrides))
    registered = [model for model in list_models() if not isinstance(model_entry(model).body, str)]
    folder = out or DEFAULT_PARENT / _folder_name(name, title, registered)
    comparisons = [
        replace(
            asked,
            data=member.source,
            models=[*(asked.models or [*suite.models, *suite.variants, *member.more_models]), *registered],
            overrides=_overrides(member, asked),
            suite=Suite(title, command, Tuning(member.start, member.tried or ()), member.name, suite.variants),
            **{key: getattr(member, key) for key in SIZES} | sizes,
        )
        for member in members
    ]
    for number, (member, comparison) in enumerate(zip(members, comparisons, strict=True), 1):
        note(f"{member.name}, {number} of {len(members)}")
        run_comparison(comparison, device, folder / member.name, time.monotonic())
    results = [*shipped_results(), *results_under(folder / member.name for member in members)]
    table = next((table for table in suite_tables(results) if table.title == title), None)
    if table is None:
        raise ZooError(f"No dataset of the suite {name} has a test part, so there is no table.")
    write_bytes(folder / LATEX_FILE, as_latex([table]).encode())
    return table, folder


def _check_data_settings(asked: ComparisonRequest, members: Sequence[SuiteDataset]) -> None:
    known = {f"data.{key}" for member in members for key in data_options(member.dataset_name).model_fields}
    for key in asked.overrides:
        if key.startswith("data.") and key not in known:
            raise unknown("setting of these datasets", key, sorted(known))


def _title_and_command(name: str, asked: ComparisonRequest, changes: dict[str, Any]) -> tuple[str, str]:
    """Name the suite with what was changed in it, and write the command that repeats it."""
    texts = {key: setting_text(value) for key, value in changes.items()}
    flags = [("suite", asked.data), *(("plugin", path) for path in asked.plugins)]
    flags += [(key, text.strip("[]")) if key in SIZES else ("set", f"{key}={text}") for key, text in texts.items()]
    title = "; ".join([name, *(f"{key}={text}" for key, text in texts.items())])
    return title, shlex.join(["zoo", "compare", *(word for flag, value in flags for word in (f"--{flag}", value))])


def _folder_name(name: str, title: str, registered: list[str]) -> str:
    """Name the default folder. A change of the protocol, or of a registered model's code, gives another."""
    code = [code_digest(entry.body, entry.options) for entry in map(model_entry, registered)]
    stem = f"suite-{Path(name).stem}"
    return stem if title == name and not code else f"{stem}-{digest(title, *code)[:8]}"


def _overrides(member: SuiteDataset, asked: ComparisonRequest) -> dict[str, Any]:
    """Lay the user's settings over the suite's. A dataset takes the data settings that it has."""
    groups = grouped(asked.overrides)
    fields = data_options(member.dataset_name).model_fields
    data = member.data | {key: value for key, value in groups["data"].items() if key in fields}
    return flattened(groups | {"data": data})
