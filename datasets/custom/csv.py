"""Reading a delimited file, as editors, spreadsheets and data archives save it, into a table of text."""

import csv
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from zoo.datasets.custom.table import Table, lines_named
from zoo.datasets.diagnostics import Diagnostics
from zoo.utils.console import listed
from zoo.utils.errors import ZooError
from zoo.utils.memory import free_memory, gigabytes
from zoo.utils.tables import unescaped

SEPARATORS = ",;\t|"

ENDINGS = "A file of another format needs its ending, such as .gz, .parquet, .xlsx, .mtx or .sdf."
# Each cell becomes a Python string.
MEMORY_PER_BYTE = 25
MEMORY_PER_BYTE_IN_CHUNKS = 8
COMMENT = re.compile(r"\s*[#%]")
# Below the header an id may start with #, so a comment is a lone # or a line of another width.
LONE_HASH = re.compile(r"\s*#+(\s|$)")

Headerless = Callable[[list[str]], Sequence[str] | None]
"""Names the columns of a file without a header from its first row, or gives None if that is no row of data."""


class _Layout(NamedTuple):
    header: Sequence[str]
    separator: str
    start: int
    """The index of the first line that may hold data."""
    has_header: bool = True


def read_csv(
    path: Path,
    keys: Sequence[str],
    diagnostics: Diagnostics,
    hint: str = "",
    headerless: Headerless | None = None,
    chunk_rows: int | None = None,
) -> Iterator[Table]:
    """Read a file as one table, or in tables of `chunk_rows` rows.

    The header is the first line with a column named as one of the `keys`; `hint` says what to do if there is none.
    What stands above the header is skipped, and so are empty rows.
    """
    lines = _lines(path, diagnostics, MEMORY_PER_BYTE if chunk_rows is None else MEMORY_PER_BYTE_IN_CHUNKS)
    try:
        layout = _header(lines, keys)
        if layout is None and headerless is not None:
            layout = _first_row(lines, headerless)
        if layout is None:
            raise ZooError(f"{path} has no header with a column named {keys[0]}. {hint} {ENDINGS}".replace("  ", " "))
        if not layout.has_header:
            diagnostics.note(f"{path} has no header, so its columns are read as {', '.join(layout.header)}")
        for cells in _chunks(path, lines, layout, diagnostics, chunk_rows):
            yield Table(str(path), cells, diagnostics, separator=layout.separator, has_header=layout.has_header)
    except csv.Error as error:
        raise ZooError(f"Cannot read {path}: {error}. Look for a quotation mark that never closes.") from error


def _lines(path: Path, diagnostics: Diagnostics, memory_per_byte: int) -> list[str]:
    import fsspec
    from bs4.dammit import UnicodeDammit

    most = free_memory() // memory_per_byte
    is_zip = path.suffix.lower() == ".zip"
    try:
        with _only_table(path) if is_zip else fsspec.filesystem("file").open(str(path), compression="infer") as file:
            content = file.read(most + 1)
    except (OSError, EOFError, IndexError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        raise ZooError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    if len(content) > most:
        raise ZooError(
            f"{path} holds more than the {gigabytes(most)} of text that the free memory can read. "
            "Pass data of this size to zoo.train as a DGL graph."
        )
    if not content:
        raise ZooError(f"{path} is empty.")
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if "\0" in text:
        raise ZooError(f"{path} is not a text file. {ENDINGS}")
    if text.startswith("%%MatrixMarket"):  # its line of sizes would be read as an edge
        raise ZooError(f"{path} is a Matrix Market file. {ENDINGS}")
    if decoded.original_encoding not in ("utf-8", None):
        diagnostics.note(f"{path} is read as {decoded.original_encoding}")
    return io.StringIO(text, newline=None).readlines()


@contextmanager
def _only_table(path: Path) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"(^|/)(__MACOSX|\.)|/$", name)]
        tables = [name for name in names if name.lower().endswith((".csv", ".tsv"))] or names
        if len(tables) != 1:
            raise ZooError(f"{path} holds {listed(tables) or 'no file'}, and not one table. Unpack the one you mean.")
        with archive.open(tables[0]) as file:
            yield file


