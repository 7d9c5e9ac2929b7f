"""The names of a user's files. This imports no PyTorch."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from zoo.utils.errors import ZooError

NAME = re.compile(r"[^.,:=]+")


@dataclass(frozen=True)
class Files:
    """Your own data in files. Give `nodes` and `edges`, or `smiles` alone, or `folder` alone.

    A table is a CSV, Parquet, Feather or Excel file, or a table of pandas, Polars or Arrow.

    Args:
        nodes: A table with a row for each node, or a dictionary with a table for each type of node. Links and labels
            of edges can do without.
        edges: A table with a row for each edge, or a Matrix Market file. With several types, it is a dictionary with
            a table for each relation, under ``("movie", "actor")`` or ``("movie", "stars", "actor")``.
        smiles: A table with a row for each molecule, or an SDF file.
        folder: A folder in the format of TUDataset.
        features: More features of the nodes, with a row for each row of `nodes`: an array, a sparse matrix, or a
            ``.npy`` or SciPy ``.npz`` file. With several types, it may be a dictionary with one for each.
    """

    nodes: Any = None
    edges: Any = None
    smiles: Any = None
    folder: str | Path | None = None
    features: Any = None

    def __post_init__(self) -> None:
        if self.features is not None and self.nodes is None:
            raise ZooError("--features goes with --nodes and --edges, and has a row for each row of the nodes.")
        roles = set(self._sources()) - {"features"}
        allowed = [{"nodes", "edges"}, {"edges"}, {"nodes"} if self.has_types else {"smiles"}, {"folder"}]
        if roles not in allowed:
            raise ZooError("Give --nodes and --edges together, or --smiles alone.")
        if self.has_types and not all(isinstance(getattr(self, role), Mapping) for role in roles):
            raise ZooError("With several types, each table needs its own: --nodes TYPE=FILE, --edges TYPE:TYPE=FILE.")
        for role, tables in self._sources().items():
            if isinstance(tables, Mapping):
                object.__setattr__(self, role, by_name(tables.items(), role))

    @classmethod
    def of(cls, given: Mapping[str, str]) -> Self:
        """Invert `given`."""
        sources: dict[str, Any] = {}
        for key, path in given.items():
            role, _, name = key.partition(" ")
            sources[role] = {**sources.get(role, {}), name: path} if name else path
        return cls(**sources)

    @property
    def has_types(self) -> bool:
        return any(isinstance(source, Mapping) for source in self._sources().values())

    def given(self) -> dict[str, str]:
        """Return the paths by their roles, such as ``nodes movie``, or none if a table came from Python."""
        sources: dict[str, Any] = {}
        for role, source in self._sources().items():
            sources |= {f"{role} {n}": s for n, s in source.items()} if isinstance(source, Mapping) else {role: source}
        on_disk = all(isinstance(source, str | Path) for source in sources.values())
        return {role: str(path) for role, path in sources.items()} if on_disk else {}

    def _sources(self) -> dict[str, Any]:
        return {role: source for role, source in vars(self).items() if source is not None}


def by_name(tables: Iterable[tuple[Any, Any]], role: str) -> dict[str, Any]:
    """Write the names of types and relations in lower case, with colons between the words of a relation."""
    named: dict[str, Any] = {}
    for given, table in tables:
        words = [str(word).strip().lower() for word in (given if isinstance(given, tuple) else str(given).split(":"))]
        name = ":".join(words)
        if len(words) not in ((2, 3) if role == "edges" else (1,)) or not all(map(NAME.fullmatch, words)):
            form = "TYPE:TYPE or TYPE:NAME:TYPE" if role == "edges" else "one TYPE"
            raise ZooError(f"'{name}' cannot name {role}. Give {form}, in words without . , : or =.")
        if name in named:
            remedy = "Name each relation, as TYPE:NAME:TYPE." if role == "edges" else "Join them, or name two types."
            raise ZooError(f"Two tables of {role} are named {name}. {remedy}")
        named[name] = table
    return named


class GraphTables(Files):
    """The tables that a graph object was turned into. Its edges are as its library means them."""


class NetworkXTables(GraphTables):
    """Those of a graph that says whether it is directed."""
