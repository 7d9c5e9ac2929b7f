"""Files whose cells have types: Parquet, Feather and Excel, and folders of parts."""

from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.datasets.custom.adapters.frames import as_pandas, column_name, table_of
from zoo.datasets.custom.table import Table
from zoo.datasets.custom.workbooks import read_sheets
from zoo.datasets.diagnostics import Diagnostics
from zoo.utils.console import listed
from zoo.utils.errors import ZooError, needing_extra
from zoo.utils.tables import EXCEL, FEATHER, PARQUET


def is_typed_file(path: str | Path) -> bool:
    return Path(path).is_dir() or Path(path).suffix.lower() in (*PARQUET, *FEATHER, *EXCEL)


def read_typed_file(
    path: Path, keys: Sequence[str], diagnostics: Diagnostics, hint: str, whole_cells: Container[str | None]
) -> Table:
    """Read a table that has a column named as one of the `keys`; `hint` says what to do if there is none."""
    if path.suffix.lower() in EXCEL:
        return _read_workbook(path, keys, diagnostics, hint)
    with needing_extra("tables", f"Reading {path}"):
        import pyarrow
        from pyarrow import dataset
    kind = _format_of(path)
    try:
        parts = dataset.dataset(path, format=kind, partitioning="hive" if path.is_dir() else None)
        frame = as_pandas(parts.to_table(use_threads=False))  # each thread would keep its own memory
    except (OSError, pyarrow.ArrowException) as error:
        raise ZooError(f"Cannot read {path}: {error if path.exists() else 'No such file or directory'}.") from error
    pyarrow.default_memory_pool().release_unused()
    table = table_of(frame, str(path), diagnostics, None, whole_cells)
    if not any(key in table for key in keys):
        raise ZooError(f"{path} has no column named {keys[0]}; it has {listed(table.columns, 30)}. {hint}")
    return replace(table, unit="row")


def _format_of(path: Path) -> str:
    """Name Arrow's format of a file, or of the parts in a folder."""
    parts = [part for part in path.rglob("[!._]*") if part.is_file()] if path.is_dir() else [path]
    endings = {part.suffix.lower() for part in parts}
    if endings and endings <= set(FEATHER):
        return "feather"
    if endings and endings <= {*PARQUET, ""}:
        return "parquet"
    raise ZooError(f"The folder {path} is read as one table only if all its parts are Parquet, or all Feather.")


def _read_workbook(path: Path, keys: Sequence[str], diagnostics: Diagnostics, hint: str) -> Table:
    """Read the one sheet that has such a header. What stands above it is skipped, as are empty rows and repeats."""
    sheets = read_sheets(path)
    headers = {name: row for name, sheet in sheets.items() if (row := _header_row(sheet, keys)) is not None}
    if not headers:
        raise ZooError(f"{path} has no header with a column named {keys[0]}. {hint}")
    if len(headers) > 1:
        raise ZooError(
            f"{path} has such a table in the sheets {listed(list(headers))}. Save each in a file of its own."
        )
    ((name, row),) = headers.items()
    if len(sheets) > 1:
        diagnostics.note(f"{path}: the sheet {name} is read")
    header, cells = sheets[name].iloc[row], sheets[name].iloc[row + 1 :]
    is_empty, is_named = cells.isna() | (cells == ""), header.astype(str).str.strip() != ""
    if not is_empty.loc[:, ~is_named].all(axis=None):
        diagnostics.note(f"{path}: a column without a name is left out")
    is_skipped = is_empty.all(axis=1) | cells.eq(header).all(axis=1)
    cells = cells.mask(is_empty).loc[~is_skipped, is_named].set_axis(header[is_named], axis=1)
    table = table_of(cells.infer_objects(), str(path), diagnostics)
    return replace(table, frame=table.frame.set_axis(np.array(cells.index) + 1), decimal=None, unit="row")


def _header_row(sheet: pd.DataFrame, keys: Sequence[str]) -> int | None:
    rows = enumerate(sheet.itertuples(index=False))
    return next((number for number, row in rows if not set(keys).isdisjoint(map(column_name, row))), None)
