"""From a table's columns to features. What is fitted to the training rows travels in the checkpoint."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from zoo.core.options import Options
from zoo.storage.tables import GAPS, Table
from zoo.system.console import listed, note

# Also what a spreadsheet makes of a number, such as 1.234,5 or $12, so that it is refused and not taken for a category.
LIKE_A_NUMBER = re.compile(r"[-+−(]?[$€£]?\s*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*[%€)]?|[-+]?inf", re.IGNORECASE)


class Column(Options):
    name: str
    categories: tuple[str, ...] | None = None
    """Numbered from 1, as 0 stands for any other value. None for a numeric column."""
    fill: float = 0.0
    """What a missing number becomes."""
    marks_gaps: bool = False
    """Whether a second feature says that the number is missing."""


def is_numeric(cells: np.ndarray) -> bool:
    """Whether most filled cells are numbers."""
    counts = {cell: count for cell, count in Counter(cells).items() if cell.lower() not in GAPS}
    return 2 * sum(count for cell, count in counts.items() if LIKE_A_NUMBER.fullmatch(cell)) >= sum(counts.values())


def _numbers(table: Table, name: str) -> np.ndarray:
    return table.numbers(name, True, f". Correct it, or give --column categorical={name} or --column ignore={name}")


def fit_columns(
    table: Table, names: Iterable[str], trains: np.ndarray, categorical: Sequence[str]
) -> tuple[Column, ...]:
    """Categorical columns first, as models take them."""
    categories, numbers, useless = [], [], []
    for name in names:
        cells = table.text(name)
        if name in categorical or not is_numeric(cells):
            # A value seen once counts as "any other", which so gets trained too.
            common = sorted(cell for cell, count in Counter(cells[trains]).items() if cell and count > 1)
            categories += [Column(name=name, categories=tuple(common))] if common else []
            useless += [] if common else [name]
        elif (known := ~np.isnan(values := _numbers(table, name)[trains])).any():
            numbers.append(Column(name=name, fill=values[known].mean(), marks_gaps=not known.all()))
        else:
            useless.append(name)
    if useless:
        note(f"{table.path}: left out, as the training rows have no number and no repeated text: {listed(useless)}")
    return *categories, *numbers


def encode(table: Table, columns: Sequence[Column]) -> np.ndarray:
    features, gaps, rare = [], {}, {}
    for column in columns:
        if column.categories is None:
            missing = np.isnan(values := _numbers(table, column.name))
            features += [np.where(missing, column.fill, values), *[missing] * column.marks_gaps]
            gaps[column.name] = missing.sum()
        else:
            features.append(1 + pd.Index(column.categories).get_indexer(table.text(column.name)))
            rare[column.name] = (features[-1] == 0).sum()
    for counts, meaning in (gaps, "missing numbers become the mean"), (rare, 'empty, rare or new text becomes "other"'):
        if found := [f"{name} ({count:,})" for name, count in counts.items() if count]:
            note(f"{table.path}: {meaning} in {listed(found)}")
    return np.array(features, np.float32).reshape(len(features), len(table)).T.copy()


def vocabulary_sizes(columns: Sequence[Column]) -> tuple[int, ...]:
    return tuple(len(column.categories) + 1 for column in columns if column.categories is not None)


def describe_columns(columns: Sequence[Column]) -> str:
    numeric = [column.name for column in columns if column.categories is None]
    categorical = [f"{column.name} ({len(column.categories)} values)" for column in columns if column.categories]
    kinds = {"numeric": numeric, "categorical": categorical}
    return "; ".join(f"{len(names):,} {kind}: {listed(names)}" for kind, names in kinds.items() if names)
