"""Molecules as graphs, scaffolds and fingerprints. Worker processes run this, so it does not import PyTorch."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import permutations
from typing import Any

import numpy as np
import xxhash
from ogb.utils.features import (
    allowable_features,
    get_atom_feature_dims,
    get_bond_feature_dims,
)
from rdkit import Chem, rdBase
from rdkit.Chem import Descriptors, rdFingerprintGenerator, rdMolDescriptors

from zoo.datasets.pieces import Piece
from zoo.utils.cache import Arrays, cached, hashes_of
from zoo.utils.errors import ZooError
from zoo.utils.paths import cache_folder
from zoo.utils.pool import parallel_map

VOCABULARIES = {"categories": tuple(get_atom_feature_dims()), "edge_categories": tuple(get_bond_feature_dims())}


# RDKit takes what follows a space for a name, unless it is an extension between bars.
WHOLE_SMILES = re.compile(r"[!-~]+( \|[ -~]*\|)?")
SALT = re.compile(r"\.|\[(Li|Na|K|Mg|Ca)\]")
CHARGE = re.compile(r"[-+]\d?\]")
FOLDED = 4096
# RDKit's quick ones. A stored model reads them by their places, so the list may only grow at its end.
DESCRIPTORS = (
    *("MolWt", "MolLogP", "MolMR", "TPSA", "LabuteASA", "HeavyAtomCount", "FractionCSP3", "NHOHCount", "NOCount"),
    *("NumHeteroatoms", "NumHDonors", "NumHAcceptors", "NumRotatableBonds", "RingCount", "NumAromaticRings"),
    *("NumAliphaticRings", "NumSaturatedRings", "NumAromaticHeterocycles", "NumSaturatedHeterocycles", "HallKierAlpha"),
    *("Chi0v", "Chi1v", "Kappa1"),
)
SURFACES = (rdMolDescriptors.SlogP_VSA_, rdMolDescriptors.SMR_VSA_, rdMolDescriptors.PEOE_VSA_)


def _molecule(smiles: object, sanitize: bool) -> Any:
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles, sanitize=sanitize) if isinstance(smiles, str) else None
    return molecule if molecule is not None and molecule.GetNumAtoms() else None


def is_smiles(text: str) -> bool:
    """Tell whether a text is valid SMILES syntax, whatever its chemistry."""
    return bool(WHOLE_SMILES.fullmatch(text)) and _molecule(text, sanitize=False) is not None


def fault_of(text: str) -> str:
    """Say why `users_molecule` does not read this SMILES."""
    if odd := next((letter for letter in text if not " " <= letter <= "~"), None):
        return f"has the character {odd!r} (U+{ord(odd):04X}), which is no part of a SMILES"
    if not is_smiles(text):
        return "is empty" if not text else "is no SMILES" if WHOLE_SMILES.fullmatch(text) else "has a space"
    with rdBase.BlockLogs():
        problems = Chem.DetectChemistryProblems(_molecule(text, sanitize=False))
    return (
        f"is no valid molecule ({problems[0].Message().strip() if problems else 'its stereochemistry has no feature'})"
    )


def canonical_molecule(text: str) -> tuple[Any, str] | None:
    """Return the molecule of the canonical SMILES, and that SMILES. A chiral tag depends on the order of the bonds."""
    if (molecule := _molecule(text, sanitize=True) if WHOLE_SMILES.fullmatch(text) else None) is None:
        return None
    if ":" in text:
        for atom in (molecule := Chem.Mol(molecule)).GetAtoms():
            atom.SetAtomMapNum(0)
        molecule = _molecule(Chem.MolToSmiles(molecule), True) or molecule  # the numbers made atoms look distinct
    spelling = Chem.MolToSmiles(molecule)
    return (molecule if spelling == text else _molecule(spelling, True) or molecule), spelling


@functools.cache
def _standardisers() -> tuple[Any, ...]:
    from rdkit.Chem.MolStandardize import rdMolStandardize as standardise

    largest = standardise.LargestFragmentChooser(preferOrganic=True)
    return standardise.MetalDisconnector(), standardise.FragmentRemover(), largest, standardise.Uncharger()


def _parent(molecule: Any, spelling: str) -> tuple[Any, str]:
    """Take off counter-ions, solvents and charges. Return the parent and its canonical SMILES."""
    is_salt = SALT.search(spelling)
    if not is_salt and not CHARGE.search(spelling):
        return molecule, spelling
    metals, salts, largest, charges = _standardisers()
    with rdBase.BlockLogs(), suppress(ValueError, RuntimeError):  # a molecule that cannot be standardised is its own
        parent = largest.choose(salts.remove(metals.Disconnect(molecule))) if is_salt else molecule
        neutral = Chem.MolToSmiles(charges.uncharge(parent))
        if neutral != spelling:
            return canonical_molecule(neutral) or (molecule, spelling)
    return molecule, spelling


def series_of(smiles: str) -> str:
    """Return the Murcko scaffold of a molecule's parent without chirality, or the parent itself if it has no ring."""
    from rdkit.Chem.Scaffolds import MurckoScaffold

    if SALT.search(smiles) or CHARGE.search(smiles) or ":" in smiles:
        parent = _parent(*(canonical_molecule(smiles) or (any_molecule(smiles), smiles)))[0]
    else:  # it is its own parent, and its scaffold's SMILES is canonical whatever its spelling
        parent = any_molecule(smiles)
    with rdBase.BlockLogs(), suppress(Chem.MolSanitizeException):
        if scaffold := MurckoScaffold.MurckoScaffoldSmiles(mol=parent):
            return scaffold
    return Chem.MolToSmiles(parent, isomericSmiles=False)


