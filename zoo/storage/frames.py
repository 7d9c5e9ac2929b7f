"""A pandas table as the table of text that a file gives, so that one set of rules reads both."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.storage.tables import Remarks, Table


def _text(column: pd.Series) -> np.ndarray:
    cells = np.array([str(cell).strip() for cell in column.tolist()], object)
    cells[column.isna().to_numpy()] = ""
    return cells


def _is_vector(cell: Any) -> bool:
    return isinstance(cell, list) or getattr(cell, "ndim", 0) > 0


def _spread(column: pd.Series, place: str) -> dict[str, pd.Series]:
    """A column of vectors becomes a column per entry."""
    if column.dtype != object or not len(known := column.dropna()) or not _is_vector(known.iloc[0]):
        return {str(column.name): column}
    vectors = [np.ravel(np.asarray(cell)) for cell in known]
    if len(set(map(len, vectors))) > 1:
        raise ZooError(f"{place}, column {column.name}: its vectors differ in length.")
    entries = pd.DataFrame(vectors, known.index).reindex(column.index)
    return {f"{column.name}[{index}]": entries[index] for index in entries}


def table_of(frame: pd.DataFrame, name: str, remarks: Remarks, id_column: str | None = None) -> Table:
    """A named index is a column, and any index stands in for a missing `id_column`. Lines count the rows from 1."""
    if frame.empty:
        raise ZooError(f"{name} has no rows.")
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index()
    if id_column and id_column not in (str(title).strip().lower() for title in frame):
        frame = frame.assign(**{id_column: frame.index.to_flat_index()})
    frame = frame.set_axis(range(1, len(frame) + 1))
    pairs = [pair for _, column in frame.items() for pair in _spread(column, name).items()]
    names = [title.strip().lower() for title, _ in pairs]
    if len(set(names)) < len(names):
        raise ZooError(f"{name}: two columns are named {max(names, key=names.count)}.")
    values = pd.DataFrame({key: column for key, (_, column) in zip(names, pairs, strict=True)})
    cells = pd.DataFrame({key: _text(values[key]) for key in values}, values.index, dtype=object)
    titles = {key: title for key, (title, _) in zip(names, pairs, strict=True)}
    return Table(Path(name), cells, ",", remarks, decimal=".", values=values, titles=titles)
