"""A user's table, whose columns are read as numbers, dates or names on demand."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from zoo.datasets.custom import cells
from zoo.datasets.custom.cells import MISSING, OTHER_MARK, TRUTH, Written
from zoo.datasets.custom.text import count_words, is_free_text
from zoo.datasets.diagnostics import Diagnostics
from zoo.utils.console import listed
from zoo.utils.errors import ZooError

LARGEST = float(np.finfo(np.float32).max)
MARK_NAMES = {".": "point", ",": "comma"}


def lines_named(lines: Sequence[Any], unit: str = "line") -> str:
    noun = unit if len(lines) == 1 else f"{unit}s"
    return f"{noun} {listed([str(line) for line in lines])}"


class Part(NamedTuple):
    """One of the tables that another is joined from."""

    table: "Table"
    in_table: np.ndarray
    """Marks its rows among all. They are in the same order."""

    def spread(self, values: np.ndarray, fill: Any) -> np.ndarray:
        """Scatter the values of this table's rows into an array over the rows of all tables."""
        if len(values) == len(self.in_table):
            return values
        whole = np.full((len(self.in_table), *values.shape[1:]), fill, values.dtype)
        whole[self.in_table] = values
        return whole


@dataclass(frozen=True, eq=False)
class Table:
    """Columns have lower-case names, and a row's index is its line.

    A file's columns hold text, which is parsed when it is asked for. A pandas table's columns keep their dtypes.
    """

    name: str
    frame: pd.DataFrame
    diagnostics: Diagnostics
    separator: str | None = None
    """The file's separator; None for a table from Python."""
    has_header: bool = True
    decimal: str | None = None
    """The decimal mark, if it is known."""
    day_first: bool | None = None
    """The order in dates, if the user names it."""
    titles: dict[str, str] = field(default_factory=dict)
    """The columns' names in their own letter case, for a table from Python."""
    copied: frozenset[str] = frozenset()
    """The columns that others were made from, as the id from an index. They are no features themselves."""
    unit: str = "line"
    """What messages call a row's number."""
    prefix: str = ""
    """What stands before its columns' names, as it is one of several tables."""
    _parsed: dict[Any, Any] = field(default_factory=dict, init=False)
    _columns: dict[str, pd.Series] = field(default_factory=dict, init=False)  # pandas takes long to hand one out

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: object) -> bool:
        return column in self.frame

    @property
    def is_file(self) -> bool:
        return self.separator is not None

    @property
    def lines(self) -> np.ndarray:
        return self.frame.index.to_numpy()

    @property
    def columns(self) -> list[str]:
        return list(self.frame)

    # A `JoinedTable` has several parts. Any other table is its own only part.

    def part_with(self, column: str) -> "Part":
        """Return the part that has a column."""
        return Part(self, np.ones(len(self), bool))

    @property
    def predicted(self) -> "Part":
        """The part whose rows are predicted."""
        return Part(self, np.ones(len(self), bool))

    def has_column(self, column: str) -> np.ndarray:
        """Tell for each row whether its part has a column."""
        return np.full(len(self), column in self)

    def as_given(self, column: str) -> np.ndarray:
        """Return a column of ids as the user gave it."""
        return self.column(column).to_numpy()

    def rows(self, chosen: np.ndarray | slice) -> Self:
        """Return some rows, in this order. If none is left out, what has been parsed is kept."""
        table = replace(self, frame=self.frame.iloc[chosen])
        if isinstance(chosen, np.ndarray) and np.bincount(chosen, minlength=len(self)).all():
            table._parsed.update({key: _of_rows(key[0], found, chosen) for key, found in self._parsed.items()})
        return table

    def telling(self, diagnostics: Diagnostics) -> Self:
        """Return the same table, whose notes and warnings go to other `diagnostics`."""
        return self if diagnostics is self.diagnostics else replace(self, diagnostics=diagnostics)

    def chunks(self, rows: int | None) -> Iterator[Self]:
        step = rows or max(len(self), 1)
        return (self.rows(slice(start, start + step)) for start in range(0, max(len(self), 1), step))

    def column(self, name: str) -> pd.Series:
        if name not in self._columns:
            if name not in self.frame:
                raise ZooError(f"{self.name} needs a column named {name}; it has {listed(self.columns, 30)}.")
            self._columns[name] = self.frame[name]
        return self._columns[name]

    def distinct(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a code for each row, and the name of each code. A missing value has the empty name."""
        return self._once(("distinct", column), lambda: self._distinct(self.column(column)))

    def names(self, column: str) -> np.ndarray:
        """Return each row's value as the name of an id, a category or a class."""
        codes, names = self.distinct(column)
        return names[codes]

    def is_typed(self, column: str) -> bool:
        """Tell whether the column's dtype is that of numbers, times or durations, so that nothing is left to parse."""
        return self.column(column).dtype.kind in "iufmM"

    def holds_dates(self, column: str) -> bool:
        if self.is_plain(column):
            return self.column(column).dtype.kind == "M"
        names = self.distinct(column)[1]
        return self._once(
            ("dates", column), lambda: any(map(cells.is_date, names)) and self.mostly(column, cells.is_date)
        )

    def holds_numbers(self, column: str) -> bool:
        """Tell whether the column holds numbers or dates: by its dtype, or else by most of its filled cells."""
        if isinstance(self.column(column).dtype, pd.CategoricalDtype):
            return False
        return self.is_plain(column) or self._once(
            ("kind", column), lambda: self.mostly(column, lambda cell: cells.is_number(cell) or cells.is_date(cell))
        )

    def mostly(self, column: str, holds: Callable[[str], Any]) -> bool:
        """Tell whether something holds for the text of half of a column's filled cells, or more."""
        codes, names = self.distinct(column)
        counts = np.where(self._missing(column), 0, np.bincount(codes, minlength=len(names)))
        return 2 * counts[np.array([bool(holds(name)) for name in names], bool)].sum() >= counts.sum()

    def written(self, column: str) -> list[Written]:
        """Return the distinct numbers of a column of text, taken apart. Plain numbers are not listed."""
        return [] if self.is_plain(column) else list(filter(None, self._written(column)))

    def numbers(self, column: str, optional: bool = False, hint: str = "", decimal: str | None = None) -> np.ndarray:
        """Read a column as numbers in double precision.

        If they are `optional`, a missing one is NaN. `hint` ends the message about a cell that is no number, and
        `decimal` is the mark to assume where the file shows none.
        """
        parse = partial(self._numbers, column, decimal)
        values, is_missing = parse() if self.is_plain(column) else self._once(("numbers", column, decimal), parse)
        is_allowed = np.abs(values) < LARGEST
        if optional:
            is_allowed |= is_missing
        self.require(is_allowed, column, f"is not a finite number{hint}")
        return values

    def days(self, column: str, day_first: bool | None = None) -> np.ndarray:
        """Read dates as days since 1970, with NaN for none. `day_first` is the order to assume where none shows."""
        times = self._once(("times", column, day_first), lambda: self._times(column, day_first))
        self.note(column, "dates are read as days since 1970")
        return _in_days(times - pd.Timestamp(0, tz="UTC"))

    def day_comes_first(self, column: str) -> bool | None:
        """Tell the order of day and month, as the user says or as the column shows. None means that it is open."""
        if self.day_first is not None:
            return self.day_first
        return self.is_typed(column) or cells.day_comes_first(self.distinct(column)[1])

    def decimal_mark(self, column: str, assumed: str | None = None) -> str:
        """Find the decimal mark: as the user says, the column shows, the other columns show, or else as is usual."""
        written = self.written(column)
        if self.is_plain(column) and not self.is_typed(column):
            return "."
        if known := self.decimal or next(iter(cells.decimal_marks(written)), None):
            return known
        usual = "," if self.separator == ";" else "."
        ambiguous = [number.digits for number in written if number.reads_either_way]
        if not ambiguous:
            return usual
        # 1.250 beside 413: a program that writes three decimals would write 413.000.
        beside_whole = any(number.digits.isdigit() and number.digits != "0" for number in written)
        marks = {digits[-4] for digits in ambiguous}
        suggested = self._file_mark or assumed
        if len(marks) == 1 and suggested and not (beside_whole and suggested in marks):
            return suggested
        if self.separator == "," and marks == {","}:
            return "."
        is_plausible = self.separator == "," or suggested == usual
        has_needless_zero = any(digits.endswith("0") for digits in ambiguous)
        if marks == {usual} and (not beside_whole or (is_plausible and not has_needless_zero)):
            return usual
        is_clear = np.array([not (number and number.reads_either_way) for number in self._written(column)])
        reason = "may have a thousands separator or three decimals. Give --set data.decimal=point or comma"
        self.require(is_clear[self.distinct(column)[0]], column, reason)
        return usual

    def require(self, holds: np.ndarray, column: str, reason: str) -> None:
        """Refuse the first row for which `holds` is false, with its line, its value and the `reason`."""
        if not holds.all():
            row = holds.argmin()
            value = self.rows(slice(row, row + 1)).names(column)[0]
            raise ZooError(f"{self.place(self.lines[row], column)}: '{value}' {reason}.")

    def place(self, line: int, column: str) -> str:
        return f"{self.name}, {self.unit} {line}, column {column}"

    def refusal(self, column: str, text: str) -> ZooError:
        return ZooError(f"{self.name}, column {column}: {text}.")

    def ask(self, column: str, text: str) -> None:
        self.diagnostics.ask(f"{self.name}, column {column}: {text}.")

    def warn(self, column: str, text: str) -> None:
        self.diagnostics.warn(f"{self.name}, column {column}: {text}.")

    def note(self, column: str, text: str) -> None:
        self.diagnostics.note(f"{self.name}, column {column}: {text}")

    def word_counts(self, column: str) -> tuple[Any, np.ndarray]:
        """Return a sparse [distinct cells, words] matrix of counts, and the words."""
        return self._once(("words", column), lambda: count_words(self.distinct(column)[1]))

    def holds_text(self, column: str) -> bool:
        """Tell free text from categories and ids."""
        if self.holds_numbers(column) or self.column(column).dtype == "category":
            return False
        return self._once(("text", column), lambda: is_free_text(*self.distinct(column)))

    def is_plain(self, column: str) -> bool:
        """Tell whether a column is typed, or holds numbers as a program writes them, which are quick to read."""
        return self.is_typed(column) or self._plain_numbers(column) is not None

    def _plain_numbers(self, column: str) -> np.ndarray | None:
        if not self.is_file or self.decimal == ",":
            return None
        return self._once(("plain", column), lambda: cells.plain_numbers(self.column(column).to_numpy()))

    def _once(self, key: Any, parse: Callable[[], Any]) -> Any:
        """Parse a column once, however many folds encode it."""
        if key not in self._parsed:
            self._parsed[key] = parse()
        return self._parsed[key]

    def _distinct(self, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        if self.is_file:
            return pd.factorize(column.to_numpy())
        if column.dtype.kind in "iu" and not column.hasnans:
            codes, values = pd.factorize(column.to_numpy())
            return codes, np.array(list(map(str, values.tolist())), object)
        if column.dtype == object:  # any Python objects, which may not be hashable
            column = column.map(str, na_action="ignore")
        codes, values = pd.factorize(column, use_na_sentinel=False)
        names = ["" if pd.isna(value) else str(value).strip() for value in values.tolist()]
        merged, names = pd.factorize(np.array(names, object))
        return merged[codes], names

    def _missing(self, column: str) -> np.ndarray:
        """Tell for each distinct cell whether it stands for a missing number."""
        return np.array([cell.lower() in MISSING for cell in self.distinct(column)[1]], bool)

    def _written(self, column: str) -> list[Written | None]:
        return self._once(("written", column), lambda: list(map(Written.of, self.distinct(column)[1])))

    def _numbers(self, column: str, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the values, with NaN where a cell is no number, and whether each is missing."""
        series = self.column(column)
        if series.dtype.kind in "biufm":
            values = _in_days(series) if series.dtype.kind == "m" else series.to_numpy(float, na_value=np.nan)
            return values, np.isnan(values)
        if (plain := self._plain_numbers(column)) is not None:
            return plain, np.isnan(plain)
        codes, names = self.distinct(column)
        written = self._written(column)
        mark = self.decimal_mark(column, decimal)
        values = np.array([TRUTH.get(cell.lower(), np.nan) for cell in names])
        is_number = np.array([number is not None for number in written], bool)
        values[is_number] = [number.value(mark) for number in written if number]
        fits = ~(is_number & np.isnan(values))
        self.require(fits[codes], column, f"does not fit the decimal {MARK_NAMES[mark]} of the other numbers")
        self._check_units(column, values)
        for cell, number in zip(names, written, strict=True):
            if number and OTHER_MARK[mark] in number.digits:
                self.note(column, f"'{cell}' has a thousands separator")
                break
        is_bound = np.array([bool(number and number.is_bound) for number in written], bool)
        if bounds := is_bound[codes].sum():
            self.warn(
                column, f"{bounds:,} of {len(self):,} values are bounds such as >10, and each is read as its number"
            )
        return values[codes], self._missing(column)[codes]

    def _check_units(self, column: str, values: np.ndarray) -> None:
        unit = next((number.unit for number in self.written(column) if number.unit), "")
        if not unit:
            return
        # A bare amount is of the column's currency, but 5 beside 5% could be either.
        allowed = {unit} if unit == "%" else {unit, ""}
        fits = np.array([number is None or number.unit in allowed for number in self._written(column)]) | (values == 0)
        reason = f"is not in {unit}, as other values are. Give them one unit"
        self.require(fits[self.distinct(column)[0]], column, reason)
        self.note(column, "5% is read as 0.05" if unit == "%" else f"amounts are read without the {unit}")

    def _times(self, column: str, assumed: bool | None) -> pd.Series:
        if self.column(column).dtype.kind == "M":
            return pd.to_datetime(self.column(column), utc=True)
        codes, names = self.distinct(column)
        is_missing = self._missing(column)[codes]
        day_first = self.day_comes_first(column)
        if day_first is None and assumed is None:
            reason = "may give the day or the month first. Give --set data.dates=day-first or month-first"
            self.require(is_missing, column, reason)
        times = cells.parse_dates(names, bool(assumed if day_first is None else day_first)).iloc[codes]
        reason = "is no date, or has day and month in another order than the others"
        self.require(times.notna().to_numpy() | is_missing, column, reason)
        return times

    @cached_property
    def _file_mark(self) -> str | None:
        """The decimal mark that the numeric columns agree on."""
        marks: set[str] = set()
        for name in self.frame:
            written = [Written.of(cell) for cell in self.distinct(name)[1][:1000] if cell.lower() not in MISSING]
            if all(written):
                marks.update(cells.decimal_marks(written))
        return marks.pop() if len(marks) == 1 else None


def _of_rows(kind: str, parsed: Any, rows: np.ndarray) -> Any:
    """Take some rows of what was parsed. The other kinds describe a whole column, or its distinct cells."""
    if kind == "distinct":
        return parsed[0][rows], parsed[1]
    if kind == "numbers":
        return parsed[0][rows], parsed[1][rows]
    if kind == "plain":
        return None if parsed is None else parsed[rows]
    return parsed.iloc[rows] if kind == "times" else parsed


def _in_days(durations: pd.Series) -> np.ndarray:
    return (durations / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
