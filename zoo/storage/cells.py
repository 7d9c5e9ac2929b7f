"""What the text of a cell means: a gap, a truth value, a number as people write it, or a date."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

SURE_GAPS = ("", "n/a", "#n/a", "nan", "null")
GAPS = (*SURE_GAPS, "na", "none", "?", "-")
"""Among numbers. Among text the last four may be names."""
TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}

PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_MONEY = r"(?:US|[ACR])?\$|[€£¥₹]|USD|EUR|GBP|CHF"
_WRITTEN = re.compile(
    rf"(?P<bound>[<>]=?|[≤≥])?\s*(?P<open>\()?(?P<sign>[-+])?\s*(?P<before>{_MONEY})?\s*(?P<inner>-)?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,]|['’\s](?=[0-9]{3}(?![0-9])))*)(?P<exponent>[eE][-+]?[0-9]+)?"
    rf"\s*(?P<after>%|{_MONEY})?(?(open)\))"
)
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(\{mark}\d{{2,3}})*\{mark}\d{{3}}") for mark in ".,"}
OTHER_MARK = {".": ",", ",": "."}

_TIME = r"([T ,]+\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?( ?(Z|UTC|[-+]\d\d:?\d\d))?)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLEAR_DATE = re.compile(
    rf"(\d{{4}}([-/.])\d\d?\2\d\d?|\d\d?\.?[- ]{_MONTH}[- ,]+(\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}}){_TIME}",
    re.IGNORECASE,
)
_NUMBERED_DATE = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|(?<=/)\d\d|(?<=\d\d\.\d\d\.)\d\d){_TIME}", re.IGNORECASE)


class Written(NamedTuple):
    """A number taken apart. `digits` still has its points and commas."""

    digits: str
    exponent: str = ""
    negative: bool = False
    unit: str = ""
    is_bound: bool = False

    @classmethod
    def of(cls, cell: str) -> "Written | None":
        if not (found := _WRITTEN.fullmatch(cell.replace("−", "-"))):
            return None
        negative = bool(found["open"] or found["inner"] or found["sign"] == "-")
        digits, unit = re.sub(r"['’\s]", "", found["digits"]), found["before"] or found["after"] or ""
        return cls(digits, found["exponent"] or "", negative, unit, bool(found["bound"]))

    @property
    def reads_either_way(self) -> bool:
        """As 1,250 and 1.250 do."""
        return not self.exponent and bool(_EITHER_WAY.fullmatch(self.digits))

    @property
    def decimal_mark(self) -> str | None:
        """The mark that this number alone shows to be the decimal one."""
        marks = re.findall(r"[.,]", self.digits)
        if not marks or self.reads_either_way:
            return None
        return OTHER_MARK[marks[0]] if len(marks) > 1 and len(set(marks)) == 1 else marks[-1]

    def value(self, decimal: str) -> float:
        """NaN if the marks do not fit this `decimal` mark."""
        whole, _, fraction = self.digits.partition(decimal)
        other = OTHER_MARK[decimal]
        if not (fraction or "0").isdigit() or (other in whole and not _GROUPED[other].fullmatch(whole)):
            return np.nan
        size = float(f"{whole.replace(other, '') or 0}.{fraction}{self.exponent}")
        return (-size if self.negative else size) / (100 if self.unit == "%" else 1)


def shown_marks(numbers: Iterable[Written | None]) -> list[str]:
    """The decimal marks that these numbers show, the commonest first."""
    return list(pd.Series([number and number.decimal_mark for number in numbers], dtype=object).value_counts().index)


def is_date(cell: str) -> bool:
    return bool(_CLEAR_DATE.fullmatch(cell) or _NUMBERED_DATE.fullmatch(cell))


def day_comes_first(cells: Iterable[str]) -> bool | None:
    """As a day above 12 shows; dots mean that it does. None if such dates as 01/02/2024 leave it open."""
    numbered = [found for cell in cells if (found := _NUMBERED_DATE.fullmatch(cell))]
    for found in numbered:
        if found[2] == "." or max(int(found[1]), int(found[3])) > 12:
            return found[2] == "." or int(found[1]) > 12
    return None if numbered else True


def days_since_1970(cells: Sequence[str], day_first: bool) -> np.ndarray:
    """NaN where a cell is no date."""

    def spelt_clearly(cell: str) -> str:
        if not (found := _NUMBERED_DATE.fullmatch(cell)):
            return cell if _CLEAR_DATE.fullmatch(cell) else ""
        day, month = (int(found[group]) for group in ((1, 3) if day_first else (3, 1)))
        year = int(found[4]) + (0 if len(found[4]) == 4 else 2000 if int(found[4]) < 69 else 1900)
        return f"{year}-{month:02}-{day:02} {(found[5] or '').lstrip('T ,')}".strip() if month <= 12 else ""

    times = pd.to_datetime(
        pd.Series(map(spelt_clearly, cells), dtype=object), format="mixed", errors="coerce", utc=True
    )
    return ((times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
