"""Noticing that RDKit describes molecules otherwise than it did when a model was fitted."""

import functools
from collections.abc import Mapping

import numpy as np

from zoo.utils.cache import concatenate, digest
from zoo.utils.console import listed, warn

# Between them they have the usual elements, charges, rings, tautomers and kinds of stereochemistry.
PROBES = (
    *("Cn1cccc1", "c1ccc2[nH]ccc2c1", "O=c1cccc[nH]1", "Cn1cnc2c1c(=O)n(C)c(=O)n2C", "c1csc(n1)-c1ccco1"),
    *("C[C@H](N)C(=O)N[C@@H](CS)C(=O)O", "C/C=C/C(=O)OC#N", "F/C(Cl)=C(/Br)I", "O=[N+]([O-])c1ccc(cc1)S(N)(=O)=O"),
    *("CC(=O)[O-].[Na+]", "OP(=O)(O)OCB(O)O", "C1CC2CCC1C21CC1", "NC(=[NH2+])NC[Si](C)(C)C", "C[S@@](=O)c1nnn[nH]1"),
)


@functools.cache
def feature_digests() -> dict[str, str]:
    """Hash what today's RDKit gives for some fixed molecules: their ``graphs``, and their ``fingerprints``."""
    from zoo.datasets.molecules import fingerprints, users_molecule

    graphs = concatenate(users_molecule(text, canonical=True) for text in PROBES)
    found = concatenate(map(fingerprints, PROBES))
    # Descriptors are floats, whose last digits differ between processors.
    found["descriptors"] = np.round(found["descriptors"].astype(float) + 1e-5, 2)
    return {
        "graphs": digest(*(graphs[name] for name in ("node_values", "edge_values", "sources", "targets"))),
        "fingerprints": digest(*(found[name] for name in sorted(found))),
    }


def warn_of_changes(name: str, version: str, digests: Mapping[str, str]) -> None:
    """Warn if RDKit's `version` or the `digests` of a model's features are not today's."""
    from rdkit import rdBase

    versions = f"{name} was fitted with RDKit {version}, and this is {rdBase.rdkitVersion}"
    if changed := [kind for kind in digests if digests[kind] != feature_digests().get(kind)]:
        warn(
            f"{versions}. The {listed(changed)} of molecules have changed since, so its predictions are off. "
            f"Install rdkit=={version}, or fit it again."
        )
    elif version != rdBase.rdkitVersion:
        warn(
            f"{versions}. The features of {len(PROBES)} sample molecules are the same, but those of others may differ."
        )
