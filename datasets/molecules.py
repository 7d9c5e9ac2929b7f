"""SMILES to graphs with ogb's atom and bond features. Worker processes run this, so it does not import PyTorch."""

from collections import defaultdict
from itertools import permutations
from typing import Any

import numpy as np
from ogb.utils.features import (
    atom_to_feature_vector,
    bond_to_feature_vector,
    get_atom_feature_dims,
    get_bond_feature_dims,
)
from rdkit import Chem, rdBase

from zoo.core.errors import ZooError
from zoo.datasets.pieces import Piece, piece

VOCABULARIES = {"categories": tuple(get_atom_feature_dims()), "edge_categories": tuple(get_bond_feature_dims())}


def _parse(place: str, smiles: str, sanitize: bool) -> Any:
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles, sanitize=sanitize) if isinstance(smiles, str) else None
    if molecule is None or not molecule.GetNumAtoms():
        raise ZooError(f"{place}: RDKit cannot read the SMILES {smiles!r}.")
    return molecule


def _graph(molecule: Any) -> Piece:
    """Each bond gives the edges (i, j) and (j, i), with the same features."""
    atoms = [atom_to_feature_vector(molecule.GetAtomWithIdx(index)) for index in range(molecule.GetNumAtoms())]
    bonds = map(molecule.GetBondWithIdx, range(molecule.GetNumBonds()))
    rows = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), *bond_to_feature_vector(bond)) for bond in bonds]
    table = np.array(rows, np.int32).reshape(len(rows), 2 + len(VOCABULARIES["edge_categories"]))
    edge_values = np.repeat(table[:, 2:].astype(np.uint8), 2, axis=0)
    sources, targets = table[:, :2].ravel(), table[:, 1::-1].ravel()
    return piece(len(atoms), sources, targets, node_values=np.array(atoms, np.uint8), edge_values=edge_values)


def molecule_graph(row: tuple[str, str]) -> Piece:
    """`row` is where the SMILES stands, for messages, and the SMILES."""
    return _graph(_parse(*row, sanitize=True))


def contact_graph(row: tuple[str, str]) -> Piece:
    """A PCQM-Contact molecule with its hydrogens, and its contacts in both directions. Empty if it has none."""
    molecule = _parse(*row, sanitize=False)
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
