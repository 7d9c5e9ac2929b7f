"""A band of a Laplacian's eigenpairs: solved per component, merged, and cut between eigenspaces."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from zoo.spectral.laplacian import Laplacian
from zoo.spectral.options import SpectrumOptions
from zoo.spectral.solvers import DENSE_NODES, solve

FALLBACK_NOTE = (
    "The band would hold a single, repeated eigenvalue, as it does with more than k components, "
    "so only the largest component (the first, among equals) is decomposed. A larger k avoids this."
)

# Double precision leaves a null eigenvalue below this, and the rescalings amplify anything but an exact 0.
NULL = 1e-12


@dataclass(frozen=True, eq=False)
class Pairs:
    values: np.ndarray
    vectors: np.ndarray
    bound: float
    """Where the window closes, as a distance from the band's centre."""
    links: sparse.csr_array
    fell_back: bool = False


def repeats(ascending: np.ndarray) -> np.ndarray:
    """Tell for each value but the last whether the next one equals it, to the solvers' accuracy."""
    return np.diff(ascending) <= 1e-10 + 1e-5 * np.abs(ascending[..., 1:])


def whole_count(ascending: np.ndarray, count: int) -> int:
    """Return the largest number up to `count` of leading values that splits no repeated one."""
    if len(ascending) <= count:
        return len(ascending)
    gaps = np.flatnonzero(~repeats(ascending[: count + 1]))
    return int(gaps[-1]) + 1 if len(gaps) else 0


def decompose(matrix: sparse.csr_array, symmetric: bool, options: SpectrumOptions, device: str = "cpu") -> Pairs:
    laplacian = Laplacian.of(matrix, symmetric, options.q)
    components = laplacian.components() if len(laplacian) else []
    if options.largest_component:
        return _band(laplacian, components[:1], options, device)
    components = [nodes for nodes in components if len(nodes) >= options.smallest_component * len(components[0])]
    linked = sum(len(nodes) > 1 for nodes in components)
    only_zeros = (
        options.whole_eigenspaces and options.band == "lowest" and laplacian.angles is None and linked > options.k
    )
    if not only_zeros:
        pairs = _band(laplacian, components, options, device)
        if len(pairs.values) or not linked or len(components) == 1:
            return pairs
    return replace(_band(laplacian, components[:1], options, device), fell_back=True)


def _band(laplacian: Laplacian, components: list[np.ndarray], options: SpectrumOptions, device: str) -> Pairs:
    wanted = options.k + options.whole_eigenspaces
    groups = _grouped(components) if options.solver == "auto" and not options.regularisation else components
    solved, degrees = [], np.zeros(len(laplacian))
    for nodes in groups:
        part = laplacian.restricted(nodes).regularised(options.regularisation)
        part_values, part_vectors = solve(part, wanted, options, device, nodes is components[0])
        lowest = part_values.min() if part.added_degree else 0  # so that each component has a 0, as without it
        solved.append((part_values - lowest, part_vectors))
        degrees[nodes] = part.degrees()
    values = np.concatenate([np.zeros(0), *(part[0] for part in solved)]).clip(0, 2)
    values[values < NULL] = 0
    values[values > 2 - NULL] = 2

    distances = np.abs(values - options.centre)
    nearest = np.argsort(distances, kind="stable")
    count = whole_count(distances[nearest], options.k) if options.whole_eigenspaces else options.k
    kept = nearest[:count]
    has_spare = options.whole_eigenspaces and len(values) > options.k
    bound = distances[nearest[options.k]] if has_spare else 1 + distances[kept].max(initial=0)
    kept = kept[np.argsort(values[kept], kind="stable")]

    vectors = np.zeros((len(laplacian), len(kept)), complex if options.q else float)
    first = 0
    for nodes, (part_values, part_vectors) in zip(groups, solved, strict=True):
        columns = np.flatnonzero((kept >= first) & (kept < first + len(part_values)))
        vectors[np.ix_(nodes, columns)] = part_vectors[:, kept[columns] - first]
        first += len(part_values)
    if options.laplacian == "rw":
        _to_random_walk(vectors, values[kept], degrees)
    return Pairs(values[kept], vectors, float(bound), laplacian.links)


def _grouped(components: list[np.ndarray]) -> list[np.ndarray]:
    """Group the components: the largest, then the others with the small ones joined for one dense solve."""
    groups = [[nodes] for nodes in components[:2]]
    size = len(groups[-1][0]) if groups else 0
    for nodes in components[2:]:
        if size + len(nodes) > DENSE_NODES // 4:
            groups.append([])
            size = 0
        groups[-1].append(nodes)
        size += len(nodes)
    return [group[0] if len(group) == 1 else np.sort(np.concatenate(group)) for group in groups]


def _to_random_walk(vectors: np.ndarray, values: np.ndarray, degrees: np.ndarray) -> None:
    """V = D^{-1/2} U with unit columns, made orthonormal inside each eigenspace so that its basis cannot matter."""
    vectors /= np.sqrt(np.where(degrees > 0, degrees, 1))[:, None]
    for columns in np.split(np.arange(len(values)), np.flatnonzero(~repeats(values)) + 1):
        vectors[:, columns] = np.linalg.qr(vectors[:, columns])[0]
