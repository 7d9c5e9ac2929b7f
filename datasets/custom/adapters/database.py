"""The adapter of several tables: one for each type of node, with relations as tables or as columns of keys."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from zoo.datasets.custom.adapters.base import open_table
from zoo.datasets.custom.adapters.tables import TablesAdapter, nodes_named_in
from zoo.datasets.custom.ambiguities import check_cells, check_measurements
from zoo.datasets.custom.cells import SURELY_MISSING
from zoo.datasets.custom.edge_columns import without_non_links
from zoo.datasets.custom.files import Files
from zoo.datasets.custom.ids import find_rows, headerless_edges, ids_of
from zoo.datasets.custom.joined import TYPE, JoinedTable, given_name
from zoo.datasets.custom.keys import inherited_times
from zoo.datasets.custom.matrices import Block, read_matrix
from zoo.datasets.custom.naming import LISTS, id_names, in_full, name_in_flags, names_for, options_for
from zoo.datasets.custom.options import CustomOptions, column_flag
from zoo.datasets.custom.table import Table
from zoo.datasets.custom.times import USUAL_NAME, Reading, ask_about_times, has_usual_time
from zoo.graph.packed import PackedGraphs
from zoo.graph.schema import Relation, Schema, Types
from zoo.utils.console import listed
from zoo.utils.errors import ZooError, unknown

ROW_NUMBER = "(row)"
REVERSED = ":rev_"
"""What PyG puts into the name of a relation that it has reversed."""


@dataclass
class _Source:
    """A table of nodes or of edges, and the settings as it sees them."""

    table: Table
    options: CustomOptions
    ends: tuple[str, ...] = ()
    """The two types that a relation joins."""
    is_key: bool = False

    @property
    def id_columns(self) -> dict[str, str]:
        return {role: getattr(self.options, role) for role in (("source", "target") if self.ends else ("id",))}


class DatabaseAdapter(TablesAdapter):
    """Joins the tables into one of nodes and one of edges. Types and relations are in the order of their names."""

    def open(self, files: Files) -> None:
        node_tables, edge_tables = files.nodes or {}, files.edges or {}
        self._keys = self._parsed_keys(node_tables)
        self._owners = [*node_tables, *edge_tables]
        self._types = {kind: self._open_nodes(kind, source) for kind, source in node_tables.items()}
        self._relations = {name: self._open_edges(name, source) for name, source in edge_tables.items()}
        self._relations |= {
            f"{kind}:{column}:{to}": self._key_edges(kind, column, to) for kind, column, to in self._keys
        }
        self._add_types_without_tables()
        self._types, self._relations = dict(sorted(self._types.items())), dict(sorted(self._relations.items()))
        self._predicted = self._find_predicted()
        self._choose_rows()
        self._ends = {name: self._find_ends(source) for name, source in self._relations.items()}
        self._drop_mirrors()
        if self.purpose.trains:
            self._find_time()
        self.has_nodes = True
        self.nodes, self.edges = self._joined_tables()
        self._open_matrices(files.features)

    @property
    def predicts_edges(self) -> bool:
        return self._predicted in self._relations

    @property
    def reading(self) -> Reading:
        return super().reading.model_copy(update={"emptied": self._emptied})

    def node_times(self, graphs: PackedGraphs, times: np.ndarray) -> np.ndarray:
        """Return each node's time. A row without one is no earlier than the rows that it points to."""
        must_say = self.nodes.has_column(self.options.time or "") & self.nodes.predicted.in_table
        return inherited_times(graphs, times, np.isnan(times) & (~must_say | self.predicts_edges))

    def check_columns(self, labelled: Table) -> None:
        self.settle_direction([source.table for source in self._relations.values() if len(set(source.ends)) == 1])
        tables = {name: source.table for name, source in self._sources.items()}
        for role in ("weight", "split", "graph", "group", "time", "known"):
            in_full(filter(None, (getattr(self.options, role) or "").split(",")), tables, must_exist=True)
        named = (name for key in LISTS for name in getattr(self._given, key))
        in_full((name for name in named if name not in self._relations), tables, must_exist=True)
        for role in ("split", "group"):
            if name := getattr(self.options, role):
                labelled.predicted.table.column(name)
        for name, source in self._sources.items():
            columns = [column for column in self._own_columns(name) if column not in source.options.ignore]
            roles = (source.options.split, source.options.group, source.options.weight)
            free = [column for column in columns if column not in roles]
            ask_about_times(
                source.table, free, source.options.model_copy(update={"time": self._time_of(name)}), f"{name}."
            )
            check_cells(source.table, columns, source.options)
            check_measurements(source.table, columns, source.options)

    def types(self, edges: Table) -> Types:
        assert isinstance(self.nodes, JoinedTable) and isinstance(edges, JoinedTable)
        kinds = list(self._types)
        relations = [
            Relation(name, kinds.index(source.ends[0]), kinds.index(source.ends[1]), source.is_key)
            for name, source in self._relations.items()
        ]
        predicted = list(self._types if self._predicted in self._types else self._relations).index(self._predicted)
        schema = Schema(tuple(kinds), tuple(relations), bool(self.options.directed), predicted)
        return Types(schema, self.nodes.kinds, edges.kinds)

    @property
    def _sources(self) -> dict[str, _Source]:
        return self._types | self._relations

    # Opening the tables.

    def _parsed_keys(self, node_tables: Mapping[str, Any]) -> list[tuple[str, str, str]]:
        """Return the table, the column and the type that it points to, for each key."""
        keys = []
        for name, target in self.options.keys.items():
            kind, _, column = name.partition(".")
            if kind not in node_tables or not column:
                raise ZooError(f"--key takes TYPE.COLUMN=TYPE, and {name} is no column of {listed(list(node_tables))}.")
            keys.append((kind, column, target))
        return keys

    def _id_names(self, kind: str) -> list[str]:
        """List what the ids of a type may be named, the likeliest first."""
        options = options_for(kind, self.options, self._owners)
        own_keys = [column for owner, column, _ in self._keys if owner == kind]
        pointing = [column for _, column, target in self._keys if target == kind]
        return [name for name in dict.fromkeys([options.id, "id", *id_names(kind), *pointing]) if name not in own_keys]

    def _open_nodes(self, kind: str, source: Any) -> _Source:
        """Open a table of nodes. One that nothing points to, such as the lines of an order, needs no ids."""
        options, names = options_for(kind, self.options, self._owners), self._id_names(kind)
        is_pointed_to = any(kind == key[2] for key in self._keys) or any(kind in _ends_of(n) for n in self._owners)
        own_keys = [column for owner, column, _ in self._keys if owner == kind and not is_pointed_to]
        (table,) = open_table(
            source, "id", options, self.diagnostics, None, names=[*names, *own_keys], title=kind, may_be_empty=True
        )
        column = next((name for name in names if name in table), ROW_NUMBER)
        if column == ROW_NUMBER:
            table = replace(
                table, frame=table.frame.assign(**{column: np.arange(1, len(table) + 1).astype(str).astype(object)})
            )
        table.require(table.names(column) != "", column, "is empty, but every node needs an id")
        table.require(~ids_of(table, [column]).duplicated(), column, "is there twice")
        return _Source(table, options.model_copy(update={"id": column}))

    def _open_edges(self, name: str, source: Any) -> _Source:
        options, ends = options_for(name, self.options, self._owners), _ends_of(name)
        names = {}
        for role, kind in zip(("source", "target"), ends, strict=True):
            own_id = [self._types[kind].options.id] if kind in self._types else []
            named_after_type = [found for found in (*id_names(kind), kind, *own_id) if found != "id"]
            names[role] = [getattr(options, role), role, *(named_after_type if ends[0] != ends[1] else ())]

        def headerless(row: list[str]) -> list[str] | None:
            known = [self._types[kind] for kind in ends if kind in self._types]
            ids = [found for own in known for found in own.table.names(own.options.id)]
            return headerless_edges(row, [*ids, *filter(str.isdigit, row)], options)

        (table,) = open_table(
            source,
            "source",
            options,
            self.diagnostics,
            headerless,
            names=names["source"],
            title=name,
            may_be_empty=True,
        )
        found = {role: next((name for name in own if name in table), own[0]) for role, own in names.items()}
        for column in found.values():
            table.require(table.names(column) != "", column, "is empty, but every edge needs two ends")
        return _Source(table, options.model_copy(update=found), ends)

    def _key_edges(self, kind: str, column: str, target: str) -> _Source:
        """Make the edges of a foreign key. A row whose key is empty has none."""
        table, options = self._types[kind].table, self._types[kind].options
        codes, cells = table.distinct(column)
        rows = np.flatnonzero(np.array([cell.lower() not in SURELY_MISSING for cell in cells], bool)[codes])
        edges = replace(table, frame=table.frame[[options.id, column]].iloc[rows])
        return _Source(edges, CustomOptions(source=options.id, target=column), (kind, target), is_key=True)

    def _add_types_without_tables(self) -> None:
        """Give a type that has no table the nodes that the relations name."""
        given = list(self._types)
        for kind in sorted({kind for source in self._relations.values() for kind in source.ends} - set(given)):
            if get_close_matches(kind, given, cutoff=0.75):
                raise unknown("type", kind, given)
            columns = [
                (source.table, column)
                for source in self._relations.values()
                for end, column in zip(source.ends, source.id_columns.values(), strict=True)
                if end == kind
            ]
            table = replace(nodes_named_in(columns, "id"), name=f"The nodes of {kind}")
            self._types[kind] = _Source(table, CustomOptions())
            if given:
                self.diagnostics.note(f"{kind} has no table, so its nodes are the {len(table):,} that relations name")

    def _find_ends(self, relation: _Source) -> np.ndarray:
        """Return [2, edges]: the row of each end in the table of its type."""
        ends = []
        for kind, column in zip(relation.ends, relation.id_columns.values(), strict=True):
            nodes = self._types[kind]
            ends.append(find_rows(nodes.table, nodes.options.id, relation.table, column))
            if self.purpose.trains and len(relation.table) and not (relation.is_key and len(ends) == 1):
                self._ask_about_other_ids(kind, relation.table, column, ends[-1])
            relation.table.require(ends[-1] >= 0, column, f"is no id in {nodes.table.name}")
        return np.stack(ends)

    def _ask_about_other_ids(self, kind: str, table: Table, column: str, found: np.ndarray) -> None:
        """Ask which column a key points to, if another than the ids has all its values, and the settings do not say."""
        nodes, ids = self._types[kind].table, self._types[kind].options.id
        if names_for(kind, self._given.id.split(","), self._owners) and self._given.changed("id"):
            return
        if not self.lists_edges:
            return
        sample = table.rows(slice(0, 20))
        options = self._types[kind].options
        keys = (key for owner, key, _ in self._keys if owner == kind)
        named = (ids, *keys, *options.label, *options.ignore, *options.numeric, *options.categorical, *options.text)
        for other in (name for name in nodes.frame if name not in (*named, *nodes.copied)):
            if nodes.column(other).dtype.kind in "fmMb" or len(nodes.distinct(other)[1]) < len(nodes):
                continue
            if (find_rows(nodes, other, sample, column) < 0).any():
                continue
            rows = find_rows(nodes, other, table, column)
            if (rows >= 0).all() and (rows != found).any():
                flags = " or ".join(column_flag("id", f"{kind}.{name}") for name in (other, ids))
                table.ask(column, f"it may point to {other} or to {ids} of {kind}. Give {flags}")

    def _choose_rows(self) -> None:
        """Leave out the rows that are no links, and all rows of a relation that the settings or the model leave out."""
        if self.predicts_edges:
            predicted = self._relations[self._predicted]
            predicted.table = without_non_links(predicted.table, predicted.options)
        if not len(self._sources[self._predicted].table):
            raise ZooError(f"{self._sources[self._predicted].table.name} has no rows.")
        self._emptied = self.purpose.reading.emptied
        for name, source in self._relations.items():
            flag_name = name_in_flags(name, source.is_key)
            if self.purpose.trains and name in self._emptied:
                self.diagnostics.warn(
                    f"The key {flag_name} copies the label, and is left out. If new data will have it, give "
                    f"{column_flag('numeric', flag_name)}."
                )
            elif self.purpose.trains and flag_name in self.options.ignore and name != self._predicted:
                self._emptied += (name,)
            if name in self._emptied:
                source.table = source.table.rows(slice(0, 0))

    def _find_predicted(self) -> str:
        """Name the type or the relation that is predicted, and write the settings' columns in full."""
        self._given = options = self.options
        tables = {name: source.table for name, source in self._sources.items() if not source.is_key}
        tables = {name: table for name, table in tables.items() if REVERSED not in name}
        if not self._relations:
            raise ZooError("Several tables need relations. Give --edges TYPE:TYPE=FILE or --key TYPE.COLUMN=TYPE.")
        changes: dict[str, Any] = {key: in_full(getattr(options, key), tables, must_exist=False) for key in LISTS}
        for key in "numeric", "ignore":  # which may name a whole relation
            changes[key] += tuple(name for name in getattr(options, key) if name in self._relations)
        if options.finds_links:
            changes["relation"] = predicted = self._linked_relation()
        else:
            if not options.label:
                raise ZooError("Say which column holds the labels, with --label TYPE.COLUMN.")
            labels = changes["label"] or in_full(options.label, tables, must_exist=True)
            predicted, *others = dict.fromkeys(label.partition(".")[0] for label in labels)
            if others:
                raise ZooError(
                    f"The labels belong to one table, and {listed(labels)} do not. Give --label TYPE.COLUMN."
                )
            entries = [f"{predicted}.{name}" for name in tables[predicted].columns]
            changes["label"] = tuple(name for name in entries if name.startswith(f"{labels[0]}[")) or labels
        own = self._sources[predicted].options
        self.options = options.model_copy(update=changes | {"split": own.split, "group": own.group})
        return predicted

    def _linked_relation(self) -> str:
        names, wanted = list(self._relations), self.options.relation
        if wanted is None:
            found = [name for name in names if not (self._relations[name].is_key or REVERSED in name)] or names
        else:
            found = [name for name in names if wanted == name]
            found = found or [name for name in names if wanted in (":".join(_ends_of(name)), *name.split(":")[1:-1])]
        if len(found) != 1:
            raise ZooError(f"Say whose links to predict, with --set data.relation= and one of {listed(names, 30)}.")
        return found[0]

    def _drop_mirrors(self) -> None:
        """Leave out a relation that only reverses another. New data keeps those that the training data kept."""

        def pairs(name: str, way: int) -> np.ndarray:
            sources, targets = self._ends[name][::way]
            return np.unique(sources.astype(np.int64) << 32 | targets)

        def repeats(name: str, other: str) -> bool:
            ways = (1, -1) if self.options.finds_links else (-1,)
            alike = (way for way in ways if self._relations[name].ends[::way] == self._relations[other].ends)
            if trained is not None:
                return name not in trained and any(alike)
            return any(len(own := pairs(name, way)) > 0 and np.array_equal(own, pairs(other, 1)) for way in alike)

        def rank(name: str) -> tuple[bool, bool, bool, int]:
            is_new, columns = name not in (trained or ()), self._relations[name].table.columns
            return name != self._predicted, is_new, REVERSED in name, -len(columns)

        trained = None if self.purpose.encoder is None else self.purpose.encoder.tables
        kept: list[str] = []
        for name in sorted(self._relations, key=rank):
            if other := next((other for other in kept if repeats(name, other)), None):
                self.diagnostics.note(f"The relation {name} is left out, as it has the very pairs of {other}")
                del self._relations[name]
            elif trained is not None and name not in trained and not len(self._relations[name].table):
                del self._relations[name]
            else:
                kept.append(name)

    def _find_time(self) -> None:
        """Give the role to the columns named ``time``, if the predicted table has one or another table has a time."""
        sources = {name: source for name, source in self._sources.items() if not source.is_key}
        usual = [
            name
            for name, source in sources.items()
            if not self._time_of(name) and has_usual_time(source.table, source.options, not self.lists_edges)
        ]
        if not usual or not (self.options.time or self._predicted in usual or not self.lists_edges):
            return
        holders = [name for name in sources if USUAL_NAME in sources[name].table and not self._time_of(name)]
        added = [USUAL_NAME] if usual == holders else [f"{name}.{USUAL_NAME}" for name in usual]
        self.options = self.options.model_copy(update={"time": ",".join(filter(None, [self.options.time, *added]))})
        for name in usual:
            sources[name].options = sources[name].options.model_copy(update={"time": USUAL_NAME})

    def _time_of(self, name: str) -> str | None:
        source = self._sources[name]
        return source.options.time if source.options.time in source.table else None

    # Joining them.

    def _shared_columns(self, name: str) -> dict[str, str]:
        """Return a table's own names of the columns that the joined table has, by their names there."""
        source, options = self._sources[name], self.options
        found: dict[str, str | None] = {getattr(options, role): column for role, column in source.id_columns.items()}
        usual = "weight" if source.ends else "graph"
        predicts_edges = self._predicted in self._relations
        if not (source.ends and predicts_edges):  # which have no weights, so that a weight is a column like any other
            found[getattr(options, usual) or usual] = self.role(source.table, usual, source.options)
        if options.time:
            found[options.time] = source.options.time
        if options.known and name == self._predicted:
            found[options.known] = source.options.known
        return {shared: column for shared, column in found.items() if column and column in source.table}

    def _own_columns(self, name: str) -> list[str]:
        taken = {*self._shared_columns(name).values(), *(column for kind, column, _ in self._keys if kind == name)}
        table = self._sources[name].table
        return [column for column in table.columns if column not in taken and column not in table.copied]

    def _part(self, name: str) -> Table:
        """Put the table's name before those of its columns. The columns that split the predicted rows keep theirs."""
        table = self._sources[name].table
        bare = self.split_columns(table) if name == self._predicted else set()
        names = {column: column if column in bare else f"{name}.{column}" for column in self._own_columns(name)}
        titles = {names[column]: table.titles.get(column, column) for column in names}
        return replace(table, frame=table.frame[list(names)].rename(columns=names), titles=titles, prefix=f"{name}.")

    def _joined_tables(self) -> tuple[JoinedTable, JoinedTable]:
        options = self.options
        tables = [(source.table, source.options.id) for source in self._types.values()]
        names = np.concatenate(
            [f"{kind}:" + table.names(id_) for kind, (table, id_) in zip(self._types, tables, strict=True)]
        )
        sizes = [len(table) for table, _ in tables]
        nodes = {
            options.id: pd.Categorical.from_codes(np.arange(len(names)), pd.Index(names, dtype=object)),
            given_name(options.id): np.concatenate([table.as_given(id_).astype(object) for table, id_ in tables]),
            TYPE: pd.Categorical.from_codes(np.repeat(np.arange(len(sizes)), sizes), list(self._types)),
        }
        starts = dict(zip(self._types, np.cumsum([0, *sizes]), strict=False))
        edges: dict[str, Any] = {}
        for side, role in enumerate((options.source, options.target)):
            rows = np.concatenate(
                [starts[s.ends[side]] + self._ends[name][side] for name, s in self._relations.items()]
            )
            edges |= {role: nodes[options.id][rows], given_name(role): nodes[given_name(options.id)][rows]}
        return self._joined("The tables of nodes", self._types, nodes), self._joined(
            "The relations", self._relations, edges
        )

    def _joined(self, title: str, sources: Mapping[str, _Source], columns: dict[str, Any]) -> JoinedTable:
        options, origins = self.options, tuple(map(self._shared_columns, sources))
        tables = [source.table for source in sources.values()]
        for name in dict.fromkeys(name for own in origins for name in own if name not in columns):
            pieces = [(table, own.get(name)) for table, own in zip(tables, origins, strict=True)]
            if name in (options.time, options.known):
                columns[name] = self.clock_for(pieces).joined(pieces)
            elif sources is self._types:
                columns[name] = np.concatenate([table.names(own or name) for table, own in pieces])
            else:
                columns[name] = np.concatenate(
                    [table.numbers(own) if own else np.ones(len(table)) for table, own in pieces]
                )
        return JoinedTable(
            name=title,
            frame=pd.DataFrame(columns),
            diagnostics=self.diagnostics,
            copied=frozenset(map(given_name, columns)),
            parts=tuple(map(self._part, sources)),
            origins=origins,
            predicted_part=list(sources).index(self._predicted) if self._predicted in sources else 0,
        )

    def _open_matrices(self, features: Any) -> None:
        """Lay the types' matrices along a diagonal. One that names no type belongs to the labelled nodes."""
        if features is None:
            return
        if not isinstance(features, Mapping):
            if self._predicted not in self._types:
                raise ZooError("Say whose features these are, with --features TYPE=FILE.")
            features = {self._predicted: features}
        if self.purpose.encoder is not None and not self.lists_edges:  # a graph object may have more than a model reads
            features = {
                kind: own
                for kind, own in features.items()
                if f"{kind}.matrix" in self.purpose.encoder.projections_of("nodes")
            }
        if strangers := set(features) - set(self._types):
            raise unknown("type", min(strangers), self._types)
        matrices: list[sparse.csr_array] = []
        for name, source in self._types.items():
            table, start = source.table, sum(matrix.shape[1] for matrix in matrices)
            if name not in features:
                matrices.append(sparse.csr_array((len(table), 0), dtype=np.float32))
                continue
            matrices.append(read_matrix(features[name], len(table), table.name))
            self.blocks += (Block(f"{name}.matrix", start, start + matrices[-1].shape[1]),)
        self.matrix = sparse.block_diag(matrices, "csr")


def _ends_of(relation: str) -> tuple[str, ...]:
    """Return the two types in a name such as ``movie:actor`` or ``movie:stars:actor``. A type's name has none."""
    first, *others = relation.split(":")
    return (first, others[-1]) if others else ()
