"""Asking about training data that could mean two things. Each question names its column, and how to settle it."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from zoo.datasets.custom.cells import MISSING, Written
from zoo.datasets.custom.columns import Column
from zoo.datasets.custom.options import CustomOptions, column_flag
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.custom.table import Table
from zoo.utils.console import listed
from zoo.utils.errors import ZooError

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
_BASE_UNIT = (
    r"[pnuµμmck]?(m|g|l|s|mol|w|wh|j|pa|hz|v)|[kmgt]b|km|mi|ft|in|lbs?|oz|t|min|h|hrs?|hours?|days?|weeks?|months?|years?|"
    r"°?[cf]|k|k?cal|ev|pp[mb]|%|usd|eur|gbp|chf|jpy"
)
UNIT = re.compile(rf"({_BASE_UNIT})[23²³]?([/. ]({_BASE_UNIT})-?[123²³]?)*", re.IGNORECASE)
QUANTITY = re.compile(rf"[-+]?\d[\d.,]*\s*({UNIT.pattern})", re.IGNORECASE)
VECTOR = re.compile(rf"[\[(]?\s*{_NUMBER}([,;|\s]+{_NUMBER})+\s*[\])]?", re.IGNORECASE)
UNIT_NAME = re.compile(r"(?P<stem>.*?)[\s_.-]*(?<![a-z])(units?|uom|currency)")
RELATION_NAME = re.compile(r"(?P<stem>.*?)[\s_.-]*(?<![a-z])(relation|qualifier|operator|modifier|prefix)")
BOUND = re.compile(r"'?([<>]=?|[≤≥]|<<|>>)'?")
TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
# Fewer distinct amounts, such as 5 mg and 10 mg, serve as categories.
FEWEST_QUANTITIES = 10
FEWEST_SEPARATE_GRAPHS = 5


def check_cells(table: Table, columns: Sequence[str], options: CustomOptions) -> None:
    """Ask about a column of text that holds vectors or amounts with units, which would be taken for names."""
    _check_last_row(table, columns)
    for column in columns:
        if (
            column in (*options.categorical, *options.text)
            or table.is_plain(column)
            or table.column(column).dtype == "category"
        ):
            continue
        names = table.distinct(column)[1]
        others = f"or give {column_flag('ignore', column)} or {column_flag('categorical', column)}"
        if isinstance(next(iter(table.column(column).dropna().iloc[:1]), None), Mapping):
            table.ask(column, f"its cells are records. Give each of their fields a column, {others}")
        if len(names) < FEWEST_QUANTITIES:
            continue
        example = next(filter(None, names))
        if any(map(_is_vector, names[:20])) and table.mostly(column, _is_vector):
            table.ask(column, f"its cells hold several numbers. Give each number a column, {others}")
        if any(map(QUANTITY.fullmatch, names[:20])) and table.mostly(column, QUANTITY.fullmatch):
            table.ask(column, f"amounts such as '{example}' have units. Give bare numbers of one unit, {others}")


def _check_last_row(table: Table, columns: Sequence[str]) -> None:
    """Refuse a spreadsheet's row of totals, which would be one more node and distort every scale."""
    if len(table) < 4:
        return
    last = table.lines.argmax()
    if not any(isinstance(cell, str) and TOTAL.fullmatch(cell) for cell in table.frame.iloc[last]):
        return
    for column in filter(table.holds_numbers, columns):
        values = Column.numeric(table, column).values(table).ravel()
        if values[last] and np.isclose(values[last], np.nansum(np.delete(values, last)), rtol=1e-3):
            raise ZooError(f"{table.place(table.lines[last], column)}: this is the sum of the column. Remove that row.")


def check_measurements(table: Table, measured: Sequence[str], options: CustomOptions) -> None:
    """Ask about `measured` columns to which another column gives several units, or marks some labels as bounds."""
    settled = {*options.ignore, *options.categorical, *options.label}
    for column in (name for name in table.frame if name not in settled):
        named = UNIT_NAME.fullmatch(column) or RELATION_NAME.fullmatch(column)
        for described in _described_by(table, named["stem"], measured, options) if named else ():
            is_filled = ~pd.Index(table.names(described)).str.lower().isin(MISSING)
            values = sorted(set(table.names(column)[is_filled]) - {""})
            remedy = f"or give {column_flag('ignore', column)} to take the numbers as they are"
            if UNIT_NAME.fullmatch(column) and len(values) > 1 and any(map(UNIT.fullmatch, values)):
                table.ask(column, f"{described} has several units: {listed(values)}. Convert it to one, {remedy}")
            if described in options.label and (bounds := list(filter(BOUND.fullmatch, values))):
                finding = f"the relation {listed(bounds)} makes some values of {described} bounds"
                table.ask(column, f"{finding}. Leave those rows out, {remedy}")


def check_one_graph(problem: CustomProblem) -> None:
    """Ask about a graph that a column divides into separate graphs, as a split by node would inflate the score."""
    dataset, options = problem.dataset, problem.custom_options
    if problem.nodes is None or not dataset.is_one_graph or not problem.has_drawn_split or options.group:
        return
    if dataset.graphs.types is not None:
        return
    table, columns = problem.nodes
    sources, targets = dataset.graphs.edges()
    for column in (name for name in columns if name not in (*options.categorical, *options.numeric)):
        if table.column(column).dtype.kind == "f":
            continue
        if table.is_plain(column) and not table.holds_dates(column):
            values = Column.numeric(table, column).values(table)
            if not np.array_equal(values[sources[:1000]], values[targets[:1000]], equal_nan=True):
                continue
        codes, names = table.distinct(column)
        if (codes[sources] != codes[targets]).any():
            continue
        if len(np.unique(codes[sources[sources != targets]])) >= max(FEWEST_SEPARATE_GRAPHS, len(names) / 2):
            table.ask(
                column,
                f"no edge joins two of its {len(names):,} values, so these may be separate graphs. To test on whole "
                f"new ones, give {column_flag('graph', column)}. To test on other nodes of the same ones, give "
                f"{column_flag('categorical', column)} or {column_flag('ignore', column)}",
            )


def _is_vector(cell: str) -> bool:
    """Tell several numbers from one number with separators, and from a pair of whole numbers, such as a range."""
    if not VECTOR.fullmatch(cell):
        return False
    if cell[0] in "[(":
        return True
    number = Written.of(cell)
    is_one_number = number is not None and not np.isnan([number.value(mark) for mark in ".,"]).all()
    return not is_one_number and "." in cell and (cell.count(".") > 1 or "," not in cell)


def _described_by(table: Table, stem: str, measured: Sequence[str], options: CustomOptions) -> list[str]:
    """List the `measured` columns that a unit or a relation belongs to: those named like it, or else the labels."""
    others = [name for name in table.frame if not (UNIT_NAME.fullmatch(name) or RELATION_NAME.fullmatch(name))]
    candidates = [name for name in others if name.startswith(stem)] if stem else []
    if not candidates:
        candidates = ["value"] if "value" in table else list(options.label)
    return [name for name in candidates if name in measured and table.holds_numbers(name)]
