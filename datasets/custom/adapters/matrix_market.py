"""A Matrix Market file as a table of edges."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import io, sparse

from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.table import Table
from zoo.datasets.diagnostics import Diagnostics
from zoo.utils.errors import ZooError


def is_matrix_market(source: object) -> bool:
    return isinstance(source, str | Path) and ".mtx" in map(str.lower, Path(source).suffixes[-2:])


def read_matrix_market(path: Path, nodes: Table | None, options: CustomOptions, diagnostics: Diagnostics) -> Table:
    """Read entry (u, v) as the weight of the edge u→v. The ids of `nodes` count the matrix's rows from 1 or from 0."""
    try:
        matrix = sparse.coo_array(io.mmread(path))
    except (OSError, ValueError, EOFError, OverflowError) as error:
        raise ZooError(f"Cannot read the Matrix Market file {path}: {error}.") from error
    size = matrix.shape[0]
    if matrix.shape[1] != size or matrix.dtype.kind == "c":
        raise ZooError(f"The Matrix Market file {path} is no adjacency, which is square and real.")
    matrix.eliminate_zeros()
    first = 1
    if nodes is not None:
        ids = pd.to_numeric(pd.Series(nodes.names(options.id)), errors="coerce").to_numpy(float)
        first = 0 if (ids == 0).any() else 1
        reason = f"is no row of the Matrix Market file {path}. Number the nodes from 1 to {size:,}, as its rows are"
        nodes.require(np.isin(ids, np.arange(first, size + first)), options.id, reason)
    columns = {options.source: matrix.row + first, options.target: matrix.col + first}
    if (matrix.data != 1).any():
        columns[options.weight or "weight"] = matrix.data
    return Table(str(path), pd.DataFrame(columns, range(1, matrix.nnz + 1)), diagnostics, unit="entry")
