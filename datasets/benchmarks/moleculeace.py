"""MoleculeACE (van Tilborg et al. 2022): potencies against one target each, with activity cliffs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from zoo.datasets.benchmarks.moleculenet import molecule_dataset
from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import MoleculeACEOptions
from zoo.datasets.splits import Split, assign_groups
from zoo.datasets.tasks.regression import Regression

FOLDER = "https://raw.githubusercontent.com/molML/MoleculeACE/7e6de0b/MoleculeACE/Data/benchmark_data"
VALIDATION_SHARE = 0.1


def read_target(target: str, files: RawFiles) -> pd.DataFrame:
    path = files.file(f"moleculeace/{target}.csv", f"{FOLDER}/{target}.csv", check=lambda path: pd.read_csv(path)["y"])
    return pd.read_csv(path, usecols=["smiles", "y", "cliff_mol", "split"])


def moleculeace(name: str, options: MoleculeACEOptions, files: RawFiles) -> Dataset:
    """The label is −log₁₀ of the potency in nM. The benchmark has no validation part, so training rows give one."""
    rows = read_target(options.target, files)
    smiles, is_test = rows["smiles"].to_numpy(object), (rows["split"] == "test").to_numpy()
    known = np.flatnonzero(~is_test)
    validates = assign_groups(smiles[known], (1 - VALIDATION_SHARE, VALIDATION_SHARE), seed=0) == 1
    split = Split(known[~validates], known[validates], np.flatnonzero(is_test))
    task = Regression("graph", 1, "rmse", "mse", names=("y",), any_units=True)
    dataset = molecule_dataset(options.target, smiles, rows[["y"]].to_numpy(np.float32), split, task)
    return replace(dataset, subsets={"cliffs": np.flatnonzero(rows["cliff_mol"])}, official_validation=False)
