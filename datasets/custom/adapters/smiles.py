"""The adapter of a table or a list of SMILES."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rdkit import rdBase

from zoo.datasets.custom.adapters.base import Adapter, Purpose, open_table, with_given_split
from zoo.datasets.custom.adapters.frames import as_pandas
from zoo.datasets.custom.adapters.sdf import is_sdf, read_sdf
from zoo.datasets.custom.ambiguities import check_cells, check_measurements
from zoo.datasets.custom.columns import text_hashes
from zoo.datasets.custom.labels import infer_task
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.problem import CustomProblem, Features
from zoo.datasets.custom.table import Table, lines_named
from zoo.datasets.custom.times import ask_about_times
from zoo.datasets.dataset import Dataset
from zoo.datasets.diagnostics import Diagnostics
from zoo.datasets.molecules import VOCABULARIES, fault_of, is_smiles, scaffolds, users_molecule
from zoo.datasets.tasks.base import Task
from zoo.utils.cache import Arrays, cached
from zoo.utils.console import listed
from zoo.utils.errors import ZooError
from zoo.utils.paths import cache_folder
from zoo.utils.pool import parallel_map

# Published sets hold a few molecules that break RDKit's rules of valence. More than this share is a fault of the file.
MOST_LEFT_OUT = 0.01


class Unreadable(NamedTuple):
    line: int
    smiles: str
    reason: str


class SmilesAdapter(Adapter):
    """`table` has the readable rows. A molecule's name is its id, or else its SMILES."""

    def __init__(self, source: Any, options: CustomOptions, labelled: bool, purpose: Purpose) -> None:
        super().__init__(options, labelled, purpose)
        (given,) = open_smiles(source, options, self.diagnostics)
        if options.id in given:
            given.require(~pd.Index(given.names(options.id)).duplicated(), options.id, "is there twice")
        self.ids = molecule_ids(given, options)
        self.arrays = molecule_graphs(given.names(options.smiles))
        self.is_read = self.arrays["read"]
        self.errors = self._check_unreadable(given)
        self.table = given.rows(np.flatnonzero(self.is_read))
        self.smiles = self.table.names(options.smiles)
        warn_of_extensions(self.table, options, self.table.lines[["|" in text for text in self.smiles]].tolist())

    def check_roles(self) -> None:
        self.settle_time(self.table)
        options, table = self.options, self.table
        if options.known or options.finds_links or options.level == "edge":
            raise ZooError("Links, labels of edges and --column known= are for one graph, and not for molecules.")
        for name in filter(None, (options.split, options.group, options.time)):
            table.column(name)
        if options.changed("id"):
            table.column(options.id)
        for name in options.text:
            raise table.refusal(name, "beside a SMILES, a column can be numeric or categorical, and not text")
        for name in self._conditions:
            if name not in options.categorical and not table.holds_numbers(name):
                raise table.refusal(name, f"it holds no numbers. Give --column categorical={name}")
        labels = [name for name in (*options.label, *self._conditions) if name in table]
        check_cells(table, labels, options)
        check_measurements(table, labels, options)
        masks = self.mask_columns(table).values()
        roles = (options.id, options.smiles, self.role(table, "split"), *masks, options.group, options.time)
        roles += (*options.label, *self._conditions)
        text = "Features: ogb's, of atoms and bonds"
        if unused := [name for name in table.frame if name not in roles]:
            text += f"; unused columns: {listed(unused)}, which --column numeric= or categorical= makes features"
        self.diagnostics.note(text)
        ask_about_times(table, unused, options)

    @property
    def _conditions(self) -> tuple[str, ...]:
        options = self.options
        named = dict.fromkeys([*options.numeric, *options.categorical])
        return tuple(name for name in named if name not in (*options.label, *options.ignore, options.smiles))

    def infer_task(self) -> Task:
        return infer_task(self.table, "graph", self.options)

    def problem(self, task: Task) -> CustomProblem:
        table, options = self.table, self.options
        molecules = np.array([f"{key:016x}" for key in self.arrays["molecule"]], object)
        groups, parts = self.given_groups(table), self.given_parts(table)
        labels, values = self.given_labels(table, task)
        if self.labelled:
            conditions = text_hashes(table, self._conditions)
            self._check_repeats(self.arrays["molecule"] ^ conditions, labels, task)
            if options.split_by == "scaffold":
                groups = scaffolds(self.smiles)
        dataset = Dataset.packed(
            {**self.arrays, "labels": labels},
            (),
            task,
            symmetric=True,
            is_custom=True,
            diagnostics=self.diagnostics,
            smiles=self.smiles,
            groups=molecules if groups is None else groups,
            times=self.read_times((table, options.time))[0] if self.labelled else None,
            row_ids={"id": self.ids},
            **VOCABULARIES,
        )
        problem = CustomProblem(
            dataset,
            options=options,
            conditions=Features(table, self._conditions) if self._conditions else None,
            item_names=self.ids[self.is_read],
            item_keys=molecules,
            item_lines=table.lines,
            parents=self.arrays["parent"],
            class_values=values,
            row_errors=self.errors,
            reading=self.reading,
        )
        return with_given_split(problem, parts)

    def _check_unreadable(self, table: Table) -> np.ndarray | None:
        """Return for each row why it is left out, or an empty string. Refuse rows that may not be left out."""
        is_bad = ~self.is_read
        errors = np.full(len(table), "", object)
        if not is_bad.any():
            return errors if self.options.skip_bad else None
        smiles = table.names(self.options.smiles)[is_bad]
        errors[is_bad] = list(map(fault_of, smiles))
        rows = list(map(Unreadable, table.lines[is_bad], smiles, errors[is_bad]))
        if is_bad.all():
            raise refusal_of(table, self.options, rows, None)
        is_tolerated = self.labelled and is_bad.mean() <= MOST_LEFT_OUT and all(map(is_smiles, smiles))
        if not (self.options.skip_bad or is_tolerated):
            raise refusal_of(table, self.options, rows, "--set data.skip_bad=true" if self.labelled else "--skip-bad")
        warn_of_unreadable(table, self.options, rows)
        return errors

    def _check_repeats(self, molecules: np.ndarray, labels: np.ndarray, task: Task) -> None:
        """Note repeated molecules, and warn if their labels disagree: values, by more than their own deviation."""
        repeats = pd.Index(molecules).duplicated().sum()
        if not repeats:
            return
        self.diagnostics.note(f"{repeats:,} rows repeat an earlier molecule, however it is spelt")
        values = pd.DataFrame(np.where(labels >= 0, labels, np.nan) if labels.ndim == 1 else labels)
        by_molecule = values.groupby(molecules)
        tolerance = values.std() if task.is_continuous else 0
        disagrees = (by_molecule.transform("max") - by_molecule.transform("min") > tolerance).any(axis=1).to_numpy()
        if disagrees.any():
            self.diagnostics.warn(
                f"{len(set(molecules[disagrees])):,} repeated molecules disagree in their labels, which no model can "
                f"both get right: {self.table.name}, {lines_named(self.table.lines[disagrees], self.table.unit)}."
            )


