"""Fingerprints and descriptors of a molecule. Worker processes run this, so it does not import PyTorch."""

import functools
from typing import Any

import numpy as np
from rdkit import rdBase
from rdkit.Chem import Descriptors, rdFingerprintGenerator, rdMolDescriptors

from zoo.datasets.molecules import any_molecule, canonical_molecule

FOLDED = 4096
# RDKit's quick ones. A stored model reads them by their places, so the list may only grow at its end.
DESCRIPTORS = (
    *("MolWt", "MolLogP", "MolMR", "TPSA", "LabuteASA", "HeavyAtomCount", "FractionCSP3", "NHOHCount", "NOCount"),
    *("NumHeteroatoms", "NumHDonors", "NumHAcceptors", "NumRotatableBonds", "RingCount", "NumAromaticRings"),
    *("NumAliphaticRings", "NumSaturatedRings", "NumAromaticHeterocycles", "NumSaturatedHeterocycles", "HallKierAlpha"),
    *("Chi0v", "Chi1v", "Kappa1"),
)
SURFACES = (rdMolDescriptors.SlogP_VSA_, rdMolDescriptors.SMR_VSA_, rdMolDescriptors.PEOE_VSA_)


@functools.cache
def _generators() -> dict[str, Any]:
    return {
        "morgan": rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=FOLDED, includeChirality=True),
        "pairs": rdFingerprintGenerator.GetAtomPairGenerator(fpSize=FOLDED),
    }


def _descriptors(molecule: Any) -> np.ndarray:
    values = [getattr(Descriptors, name)(molecule) for name in DESCRIPTORS]
    return np.nan_to_num(np.array([[*values, *(area for bins in SURFACES for area in bins(molecule))]], np.float32))


def _counts(name: str, vector: Any) -> dict[str, np.ndarray]:
    counts = vector.GetNonzeroElements()
    return {
        f"{name}_keys": np.fromiter(counts, np.int64),
        f"{name}_counts": np.fromiter(counts.values(), np.int32),
        f"{name}_sizes": np.array([len(counts)]),
    }


def fingerprints(smiles: str) -> dict[str, np.ndarray]:
    """The ``descriptors``, and sparse folded counts of ``morgan`` environments of radius 2 and of atom ``pairs``."""
    with rdBase.BlockLogs():
        molecule = (canonical_molecule(smiles) or (any_molecule(smiles),))[0]
        found = {"descriptors": _descriptors(molecule)}
        for name, generator in _generators().items():
            found |= _counts(name, generator.GetCountFingerprint(molecule))
    return found


def environments(smiles: str) -> dict[str, np.ndarray]:
    """The ``descriptors``, and sparse counts of the ``morgan`` environments under their own numbers."""
    with rdBase.BlockLogs():
        molecule = any_molecule(smiles)
        counts = _counts("morgan", _generators()["morgan"].GetSparseCountFingerprint(molecule))
        return {"descriptors": _descriptors(molecule), **counts}
