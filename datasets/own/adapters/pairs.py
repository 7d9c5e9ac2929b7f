"""Reading the pairs of nodes that a user wants scored."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.datasets.diagnostics import Diagnostics
from zoo.datasets.own.adapters.base import open_table
from zoo.datasets.own.adapters.frames import as_pandas
from zoo.datasets.own.ids import find_ids, headerless_edges, ids_of
from zoo.datasets.own.joined import JoinedTable
from zoo.datasets.own.times import read_times
from zoo.datasets.problem import Problem


def read_pairs(source: Any, problem: Problem) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray | None]:
    """Read a file, a pandas table or a list of pairs. Return their ids, their nodes, and any times."""
    assert problem.nodes and problem.edges
    options, nodes, diagnostics = problem.own_options, problem.nodes.table, Diagnostics()
    source = as_pandas(source)
    if not isinstance(source, str | Path | pd.DataFrame):
        source = pd.DataFrame(source.tolist() if hasattr(source, "tolist") else source)
        if source.shape[1] != 2:
            raise ZooError(f"Pairs have two ids each, and these have {source.shape[1]}.")
        source.columns = pd.Index([options.source, options.target])
    ids, types = pd.Index(nodes.names(options.id), dtype=object), problem.dataset.graphs.types
    prefixes, names = ["", ""], [[options.source], [options.target]]
    if types is not None:
        kinds = [types.schema.types[kind] for kind in types.schema.relations[types.schema.predicted][1:3]]
        prefixes = [f"{kind}:" for kind in kinds]
        edges = problem.edges.table
        assert isinstance(edges, JoinedTable)
        origins = edges.origins[edges.predicted_part]
        names = [[role, origins[getattr(options, role)]] for role in ("source", "target")]
    given_ids = map(str, nodes.as_given(options.id))
    (table,) = open_table(
        source, "source", options, diagnostics, lambda row: headerless_edges(row, given_ids, options), names=names[0]
    )
    columns = [next((name for name in own if name in table), own[0]) for own in names]
    ends = []
    for column, prefix in zip(columns, prefixes, strict=True):
        own = np.flatnonzero(ids.str.startswith(prefix))
        found = find_ids(ids[own].str.removeprefix(prefix), ids_of(table, [column]))
        table.require(found >= 0, column, f"is no id in {prefix[:-1] or nodes.name}")
        ends.append(own[found])
    table.require(ends[0] != ends[1], columns[1], "is its own source, and a link joins two nodes")
    time = options.time if types is None else origins.get(options.time or "")
    times = read_times((table, time), (problem.edges.table, options.time))[0]
    if times is not None:
        table.require(~np.isnan(times), columns[0], f"starts a pair that has no {options.time}")
    diagnostics.print()
    given = {role: table.as_given(column) for role, column in zip(("source", "target"), columns, strict=True)}
    return given, np.column_stack(ends), times
