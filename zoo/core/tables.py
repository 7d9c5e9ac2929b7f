"""Users' CSV files, as editors and spreadsheets save them."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError

SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Table:
    """Cells are text without their margins, columns have lower-case names, and a row's index is its line."""

    path: Path
    cells: pd.DataFrame
    separator: str

    def fault(self, line: int, column: str, reason: str) -> ZooError:
        return ZooError(f"{self.path}, line {line}, column {column}: '{self.cells[column][line]}' {reason}.")

    def numbers(self, column: str) -> np.ndarray:
        """A comma is a decimal point, unless it separates the columns."""
        if column not in self.cells:
            raise ZooError(f"{self.path} needs a column named {column}; it has {', '.join(self.cells)}.")
        text = self.cells[column] if self.separator == "," else self.cells[column].str.replace(",", ".")
        values = pd.to_numeric(text, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        self.require(np.isfinite(values), column, "is not a finite number")
        return values

    def numbers_below(self, column: str, limit: int) -> np.ndarray:
        values = self.numbers(column)
        self.require((values >= 0) & (values < limit) & (values % 1 == 0), column, f"is not one of 0 to {limit - 1}")
        return values.astype(np.int64)

    def require(self, holds: np.ndarray, column: str, reason: str) -> None:
        if not holds.all():
            raise self.fault(self.cells.index[holds.argmin()], column, reason)


def read_table(path: Path, key: str) -> Table:
    """The header is the first line with a column named `key`. What stands above it, and empty rows, are skipped."""
    try:
        lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
        for number, line in enumerate(lines):
            for separator in SEPARATORS:
                header = [
                    cell.strip().lower()
                    for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                ]
                if key in header and len(header) > 1:
                    return Table(path, _cells(path, lines, number + 1, header, separator), separator)
    except UnicodeDecodeError as error:
        raise ZooError(f"{path} is not UTF-8 text. Save it as CSV in the encoding UTF-8.") from error
    except (OSError, csv.Error) as error:
        raise ZooError(f"Cannot read {path}: {error}.") from error
    raise ZooError(f"{path} has no header with a column named {key} and another, separated by commas.")


def _cells(path: Path, lines: list[str], first: int, header: list[str], separator: str) -> pd.DataFrame:
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        raise ZooError(f"{path}, line {first}: two columns are named {max(named, key=named.count)}.")
    rows, reader = {}, csv.reader(lines[first:], delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            if any(cells[len(header) :]):
                raise ZooError(
                    f"{path}, line {first + reader.line_num}: it has more cells than the header. "
                    "With decimal commas, separate the columns by semicolons."
                )
            rows[first + reader.line_num] = (cells + [""] * len(header))[: len(header)]
    return pd.DataFrame(list(rows.values()), list(rows), header, dtype=str)[named]
