"""Writing a table in the format that its file's ending names. No spreadsheet runs its text as a formula."""

import csv
import gzip
import io
import math
import re
from collections.abc import Iterable, Iterator
from importlib import import_module
from numbers import Real
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from zoo.utils.errors import ZooError, needing_extra
from zoo.utils.files import write_bytes

if TYPE_CHECKING:
    import pandas as pd

PARQUET, FEATHER, EXCEL = (".parquet", ".pq"), (".feather", ".arrow"), (".xlsx", ".xlsm", ".xls", ".ods")
EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_DIGITS = 1_048_575, 16_384, 15
if TYPE_CHECKING:
    import pandas as pd

PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
FORMULA = re.compile(r"'*\s*[=+@-]")


def write_table(path: Path, chunks: Iterable["pd.DataFrame"]) -> None:
    """Write Parquet, Feather, Excel, or for any other ending CSV. What cannot work is refused at once."""
    ending = path.suffix.lower()
    if ending in EXCEL[1:]:
        raise ZooError(f"A workbook is written as .xlsx, and not as {ending}. Choose another --out.")
    if ending not in (*PARQUET, *FEATHER, *EXCEL):
        write_bytes(path, _csv(chunks, path))
        return
    import pandas as pd

    with needing_extra("tables", f"Writing {path}"):
        import_module("xlsxwriter" if ending in EXCEL else "pyarrow")
    table, file = pd.concat(chunks, ignore_index=True), io.BytesIO()
    if ending in EXCEL:
        _write_workbook(table, file)
    else:
        mixed = [name for name in table if pd.api.types.infer_dtype(table[name]).startswith("mixed")]
        table = table.astype(dict.fromkeys(mixed, "string"))
        write = table.to_parquet if ending in PARQUET else table.to_feather
        write(file)
    write_bytes(path, file.getvalue())


def _csv(chunks: Iterable["pd.DataFrame"], path: Path) -> Iterator[bytes]:
    separator = "\t" if ".tsv" in path.name.lower() else ","
    for number, chunk in enumerate(chunks):
        content = csv_bytes(chunk, header=not number, separator=separator)
        yield gzip.compress(content) if path.suffix.lower() == ".gz" else content


def _write_workbook(table: "pd.DataFrame", file: io.BytesIO) -> None:
    """Write a workbook. Text stays text, and so does an id with more digits than a workbook's numbers have."""
    import pandas as pd

    if len(table) > EXCEL_ROWS or table.shape[1] > EXCEL_COLUMNS:
        raise ZooError(f"A sheet holds {EXCEL_ROWS:,} rows and {EXCEL_COLUMNS:,} columns. Write .parquet or .csv.")
    long = [name for name in table.select_dtypes("integer") if table[name].abs().max() >= 10**EXCEL_DIGITS]

    def write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> int:
        return sheet.write_string(row, column, text, *style) if text else 0

    with pd.ExcelWriter(file, engine="xlsxwriter", engine_kwargs={"options": {"in_memory": True}}) as writer:
        writer.book.add_worksheet("predictions").add_write_handler(str, write_text)
        table.astype(dict.fromkeys(long, str)).to_excel(writer, sheet_name="predictions", index=False)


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
