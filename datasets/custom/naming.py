"""Finding, among several tables, the columns that the settings mean."""

import re
from collections.abc import Iterable, Mapping

from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.table import Table
from zoo.utils.console import listed
from zoo.utils.errors import ZooError

LISTS = ("label", "categorical", "numeric", "text", "ignore")
ONE_EACH = ("id", "source", "target", "weight", "split", "graph", "group", "time", "known")


def names_for(owner: str, names: Iterable[str], item_index: Iterable[str]) -> list[str]:
    """List the `names` that hold for the table `owner`: first its own, as ``owner.name``, and then the bare ones."""
    names, prefixes = list(names), tuple(f"{other}." for other in item_index)
    own = [name.removeprefix(f"{owner}.") for name in names if name.startswith(f"{owner}.")]
    return [*own, *(name for name in names if not name.startswith(prefixes))]


def options_for(owner: str, options: CustomOptions, item_index: Iterable[str]) -> CustomOptions:
    """Return the settings as one table sees them. A role may list a column for each table, with commas between."""
    item_index = list(item_index)
    changes: dict[str, object] = {key: tuple(names_for(owner, getattr(options, key), item_index)) for key in LISTS}
    for role in ONE_EACH:
        names = names_for(owner, filter(None, (getattr(options, role) or "").split(",")), item_index)
        changes[role] = next(iter(names), CustomOptions.model_fields[role].default)
    return options.model_copy(update=changes)


def id_names(kind: str) -> list[str]:
    """List the usual names of a table's ids: for customers, ``customer_id``, ``customerid`` and the like."""
    stems = dict.fromkeys([kind, kind.removesuffix("s"), kind.removesuffix("es"), re.sub("ies$", "y", kind)])
    return [f"{stem}{joint}id" for stem in stems for joint in ("_", "", " ")]


def in_full(names: Iterable[str], tables: Mapping[str, Table], must_exist: bool) -> tuple[str, ...]:
    """Write names as ``table.column``. A bare one stands for that column of each table which has it."""
    found: list[str] = []
    for name in names:
        columns = [
            f"{owner}.{column}"
            for owner, table in tables.items()
            for column in names_for(owner, [name], tables)
            if column in table
            or f"{column}[0]" in table
            or column.startswith("matrix[")
            or (column != name and not must_exist)
        ]
        if must_exist and not columns:
            everything = [f"{owner}.{column}" for owner, table in tables.items() for column in table.columns]
            raise ZooError(f"No table has the column {name}. They have {listed(everything, 40)}.")
        found += columns
    return tuple(dict.fromkeys(found))


def name_in_flags(relation: str, is_key: bool) -> str:
    """Return the name by which the settings mean a relation. For a key, that is its column, as ``orders.customer``."""
    return ".".join(relation.split(":")[:2]) if is_key else relation
