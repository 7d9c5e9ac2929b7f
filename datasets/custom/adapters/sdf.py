"""An SDF file as a table of SMILES, whose other columns are the records' properties."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import fsspec
import pandas as pd
from rdkit import Chem, rdBase

from zoo.datasets.custom.adapters.frames import column_name
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.table import Table
from zoo.datasets.diagnostics import Diagnostics
from zoo.utils.errors import ZooError

# What stands for the SMILES of a record that RDKit refuses.
UNREADABLE = "unreadable-record"
TITLE = "title"


def is_sdf(source: object) -> bool:
    return isinstance(source, str | Path) and not {".sdf", ".sd"}.isdisjoint(map(str.lower, Path(source).suffixes[-2:]))


def read_sdf(path: Path, options: CustomOptions, diagnostics: Diagnostics, chunk_rows: int | None) -> Iterator[Table]:
    """Read a file as one table, or in tables of `chunk_rows` records. Distinct titles stand in for missing ids."""
    records = enumerate(_records(path, options.smiles), 1)
    id_column = None
    while chunk := dict(islice(records, chunk_rows)):
        frame = pd.DataFrame(list(chunk.values()), list(chunk), dtype=object).fillna("")
        if id_column is None:
            titles = frame[TITLE][frame[options.smiles] != UNREADABLE]
            id_column = TITLE if options.id not in frame and titles.is_unique and titles.all() else options.id
        if id_column in frame:
            frame[options.id] = [name or f"record {number}" for number, name in frame[id_column].items()]
        yield Table(str(path), frame, diagnostics, separator=",", unit="record")
    if id_column is None:
        raise ZooError(f"The SDF file {path} has no records.")


def _records(path: Path, smiles_column: str) -> Iterator[dict[str, str]]:
    try:
        with fsspec.filesystem("file").open(str(path), compression="infer") as file:
            supplier = Chem.ForwardSDMolSupplier(file)
            while True:
                with rdBase.BlockLogs():
                    molecule = next(supplier, False)
                if molecule is False:
                    return
                yield _cells(molecule, smiles_column)
    except (OSError, EOFError, UnicodeError) as error:
        raise ZooError(f"Cannot read the SDF file {path}: {getattr(error, 'strerror', None) or error}.") from error


def _cells(molecule: Any, smiles_column: str) -> dict[str, str]:
    if molecule is None:
        return {TITLE: "", smiles_column: UNREADABLE}
    properties = {column_name(name): molecule.GetProp(name).strip() for name in molecule.GetPropNames()}
    return {TITLE: molecule.GetProp("_Name").strip(), **properties, smiles_column: Chem.MolToSmiles(molecule)}
