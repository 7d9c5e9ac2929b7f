"""PCQM4Mv2 (Hu et al. 2021) and PCQM-Contact (Dwivedi et al. 2022)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from zoo.datasets.benchmarks.pickles import read_saved_arrays
from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.dataset import Dataset
from zoo.datasets.molecules import VOCABULARIES, contact_graph, molecule_graph
from zoo.datasets.options import DataOptions
from zoo.datasets.pieces import Piece
from zoo.datasets.ranking import LinkRankingDataset
from zoo.datasets.splits import Split
from zoo.datasets.tasks.ranking import LinkRanking
from zoo.datasets.tasks.regression import Regression
from zoo.utils.cache import cached
from zoo.utils.paths import cache_folder
from zoo.utils.pool import parallel_map

PCQM4MV2 = "https://dgl-data.s3-accelerate.amazonaws.com/dataset/OGB-LSC/pcqm4m-v2.zip"
PCQM4MV2_MD5 = "65b742bafca5670be4497499db7d361b"
TRAINING_MOLECULES = 3_378_606
VALIDATION_MOLECULES = 150_000

CONTACT = "https://zenodo.org/records/6975830/files/pcqm4m-contact.tsv.gz"
CONTACT_MD5 = "f7ffb27942145a2e72f6f5f51716d3bc"
CONTACT_STRIDE = 6
CONTACT_EMBEDDING = 128

SPLIT_SEED = 42


def pcqm4mv2(name: str, options: DataOptions, files: RawFiles) -> Dataset:
    """Load PCQM4Mv2, whose test labels are secret.

    As in the S²GNN paper, random training molecules validate, and the official validation set is the test set.
    """
    folder = files.unpacked("pcqm4m-v2", PCQM4MV2, "pcqm4m-v2", md5=PCQM4MV2_MD5)
    table, split_path = folder / "raw" / "data.csv.gz", folder / "split_dict.pt"
    official = read_saved_arrays(split_path)
    train, valid = np.asarray(official["train"]), np.asarray(official["valid"])
    files.expect(len(train) == TRAINING_MOLECULES, f"{split_path} has {len(train):,} training molecules")

    def build() -> Iterator[Piece]:
        rows = pd.read_csv(table, usecols=["smiles", "homolumogap"]).iloc[np.concatenate([train, valid])]
        yield {"labels": rows[["homolumogap"]].to_numpy(np.float32)}
        placed = ((f"{table}, row {index + 1}", smiles) for index, smiles in rows["smiles"].items())
        yield from parallel_map(molecule_graph, placed, len(rows), "Molecules")

    arrays = cached(cache_folder(), "datasets", (name, table, split_path), build)
    shuffled = np.random.default_rng(SPLIT_SEED).permutation(len(train))
    held_out = max(1, len(train) * VALIDATION_MOLECULES // TRAINING_MOLECULES)
    split = Split(shuffled[held_out:], shuffled[:held_out], len(train) + np.arange(len(valid)))
    dataset = Dataset.packed(arrays, (split,), Regression("graph", 1, "mae", "l1"), True, **VOCABULARIES)
    return dataset.with_protocol_changes("tested on the official validation set")


def contact(name: str, options: DataOptions, files: RawFiles) -> Dataset:
    file = "pcqm4m-contact.tsv.gz"
    table = files.file(f"pcqm4m-contact/{file}", CONTACT, md5=CONTACT_MD5, also=[f"pcqm4m-contact/raw/{file}"])

    def build() -> Iterator[Piece]:
        column = pd.read_csv(table, sep="\t", usecols=["cxsmiles"])["cxsmiles"][::CONTACT_STRIDE]
        placed = ((f"{table}, row {index + 1}", smiles) for index, smiles in column.items())
        return parallel_map(contact_graph, placed, len(column), "Molecules")

    arrays = cached(cache_folder(), "datasets", (name, table, "without coordinates"), build)
    count = len(arrays["sizes"])
    train = int((1 - 0.05 - 0.05) * count)
    split = Split(
        *np.split(np.random.default_rng(SPLIT_SEED).permutation(count), [train, train + (count - train) // 2])
    )
    task = LinkRanking("link", CONTACT_EMBEDDING, "mrr-filtered", "bce")
    return LinkRankingDataset.packed(arrays, (split,), task, True, pair_counts=arrays["pair_counts"], **VOCABULARIES)