def _reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":  # any run of spaces and tabs
        lines = (" ".join(line.split()) + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _split(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(_reader([line], separator), [])]


def _data_lines(lines: Sequence[str], start: int = 0) -> Iterator[int]:
    return (index for index in range(start, len(lines)) if lines[index].strip() and not COMMENT.match(lines[index]))


def _header(lines: Sequence[str], keys: Sequence[str]) -> _Layout | None:
    """Find the header. Words of a title or of a comment count as one only if the next row has as many cells."""
    for separators in (SEPARATORS, " "):
        for index in (index for index, line in enumerate(lines) if any(map(line.lower().__contains__, keys))):
            uncommented = re.sub(r"^\s*#\s*(?=\w)", "", lines[index])
            for separator in separators:
                header = [cell.lower() for cell in _split(uncommented, separator)]
                if set(keys).isdisjoint(header):
                    continue
                following = next(_data_lines(lines, index + 1), index)
                sure = separator != " " and uncommented == lines[index]
                if sure or len(_split(lines[following], separator)) == len(header):
                    return _Layout(header, separator, index + 1)
    return None


def _first_row(lines: Sequence[str], headerless: Headerless) -> _Layout | None:
    """Find the layout of a file without a header, from its first row."""
    start = next(_data_lines(lines), None)
    if start is None:
        return None
    separator = next((separator for separator in SEPARATORS if separator in lines[start]), " ")
    names = headerless(_split(lines[start], separator))
    return _Layout(names, separator, start, has_header=False) if names else None


def _rows(
    path: Path, lines: Sequence[str], layout: _Layout, diagnostics: Diagnostics
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not empty, with the number of its first line and a cell for each column."""
    header, separator, start, _ = layout
    width = len(header)
    needed = max(place for place, name in enumerate(header, 1) if name)
    comments: list[int] = []
    position = start  # the lines read so far
    line = start + 1  # the first line of the row being read

    def without_comments() -> Iterator[str]:
        """Drop comments before the parser sees their quotation marks, but not from inside a quoted cell."""
        nonlocal position, line
        while position < len(lines):
            text = lines[position]
            position += 1
            is_comment = text.lstrip()[:1] == "#" and (LONE_HASH.match(text) or len(_split(text, separator)) < needed)
            if is_comment and position == line:
                comments.append(position)
                line += 1
            else:
                yield text if text.endswith("\n") else text + "\n"

    for row in _reader(without_comments(), separator):
        if position > line or (row and row[-1].endswith("\n")):
            _check_quotes(f"{path}, line {line}", row, separator, width, at_end=position == len(lines))
        cells = list(map(str.strip, row))
        if "'" in "".join(cells):
            cells = list(map(unescaped, cells))
        if any(cells[width:]):
            hint = " With decimal commas, separate the columns by semicolons." if separator == "," else ""
            raise ZooError(f"{path}, line {line}: it has more cells than the header.{hint}")
        if cells and cells[0].lower().lstrip("\ufeff") == header[0] and _is_header(cells, layout):
            diagnostics.note(f"{path}: its header is repeated below, and is skipped there")
        elif any(cells):
            if len(cells) < needed:
                raise ZooError(
                    f"{path}, line {line}: it has {len(cells)} of the header's {needed} cells, so it is unclear "
                    "which are missing. Give every row all its separators, with nothing between them for an empty cell."
                )
            yield line, (cells + [""] * width)[:width]
        line = position + 1
    if comments:
        diagnostics.note(f"{path}: skipped the comments in {lines_named(comments)}")


def _is_header(cells: list[str], layout: _Layout) -> bool:
    """Tell whether a row repeats the header, as it does in files that were joined end to end."""
    return layout.has_header and [cell.lower() for cell in cells[1:]] == list(layout.header[1:])


def _chunks(
    path: Path, lines: Sequence[str], layout: _Layout, diagnostics: Diagnostics, chunk_rows: int | None
) -> Iterator[pd.DataFrame]:
    named = [name for name in layout.header if name]
    if len(set(named)) < len(named):
        raise ZooError(f"{path}, line {layout.start}: two columns are named {max(named, key=named.count)}.")
    unnamed = [place for place, name in enumerate(layout.header) if not name]
    rows = _rows(path, lines, layout, diagnostics)
    chunk = dict(islice(rows, chunk_rows))
    if not chunk:
        yield pd.DataFrame(columns=named, dtype=object)
    while chunk:
        if any(row[place] for place in unnamed for row in chunk.values()):
            diagnostics.note(f"{path}: a column without a name is left out")
        yield pd.DataFrame(np.array(list(chunk.values()), object), list(chunk), layout.header, dtype=object)[named]
        chunk = dict(islice(rows, chunk_rows))


def _check_quotes(place: str, row: list[str], separator: str, width: int, at_end: bool) -> None:
    """Refuse a quoted cell that spans lines which look like rows."""
    for cell in row:
        if at_end and cell is row[-1] and cell.endswith("\n"):
            raise ZooError(f"{place}: a quotation mark opens and never closes.")
        counts = [piece.count(separator) for piece in cell.split("\n")]
        if len(counts) > 1 and (width - 1 in counts[1:-1] or (len(counts) == 2 and sum(counts) == width - 1)):
            raise ZooError(
                f"{place}: a quotation mark opens, and takes the next {len(counts) - 1:,} lines into one cell. "
                "Remove it, or put quotation marks around the cell and double the one inside."
            )
