"""Users' CSV files, as editors and spreadsheets save them, and ours, so that a spreadsheet runs nothing in them."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.system.console import note
from zoo.system.memory import require_memory

SEPARATORS = ",;\t|"
GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
LARGEST = float(np.finfo(np.float32).max)
FORMULA = re.compile(r"'*\s*[=+@-]")
# Each cell becomes a Python string.
MEMORY_PER_BYTE = 25


@dataclass(frozen=True)
class Table:
    """Cells are text without their margins, columns have lower-case names, and a row's index is its line."""

    path: Path
    cells: pd.DataFrame
    separator: str

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, column: object) -> bool:
        return column in self.cells

    def text(self, column: str) -> np.ndarray:
        if column not in self:
            names = ", ".join(self.cells.columns[:30]) + ", …" * (self.cells.shape[1] > 30)
            raise ZooError(f"{self.path} needs a column named {column}; it has {names}.")
        return self.cells[column].to_numpy()

    def numbers(self, column: str, gaps: bool = False, remedy: str = "") -> np.ndarray:
        """A comma is a decimal point, unless it separates the columns. With `gaps`, a missing value is NaN."""
        codes, cells = pd.factorize(self.text(column))
        plain = [cell.replace("−", "-") for cell in cells]
        if self.separator != ",":
            doubtful = np.array(self._doubtful(plain), bool)
            self.require(~doubtful[codes], column, "may have a thousands separator. Save the numbers without them")
            plain = [cell.replace(",", ".") for cell in plain]
        values = np.array([float(cell) if NUMBER.fullmatch(cell) else np.nan for cell in plain])
        allowed = (np.abs(values) < LARGEST) | np.array([gaps and cell.lower() in GAPS for cell in plain], bool)
        self.require(allowed[codes], column, f"is not a finite number{remedy}")
        return values[codes]

    def _doubtful(self, cells: list[str]) -> list[bool]:
        """Which cells could be read in two ways. Semicolons usually go with decimal commas, and tabs with points."""
        usual, other = ",." if self.separator == ";" else ".,"
        marked = [cell for cell in cells if other in cell]
        beside_whole = any(cell.lstrip("+-").isdigit() for cell in cells) and all(map(THOUSANDS.fullmatch, marked))
        in_doubt = beside_whole or any(usual in cell for cell in cells)
        return [in_doubt and other in cell for cell in cells]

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


def read_table(path: Path, key: str, remedy: str = "") -> Table:
    """The header is the first line with a column named `key`. What stands above it, and empty rows, are skipped."""
    try:
        advice = "Pass data of this size to zoo.train as a DGL graph."
        require_memory(MEMORY_PER_BYTE * path.stat().st_size, f"Reading {path}", advice)
        lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
        for number, line in enumerate(lines):
            for separator in SEPARATORS if key in line.lower() else "":
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                if key in (header := [cell.strip().lower() for cell in cells]):
                    return Table(path, _cells(path, lines, number + 1, header, separator), separator)
    except UnicodeDecodeError as error:
        raise ZooError(f"{path} is not UTF-8 text. Save it as CSV in the encoding UTF-8.") from error
    except (OSError, csv.Error) as error:
        raise ZooError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    raise ZooError(f"{path} has no header with a column named {key}, in a CSV file in the encoding UTF-8.{remedy}")


def _cells(path: Path, lines: list[str], first: int, header: list[str], separator: str) -> pd.DataFrame:
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        raise ZooError(f"{path}, line {first}: two columns are named {max(named, key=named.count)}.")
    rows: dict[int, list[str]] = {}
    reader, line = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True), first + 1
    for row in reader:
        if any(cells := [_unescaped(cell.strip()) for cell in row]):
            if any(cells[len(header) :]):
                raise ZooError(
                    f"{path}, line {line}: it has more cells than the header. "
                    "With decimal commas, separate the columns by semicolons."
                )
            if row[-1].endswith("\n") and reader.line_num == len(lines) - first:
                raise ZooError(f"{path}, line {line}: a quotation mark opens and never closes.")
            rows[line] = (cells + [""] * len(header))[: len(header)]
        line = first + reader.line_num + 1
    if not rows:
        raise ZooError(f"{path} has no rows below its header.")
    if any(any(row[place] for row in rows.values()) for place, name in enumerate(header) if not name):
        note(f"{path}: a column without a name is left out.")
    return pd.DataFrame(list(rows.values()), list(rows), header, dtype=object)[named]


def _unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell


def _escaped(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) and not NUMBER.fullmatch(cell) else cell


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """Text that would start a formula gets an apostrophe before it, which `read_table` takes off again."""
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(_escaped, row) for row in rows)
    return text.getvalue()


def csv_bytes(table: pd.DataFrame) -> bytes:
    return csv_text([table.columns, *zip(*(table[name].to_numpy() for name in table), strict=True)]).encode()
