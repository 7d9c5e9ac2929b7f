"""Benchmarks of small molecules.

OGB's sets (Hu et al. 2020) are MoleculeNet's (Wu et al. 2018) with a scaffold split. MoleculeACE (van Tilborg et al.
2022) has potencies against one target each, with activity cliffs.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from rdkit import rdBase

from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.catalog import dataset_entry
from zoo.datasets.dataset import Dataset
from zoo.datasets.molecules import VOCABULARIES, canonical_graph, canonical_molecule, scaffolds
from zoo.datasets.options import DataOptions, MoleculeACEOptions
from zoo.datasets.splits import Split, assign_groups, scaffold_parts, split_of
from zoo.datasets.tasks.base import Task
from zoo.datasets.tasks.classification import MultiLabel
from zoo.datasets.tasks.regression import Regression
from zoo.utils.cache import cached
from zoo.utils.paths import cache_folder
from zoo.utils.pool import parallel_map

ARCHIVES = "https://snap.stanford.edu/ogb/data/graphproppred/csv_mol_download"
NO_TARGETS = ("smiles", "mol_id")
FOLDER = "https://raw.githubusercontent.com/molML/MoleculeACE/7e6de0b/MoleculeACE/Data/benchmark_data"
VALIDATION_SHARE = 0.1


class Original(NamedTuple):
    """MoleculeNet's file, from which a set is rebuilt if that is at hand and OGB's is not."""

    file: str
    rows: int
    """Of OGB's set, which lacks those that the RDKit of its day refused."""
    target: str | None = None
    smiles: str = "smiles"


ORIGINALS = {
    "bace": Original("bace.csv", 1513, "Class", "mol"),
    "bbbp": Original("BBBP.csv", 2039, "p_np"),
    "clintox": Original("clintox.csv.gz", 1477),
    "esol": Original("delaney-processed.csv", 1128, "measured log solubility in mols per litre"),
    "freesolv": Original("SAMPL.csv", 642, "expt"),
    "hiv": Original("HIV.csv", 41_127, "HIV_active"),
    "lipo": Original("Lipophilicity.csv", 4200, "exp"),
    "sider": Original("sider.csv.gz", 1427),
    "tox21": Original("tox21.csv", 7831),
}


def molecule_dataset(name: str, smiles: np.ndarray, labels: np.ndarray, split: Split, task: Task) -> Dataset:
    placed = ((f"{name}, row {index + 1}", text) for index, text in enumerate(smiles))
    key = "canonical graphs", rdBase.rdkitVersion, smiles.tolist()
    arrays = cached(
        cache_folder(), "datasets", key, lambda: parallel_map(canonical_graph, placed, len(smiles), "Molecules")
    )
    if isinstance(task, Regression) and task.any_units:
        task = task.scaled_to(labels[split.train])
    return Dataset.packed({**arrays, "labels": labels}, (split,), task, True, smiles=smiles, **VOCABULARIES)


def read_set(short: str, files: RawFiles) -> tuple[np.ndarray, pd.DataFrame, Split, bool]:
    """Return the SMILES, the targets, the split, and whether those were rebuilt from MoleculeNet's file."""
    original, name = ORIGINALS.get(short), f"ogbg_mol{short}"
    if (
        original
        and not (files.folder / name).exists()
        and (path := files.folder / "moleculenet" / original.file).exists()
    ):
        rows = pd.read_csv(files.opened(path)).rename(columns={original.smiles: "smiles"})
        rows["smiles"] = rows["smiles"].str.strip()
        if len(rows) > original.rows:
            rows = rows[[canonical_molecule(text) is not None for text in rows["smiles"]]]
        smiles = rows["smiles"].to_numpy(object)
        parts = scaffold_parts(scaffolds(smiles))
        targets = rows[[original.target]] if original.target else rows.drop(columns=list(NO_TARGETS), errors="ignore")
        return smiles, targets, split_of(parts), True
    archive = {"lipo": "lipophilicity"}.get(short, short)
    folder = files.unpacked(name, f"{ARCHIVES}/{archive}.zip", archive)
    rows = pd.read_csv(folder / "mapping" / "mol.csv.gz")
    paths = (folder / "split" / "scaffold" / f"{part}.csv.gz" for part in ("train", "valid", "test"))
    split = Split(*(pd.read_csv(path, header=None)[0].to_numpy(np.int64) for path in paths))
    if max(part.max() for part in split) >= len(rows):
        raise ValueError(f"the split names rows beyond the table's {len(rows)}")
    targets = rows.drop(columns=list(NO_TARGETS), errors="ignore")
    # Some sets keep a column that gives the label away beside it.
    targets = targets[[original.target]] if original and original.target in targets else targets
    return rows["smiles"].str.strip().to_numpy(object), targets, split, False


def ogbg(name: str, options: DataOptions, files: RawFiles) -> Dataset:
    smiles, targets, split, rebuilt = read_set(name.removeprefix("ogbg-mol"), files)
    metric, size, names = dataset_entry(name).metric, targets.shape[1], tuple(targets.columns)
    task: Task = MultiLabel("graph", size, metric, "bce", names=names)
    if metric == "rmse":
        task = Regression("graph", size, metric, "mse", names=names, any_units=True)
    dataset = molecule_dataset(name, smiles, targets.to_numpy(np.float32), split, task)
    dataset = replace(dataset, groups=scaffolds(smiles))
    return dataset.with_protocol_changes("split rebuilt from MoleculeNet's file") if rebuilt else dataset


def read_target(target: str, files: RawFiles) -> pd.DataFrame:
    path = files.file(f"moleculeace/{target}.csv", f"{FOLDER}/{target}.csv", check=lambda path: pd.read_csv(path)["y"])
    return pd.read_csv(path, usecols=["smiles", "y", "cliff_mol", "split"])


def moleculeace(name: str, options: MoleculeACEOptions, files: RawFiles) -> Dataset:
    """Load one set, with −log₁₀ of the potency in nM as its label. Validation rows are drawn from its training rows."""
    rows = read_target(options.target, files)
    smiles, is_test = rows["smiles"].to_numpy(object), (rows["split"] == "test").to_numpy()
    known = np.flatnonzero(~is_test)
    validates = assign_groups(smiles[known], (1 - VALIDATION_SHARE, VALIDATION_SHARE), seed=0) == 1
    split = Split(known[~validates], known[validates], np.flatnonzero(is_test))
    task = Regression("graph", 1, "rmse", "mse", names=("y",), any_units=True)
    dataset = molecule_dataset(options.target, smiles, rows[["y"]].to_numpy(np.float32), split, task)
    return replace(dataset, subsets={"cliffs": np.flatnonzero(rows["cliff_mol"])}, official_validation=False)
