"""A table or a list of SMILES as a dataset of molecules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rdkit import rdBase

from zoo.core.errors import ZooError
from zoo.datasets.grouping import scaffolds
from zoo.datasets.molecules import VOCABULARIES, fault_of, is_smiles, users_molecule
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.checks import PARTS
from zoo.datasets.own.labels import is_labelled
from zoo.datasets.own.reading import (
    Schema,
    TableDataset,
    Trained,
    column_for,
    deal,
    fingerprint_of,
    finished,
    groups_in_column,
    open_chunks,
    read_labels,
    typed_classes,
)
from zoo.datasets.own.splits import parts_in_column, parts_of, strata_of
from zoo.storage.cache import Arrays, cached
from zoo.storage.folders import cache_folder
from zoo.storage.tables import Remarks, Table, lines_named
from zoo.system.console import listed
from zoo.system.parallel import parallel_map

# Published sets hold a few molecules that break RDKit's rules of valence. More than this share is a fault of the file.
MOST_LEFT_OUT = 0.01


def open_smiles(source: Any, options: OwnOptions, rows: int | None = None) -> Iterator[Table]:
    """A file, a pandas table or a list of SMILES, in tables of so many `rows`."""
    if isinstance(source, str | Path | pd.DataFrame):
        return open_chunks(source, options, "smiles", Remarks(), lambda cells: _names(cells, options), rows)
    cells = pd.DataFrame({options.smiles: [text.strip() for text in source]}, range(1, len(source) + 1), dtype=object)
    return Table(Path("The list of SMILES"), cells, ",").chunks(rows)


def _names(cells: list[str], options: OwnOptions) -> list[str] | None:
    """A file without a header starts each line with a SMILES, and may then give its label or its name."""
    if not is_smiles(cells[0]):
        return None
    second = options.label[0] if len(options.label) == 1 and len(cells) == 2 else "2"
    return [options.smiles, second, *map(str, range(3, len(cells) + 1))][: len(cells)]


def from_smiles(table: Table, options: OwnOptions, trained: Trained | None) -> TableDataset:
    """A molecule's name is its id, or else its SMILES. The rows of one molecule share a part of a seeded split."""
    ids = table.text(options.smiles)
    if options.id in table or (options.changed("id") and not trained):
        table.require(~pd.Index(table.text(options.id)).duplicated(), options.id, "is there twice")
        ids = table.typed(options.id)
    arrays = _molecules(table.text(options.smiles), canonical=bool(trained) or options.rules > 1)
    read, all_ids = arrays["read"], ids
    faults = _faults(table, ~read, options, trained)
    table, ids = table.rows(np.flatnonzero(read)), ids[read]
    smiles, molecules = table.text(options.smiles), np.array([f"{key:016x}" for key in arrays["molecule"]], object)
    warn_of_extensions(
        table, options, [line for line, text in zip(table.cells.index, smiles, strict=True) if "|" in text]
    )

    task, labels = read_labels(table, "graph", options, trained)
    column, strata = column_for(table, options, "split", not trained), strata_of(labels, is_labelled(labels))
    given = parts_in_column(table, column) if column else None
    as_spelt = options.rules == 1 and (
        not trained or (trained.schema and trained.schema.fingerprint == fingerprint_of(smiles, strata))
    )
    groups = groups_in_column(table, column_for(table, options, "group", not trained))
    if options.split_by == "scaffold" and (not trained or trained.reads_labels):
        groups = scaffolds(smiles)
    splits, fingerprint = deal(
        given, smiles if as_spelt else molecules, strata, groups, options, trained, table.remarks
    )
    if not trained:
        unused = [
            name
            for name in table.cells
            if name not in (options.id, options.smiles, column, options.group, *options.label)
        ]
        table.remarks.notes.append(
            "Features: ogb's, of atoms and bonds" + f"; unused columns: {listed(unused)}" * bool(unused)
        )
    if not trained or trained.reads_labels:
        _warn_of_repeats(table, molecules, parts_of(splits[0], len(ids)))
    schema = Schema(fingerprint=fingerprint, classes=() if trained else typed_classes(table, task, labels, options))
    names = {"schema": schema, "row_names": {"id": all_ids}, "split_names": ids, "smiles": smiles}
    dataset = TableDataset.packed({**arrays, "labels": labels}, splits, task, True, **VOCABULARIES, **names)
    return finished(
        replace(dataset, faults=faults, groups=molecules if groups is None else groups, remarks=table.remarks),
        options,
        trained,
    )


def _molecules(smiles: np.ndarray, canonical: bool) -> Arrays:
    job, key = partial(users_molecule, canonical=canonical), ("smiles", canonical, rdBase.rdkitVersion, smiles.tolist())
    return cached(cache_folder(), "datasets", key, lambda: parallel_map(job, smiles, len(smiles), "Molecules"))


def _faults(table: Table, bad: np.ndarray, options: OwnOptions, trained: Trained | None) -> np.ndarray | None:
    """For each row, why it is left out, or an empty string. Rows that may not be left out are refused together."""
    faults, smiles, lines = np.full(len(table), "", object), table.text(options.smiles), table.cells.index
    faults[bad] = [fault_of(text) for text in smiles[bad]]
    if not bad.any():
        return faults if options.skip_bad else None
    predicts = trained is not None and not trained.reads_labels
    tolerated = not predicts and bad.mean() <= MOST_LEFT_OUT and all(map(is_smiles, smiles[bad]))
    if bad.all() or not (options.skip_bad or tolerated):
        found = list(zip(lines[bad], smiles[bad], faults[bad], strict=True))
        raise unreadable(
            table, options, found, None if bad.all() else "--skip-bad" if predicts else "--set data.skip_bad=true"
        )
    warn_of_unreadable(table, options, list(lines[bad]))
    return faults


def warn_of_unreadable(table: Table, options: OwnOptions, lines: list[int]) -> None:
    if lines:
        table.warn(options.smiles, f"{len(lines):,} molecules are unreadable and left out, in {lines_named(lines)}")


def warn_of_extensions(table: Table, options: OwnOptions, lines: list[int]) -> None:
    if lines:
        table.warn(options.smiles, f"what stands between bars in {lines_named(lines)} is not used by any model")


def unreadable(table: Table, options: OwnOptions, rows: Sequence[tuple[int, str, str]], flag: str | None) -> ZooError:
    """The refusal of `rows`, each with its line, its SMILES and its fault. `flag` would leave them out."""
    first, *others = [(line, f"'{text}' {why}") for line, text, why in rows]
    rest = "".join(f" Line {line}: {text}." for line, text in others[:9])
    rest += f" Also {lines_named([line for line, _ in others[9:]])}." * (len(others) > 9)
    return ZooError(
        f"{table.place(first[0], options.smiles)}: {first[1]}.{rest} Correct these {len(rows):,} rows"
        + (f", or leave them out with {flag}." if flag else ".")
    )


def _warn_of_repeats(table: Table, molecules: np.ndarray, parts: np.ndarray) -> None:
    if repeats := pd.Index(molecules).duplicated().sum():
        table.remarks.notes.append(f"{repeats:,} rows repeat an earlier molecule, however it is spelt")
    for part, earlier in (1, 0), (2, 0), (2, 1):
        if (seen := pd.Index(molecules[parts == part]).isin(molecules[parts == earlier])).any():
            lines = lines_named(table.cells.index[parts == part][seen])
            table.remarks.warnings.append(
                f"{seen.sum():,} of the {len(seen):,} {PARTS[part]} molecules are in the {PARTS[earlier]} part too, "
                f"which flatters the score: {table.path}, {lines}."
            )