def open_smiles(
    source: Any, options: CustomOptions, diagnostics: Diagnostics, chunk_rows: int | None = None
) -> Iterator[Table]:
    """Open a file, a pandas table or a list of SMILES: as one table, or in tables of `chunk_rows` rows."""
    source = as_pandas(source)
    if is_sdf(source):
        return read_sdf(Path(source), options, diagnostics, chunk_rows)
    if isinstance(source, str | Path | pd.DataFrame):
        return open_table(source, "smiles", options, diagnostics, partial(_name_columns, options), chunk_rows)
    frame = pd.DataFrame({options.smiles: [text.strip() for text in source]}, range(1, len(source) + 1), dtype=object)
    return Table("The list of SMILES", frame, diagnostics, separator=",").chunks(chunk_rows)


def _name_columns(options: CustomOptions, first_row: list[str]) -> list[str] | None:
    """Name the columns of a file that starts with a SMILES. A lone second column is the label."""
    if not is_smiles(first_row[0]):
        return None
    if len(first_row) == 2 and len(options.label) == 1:
        return [options.smiles, *options.label]
    return [options.smiles, *map(str, range(2, len(first_row) + 1))]


def molecule_ids(table: Table, options: CustomOptions) -> np.ndarray:
    return table.column(options.id).to_numpy() if options.id in table else table.names(options.smiles)


def molecule_graphs(smiles: np.ndarray, canonical: bool = True) -> Arrays:
    """Return the packed graphs of the readable SMILES, and ``read``, which tells for each whether it is."""
    job = partial(users_molecule, canonical=canonical)
    key = "smiles and parents", canonical, rdBase.rdkitVersion, smiles.tolist()
    return cached(cache_folder(), "datasets", key, lambda: parallel_map(job, smiles, len(smiles), "Molecules"))


def warn_of_unreadable(table: Table, options: CustomOptions, rows: Sequence[Unreadable]) -> None:
    if rows:
        lines = lines_named([row.line for row in rows], table.unit)
        table.warn(options.smiles, f"{len(rows):,} molecules are unreadable and left out, in {lines}")


def warn_of_extensions(table: Table, options: CustomOptions, lines: Sequence[int]) -> None:
    if lines:
        table.warn(options.smiles, f"what stands between bars in {lines_named(lines)} is not used by any model")


def refusal_of(table: Table, options: CustomOptions, rows: Sequence[Unreadable], flag: str | None) -> ZooError:
    """Make the one error that names all unreadable `rows`. `flag` would leave them out."""
    first, *others = rows
    sentences = [f"{table.place(first.line, options.smiles)}: '{first.smiles}' {first.reason}."]
    sentences += [f"{table.unit.capitalize()} {row.line}: '{row.smiles}' {row.reason}." for row in others[:9]]
    if others[9:]:
        sentences.append(f"Also {lines_named([row.line for row in others[9:]], table.unit)}.")
    ending = f", or leave them out with {flag}." if flag else "."
    return ZooError(" ".join([*sentences, f"Correct these {len(rows):,} rows{ending}"]))
