"""Finding nodes by their ids."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.table import Table

SPREADSHEET_DECIMALS = re.compile(r"^(-?\d+)[.,](00?|0{4,})$")


def without_decimals(text: str) -> str:
    """Return an id as it was before a spreadsheet or a database gave it decimals."""
    return SPREADSHEET_DECIMALS.sub(r"\1", text)


def ids_of(table: Table, columns: Sequence[str]) -> pd.Index:
    levels = [table.names(name) for name in columns]
    return pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0], dtype=object)


def find_ids(ids: pd.Index, wanted: pd.Index) -> np.ndarray:
    """Return the index of each `wanted` id, or −1. 22.0 and 22 are the same node, unless a node has the very name."""
    found = ids.get_indexer(wanted)
    if (found < 0).any():
        bare = _bare(ids)
        unique = np.flatnonzero(~bare.duplicated(keep=False))
        found[found < 0] = np.append(unique, -1)[bare[unique].get_indexer(_bare(wanted[found < 0]))]
    return found


def find_rows(nodes: Table, id_column: str, table: Table, column: str) -> np.ndarray:
    """Return for each row of `table` the row of `nodes` that its `column` names, or −1. The ids are distinct."""
    ids, wanted = nodes.column(id_column), table.column(column)
    if ids.dtype == wanted.dtype == np.int64:
        return pd.Index(ids).get_indexer(wanted)
    codes, names = table.distinct(column)
    return find_ids(ids_of(nodes, [id_column]), pd.Index(names, dtype=object))[codes]


def headerless_edges(first_row: list[str], ids: Iterable[str], options: CustomOptions) -> list[str] | None:
    """Name the columns of a file that starts with two of the `ids`. The others go by their positions."""
    if len(first_row) < 2 or not set(map(without_decimals, ids)).issuperset(map(without_decimals, first_row[:2])):
        return None
    return [options.source, options.target, *map(str, range(3, len(first_row) + 1))]


def _bare(ids: pd.Index) -> pd.Index:
    """Take the decimals off each distinct name once, as many edges share it."""
    distinct = (ids.get_level_values(level).factorize() for level in range(ids.nlevels))
    levels = [names.map(without_decimals).astype(object)[codes] for codes, names in distinct]
    return pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
