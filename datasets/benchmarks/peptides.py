"""Peptides-func and Peptides-struct of the Long Range Graph Benchmark (Dwivedi et al. 2022)."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.datasets.benchmarks.pickles import read_pickle
from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.dataset import Dataset
from zoo.datasets.molecules import VOCABULARIES, molecule_graph
from zoo.datasets.options import DataOptions
from zoo.datasets.pieces import Piece
from zoo.datasets.splits import Split
from zoo.datasets.tasks.base import Task
from zoo.datasets.tasks.classification import MultiLabel
from zoo.datasets.tasks.regression import Regression
from zoo.utils.cache import cached
from zoo.utils.paths import cache_folder
from zoo.utils.pool import parallel_map

FUNCTIONAL_SPLIT = "peptides-functional/splits_random_stratified_peptide.pickle"
SPLIT_MD5 = "5a0114bdadc80b94fc7ae974f13ef061"
STRUCTURE_MD5 = "9786061a34298a0684150f2e4ff13f47"
# The same targets, standardised already, so that standardising them changes nothing.
NORMALISED, NORMALISED_MD5 = "peptide_structure_normalized_dataset.csv.gz", "c240c1c15466b5c907c63e180fa8aa89"
FUNCTIONS = (
    *("antifungal", "cell_cell_communication", "anticancer", "drug_delivery_vehicle", "antimicrobial", "antiviral"),
    *("antihypertensive", "antibacterial", "antiparasitic", "toxic"),
)
SHAPE_TARGETS = [
    *(f"{measure}_{axis}" for measure in ("Inertia_mass", "Inertia_valence", "length") for axis in "abc"),
    "Spherocity",
    "Plane_best_fit",
]


def dropbox(key: str, file: str) -> str:
    return f"https://www.dropbox.com/s/{key}/{file}?dl=1"


def functional(name: str, options: DataOptions, files: RawFiles) -> Dataset:
    file = "peptide_multi_class_dataset.csv.gz"
    table = files.file(
        f"peptides-functional/{file}", dropbox("ol2v01usvaxbsr8", file), also=[f"peptides-functional/raw/{file}"]
    )
    split = files.file(FUNCTIONAL_SPLIT, dropbox("j4zcnx2eipuo0xz", Path(FUNCTIONAL_SPLIT).name))
    task = MultiLabel("graph", len(FUNCTIONS), "ap", "bce", names=FUNCTIONS)
    return _peptides(table, split, ["labels"], lambda rows: np.array(list(map(json.loads, rows["labels"]))), task)


def structural(name: str, options: DataOptions, files: RawFiles) -> Dataset:
    def standardised(rows: pd.DataFrame) -> np.ndarray:
        """Standardise over all rows with the sample deviation, which the benchmark's MAE is defined on."""
        targets = rows[SHAPE_TARGETS]
        return ((targets - targets.mean()) / targets.std()).to_numpy()

    file, split_file = "peptide_structure_dataset.csv.gz", "splits_random_stratified_peptide_structure.pickle"
    name, *also = (f"peptides-structural/{raw}{kind}" for kind in (file, NORMALISED) for raw in ("", "raw/"))
    table = files.file(
        name, dropbox("464u3303eu2u4zp", file), md5=STRUCTURE_MD5, also=also, others={NORMALISED: NORMALISED_MD5}
    )
    url = dropbox("9dfifzft1hqgow6", split_file)
    split = files.file(f"peptides-structural/{split_file}", url, md5=SPLIT_MD5, also=[FUNCTIONAL_SPLIT])
    return _peptides(table, split, SHAPE_TARGETS, standardised, Regression("graph", len(SHAPE_TARGETS), "mae", "l1"))


def _peptides(
    table: Path,
    split_path: Path,
    columns: list[str],
    labels: Callable[[pd.DataFrame], np.ndarray],
    task: Task,
) -> Dataset:
    def build() -> Iterator[Piece]:
        rows = pd.read_csv(table, usecols=["smiles", *columns])
        yield {"labels": labels(rows).astype(np.float32)}
        placed = ((f"{table}, row {index + 1}", smiles) for index, smiles in enumerate(rows["smiles"]))
        yield from parallel_map(molecule_graph, placed, len(rows), "Molecules")

    arrays = cached(cache_folder(), "datasets", ("peptides", task.metric, table), build)
    parts = read_pickle(split_path)
    split, count = Split(*(np.asarray(parts[part], np.int64) for part in Split._fields)), len(arrays["labels"])
    if max(part.max(initial=0) for part in split) >= count:
        raise ValueError(f"the split names rows beyond the table's {count}")
    smiles = pd.read_csv(table, usecols=["smiles"])["smiles"].to_numpy(object)
    return Dataset.packed(arrays, (split,), task, True, smiles=smiles, **VOCABULARIES)
