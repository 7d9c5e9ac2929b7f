"""Reading the pairs of nodes that a user wants scored."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.datasets.custom.adapters.base import open_table
from zoo.datasets.custom.adapters.frames import as_pandas
from zoo.datasets.custom.ids import find_ids, headerless_edges, ids_of
from zoo.datasets.custom.joined import JoinedTable
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.custom.table import Table
from zoo.datasets.diagnostics import Diagnostics
from zoo.utils.errors import ZooError


def read_pairs(source: Any, problem: CustomProblem) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray | None]:
    """Read a file, a pandas table or a list of pairs. Return their ids, their nodes, and any times."""
    assert problem.nodes and problem.edges
    options, diagnostics = problem.custom_options, Diagnostics()
    source = as_pandas(source)
    if not isinstance(source, str | Path | pd.DataFrame):
        source = pd.DataFrame(source.tolist() if hasattr(source, "tolist") else source)
        if source.shape[1] != 2:
            raise ZooError(f"Pairs have two ids each, and these have {source.shape[1]}.")
        source.columns = pd.Index([options.source, options.target])
    names = [[role, _given_name(problem, getattr(options, role)) or role] for role in ("source", "target")]
    names = [own if problem.dataset.graphs.types else own[1:] for own in names]
    given_ids = map(str, problem.nodes.table.as_given(options.id))
    (table,) = open_table(
        source, "source", options, diagnostics, lambda row: headerless_edges(row, given_ids, options), names=names[0]
    )
    columns = [next((name for name in own if name in table), own[0]) for own in names]
    ends = [_find_nodes(table, column, end, problem) for end, column in enumerate(columns)]
    table.require(ends[0] != ends[1], columns[1], "is its own source, and a link joins two nodes")
    times = problem.reading.clock.times(
        (table, _given_name(problem, options.time)), (problem.edges.table, options.time)
    )[0]
    if times is not None:
        table.require(~np.isnan(times), columns[0], f"starts a pair that has no {options.time}")
    diagnostics.print()
    given = {role: table.as_given(column) for role, column in zip(("source", "target"), columns, strict=True)}
    return given, np.column_stack(ends), times


def read_sources(source: Any, problem: CustomProblem) -> np.ndarray:
    """Read a file, a table or a list of ids. Return their nodes, each once."""
    assert problem.nodes
    options, source = problem.custom_options, as_pandas(source)
    names = [options.id, "id", _given_name(problem, options.source) or "source", "source"]
    if not isinstance(source, str | Path | pd.DataFrame):
        source = pd.DataFrame({"id": source.tolist() if hasattr(source, "tolist") else list(source)})
    elif isinstance(source, pd.DataFrame) and source.shape[1] == 1:
        source = source.set_axis(["id"], axis=1).reset_index(drop=True)
    known = set(map(str, problem.nodes.table.as_given(options.id)))

    def headerless(row: list[str]) -> list[str] | None:
        return ["id"] if len(row) == 1 and row[0] in known else None

    (table,) = open_table(source, "source", CustomOptions(), Diagnostics(), headerless, names=names, title="ids")
    column = next((name for name in names if name in table), names[0])
    return pd.unique(_find_nodes(table, column, 0, problem))


def _given_name(problem: CustomProblem, column: str | None) -> str | None:
    """Return the name that a column with a role has in the user's table of links."""
    assert problem.edges
    edges = problem.edges.table
    return edges.origins[edges.predicted_part].get(column or "") if isinstance(edges, JoinedTable) else column


def _find_nodes(table: Table, column: str, end: int, problem: CustomProblem) -> np.ndarray:
    """Find the nodes that a column names, as the sources of links if `end` is 0, and else as their targets."""
    assert problem.nodes
    nodes, types = problem.nodes.table, problem.dataset.graphs.types
    ids, prefix = pd.Index(nodes.names(problem.custom_options.id), dtype=object), ""
    if types is not None:
        prefix = f"{types.schema.types[types.schema.relations[types.schema.predicted][1:3][end]]}:"
    own = np.flatnonzero(ids.str.startswith(prefix))
    found = find_ids(ids[own].str.removeprefix(prefix), ids_of(table, [column]))
    table.require(found >= 0, column, f"is no id in {prefix[:-1] or nodes.name}")
    return own[found]
