"""Whatever a user passes as data, as a dataset."""

from typing import Any

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.files import Files
from zoo.datasets.own.reading import Trained


def read_own(data: Any, options: OwnOptions, trained: Trained | None = None) -> Dataset:
    """Each reader is imported on use, as RDKit and DGL take a second each."""
    if isinstance(data, Dataset):
        return data
    if isinstance(data, Files) and data.smiles is None:
        from zoo.datasets.own.from_tables import from_tables

        if trained and trained.schema is None:
            raise ZooError("This checkpoint was not trained on tables of nodes. Fine-tune it on them with --init-from.")
        return from_tables(data, options, trained)
    if isinstance(data, Files) or (isinstance(data, list | tuple) and data and all(isinstance(i, str) for i in data)):
        from zoo.datasets.own.from_smiles import from_smiles, open_smiles

        source: Any = data.smiles if isinstance(data, Files) else data
        return from_smiles(open_smiles(source, options), options, trained)
    from zoo.datasets.own.from_dgl import from_dgl

    return from_dgl(data, options, trained)
