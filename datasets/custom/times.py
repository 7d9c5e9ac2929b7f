"""Finding the columns that say when a row came to be, and reading them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from zoo.datasets.custom import cells
from zoo.datasets.custom.columns import Column
from zoo.datasets.custom.options import CustomOptions, column_flag
from zoo.datasets.custom.table import Table
from zoo.utils.errors import ZooError
from zoo.utils.options import Options

USUAL_NAME = "time"
# Seconds since 1970, from 1990 to 2100. Such numbers are dates too, and so are their multiples in smaller units.
EARLIEST, LATEST = 6.3e8, 4.1e9
PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
DIGITS = "yyyymmdd"
SECONDS_PER_DAY = 86_400
# A column without a role looks like times if this share of its numbers does.
TIME_SHARE = 0.9
ID_ENDING = re.compile(r"(^|[\s_.-])(id|key|no|nr|number)$")

TimeColumn = tuple[Table, str | None]


class Clock(Options):
    """How the times of a model's data are read. The defaults are those of the models that were stored without one."""

    units: tuple[str, ...] = ("s", "ms")
    """The ways in which a number may stand for a date."""
    day_first: bool | None = None
    """The order in dates such as 01/02/2024, for new data that does not show it."""

    @classmethod
    def for_training(cls) -> "Clock":
        return cls(units=(*PER_SECOND, DIGITS))

    def remembering(self, columns: Iterable[TimeColumn]) -> "Clock":
        """Add the order of day and month that these columns of the training data have, if they agree on one."""
        orders = {
            table.day_comes_first(name)
            for table, name in columns
            if name and name in table and not table.is_plain(name)
            if any(map(cells.has_open_order, table.distinct(name)[1]))
        }
        return self.model_copy(update={"day_first": orders.pop()}) if len(orders) == 1 else self

    def times(self, *columns: TimeColumn) -> list[np.ndarray | None]:
        """Read columns on one scale: dates as days, and other numbers as they are. A missing value is NaN.

        A column that its table lacks gives None.
        """
        found = {(table, name): self._read(table, name) for table, name in columns if name and name in table}
        kinds = {are_dates: key for key, (values, are_dates) in found.items() if not np.isnan(values).all()}
        if len(kinds) > 1:
            dated, other = (f"{table.name}, column {name}" for table, name in (kinds[True], kinds[False]))
            raise ZooError(f"{dated} holds dates, and {other} other numbers. Give both the same kind of time.")
        return [found[table, name][0] if name and name in table else None for table, name in columns]

    def joined(self, columns: list[TimeColumn]) -> pd.Series:
        """Put the columns of several tables one after another, as dates or as numbers. A table may have none."""
        pieces = [
            np.full(len(table), np.nan) if own is None else own
            for (table, _), own in zip(columns, self.times(*columns), strict=True)
        ]
        values = pd.Series(np.concatenate(pieces))
        if not any(self._read(table, name)[1] for table, name in columns if name):
            return values
        return pd.to_datetime((values * SECONDS_PER_DAY * 1e6).round(), unit="us")

    def holds_times(self, table: Table, name: str) -> bool:
        """Tell whether a column holds dates, or numbers that stand for dates."""
        if table.holds_dates(name):
            return True
        if not table.is_plain(name) or table.column(name).dtype.kind == "m":
            return False
        values = pd.to_numeric(table.column(name).iloc[:: 1 + len(table) // 200], errors="coerce").dropna()
        values = values[values != 0].to_numpy(float)
        if not len(values) or values.max() < 1e7:
            return False
        return bool((~np.isnan(self._as_days(values))).mean() >= TIME_SHARE)

    def _read(self, table: Table, name: str) -> tuple[np.ndarray, bool]:
        """Return the values, and whether they are days since 1970."""
        if not len(table):
            return np.zeros(0), False
        if not table.holds_numbers(name):
            raise table.refusal(name, "a time is a date or a number, and these are neither")
        if table.holds_dates(name):
            return table.days(name, self.day_first), True
        values = Column.numeric(table, name).values(table, ". A time is a date or a number")
        known = np.sort(values[~np.isnan(values)])
        middle = known[len(known) // 2 :][:1]
        if np.isnan(self._as_days(middle)).all():
            return values, False
        days = self._as_days(values)
        if middle[0] < EARLIEST:
            table.require(np.isnan(values) | ~np.isnan(days), name, "is no date such as 20240301, as the others are")
            return days, True
        # Each value has its own unit. One from outside the usual years has that of the others.
        per_day = 1000 ** np.floor(np.log10(middle[0] / EARLIEST) / 3) * SECONDS_PER_DAY
        return np.where(np.isnan(days), values / per_day, days), True

    def _as_days(self, values: np.ndarray) -> np.ndarray:
        """Return the days since 1970 that each number stands for, or NaN."""
        days = np.full(len(values), np.nan)
        for per_second in (PER_SECOND[unit] for unit in self.units if unit in PER_SECOND):
            fits = (values >= EARLIEST * per_second) & (values <= LATEST * per_second)
            days[fits] = values[fits] / (per_second * SECONDS_PER_DAY)
        fits = (values > 19_000_000) & (values < 21_010_000) & (values % 1 == 0)
        if DIGITS in self.units and fits.any():
            dates = pd.to_datetime(values[fits].astype(np.int64).astype(str), format="%Y%m%d", errors="coerce")
            days[fits] = (dates - pd.Timestamp(0)) / pd.Timedelta(days=1)
        return days


def has_usual_time(table: Table, options: CustomOptions, is_stated: bool = False) -> bool:
    """Tell whether a column named ``time`` has that role: if it holds dates, or a graph object `is_stated` to."""
    taken = (*options.label, *options.ignore, *options.categorical, *options.numeric, *options.text)
    roles = (options.id, options.source, options.target, options.weight, options.split, options.graph, options.group)
    if USUAL_NAME not in table or USUAL_NAME in (*taken, *roles, *table.copied):
        return False
    return is_stated or Clock.for_training().holds_times(table, USUAL_NAME)


def ask_about_times(table: Table, columns: Iterable[str], options: CustomOptions, prefix: str | None = "") -> None:
    """Ask for the role of each of the `columns` that looks like a time, as a guess would decide what a row may see.

    `prefix` stands before a column's name in the flags. None means that no column of this table can be the time.
    """
    clock = Clock.for_training()
    named = {*options.label, *options.ignore, *options.categorical, *options.numeric, *options.text}
    for name in (name for name in columns if name not in named and not ID_ENDING.search(name)):
        if not (clock.holds_times(table, name) or (name == USUAL_NAME and table.holds_numbers(name))):
            continue
        full_name = (prefix or "") + name
        time, numeric, ignore = (column_flag(role, full_name) for role in ("time", "numeric", "ignore"))
        answers = [f"{numeric} if it is a feature that is known when you predict", ignore]
        if prefix is not None and not options.time:
            answers.insert(0, f"{time} if it says when each row came to be")
        table.ask(name, f"it looks like a time, and has no role. Give {', '.join(answers[:-1])}, or {answers[-1]}")


def edge_times_of(edges: Table, times: np.ndarray, options: CustomOptions) -> np.ndarray:
    """Check the edges' `times`. Those of a relation without that column have always been there."""
    is_timed = edges.has_column(options.time or "")
    edges.require(~np.isnan(times) | ~is_timed, options.source, f"starts an edge that has no {options.time}")
    return np.where(is_timed, times, -np.inf)


class Reading(Options):
    """It travels in the checkpoint's encoder."""

    clock: Clock = Clock()
    emptied: tuple[str, ...] = ()
    """The relations whose edges are left out."""
