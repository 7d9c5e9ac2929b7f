"""The encoding of one column of a table as features."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, Self
from unicodedata import normalize

import numpy as np
import pandas as pd
from scipy import sparse

from zoo.datasets.custom.cells import MISSING, TRUTH, truth_of
from zoo.datasets.custom.ids import without_decimals
from zoo.datasets.custom.matrices import Matrix
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.table import Table
from zoo.datasets.custom.text import weighting
from zoo.utils.cache import hashes_of
from zoo.utils.console import listed
from zoo.utils.options import Options

MOST_WORDS = 10_000


class Column(Options):
    """How one column becomes features: a category's number, or a value and perhaps a mark that it is missing.

    Text becomes a matrix, of which a `Projection` makes the features.
    """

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
    deviation: float | None = None
    """If given, the values are standardised with `fill` and this."""
    words: tuple[str, ...] | None = None
    idf: tuple[float, ...] = ()
    """The vocabulary of free text, and each word's weight."""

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
        if self.words is not None:
            return []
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
        categories = pd.Index(self.categories, dtype=object)
        return 1 + find_names(categories, merge_truths(names, categories))[rows]

    def matrix(self, table: Table) -> Matrix:
        """Read free text as TF-IDF weights, [rows, words]."""
        counts, words = table.word_counts(self.name)
        positions = pd.Index(words, dtype=object).get_indexer(list(self.words or ()))
        unseen = sparse.csr_array((counts.shape[0], 1), dtype=np.float32)
        transformer = weighting()
        transformer.idf_ = np.array(self.idf, np.float32)
        weights = transformer.transform(sparse.hstack([counts, unseen], "csr")[:, positions])
        return sparse.csr_array(weights)[table.distinct(self.name)[0]]


def merge_truths(names: np.ndarray, known: Iterable[str] | None = None) -> np.ndarray:
    """Give true and false one spelling each, if all `names` are truth values.

    That spelling is the one among the `known` names, or else the commonest. Other columns are returned as they are.
    """
    if len(names) and names[0].lower() not in (*MISSING, *TRUTH, "0", "1"):
        return names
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


def _folded(names: Iterable[str]) -> pd.Index:
    """Take from some names their letter case, the way in which Unicode writes them, and decimals that are 0."""
    return pd.Index([without_decimals(normalize("NFKC", name).casefold()) for name in names], dtype=object)


def find_names(known: pd.Index, names: np.ndarray) -> np.ndarray:
    """Return the index of each name among the `known`, or −1. OSLO is Oslo and 101.0 is 101, unless both are known."""
    found = known.get_indexer(pd.Index(names, dtype=object))
    if (found < 0).any():
        folded = _folded(known)
        unique = np.flatnonzero(~folded.duplicated(keep=False))
        found[found < 0] = np.append(unique, -1)[folded[unique].get_indexer(_folded(names[found < 0]))]
    return found


def spelt_alike(names: Iterable[str]) -> list[str]:
    """List the values that differ from another only in their spelling."""
    values = pd.Index(sorted(set(names)), dtype=object)
    return list(values[_folded(values).duplicated(keep=False)])


def fit_categories(name: str, training_names: np.ndarray) -> Column | None:
    """Fit a vocabulary. A value seen once counts as "any other", which so gets trained too. 101.0 is 101."""
    counts = Counter(training_names)
    for value in [value for value in counts if value != without_decimals(value) in counts]:
        counts[without_decimals(value)] += counts.pop(value)
    common = sorted(value for value, count in counts.items() if value and count > 1)
    return Column(name=name, categories=tuple(common)) if common else None


def fit_numbers(table: Table, name: str, is_training: np.ndarray) -> Column | None:
    """Fit the value that fills in for a missing number. Return None if no training row has a number."""
    column = Column.numeric(table, name)
    values = column.values(table)[is_training]
    is_known = ~np.isnan(values)
    if not is_known.any():
        return None
    return column.model_copy(update={"fill": float(values[is_known].mean()), "marks_missing": not is_known.all()})


