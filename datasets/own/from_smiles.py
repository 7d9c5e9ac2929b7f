"""A table or a list of SMILES as a dataset of molecules."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.datasets.molecules import VOCABULARIES, molecule_graph
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.labels import is_labelled
from zoo.datasets.own.reading import Schema, TableDataset, Trained, column_for, deal, read_labels
from zoo.datasets.own.splits import parts_in_column, split_of, strata_of
from zoo.storage.cache import cached
from zoo.storage.folders import cache_folder
from zoo.storage.tables import Table
from zoo.system.console import listed, note
from zoo.system.parallel import parallel_map

# RDKit takes what follows a space for a name, unless it is an extension between bars.
WHOLE_SMILES = re.compile(r"\S*( \|.*\|)?")


def table_of(smiles: Sequence[str], options: OwnOptions) -> Table:
    cells = pd.DataFrame({options.smiles: [text.strip() for text in smiles]}, range(1, len(smiles) + 1), dtype=object)
    return Table(Path("The list of SMILES"), cells, ",")


def from_smiles(table: Table, options: OwnOptions, trained: Trained | None) -> TableDataset:
    """A molecule's name is its id, or else its SMILES. Equal SMILES share a part of a seeded split."""
    ids = smiles = table.text(options.smiles)
    table.require(np.array([bool(WHOLE_SMILES.fullmatch(text)) for text in smiles]), options.smiles, "has a space")
    if options.id in table or (options.changed("id") and not trained):
        ids = table.text(options.id)
        table.require(~pd.Index(ids).duplicated(), options.id, "is there twice")
    task, labels = read_labels(table, "graph", options, trained)
    column = column_for(table, options, "split", not trained)
    given = parts_in_column(table, column) if column else None
    parts, fingerprint = deal(given, smiles, strata_of(labels, is_labelled(labels)), options, trained)

    placed = ((table.place(line, options.smiles), text) for line, text in zip(table.cells.index, smiles, strict=True))
    key = "smiles", smiles.tolist()
    arrays = cached(
        cache_folder(), "datasets", key, lambda: parallel_map(molecule_graph, placed, len(table), "Molecules")
    )
    if not trained:
        unused = [name for name in table.cells if name not in (options.id, options.smiles, column, *options.label)]
        note("Features: ogb's, of atoms and bonds" + f"; unused columns: {listed(unused)}" * bool(unused))
        if repeats := pd.Index(smiles).duplicated().sum():
            note(f"{repeats:,} rows repeat an earlier SMILES.")
    names = {"schema": Schema(fingerprint=fingerprint), "row_names": {"id": ids}, "split_names": ids}
    return TableDataset.packed({**arrays, "labels": labels}, (split_of(parts),), task, True, **VOCABULARIES, **names)