def element_of(code: int) -> str:
    """Return the symbol for an atom's first feature. Its last code is that of a dummy atom."""
    numbers = allowable_features["possible_atomic_num_list"]
    return Chem.GetPeriodicTable().GetElementSymbol(numbers[code]) if code < len(numbers) - 1 else "*"


def _key(spelling: str) -> np.ndarray:
    return np.array([xxhash.xxh3_64_intdigest(spelling.encode())], np.uint64)


def users_molecule(text: str, canonical: bool) -> Piece:
    """Return the graph, of the `canonical` SMILES or as spelt, with keys of the ``molecule`` and its ``parent``.

    ``read`` tells whether the SMILES could be read.
    """
    if found := canonical_molecule(text):
        keys = {"molecule": _key(found[1]), "parent": _key(_parent(*found)[1])}
        with suppress(ValueError):  # a bond's stereo tag that ogb does not know
            graph = _graph(found[0] if canonical else _molecule(text, True))
            return {**graph, **keys, "read": np.ones(1, bool)}
    return {"read": np.zeros(1, bool)}


def _parse(place: str, smiles: str, sanitize: bool) -> Any:
    """Parse a benchmark's SMILES.

    Every row is kept, so one that breaks RDKit's rules of valence is read without them.
    """
    if (molecule := _molecule(smiles, sanitize)) is not None:
        return molecule
    if (molecule := _molecule(smiles, sanitize=False)) is None:
        raise ZooError(f"{place}: RDKit cannot read the SMILES {smiles!r}.")
    molecule.UpdatePropertyCache(strict=False)
    with rdBase.BlockLogs():
        Chem.SanitizeMol(molecule, Chem.SANITIZE_ALL ^ Chem.SANITIZE_PROPERTIES, catchErrors=True)
    Chem.AssignStereochemistry(molecule, cleanIt=True)
    return molecule


class _Codes(dict[Any, int]):
    """ogb's number for each value of a feature. Any other value has the last, if the feature has one for others."""

    def __init__(self, feature: str, read: Callable[[Any], Any] = lambda value: value, others: bool = True) -> None:
        self._values, self._read, self._others = allowable_features[f"possible_{feature}_list"], read, others

    def __missing__(self, value: Any) -> int:
        known = self._read(value) in self._values or not self._others
        return self.setdefault(value, self._values.index(self._read(value)) if known else len(self._values) - 1)


_ATOM_CODES = (
    (Chem.Atom.GetAtomicNum, _Codes("atomic_num")),
    (Chem.Atom.GetChiralTag, _Codes("chirality", str)),
    (Chem.Atom.GetTotalDegree, _Codes("degree")),
    (Chem.Atom.GetFormalCharge, _Codes("formal_charge")),
    (Chem.Atom.GetTotalNumHs, _Codes("numH")),
    (Chem.Atom.GetNumRadicalElectrons, _Codes("number_radical_e")),
    (Chem.Atom.GetHybridization, _Codes("hybridization", str)),
    (Chem.Atom.GetIsAromatic, _Codes("is_aromatic")),
    (Chem.Atom.IsInRing, _Codes("is_in_ring")),
)
_BOND_CODES = (
    (Chem.Bond.GetBondType, _Codes("bond_type", str)),
    (Chem.Bond.GetStereo, _Codes("bond_stereo", str, others=False)),
    (Chem.Bond.GetIsConjugated, _Codes("is_conjugated")),
)


def _features(items: list[Any], features: Sequence[tuple[Any, _Codes]]) -> np.ndarray:
    """Compute ogb's features a column at a time, which keeps the loops out of Python."""
    columns = b"".join([bytes(map(codes.__getitem__, map(read, items))) for read, codes in features])
    return np.frombuffer(columns, np.uint8).reshape(len(features), len(items)).T


