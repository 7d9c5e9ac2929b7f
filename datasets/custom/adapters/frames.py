"""A table of pandas, Polars or Arrow as a `Table`. Its columns keep their dtypes."""

from collections.abc import Container, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from zoo.datasets.custom.table import Table
from zoo.datasets.diagnostics import Diagnostics
from zoo.utils.errors import ZooError, needing_extra

# The fields of a vector as Spark ML stores it. Its type is 1 if it is dense.
SPARK_VECTOR = ("type", "size", "indices", "values")


def as_pandas(data: Any) -> Any:
    """Turn a table or a column of Polars, of Arrow or of another library that speaks Arrow into one of pandas."""
    if type(data).__name__ == "LazyFrame":
        data = data.collect()
    if isinstance(data, pd.DataFrame | pd.Series) or not (
        hasattr(data, "__arrow_c_stream__") or hasattr(data, "to_pandas")
    ):
        return data
    with needing_extra("tables", "A table of Polars or Arrow"):
        import pyarrow
    try:
        return _from_arrow(pyarrow.table(data)) if hasattr(data, "columns") else data.to_pandas()
    except pyarrow.ArrowException as error:
        raise ZooError(f"Arrow cannot turn this table into one of pandas: {error}.") from error


def _from_arrow(table: Any) -> pd.DataFrame:
    import pyarrow

    fields = [field.with_type(_convertible(field.type)) for field in table.schema]
    table = table.cast(pyarrow.schema(fields, table.schema.metadata))
    # Whole numbers with gaps would become floats, and long ids lose their last digits.
    has_gaps = {column.type for column in table.columns if column.null_count and pyarrow.types.is_integer(column.type)}
    nullable = {
        kind: pd.api.types.pandas_dtype(str(kind).replace("uint", "UInt").replace("int", "Int")) for kind in has_gaps
    }
    # Arrow's own pool would keep the memory when the rows are sorted into a new table.
    return table.to_pandas(
        pyarrow.system_memory_pool(), types_mapper=nullable.get, date_as_object=False, use_threads=False
    )


def _convertible(kind: Any) -> Any:
    """Return the type that stands for an Arrow type on its way to pandas, which takes no views of text."""
    import pyarrow
    from pyarrow import types

    if types.is_string_view(kind):
        return pyarrow.large_string()
    if types.is_dictionary(kind):
        return pyarrow.dictionary(pyarrow.int32(), _convertible(kind.value_type), kind.ordered)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        inner = _convertible(kind.value_type)
        return kind if inner == kind.value_type else pyarrow.large_list(inner)
    if types.is_struct(kind):
        return pyarrow.struct([field.with_type(_convertible(field.type)) for field in kind])
    return kind


def table_of(
    frame: pd.DataFrame, name: str, diagnostics: Diagnostics, id_column: str | None = None, names: Container[Any] = ()
) -> Table:
    """Wrap a pandas table. A named index is a column too, and any index stands in for a missing `id_column`.

    In the columns `names`, a tuple is one name and no vector.
    """
    index = frame.index
    levels = [level for level in index.names if level is not None and level not in frame.columns]
    frame = frame.assign(**{str(level): index.get_level_values(level) for level in levels})
    copied = set()
    if id_column and id_column not in map(column_name, frame):
        roles = [level for level in levels if column_name(level) in names] if index.nlevels > 1 else []
        index = index.droplevel(roles[: index.nlevels - 1]) if roles else index
        frame = frame.assign(**{id_column: index.to_flat_index()})
        copied = {column_name(level) for level in levels if level not in roles}
    frame = frame.set_axis(range(1, len(frame) + 1))  # messages count the rows from 1
    columns: dict[str, pd.Series] = {}
    titles: dict[str, str] = {}
    for given_title, given in frame.items():
        found = {str(given_title): _plain(given)}
        if _holds_vectors(given, takes_tuples=column_name(given_title) not in names):
            found |= _entries(given, name)
            copied.add(column_name(given_title))
        for title, column in found.items():
            key = column_name(title)
            if key in columns:
                raise ZooError(f"{name}: two columns are named {key}.")
            columns[key] = column
            titles[key] = title
    return Table(
        name, pd.DataFrame(columns, copy=False), diagnostics, decimal=".", titles=titles, copied=frozenset(copied)
    )


def column_name(title: Any) -> str:
    return str(title).strip().lower()


def _first_cell(column: pd.Series) -> Any:
    return next(iter(column.dropna().iloc[:1]), None) if column.dtype.kind == "O" else None


def _plain(column: pd.Series) -> pd.Series:
    """Make a sparse column dense, and write a database's whole decimals without their zeros."""
    if isinstance(column.dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(_first_cell(column), Decimal):
        cells = [
            int(cell) if isinstance(cell, Decimal) and cell.is_finite() and cell == int(cell) else cell
            for cell in column
        ]
        return pd.Series(cells, column.index, dtype=object)
    return column


def _holds_vectors(column: pd.Series, takes_tuples: bool) -> bool:
    if column.dtype.kind != "O" or column.dtype == "category":
        return False
    first = _first_cell(column)
    if isinstance(first, Mapping):
        return set(first) == set(SPARK_VECTOR)
    if isinstance(first, tuple):
        return takes_tuples and all(isinstance(entry, Real) for entry in first)
    return isinstance(first, list) or getattr(first, "ndim", 0) > 0


def _entries(column: pd.Series, table_name: str) -> dict[str, pd.Series]:
    """Turn a column of vectors into a column for each entry."""
    filled = column.dropna()
    vectors = list(map(_vector, filled))
    if len(set(map(len, vectors))) > 1:
        raise ZooError(f"{table_name}, column {column.name}: its vectors differ in length.")
    entries = pd.DataFrame(vectors, filled.index).reindex(column.index)
    return {f"{column.name}[{index}]": entries[index] for index in entries}


def _vector(cell: Any) -> np.ndarray:
    if not isinstance(cell, Mapping):
        return np.ravel(cell.toarray() if sparse.issparse(cell) else np.asarray(cell))
    is_dense, size, indices, values = (cell[field] for field in SPARK_VECTOR)
    return np.asarray(values) if is_dense else np.bincount(np.asarray(indices, int), values, int(size))
