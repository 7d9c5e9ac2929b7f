"""What the text of a cell means: a missing value, a truth value, a number as people write it, or a date."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

SURELY_MISSING = ("", "n/a", "#n/a", "nan", "null", "\\n")
MISSING = (*SURELY_MISSING, "na", "none", "?", "-")
"""The spellings of a missing number. Among text the last four may be names."""
TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}

_MONEY = r"(?:US|[ACR])?\$|[€£¥₹]|USD|EUR|GBP|CHF"
_WRITTEN = re.compile(
    rf"(?P<bound>[<>]=?|[≤≥])?\s*(?P<open>\()?(?P<sign>[-+])?\s*(?P<before>{_MONEY})?\s*(?P<inner>-)?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,]|['’\s](?=[0-9]{3}(?![0-9])))*)(?P<exponent>[eE][-+]?[0-9]+)?"
    rf"\s*(?P<after>%|{_MONEY})?(?(open)\))"
)
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(\{mark}\d{{2,3}})*\{mark}\d{{3}}") for mark in ".,"}
OTHER_MARK = {".": ",", ",": "."}

_TIME = r"([T ,]+\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?( ?(Z|UTC|[-+]\d\d(?::?\d\d)?))?)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLEAR_DATE = re.compile(
    rf"(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?\.?[- ]{_MONTH}[- ,]+(\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}}){_TIME}",
    re.IGNORECASE,
)
_NUMBERED_DATE = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|(?<=/)\d\d|(?<=\d\d\.\d\d\.)\d\d){_TIME}", re.IGNORECASE)


_SHOWS_POINT = re.compile(r"(?<![0-9])0?\.|\.[0-9]{0,2}(?![0-9])|\.[0-9]{4}")


def plain_numbers(cells: np.ndarray) -> np.ndarray | None:
    """Read cells as Python does, with NaN for an empty one. Return None if any needs the care of `Written`."""
    listed = cells.tolist()
    text = "\n".join(listed)
    if text.encode(errors="replace").translate(None, b"-+0123456789.eE\n") or (
        "." in text and not _SHOWS_POINT.search(text)
    ):
        return None
    try:
        return np.fromiter(map(float, [cell or "nan" for cell in listed] if "" in listed else listed), float)
    except ValueError:
        return None


class Written(NamedTuple):
    """A number taken apart. `digits` still has its points and commas."""

    digits: str
    exponent: str = ""
    negative: bool = False
    unit: str = ""
    is_bound: bool = False

    @classmethod
    def of(cls, cell: str) -> "Written | None":
        """Take a cell apart, or return None if it is no number."""
        found = _WRITTEN.fullmatch(cell.replace("−", "-"))
        if not found:
            return None
        negative = bool(found["open"] or found["inner"] or found["sign"] == "-")
        digits = re.sub(r"['’\s]", "", found["digits"])
        unit = found["before"] or found["after"] or ""
        return cls(digits, found["exponent"] or "", negative, unit, bool(found["bound"]))

    @property
    def reads_either_way(self) -> bool:
        """Whether its one mark may be the decimal one or a thousands separator, as in 1,250 and 1.250."""
        return not self.exponent and bool(_EITHER_WAY.fullmatch(self.digits))

    @property
    def decimal_mark(self) -> str | None:
        """The mark that this number alone shows to be the decimal one."""
        marks = re.findall(r"[.,]", self.digits)
        if not marks or self.reads_either_way:
            return None
        return OTHER_MARK[marks[0]] if len(marks) > 1 and len(set(marks)) == 1 else marks[-1]

    def value(self, decimal: str) -> float:
        """Return the number, or NaN if its marks do not fit this `decimal` mark."""
        whole, _, fraction = self.digits.partition(decimal)
        other = OTHER_MARK[decimal]
        if not (fraction or "0").isdigit() or (other in whole and not _GROUPED[other].fullmatch(whole)):
            return np.nan
        size = float(f"{whole.replace(other, '') or 0}.{fraction}{self.exponent}")
        return (-size if self.negative else size) / (100 if self.unit == "%" else 1)


def decimal_marks(numbers: Iterable[Written | None]) -> list[str]:
    """List the decimal marks that these numbers show, the commonest first."""
    return list(pd.Series([number and number.decimal_mark for number in numbers], dtype=object).value_counts().index)


def is_date(cell: str) -> bool:
    return bool(_CLEAR_DATE.fullmatch(cell) or _NUMBERED_DATE.fullmatch(cell))


def has_open_order(cell: str) -> bool:
    """Tell whether a cell is a date such as 01/02/2024, in which either the day or the month may come first."""
    return bool(_NUMBERED_DATE.fullmatch(cell))


def day_comes_first(cells: Iterable[str]) -> bool | None:
    """Tell the order of day and month from a day above 12, or from dots. None means that the dates leave it open."""
    numbered = list(filter(None, map(_NUMBERED_DATE.fullmatch, cells)))
    for found in numbered:
        if found[2] == "." or max(int(found[1]), int(found[3])) > 12:
            return found[2] == "." or int(found[1]) > 12
    return None if numbered else True


def _in_clear_order(cell: str, day_first: bool) -> str:
    """Rewrite a date such as 01/02/24 with its year first. Text that is no date becomes empty."""
    found = _NUMBERED_DATE.fullmatch(cell)
    if not found:
        return cell if _CLEAR_DATE.fullmatch(cell) else ""
    day, month, year = int(found[1]), int(found[3]), int(found[4])
    if not day_first:
        day, month = month, day
    if month > 12:
        return ""
    if len(found[4]) == 2:
        year += 2000 if year < 69 else 1900
    time = (found[5] or "").lstrip("T ,")
    return f"{year}-{month:02}-{day:02} {time}".strip()


def parse_dates(cells: Iterable[str], day_first: bool) -> pd.Series:
    """Read cells as times in UTC, with NaT where one is no date."""
    texts = pd.Series([_in_clear_order(cell, day_first) for cell in cells], dtype=object)
    return pd.to_datetime(texts, format="mixed", errors="coerce", utc=True)


def is_number(cell: str) -> bool:
    return Written.of(cell) is not None or cell.lower().lstrip("+-") == "inf"


def truth_of(cell: str) -> float | None:
    """Return 1 for a spelling of true, 0 for one of false, and else None."""
    return TRUTH.get(cell.lower(), {"1": 1.0, "0": 0.0}.get(cell))
