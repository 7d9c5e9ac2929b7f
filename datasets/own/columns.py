"""The encoding of one column of a table as features."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, Self

import numpy as np
import pandas as pd

from zoo.core.options import Options
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.cells import MISSING, TRUTH, truth_of
from zoo.datasets.own.table import Table
from zoo.system.console import listed


class Column(Options):
    """How one column becomes features: a category's number, or a value and perhaps a mark that it is missing."""

    name: str
    categories: tuple[str, ...] | None = None
    """Numbered from 1, as 0 stands for any other value. None for a numeric column."""
    fill: float = 0.0
    """What a missing number becomes."""
    marks_missing: bool = False
    """Whether a second feature says that the number is missing."""
    dates: Literal["day-first", "month-first"] | None = None
    decimal: Literal[".", ","] | None = None
    """The decimal mark, if the numbers had thousands separators; fewer rows may not show it."""
    percent: bool = False

    @classmethod
    def numeric(cls, table: Table, name: str) -> Self:
        """Describe how a column's numbers or dates are written. Nothing is fitted yet."""
        if table.holds_dates(name):
            table.days(name)  # refuses an order that is left open
            return cls(name=name, dates="day-first" if table.day_comes_first(name) else "month-first")
        written = table.written(name)
        mark = table.decimal_mark(name)
        has_separators = any(set(number.digits) & set(".,") - {mark} for number in written)
        percent = any(number.unit == "%" for number in written)
        return cls.parse({"name": name, "decimal": mark if has_separators else None, "percent": percent})

    @property
    def feature_names(self) -> list[str]:
        return [self.name, f"{self.name} (missing or not)"] if self.marks_missing else [self.name]

    def values(self, table: Table, hint: str | None = None) -> np.ndarray:
        """Read a numeric column, with NaN where a value is missing."""
        if self.dates:
            return table.days(self.name, self.dates == "day-first")
        hint = hint or f". Correct it, or give --column categorical={self.name} or --column ignore={self.name}"
        return table.numbers(self.name, True, hint, self.decimal)

    def codes(self, table: Table) -> np.ndarray:
        """Read a categorical column as the categories' numbers."""
        rows, names = table.distinct(self.name)
        categories = pd.Index(self.categories)
        return 1 + categories.get_indexer(merge_truths(names, categories))[rows]


def merge_truths(names: np.ndarray, known: Iterable[str] | None = None) -> np.ndarray:
    """Give true and false one spelling each, if all `names` are truth values.

    That spelling is the one among the `known` names, or else the commonest. Other columns are returned as they are.
    """
    spellings = [name for name, _ in Counter(names).most_common() if name.lower() not in MISSING]
    preferred = spellings if known is None else list(known)
    everything = [*preferred, *spellings]
    if not any(name.lower() in TRUTH for name in everything) or None in map(truth_of, everything):
        return names
    by_truth = {truth_of(name): name for name in reversed(preferred)}
    merged = {name: by_truth.get(truth_of(name), name) for name in spellings}
    if known is not None:
        merged |= {name: name for name in preferred}
    return np.array([merged.get(name, "") for name in names], object)


def spelt_alike(names: Iterable[str]) -> list[str]:
    """List the values that differ from another only in letter case, or in how Unicode writes their letters."""
    values = pd.Index(sorted(set(names)), dtype=object)
    return list(values[values.str.normalize("NFKC").str.casefold().duplicated(keep=False)])


def fit_categories(name: str, training_names: np.ndarray) -> Column | None:
    """Fit a vocabulary. A value seen once counts as "any other", which so gets trained too."""
    common = sorted(value for value, count in Counter(training_names).items() if value and count > 1)
    return Column(name=name, categories=tuple(common)) if common else None


def fit_numbers(table: Table, name: str, is_training: np.ndarray) -> Column | None:
    """Fit the value that fills in for a missing number. Return None if no training row has a number."""
    column = Column.numeric(table, name)
    values = column.values(table)[is_training]
    is_known = ~np.isnan(values)
    if not is_known.any():
        return None
    return column.model_copy(update={"fill": float(values[is_known].mean()), "marks_missing": not is_known.all()})


def fit_columns(table: Table, names: Iterable[str], is_training: np.ndarray, options: OwnOptions) -> tuple[Column, ...]:
    """Fit the encoding of each column that is of use to the rows for which `is_training` is true."""
    fitted: dict[str, Column | None] = {}
    for name in names:
        if name in options.categorical or not table.holds_numbers(name):
            values = merge_truths(table.names(name))
            fitted[name] = fit_categories(name, values[is_training])
            if fitted[name] and (doubtful := spelt_alike(values)):
                table.warn(name, f"each of these spellings is a value of its own: {listed(doubtful)}")
        else:
            fitted[name] = fit_numbers(table, name, is_training)
    if useless := [name for name, column in fitted.items() if column is None]:
        reason = "left out, as the training rows have no number and no repeated text"
        table.diagnostics.note(f"{table.name}: {reason}: {listed(useless)}")
    return categories_first(fitted.values())


def categories_first(columns: Iterable[Column | None]) -> tuple[Column, ...]:
    """Put the columns in the order in which models take them."""
    return tuple(sorted(filter(None, columns), key=lambda column: column.categories is None))


def encode_columns(table: Table, columns: Sequence[Column]) -> np.ndarray:
    """Return the features, [rows, features], in double precision."""
    features = []
    missing: dict[str, int] = {}
    others: dict[str, int] = {}
    for column in columns:
        if column.categories is not None:
            codes = column.codes(table)
            features.append(codes)
            others[column.name] = (codes == 0).sum()
            continue
        values = column.values(table)
        is_missing = np.isnan(values)
        features.append(np.where(is_missing, column.fill, values))
        if column.marks_missing:
            features.append(is_missing)
        missing[column.name] = is_missing.sum()
        if column.percent and not any(number.unit == "%" for number in table.written(column.name)):
            _check_shares(table, column.name, values[~is_missing])
    _note_counts(table, missing, "missing numbers become the mean")
    _note_counts(table, others, 'empty, rare or new text becomes "other"')
    return np.stack(features, 1, dtype=np.float64)


def _check_shares(table: Table, name: str, values: np.ndarray) -> None:
    """Refuse bare numbers that are too large to be shares, where the model has learned from percentages."""
    if len(values) and np.median(np.abs(values)) > 1:
        raise table.refusal(name, "the model was trained on percentages, and would take 5 here for 500%. Write 5%")
    table.note(name, "the model was trained on percentages, and takes 0.05 here for 5%")


def _note_counts(table: Table, counts: dict[str, int], meaning: str) -> None:
    if found := [f"{name} ({count:,})" for name, count in counts.items() if count]:
        table.diagnostics.note(f"{table.name}: {meaning} in {listed(found)}")


def vocabulary_sizes(columns: Sequence[Column]) -> tuple[int, ...]:
    return tuple(len(column.categories) + 1 for column in columns if column.categories is not None)
