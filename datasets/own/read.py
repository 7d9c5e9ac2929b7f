"""Whatever a user passes as data, as a dataset."""

from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.files import Files
from zoo.datasets.own.from_python import Graphs, converted
from zoo.datasets.own.from_tu import tu_tables
from zoo.datasets.own.reading import Trained


def molecules_in(data: Any) -> Any:
    """The list, file or table of SMILES in what `converted` gives, if it is of molecules."""
    return data if isinstance(data, list) else data.smiles if isinstance(data, Files) else None


def read_own(data: Any, options: OwnOptions, trained: Trained | None = None) -> Dataset:
    """Each reader is imported on use, as RDKit and DGL take a second each."""
    if isinstance(data, Dataset):
        return data
    is_file = isinstance(data, Files) and data.folder is None and bool(data.given())
    data = converted(data, options)
    if isinstance(data, Graphs):
        from zoo.datasets.own.from_dgl import from_dgl

        return from_dgl(data.data, options, trained, data.classes)
    if (molecules := molecules_in(data)) is not None:
        from zoo.datasets.own.from_smiles import from_smiles, open_smiles

        (table,) = open_smiles(molecules, options)
        return from_smiles(table, options, trained)
    from zoo.datasets.own.from_tables import from_tables

    if trained and trained.schema is None:
        raise ZooError("This checkpoint was not trained on tables of nodes. Fine-tune it on them with --init-from.")
    if not is_file and not options.label:  # the name that TU's folders and NetworkX's pairs are given
        options = options.model_copy(update={"label": ("label",)})
    return from_tables(tu_tables(Path(data.folder), options) if data.folder else data, options, trained)
