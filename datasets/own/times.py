"""Reading when the rows of a table came to be."""

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.columns import Column
from zoo.datasets.own.table import Table

USUAL_NAME = "time"
# Seconds since 1970, from 1990 to 2100. Such numbers are dates too, and so are milliseconds.
EARLIEST, LATEST = 6.3e8, 4.1e9
SECONDS_PER_DAY = 86_400


def with_time_column(options: OwnOptions, table: Table) -> OwnOptions:
    """Give the role to a column of dates that is named ``time``, unless the settings say what it is."""
    taken = (*options.label, *options.ignore, *options.categorical, *options.numeric, *options.text)
    roles = (options.id, options.source, options.target, options.weight, options.split, options.graph, options.group)
    free = [name for name in table.frame if name not in (*taken, *roles, options.smiles, options.known, *table.copied)]
    if options.time:
        return options
    if USUAL_NAME not in free and options.known != USUAL_NAME:
        for name in filter(table.holds_dates, free):
            table.note(name, f"if these dates say when each row came, --column time={name} tests on the latest rows")
        return options
    if USUAL_NAME in table and table.holds_numbers(USUAL_NAME) and _read(table, USUAL_NAME)[1]:
        return options.model_copy(update={"time": USUAL_NAME})
    if options.task == "links" or options.known:
        raise table.refusal(
            USUAL_NAME, "it holds no dates. If it says when an edge came, give --column time=time, and else ignore=time"
        )
    table.note(USUAL_NAME, "it holds no dates, so it is a feature. If it says when a row came, give --column time=time")
    return options


def read_times(*columns: tuple[Table, str | None]) -> list[np.ndarray | None]:
    """Read columns on one scale: dates as days, and other numbers as they are. A missing value is NaN.

    A column that its table lacks gives None.
    """
    found = {(table, name): _read(table, name) for table, name in columns if name and name in table}
    kinds = {are_dates: key for key, (values, are_dates) in found.items() if not np.isnan(values).all()}
    if len(kinds) > 1:
        dated, other = (f"{table.name}, column {name}" for table, name in (kinds[True], kinds[False]))
        raise ZooError(f"{dated} holds dates, and {other} other numbers. Give both the same kind of time.")
    return [found[table, name][0] if name and name in table else None for table, name in columns]


def _read(table: Table, name: str) -> tuple[np.ndarray, bool]:
    """Return the values, and whether they are days since 1970."""
    if not table.holds_numbers(name):
        raise table.refusal(name, "a time is a date or a number, and these are neither")
    column = Column.numeric(table, name)
    values = column.values(table, ". A time is a date or a number")
    known = values[~np.isnan(values)]
    for per_second in () if column.dates or not len(known) else (1, 1000):
        if EARLIEST <= np.median(known) / per_second <= LATEST:
            return values / (per_second * SECONDS_PER_DAY), True
    return values, bool(column.dates)


def edge_times_of(edges: Table, times: np.ndarray, options: OwnOptions) -> np.ndarray:
    """Check the edges' `times`. Those of a relation without that column have always been there."""
    is_timed = edges.has_column(options.time or "")
    edges.require(~np.isnan(times) | ~is_timed, options.source, f"starts an edge that has no {options.time}")
    return np.where(is_timed, times, -np.inf)


def joined_times(columns: list[tuple[Table, str | None]]) -> pd.Series:
    """Put the columns of several tables one after another, as dates or as numbers. A table without one has no times."""
    found = read_times(*columns)
    pieces = [
        np.full(len(table), np.nan) if own is None else own for (table, _), own in zip(columns, found, strict=True)
    ]
    values = pd.Series(np.concatenate(pieces))
    if not any(_read(table, name)[1] for table, name in columns if name):
        return values
    return pd.to_datetime((values * SECONDS_PER_DAY * 1e6).round(), unit="us")
