"""Writing CSV files in which a spreadsheet runs no text as a formula."""

import csv
import math
import re
from collections.abc import Iterable
from numbers import Real
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
FORMULA = re.compile(r"'*\s*[=+@-]")


def unescaped(cell: str) -> str:
    """Take off the apostrophe that `csv_text` puts before a formula."""
    return cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell


def _escaped(cell: Any) -> Any:
    if isinstance(cell, str):
        return f"'{cell}" if FORMULA.match(cell) and not PLAIN_NUMBER.fullmatch(cell) else cell
    return "" if isinstance(cell, Real) and math.isnan(cell) else cell


def csv_text(rows: Iterable[Iterable[Any]], separator: str = ",") -> str:
    """Join rows as CSV. Text that would start a formula gets an apostrophe before it, and NaN an empty cell."""
    lines: list[str] = []
    # The writer quotes the characters of its line ending, so that must have both kinds of line break.
    writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=separator, lineterminator="\r\n")
    writer.writerows(map(_escaped, row) for row in rows)
    return "".join(f"{line[:-2]}\n" for line in lines)


def csv_bytes(table: "pd.DataFrame", header: bool = True, separator: str = ",") -> bytes:
    rows = zip(*(table[name].to_numpy() for name in table), strict=True)
    return csv_text([table.columns, *rows] if header else rows, separator).encode()
