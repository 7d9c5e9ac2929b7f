"""``zoo compare --suite``: a comparison on each of several datasets, under one protocol."""

import re
import time
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError

from zoo.automl.search.combinations import COMBINATIONS
from zoo.automl.search.compare import ComparisonRequest, Suite, run_comparison
from zoo.automl.search.network_space import Tuning, Variant
from zoo.datasets.catalog import CUSTOM_DATA, data_options
from zoo.datasets.custom.files import Files
from zoo.models.registry import list_baselines, list_models, model_entry
from zoo.recipes.files import Numbers, is_file
from zoo.recipes.settings import flattened, grouped, setting_text
from zoo.report.boards import shipped_results
from zoo.report.commands import command_line
from zoo.report.suites import SuiteTable, as_latex, suite_tables
from zoo.runs.folder import DEFAULT_PARENT
from zoo.runs.result import results_under
from zoo.utils.cache import digest
from zoo.utils.console import note
from zoo.utils.errors import ZooError, unknown
from zoo.utils.files import write_bytes
from zoo.utils.options import Count, Options
from zoo.utils.paths import LATEX_FILE

SUITES = Path(__file__).with_name("suites.toml")
# Datasets and variants get folders of their names.
NAME = re.compile(r"\w[\w.+=, -]*(?<![. ])")
FILE_ROLES = ("nodes", "edges", "features", "smiles")

Groups = dict[str, dict[str, Any]]
"""Settings under ``model`` and ``train``."""
SIZES = ("trials", "parameters", "splits", "seeds")


class _Protocol(Options):
    """What a suite gives all its datasets, and each may have its own of."""

    trials: Count | None = None
    parameters: Count | None = None
    splits: Numbers | None = None
    seeds: Numbers | None = None
    tried: tuple[Groups, ...] | None = None
    """What the first trials change. Under ``spectral`` or a model's name, each may have more groups for those."""


class SuiteDataset(_Protocol):
    name: str
    """The heading of its column, and the dataset unless another is given."""
    dataset: str | None = None
    nodes: Path | dict[str, Path] | None = None
    edges: Path | dict[str, Path] | None = None
    features: Path | dict[str, Path] | None = None
    smiles: Path | None = None
    data: dict[str, Any] = Field(default_factory=dict)
    start: dict[str, Groups] = Field(default_factory=dict)
    """Where the trials begin: for ``all`` models, for the ``spectral`` ones, or for one by its name."""
    more_models: tuple[str, ...] = ()

    @property
    def source(self) -> str | Files:
        if not any(getattr(self, role) for role in FILE_ROLES):
            return self.dataset or self.name
        if self.dataset:
            raise ZooError(f"{self.name} has a dataset and files. Give one of them.")
        return Files(self.nodes, self.edges, self.smiles, features=self.features)

    @property
    def dataset_name(self) -> str:
        return self.source if isinstance(self.source, str) else CUSTOM_DATA

    def inside(self, folder: Path) -> Self:
        """Take its files' paths to start at `folder`."""
        if isinstance(self.source, str):
            return self
        files = Files.of({role: str(folder / path) for role, path in self.source.given().items()})
        return self.model_copy(update={role: getattr(files, role) for role in FILE_ROLES})


class SuiteFile(_Protocol):
    version: Count = 1
    """Of the protocol. From 2 on it is a part of the suite's title, which keeps earlier results in their own table."""
    trials: Count = 3
    models: tuple[str, ...] = ()
    variants: dict[str, Variant] = Field(default_factory=dict)
    datasets: tuple[SuiteDataset, ...] = Field(min_length=1)

    def members(self) -> list[SuiteDataset]:
        """Return the datasets, each with the suite's protocol where it has none of its own."""
        shared = {key: getattr(self, key) for key in _Protocol.model_fields}
        return [
            member.model_copy(update={key: value for key, value in shared.items() if getattr(member, key) is None})
            for member in self.datasets
        ]

    def titled(self, name: str) -> str:
        return name if self.version == 1 else f"{name}-v{self.version}"

    def check(self) -> None:
        """Refuse what would otherwise fail only after the first datasets have been trained."""
        names = [member.name for member in self.datasets]
        if not (self.models or self.variants):
            raise ZooError("It has no rows. Give it models or variants.")
        if len(set(names)) < len(names):
            raise ZooError(f"Two datasets are named {max(names, key=names.count)}. Name one otherwise, with dataset=.")
        if odd := [name for name in (*names, *self.variants) if not NAME.fullmatch(name)]:
            raise ZooError(f"'{odd[0]}' cannot name a folder. Use letters, digits, spaces and .+=,-")
        if taken := set(self.variants) & {*list_models(), *list_baselines(), *COMBINATIONS}:
            raise ZooError(f"The variant {min(taken)} has the name of a model. Choose another.")
        for variant in self.variants.values():
            variant.check()
        for member in self.datasets:
            data_options(member.dataset_name).parse(member.data, "data.")
            paths = {} if isinstance(member.source, str) else member.source.given()
            if missing := [path for path in paths.values() if not Path(path).exists()]:
                raise ZooError(f"There is no file {missing[0]}. Paths start at the suite's own folder.")


def find_suite(given: str) -> tuple[str, SuiteFile]:
    """Return the name and the content of a shipped suite, or of the one in a TOML file."""
    if not is_file(given):
        suites = tomllib.loads(SUITES.read_text(encoding="utf-8"))
        if given not in suites:
            raise unknown("suite", given, suites)
        suite = SuiteFile.model_validate(suites[given])
        return suite.titled(given), suite
    path = Path(given)
    try:
        suite = SuiteFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        suite = suite.model_copy(update={"datasets": tuple(member.inside(path.parent) for member in suite.datasets)})
        suite.check()
    except ValidationError as error:
        fault = error.errors()[0]
        raise ZooError(f"The suite {path} is wrong at {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None
    except ZooError as error:
        raise ZooError(f"The suite {path}: {error}") from None
    except (OSError, ValueError) as error:
        raise ZooError(f"Cannot read the suite {path}: {error}. A suite is a TOML file in UTF-8.") from error
    return f"{suite.titled(path.stem)}.toml", suite  # the ending keeps it apart from a shipped suite of its name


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
    folder = out or DEFAULT_PARENT / _folder_name(name, title)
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
    title = "; ".join([name, *(f"{key}={setting_text(value)}" for key, value in changes.items())])
    sizes = {key: setting_text(value).strip("[]") for key, value in changes.items() if key in SIZES}
    return title, command_line("zoo compare", suite=asked.data, plugin=asked.plugins, **sizes, set=asked.overrides)


def _folder_name(name: str, title: str) -> str:
    """Name the default folder. A change of the protocol gives another."""
    stem = f"suite-{Path(name).stem}"
    return stem if title == name else f"{stem}-{digest(title)[:8]}"


def _overrides(member: SuiteDataset, asked: ComparisonRequest) -> dict[str, Any]:
    """Lay the user's settings over the suite's. A dataset takes the data settings that it has."""
    groups = grouped(asked.overrides)
    fields = data_options(member.dataset_name).model_fields
    data = member.data | {key: value for key, value in groups["data"].items() if key in fields}
    return flattened(groups | {"data": data})
