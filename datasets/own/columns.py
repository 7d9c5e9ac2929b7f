"""From a table's columns to features. What is fitted to the training rows travels in the checkpoint."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from zoo.core.options import Options
from zoo.datasets.options import OwnOptions
from zoo.storage.cells import GAPS, TRUTH, Written, day_comes_first, is_date
from zoo.storage.tables import Table
from zoo.system.console import listed

ROW_INDEX = re.compile(r"unnamed: ?\d+(\.\d+)?|index|level_0|\.\.\.1")
ID_NAME = re.compile(r"(.*[\s_.-])?(id|idx|index|key|no|nr|row|uid)|id[\s_.-].*")
# Fewer rows than this can be all different by chance.
FEWEST_FOR_IDS = 10


class Column(Options):
    name: str
    categories: tuple[str, ...] | None = None
    """Numbered from 1, as 0 stands for any other value. None for a numeric column."""
    fill: float = 0.0
    """What a missing number becomes."""
    marks_gaps: bool = False
    """Whether a second feature says that the number is missing."""
    dates: Literal["day-first", "month-first"] | None = None
    decimal: Literal[".", ","] | None = None
    """The decimal mark, if the numbers had thousands separators; fewer rows may not show it."""
    percent: bool = False


def _mostly(cells: np.ndarray, holds: Callable[[str], object]) -> bool:
    counts = {cell: count for cell, count in Counter(cells).items() if cell.lower() not in GAPS}
    return 2 * sum(count for cell, count in counts.items() if holds(cell)) >= sum(counts.values())


def is_numeric(cells: np.ndarray) -> bool:
    """Whether most filled cells are numbers, or dates."""
    return _mostly(cells, lambda cell: Written.of(cell) or is_date(cell) or cell.lower().lstrip("+-") == "inf")


def are_dates(cells: np.ndarray) -> bool:
    return any(map(is_date, set(cells))) and _mostly(cells, is_date)


def truth_of(cell: str) -> float | None:
    return TRUTH.get(cell.lower(), {"1": 1.0, "0": 0.0}.get(cell))


def same_truths(cells: np.ndarray, known: Iterable[str] | None = None) -> np.ndarray:
    """In a column of truth values, each under one spelling: that among the `known` ones, or else its commonest."""
    spellings = [cell for cell, _ in Counter(cells).most_common() if cell.lower() not in GAPS]
    known = spellings if known is None else list(known)
    if not any(cell.lower() in TRUTH for cell in (*known, *spellings)) or None in map(truth_of, (*known, *spellings)):
        return cells
    names = {truth_of(cell): cell for cell in reversed(known)}
    return np.array(
        [
            cell if cell in known and known is not spellings else names.get(truth_of(cell), cell * (cell in spellings))
            for cell in cells
        ],
        object,
    )


def spelt_alike(cells: Iterable[str]) -> list[str]:
    """The values that differ from another only in letter case, or in how Unicode writes their letters."""
    values = pd.Index(sorted(set(cells)), dtype=object)
    return list(values[values.str.normalize("NFKC").str.casefold().duplicated(keep=False)])


def numbers_of(table: Table, column: Column, remedy: str) -> np.ndarray:
    if column.dates:
        return table.days(column.name, column.dates == "day-first")
    return table.numbers(column.name, True, remedy, column.decimal)


def describe_numbers(table: Table, name: str) -> Column:
    """How a numeric column is written."""
    cells = pd.unique(table.text(name))
    if are_dates(table.text(name)):
        table.days(name)  # refuses an order that is left open
        day_first = day_comes_first(cells) if table.day_first is None else table.day_first
        return Column(name=name, dates="day-first" if day_first else "month-first")
    written = [number for number in map(Written.of, cells) if number]
    mark = table.decimal_mark(name, written)
    grouped = any(set(number.digits) & set(".,") - {mark} for number in written)
    return Column.parse(
        {"name": name, "decimal": mark if grouped else None, "percent": any(n.unit == "%" for n in written)}
    )


def _remedy(name: str) -> str:
    return f". Correct it, or give --column categorical={name} or --column ignore={name}"


def fit_columns(table: Table, names: Iterable[str], trains: np.ndarray, options: OwnOptions) -> tuple[Column, ...]:
    """Categorical columns first, as models take them."""
    categories, numbers, useless, current = [], [], [], options.rules > 1
    for name in names:
        cells = table.text(name)
        if name in options.categorical or not is_numeric(cells) or (not current and are_dates(cells)):
            cells = same_truths(cells) if current else cells
            # A value seen once counts as "any other", which so gets trained too.
            common = sorted(cell for cell, count in Counter(cells[trains]).items() if cell and count > 1)
            categories += [Column(name=name, categories=tuple(common))] if common else []
            useless += [] if common else [name]
            if common and (doubtful := spelt_alike(cells)):
                table.warn(name, f"each of these spellings is a value of its own: {listed(doubtful)}")
            continue
        values = numbers_of(table, column := describe_numbers(table, name), _remedy(name))
        if current and name not in options.numeric and _is_id(table, name, values):
            continue
        if (known := ~np.isnan(values[trains])).any():
            fitted = {"fill": float(values[trains][known].mean()), "marks_gaps": not known.all()}
            numbers.append(column.model_copy(update=fitted))
        else:
            useless.append(name)
    if useless:
        reason = "left out, as the training rows have no number and no repeated text"
        table.remarks.notes.append(f"{table.path}: {reason}: {listed(useless)}")
    return *categories, *numbers


def _is_id(table: Table, name: str, values: np.ndarray) -> bool:
    """Whether to leave the column out. One that only counts the rows may be meant, and stays with a warning."""
    if len(values) < FEWEST_FOR_IDS or not (values % 1 == 0).all():
        return False
    distinct, risk = len(np.unique(values)) == len(values), "which gives the label away if the file is sorted by it"
    keep = shlex.quote(f"numeric={name}")
    consecutive = distinct and np.ptp(values) == len(values) - 1
    if (
        name.startswith("unnamed")
        or (distinct and (ROW_INDEX.fullmatch(name) or ID_NAME.fullmatch(name)))
        or (consecutive and name.endswith("id"))
    ):
        table.warn(
            name,
            f"left out as a row index or a second id, {risk}. To keep it, give --column {keep}",
        )
        return True
    if consecutive and (np.diff(values[np.argsort(table.cells.index)]) == 1).all():
        table.warn(
            name, f"it counts the rows, {risk}. Give --column ignore={name}, or --column numeric={name} if it is meant"
        )
    return False


def encode(table: Table, columns: Sequence[Column]) -> np.ndarray:
    """[rows, features], in double precision."""
    features, gaps, rare = [], {}, {}
    for column in columns:
        if column.categories is None:
            missing = np.isnan(values := numbers_of(table, column, _remedy(column.name)))
            features += [np.where(missing, column.fill, values), *[missing] * column.marks_gaps]
            gaps[column.name] = missing.sum()
            if column.percent and not any("%" in cell for cell in set(table.text(column.name))):
                table.warn(column.name, "the model was trained on percentages, and takes 0.05 here for 5%")
        else:
            cells = same_truths(table.text(column.name), column.categories)
            features.append(1 + pd.Index(column.categories).get_indexer(cells))
            rare[column.name] = (features[-1] == 0).sum()
    for counts, meaning in (gaps, "missing numbers become the mean"), (rare, 'empty, rare or new text becomes "other"'):
        if found := [f"{name} ({count:,})" for name, count in counts.items() if count]:
            table.remarks.notes.append(f"{table.path}: {meaning} in {listed(found)}")
    return np.array(features, np.float64).reshape(len(features), len(table)).T.copy()


def feature_names(columns: Sequence[Column]) -> list[str]:
    return [name for column in columns for name in (column.name, *[f"{column.name} (its gaps)"] * column.marks_gaps)]


def vocabulary_sizes(columns: Sequence[Column]) -> tuple[int, ...]:
    return tuple(len(column.categories) + 1 for column in columns if column.categories is not None)


def describe_columns(columns: Sequence[Column]) -> str:
    numeric = [column.name for column in columns if column.categories is None]
    categorical = [f"{column.name} ({len(column.categories)} values)" for column in columns if column.categories]
    kinds = {"numeric": numeric, "categorical": categorical}
    return "; ".join(f"{len(names):,} {kind}: {listed(names)}" for kind, names in kinds.items() if names)
