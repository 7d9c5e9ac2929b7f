"""Molecules without their labels. The targets are computed from each structure, as in CheMeleon (Burns et al. 2025)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from rdkit import Chem, rdBase

from zoo.datasets.benchmarks.moleculenet import ORIGINALS, molecule_dataset, read_set, read_target
from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.dataset import Dataset
from zoo.datasets.molecules import canonical_molecule, environments
from zoo.datasets.options import PINNED_TARGETS, DataOptions
from zoo.datasets.splits import assign_groups, split_of
from zoo.datasets.tasks.base import Scores
from zoo.datasets.tasks.regression import Regression
from zoo.utils.cache import Arrays, cached, concatenate
from zoo.utils.paths import cache_folder
from zoo.utils.pool import parallel_map

LARGE_SETS = ("hiv", "lipo", "tox21")
ENVIRONMENTS = 1024
CLIP = 6
MOST_ATOMS = 70
SHARES = (0.97, 0.015, 0.015)


@dataclass(frozen=True)
class ComputedTargets(Regression):
    """Too many targets to report one by one."""

    def scores(self, collected: Arrays) -> Scores:
        return {"rmse": float(np.sqrt(np.square(collected["labels"] - collected["outputs"]).mean()))}


def _spellings(smiles: str) -> tuple[str, str, int]:
    """Return the canonical SMILES, its largest fragment's without stereochemistry, and the atoms; empty if invalid."""
    if not (found := canonical_molecule(smiles)):
        return "", "", 0
    return found[1], max(Chem.MolToSmiles(found[0], isomericSmiles=False).split("."), key=len), found[0].GetNumAtoms()


def corpus(files: RawFiles) -> np.ndarray:
    """List the molecules of MoleculeACE and the large OGB sets, without any set's test molecules and their variants."""
    offered, tested = set[str](), set[str]()
    for target in PINNED_TARGETS:
        rows = read_target(target, files)
        offered |= set(rows["smiles"][rows["split"] != "test"])
        tested |= set(rows["smiles"][rows["split"] == "test"])
    for short in ORIGINALS:
        smiles, _, split, _ = read_set(short, files)
        offered |= set(smiles[split.train]) if short in LARGE_SETS else set()
        tested |= set(smiles[split.test])

    def build() -> Iterator[Arrays]:
        everything = sorted(offered | tested)
        spelt = dict(zip(everything, parallel_map(_spellings, everything, len(everything), "Spellings"), strict=True))
        left_out = {"", *(spelt[text][1] for text in tested)}
        kept = {
            own for own, flat, atoms in map(spelt.__getitem__, offered) if flat not in left_out and atoms <= MOST_ATOMS
        }
        yield {"text": np.frombuffer("\n".join(sorted(kept)).encode(), np.uint8)}

    key = "corpus", rdBase.rdkitVersion, sorted(offered), sorted(tested)
    return np.array(cached(cache_folder(), "datasets", key, build)["text"].tobytes().decode().split("\n"), object)


def computed_targets(smiles: np.ndarray) -> np.ndarray:
    """Compute RDKit's descriptors and the roots of the commonest Morgan counts, standardised and clipped."""
    found = concatenate(parallel_map(environments, smiles, len(smiles), "Descriptors"))
    _, positions, holders = np.unique(found["morgan_keys"], return_inverse=True, return_counts=True)
    columns = np.argsort(np.argsort(-holders, kind="stable"))[positions]
    rows, common = np.repeat(np.arange(len(smiles)), found["morgan_sizes"]), columns < ENVIRONMENTS
    counts = np.zeros((len(smiles), min(ENVIRONMENTS, len(holders))), np.float32)
    counts[rows[common], columns[common]] = np.sqrt(found["morgan_counts"][common])
    values = np.hstack([found["descriptors"], counts])
    deviations = values.std(0, dtype=np.float64).clip(1e-6)
    return ((values - values.mean(0, dtype=np.float64)) / deviations).clip(-CLIP, CLIP).astype(np.float16)


def molecules(name: str, options: DataOptions, files: RawFiles) -> Dataset:
    smiles = corpus(files)
    key = "computed targets", rdBase.rdkitVersion, smiles.tolist()
    labels = cached(cache_folder(), "datasets", key, lambda: [{"labels": computed_targets(smiles)}])["labels"]
    split = split_of(assign_groups(smiles, SHARES, seed=0))
    return molecule_dataset(name, smiles, labels, split, ComputedTargets("graph", labels.shape[1], "rmse", "mse"))
