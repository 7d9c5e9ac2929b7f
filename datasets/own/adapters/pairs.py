"""Reading the pairs of nodes that a user wants scored."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.datasets.diagnostics import Diagnostics
from zoo.datasets.own.adapters.base import open_table
from zoo.datasets.own.ids import find_ids, headerless_edges, ids_of
from zoo.datasets.own.times import read_times
from zoo.datasets.problem import Problem


def read_pairs(source: Any, problem: Problem) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray | None]:
    """Read a file, a pandas table or a list of pairs. Return their ids, their nodes, and any times."""
    assert problem.nodes and problem.edges
    options, nodes, diagnostics = problem.own_options, problem.nodes.table, Diagnostics()
    if not isinstance(source, str | Path | pd.DataFrame):
        source = pd.DataFrame(source.tolist() if hasattr(source, "tolist") else source)
        if source.shape[1] != 2:
            raise ZooError(f"Pairs have two ids each, and these have {source.shape[1]}.")
        source.columns = pd.Index([options.source, options.target])
    ids = nodes.names(options.id)
    (table,) = open_table(source, "source", options, diagnostics, lambda row: headerless_edges(row, ids, options))
    ends = []
    for column in options.source, options.target:
        ends.append(find_ids(ids_of(nodes, [options.id]), ids_of(table, [column])))
        table.require(ends[-1] >= 0, column, f"is no id in {nodes.name}")
    table.require(ends[0] != ends[1], options.target, "is its own source, and a link joins two nodes")
    times = read_times((table, options.time), (problem.edges.table, options.time))[0]
    if times is not None:
        table.require(~np.isnan(times), options.source, f"starts a pair that has no {options.time}")
    diagnostics.print()
    given = {role: table.column(getattr(options, role)).to_numpy() for role in ("source", "target")}
    return given, np.column_stack(ends), times
