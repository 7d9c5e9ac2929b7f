"""A pandas table as a `Table`. Its columns keep their dtypes."""

from typing import Any

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.datasets.diagnostics import Diagnostics
from zoo.datasets.own.table import Table


def table_of(frame: pd.DataFrame, name: str, diagnostics: Diagnostics, id_column: str | None = None) -> Table:
    """Wrap a pandas table. A named index is a column, and any index stands in for a missing `id_column`."""
    if frame.empty:
        raise ZooError(f"{name} has no rows.")
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index()
    if id_column and id_column not in map(column_name, frame):
        frame = frame.assign(**{id_column: frame.index.to_flat_index()})
    frame = frame.set_axis(range(1, len(frame) + 1))  # messages count the rows from 1
    columns: dict[str, pd.Series] = {}
    titles: dict[str, str] = {}
    for _, given in frame.items():
        for title, column in _without_vectors(given, name).items():
            key = column_name(title)
            if key in columns:
                raise ZooError(f"{name}: two columns are named {key}.")
            columns[key] = column
            titles[key] = title
    return Table(name, pd.DataFrame(columns), diagnostics, decimal=".", titles=titles)


def column_name(title: Any) -> str:
    return str(title).strip().lower()


def _is_vector(cell: Any) -> bool:
    return isinstance(cell, list) or getattr(cell, "ndim", 0) > 0


def _without_vectors(column: pd.Series, table_name: str) -> dict[str, pd.Series]:
    """Turn a column of vectors into a column for each entry, and leave any other as it is."""
    filled = column.dropna()
    if column.dtype != object or filled.empty or not _is_vector(filled.iloc[0]):
        return {str(column.name): column}
    vectors = [np.ravel(np.asarray(cell)) for cell in filled]
    if len(set(map(len, vectors))) > 1:
        raise ZooError(f"{table_name}, column {column.name}: its vectors differ in length.")
    entries = pd.DataFrame(vectors, filled.index).reindex(column.index)
    return {f"{column.name}[{index}]": entries[index] for index in entries}