def fit_words(table: Table, name: str, is_training: np.ndarray) -> Column | None:
    """Fit the vocabulary of free text: the commonest of the words that two or more training rows have."""
    counts, words = table.word_counts(name)
    counts = counts[table.distinct(name)[0][is_training]]
    holders = np.bincount(counts.indices, minlength=len(words))
    kept = np.sort(np.argsort(-holders, kind="stable")[: min(MOST_WORDS, (holders > 1).sum())])
    if not len(kept):
        return None
    idf = weighting().fit(counts[:, kept]).idf_.astype(float).round(3)
    return Column(name=name, words=tuple(words[kept]), idf=tuple(idf.tolist()))


def is_text(table: Table, name: str, options: CustomOptions) -> bool:
    return name in options.text or (name not in options.categorical and table.part_with(name).table.holds_text(name))


def text_hashes(table: Table, names: Iterable[str]) -> np.ndarray:
    """Hash each row's cells in some columns."""
    hashes = np.zeros(len(table), np.uint64)
    for seed, name in enumerate(names):
        part = table.part_with(name)
        codes, cells = part.table.distinct(name)
        hashes += part.spread(hashes_of(cells, seed)[codes], 0)
    return hashes


def fit_columns(
    table: Table, names: Iterable[str], is_training: np.ndarray, options: CustomOptions
) -> tuple[Column, ...]:
    """Fit the encoding of each column that is of use to the rows for which `is_training` is true."""
    fitted: dict[str, Column | None] = {}
    for name in names:
        own, in_table = table.part_with(name)
        if is_text(own, name, options):
            fitted[name] = fit_words(own, name, is_training[in_table])
        elif name in options.categorical or not own.holds_numbers(name):
            values = merge_truths(own.names(name))
            fitted[name] = fit_categories(name, values[is_training[in_table]])
            if (column := fitted[name]) and (doubtful := spelt_alike(column.categories or ())):
                own.warn(name, f"each of these spellings is a value of its own: {listed(doubtful)}")
        else:
            fitted[name] = fit_numbers(own, name, is_training[in_table])
    if useless := [name for name, column in fitted.items() if column is None]:
        reason = "left out, as the training rows have no number and no repeated text"
        table.diagnostics.note(f"{table.name}: {reason}: {listed(useless)}")
    return categories_first(fitted.values())


def categories_first(columns: Iterable[Column | None]) -> tuple[Column, ...]:
    """Put the columns in the order in which models take them."""
    return tuple(sorted(filter(None, columns), key=lambda column: column.categories is None))


def encode_columns(table: Table, columns: Sequence[Column], dtype: type = np.float64) -> np.ndarray:
    """Return the features, [rows, features]. A row of another part has a column's usual value."""
    features: np.ndarray = np.empty((sum(len(column.feature_names) for column in columns), len(table)), dtype)
    waiting = iter(features)
    missing: dict[str, int] = {}
    others: dict[str, int] = {}
    for column in (column for column in columns if column.words is None):
        part = table.part_with(column.name)
        if column.categories is not None:
            codes = column.codes(part.table)
            next(waiting)[:] = part.spread(codes, 0)
            others[column.name] = (codes == 0).sum()
            continue
        values = column.values(part.table)
        is_missing = np.isnan(values)
        filled = part.spread(np.where(is_missing, column.fill, values), column.fill)
        next(waiting)[:] = filled if column.deviation is None else (filled - column.fill) / column.deviation
        if column.marks_missing:
            next(waiting)[:] = part.spread(is_missing, False)
        missing[column.name] = is_missing.sum()
        if column.percent and not any(number.unit == "%" for number in part.table.written(column.name)):
            _check_shares(part.table, column.name, values[~is_missing])
    _note_counts(table, missing, "missing numbers become the mean")
    _note_counts(table, others, 'empty, rare or new text becomes "other"')
    return features.T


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
