"""A user's table, whose cells are read as numbers or dates on demand; and ours, so that a spreadsheet runs nothing."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.storage.cells import GAPS, OTHER_MARK, PLAIN, TRUTH, Written, day_comes_first, days_since_1970, shown_marks
from zoo.system.console import listed

LARGEST = float(np.finfo(np.float32).max)
FORMULA = re.compile(r"'*\s*[=+@-]")
MARK_NAMES = {".": "point", ",": "comma"}


@dataclass
class Remarks:
    """What a user is told of their data: how it was understood, and what may make a score mislead."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def lines_named(lines: Sequence[Any]) -> str:
    return f"line{'s' * (len(lines) > 1)} {listed([str(line) for line in lines])}"


@dataclass(frozen=True)
class Table:
    """Cells are text without their margins, columns have lower-case names, and a row's index is its line."""

    path: Path
    cells: pd.DataFrame
    separator: str
    remarks: Remarks = field(default_factory=Remarks)
    has_header: bool = True
    decimal: str | None = None
    """The decimal mark, if the user names it."""
    day_first: bool | None = None
    values: pd.DataFrame | None = None
    """For a table that came from Python, the cells as they were."""
    titles: dict[str, str] = field(default_factory=dict)
    """For such a table, the columns' names as they were."""

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, column: object) -> bool:
        return column in self.cells

    def rows(self, chosen: np.ndarray) -> Self:
        return replace(self, cells=self.cells.iloc[chosen])

    def chunks(self, rows: int | None) -> Iterator[Self]:
        step = rows or len(self)
        return (replace(self, cells=self.cells.iloc[start : start + step]) for start in range(0, len(self), step))

    def text(self, column: str) -> np.ndarray:
        if column not in self:
            names = ", ".join(self.cells.columns[:30]) + ", …" * (self.cells.shape[1] > 30)
            raise ZooError(f"{self.path} needs a column named {column}; it has {names}.")
        return self.cells[column].to_numpy()

    def typed(self, column: str) -> np.ndarray:
        """The cells with the types that they had in Python, and else as text."""
        return self.text(column) if self.values is None else self.values[column].loc[self.cells.index].to_numpy()

    def numbers(self, column: str, gaps: bool = False, remedy: str = "", decimal: str | None = None) -> np.ndarray:
        """With `gaps`, a missing value is NaN. `decimal` is the mark to assume where the file shows none."""
        codes, cells = pd.factorize(self.text(column))
        written = list(map(Written.of, cells))
        mark = self.decimal_mark(column, written, decimal)
        values = np.array(
            [n.value(mark) if n else TRUTH.get(c.lower(), np.nan) for c, n in zip(cells, written, strict=True)]
        )
        misfits = np.array([number is not None for number in written], bool) & np.isnan(values)
        self.require(~misfits[codes], column, f"does not fit the decimal {MARK_NAMES[mark]} of the other numbers")
        allowed = (np.abs(values) < LARGEST) | np.array([gaps and cell.lower() in GAPS for cell in cells], bool)
        self.require(allowed[codes], column, f"is not a finite number{remedy}")
        self._check_units(column, codes, written, values)
        if grouped := [cell for cell, n in zip(cells, written, strict=True) if n and OTHER_MARK[mark] in n.digits]:
            self._note(column, f"'{grouped[0]}' has a thousands separator")
        if bounds := int(np.array([bool(number and number.is_bound) for number in written], bool)[codes].sum()):
            self.warn(
                column, f"{bounds:,} of {len(self):,} values are bounds such as >10, and each is read as its number"
            )
        return values[codes]

    def decimal_mark(self, column: str, written: Sequence[Written | None], assumed: str | None = None) -> str:
        """As the user says, or the column shows, or the other columns show, or is usual with this separator."""
        if found := self.decimal or next(iter(shown_marks(written)), None):
            return found
        usual = "," if self.separator == ";" else "."
        if not (open_cases := [number.digits for number in written if number and number.reads_either_way]):
            return usual
        # 1.250 beside 413: a program that writes three decimals would write 413.000.
        beside_whole = any(number and number.digits.isdigit() and number.digits != "0" for number in written)
        marks, remedy = {digits[-4] for digits in open_cases}, "Give --set data.decimal=point or comma"
        if len(marks) == 1 and (found := self._file_mark or assumed) and not (beside_whole and found in marks):
            return found
        if self.separator == "," and marks == {","}:
            return "."
        is_plausible = self.separator == "," or (self._file_mark or assumed) == usual
        if marks == {usual} and (not beside_whole or (is_plausible and not any(d.endswith("0") for d in open_cases))):
            return usual
        clear = np.array([not ((n := Written.of(cell)) and n.reads_either_way) for cell in self.text(column)])
        self.require(clear, column, f"may have a thousands separator or three decimals. {remedy}")
        return usual

    def days(self, column: str, day_first: bool | None = None) -> np.ndarray:
        """Dates as days since 1970, and NaN for gaps. `day_first` is the order to assume where none is shown."""
        codes, cells = pd.factorize(self.text(column))
        order = next(
            (found for found in (self.day_first, day_comes_first(cells), day_first) if found is not None), None
        )
        if order is None:
            remedy = "Give --set data.dates=day-first or month-first"
            self.require(
                pd.Series(cells).str.lower().isin(GAPS).to_numpy()[codes],
                column,
                f"may give the day or the month first. {remedy}",
            )
        values = days_since_1970(cells, bool(order))
        known = ~np.isnan(values) | np.array([cell.lower() in GAPS for cell in cells], bool)
        self.require(known[codes], column, "is no date, or has day and month in another order than the others")
        self._note(column, "dates are read as days since 1970")
        return values[codes]

    def numbers_below(self, column: str, limit: int) -> np.ndarray:
        values = self.numbers(column)
        self.require((values >= 0) & (values < limit) & (values % 1 == 0), column, f"is not one of 0 to {limit - 1}")
        return values.astype(np.int64)

    def require(self, holds: np.ndarray, column: str, reason: str) -> None:
        if not holds.all():
            line = self.cells.index[holds.argmin()]
            raise ZooError(f"{self.place(line, column)}: '{self.cells[column][line]}' {reason}.")

    def place(self, line: int, column: str) -> str:
        return f"{self.path}, line {line}, column {column}"

    def warn(self, column: str, text: str) -> None:
        self.remarks.warnings.append(f"{self.path}, column {column}: {text}.")

    def _note(self, column: str, text: str) -> None:
        self.remarks.notes.append(f"{self.path}, column {column}: {text}")

    def _check_units(
        self, column: str, codes: np.ndarray, written: Sequence[Written | None], values: np.ndarray
    ) -> None:
        if not (unit := next((number.unit for number in written if number and number.unit), "")):
            return
        # A bare amount is of the column's currency, but 5 beside 5% could be either.
        same = [
            not n or not v or n.unit == unit or (not n.unit and unit != "%")
            for n, v in zip(written, values, strict=True)
        ]
        self.require(np.array(same)[codes], column, f"is not in {unit}, as other values are. Give them one unit")
        self._note(column, "5% is read as 0.05" if unit == "%" else f"amounts are read without the {unit}")

    @cached_property
    def _file_mark(self) -> str | None:
        """The decimal mark that the numeric columns agree on."""
        marks: set[str] = set()
        for name in self.cells:
            written = [Written.of(cell) for cell in self.cells[name].unique()[:1000] if cell.lower() not in GAPS]
            marks |= set(shown_marks(written)) if all(written) else set()
        return marks.pop() if len(marks) == 1 else None


def unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell


def _escaped(cell: Any) -> Any:
    if isinstance(cell, float | np.floating) and np.isnan(cell):
        return ""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) and not PLAIN.fullmatch(cell) else cell


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """Text that would start a formula gets an apostrophe before it, which reading takes off again."""
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(_escaped, row) for row in rows)
    return text.getvalue()


def csv_bytes(table: pd.DataFrame, header: bool = True) -> bytes:
    return csv_text(
        [*[table.columns] * header, *zip(*(table[name].to_numpy() for name in table), strict=True)]
    ).encode()