def _graph(molecule: Any) -> Piece:
    """Make a molecule's graph. Each bond gives the edges (i, j) and (j, i), with the same features."""
    atoms = list(map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms())))
    bonds = list(map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())))
    ends = np.array([list(map(end, bonds)) for end in (Chem.Bond.GetBeginAtomIdx, Chem.Bond.GetEndAtomIdx)], np.int32).T
    return {
        "sizes": np.array([len(atoms)], np.int64),
        "edge_counts": np.array([2 * len(bonds)], np.int64),
        "sources": ends.ravel(),
        "targets": ends[:, ::-1].ravel(),
        "node_values": _features(atoms, _ATOM_CODES).copy(),
        "edge_values": _features(bonds, _BOND_CODES).repeat(2, axis=0),
    }


def molecule_graph(row: tuple[str, str]) -> Piece:
    """`row` is where the SMILES stands, for messages, and the SMILES."""
    return _graph(_parse(*row, sanitize=True))


def canonical_graph(row: tuple[str, str]) -> Piece:
    """Make the graph of the canonical SMILES, as for a user's molecule."""
    graph = users_molecule(row[1], canonical=True)
    return {key: graph[key] for key in graph.keys() - {"molecule", "parent", "read"}} or molecule_graph(row)


def any_molecule(smiles: str) -> Any:
    """Parse a molecule, even if it breaks the rules of valence."""
    return _parse("A molecule", smiles, sanitize=True)


def scaffold_of(smiles: str) -> str:
    """Return the Murcko scaffold with its chirality; empty for a molecule without rings."""
    from rdkit.Chem.Scaffolds import MurckoScaffold

    try:
        with rdBase.BlockLogs():
            return MurckoScaffold.MurckoScaffoldSmiles(mol=any_molecule(smiles), includeChirality=True)
    except Chem.MolSanitizeException:  # the scaffold breaks the rules of valence, so the molecule stands alone
        return smiles


def contact_graph(row: tuple[str, str]) -> Piece:
    """Return a PCQM-Contact molecule with its hydrogens, and its contacts in both directions. Empty if it has none."""
    place, cxsmiles = row
    # RDKit would tag atoms as chiral by their coordinates, from which the contacts were computed.
    molecule = _parse(place, re.sub(r"(?<=\|)\([^)]*\),?", "", cxsmiles), sanitize=False)
    atoms_of = defaultdict(list)
    for atom in molecule.GetAtoms():
        if atom.HasProp("contact"):
            for contact in atom.GetProp("contact").split(";"):
                atoms_of[contact].append(atom.GetIdx())
    pairs = sorted({pair for atoms in atoms_of.values() for pair in permutations(atoms, 2)})
    if not pairs:
        return {}
    molecule.UpdatePropertyCache(strict=False)  # the features need valences and rings, which sanitising would find
    Chem.FastFindRings(molecule)
    return {**_graph(molecule), "labels": np.array(pairs, np.int32), "pair_counts": np.array([len(pairs)], np.int64)}


def _scaffold_key(smiles: str) -> Arrays:
    return {"scaffold": hashes_of([scaffold_of(smiles)])}


def _series_key(smiles: str) -> Arrays:
    return {"series": hashes_of([series_of(smiles)])}


def series(smiles: np.ndarray) -> np.ndarray:
    """Return a number for each of a user's molecules, which is equal where `series_of` is."""
    key = "series", rdBase.rdkitVersion, smiles.tolist()
    found = cached(cache_folder(), "datasets", key, lambda: parallel_map(_series_key, smiles, len(smiles), "Scaffolds"))
    return np.array(found["series"])


def scaffolds(smiles: np.ndarray) -> np.ndarray:
    """Return a number for each molecule, which is equal where the scaffolds are."""
    key = "scaffolds", smiles.tolist()
    found = cached(
        cache_folder(), "datasets", key, lambda: parallel_map(_scaffold_key, smiles, len(smiles), "Scaffolds")
    )
    return found["scaffold"]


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
    """Return the ``descriptors``, and folded counts of ``morgan`` environments of radius 2 and of atom ``pairs``."""
    with rdBase.BlockLogs():
        molecule = (canonical_molecule(smiles) or (any_molecule(smiles),))[0]
        found = {"descriptors": _descriptors(molecule)}
        for name, generator in _generators().items():
            found |= _counts(name, generator.GetCountFingerprint(molecule))
    return found


def environments(smiles: str) -> dict[str, np.ndarray]:
    """Return the ``descriptors``, and sparse counts of the ``morgan`` environments under their own numbers."""
    with rdBase.BlockLogs():
        molecule = any_molecule(smiles)
        counts = _counts("morgan", _generators()["morgan"].GetSparseCountFingerprint(molecule))
        return {"descriptors": _descriptors(molecule), **counts}
