"""Eigensolvers for one component of a graph. Each returns pairs that include the `count` nearest the band's centre."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse import linalg as sparse_linalg

from zoo.spectral.laplacian import Laplacian
from zoo.spectral.options import SpectrumOptions
from zoo.utils.deadline import check_deadline
from zoo.utils.errors import ZooError
from zoo.utils.memory import require_memory

DENSE_NODES = 512
# A sparse factorisation costs about the cube of the graph's widest cross-section.
THIN_WIDTH = 1500
THIN_ENTRIES = 20_000_000
RESIDUAL = 1e-7

Solution = tuple[np.ndarray, np.ndarray]


def solve(laplacian: Laplacian, count: int, options: SpectrumOptions, device: str, connected: bool) -> Solution:
    """`connected` may be false only for a group of small components, which goes to the dense solver."""
    size, solver = len(laplacian), options.solver
    if solver == "auto":
        if (connected or size > DENSE_NODES) and (order := laplacian.path_order()) is not None:
            return path_pairs(laplacian, order, count, options.centre)
        if size <= max(DENSE_NODES, 10 * count):
            solver = "dense"
        else:
            solver = "shift-invert" if _is_thin(laplacian.links, count) else "block"
    if solver == "dense" or size <= 2 * count + 4:
        return dense_pairs(laplacian, count, options.centre)
    if solver == "shift-invert":
        return shift_invert_pairs(laplacian, count, options.centre)
    from zoo.spectral.subspace import laplacian_pairs  # imports PyTorch, which workers on small graphs do without

    return laplacian_pairs(laplacian, count, options, device)


def _is_thin(links: sparse.csr_array, count: int) -> bool:
    """Tell whether a factorisation is cheap, and the graph long enough for the wanted eigenvalues to crowd."""
    cycles = links.nnz // 2 - links.shape[0] + 1
    if min(cycles, links.shape[0]) <= THIN_WIDTH:
        return True
    if links.nnz > THIN_ENTRIES:
        return False
    far_end = csgraph.breadth_first_order(links, 0, return_predecessors=False)[-1]
    levels = csgraph.dijkstra(links, indices=far_end, unweighted=True)
    widths = np.bincount(levels.astype(np.int64))
    return bool(widths.max() <= THIN_WIDTH and (len(widths) > 2 * count or links.shape[0] <= 2 * THIN_WIDTH))


def _nearest(values: np.ndarray, count: int, centre: float) -> np.ndarray:
    return np.argsort(np.abs(values - centre), kind="stable")[:count]


def path_pairs(laplacian: Laplacian, order: np.ndarray, count: int, centre: float) -> Solution:
    """Return the exact pairs of a path: λ_j = 1 − cos(πj/(n−1)) and V_uj ∝ √deg(u) · cos(πju/(n−1)) · exp(−iθ_u)."""
    size = len(order)
    require_memory(48 * size * min(count, size), f"{count:,} eigenpairs of a path of {size:,} nodes", "Lower model.k.")
    frequencies = np.pi * np.arange(size) / (size - 1)
    values = 2 * np.sin(frequencies / 2) ** 2
    chosen = _nearest(values, count, centre)
    along = np.cos(np.outer(np.arange(size), frequencies[chosen]))
    along[1:-1] *= np.sqrt(2)
    along /= np.linalg.norm(along, axis=0)
    if laplacian.angles is not None:
        along = along * np.exp(-1j * laplacian.angles_along(order))[:, None]
    return values[chosen], along[np.argsort(order)]


def dense_pairs(laplacian: Laplacian, count: int, centre: float) -> Solution:
    size, coupling = len(laplacian), laplacian.coupling()
    remedy = f"Keep model.solver at auto and model.k below {size // 10:,}."
    require_memory(5 * size**2 * coupling.dtype.itemsize, f"A dense decomposition of {size:,} nodes", remedy)
    couplings, vectors = np.linalg.eigh(coupling.toarray())
    chosen = _nearest(1 - couplings, count, centre)
    return 1 - couplings[chosen], vectors[:, chosen]


def _just_below_lowest(matrix: sparse.csr_array, degrees: np.ndarray) -> float:
    """Return a number a little below the lowest eigenvalue of a regularised Laplacian, which is well above 0."""
    start = np.sqrt(degrees).astype(matrix.dtype)
    (value,), vector = sparse_linalg.eigsh(matrix, 1, sigma=0, v0=start, tol=1e-4)
    return float(value - 2 * np.linalg.norm(matrix @ vector - value * vector) - 1e-9)


def shift_invert_pairs(laplacian: Laplacian, count: int, centre: float) -> Solution:
    """Run Lanczos on (L − σ)⁻¹, which separates the crowded eigenvalues of long, thin graphs.

    Lanczos can miss copies of a repeated eigenvalue without any sign of it. So it runs again on the complement of
    what it found, until that holds nothing nearer.
    """
    size = len(laplacian)
    identity = sparse.eye_array(size, format="csr")
    matrix = identity - laplacian.coupling()
    remedy = "Lower model.k, or set model.solver=block."
    require_memory(6 * size * count * matrix.dtype.itemsize, f"{count:,} eigenpairs of {size:,} nodes", remedy)
    # Just outside the spectrum at its ends, and off any exact eigenvalue inside it.
    shift = centre + np.clip(size**-2.0, 1e-11, 1e-7) * (1 if centre > 1 else -1)
    if laplacian.added_degree:
        shift = _just_below_lowest(matrix, laplacian.degrees())
    definite = {"diag_pivot_thresh": 0, "permc_spec": "MMD_AT_PLUS_A", "options": {"SymmetricMode": True}}
    factors = sparse_linalg.splu((matrix - shift * identity).tocsc(), **(definite if centre in (0, 2) else {}))
    rng = np.random.default_rng(0)

    def search(found: np.ndarray, wanted: int, tolerance: float) -> np.ndarray:
        adjoint = found.conj().T

        def outside(x: np.ndarray) -> np.ndarray:
            check_deadline()
            return x - found @ (adjoint @ x)

        inverse = sparse_linalg.LinearOperator(
            matrix.shape, lambda x: outside(factors.solve(outside(x))), dtype=matrix.dtype
        )
        try:
            vectors = sparse_linalg.eigsh(inverse, wanted, v0=outside(rng.standard_normal(size)), tol=tolerance)[1]
        except sparse_linalg.ArpackError as error:
            raise ZooError(f"The shift-invert eigensolver did not converge ({error}). {remedy}") from error
        return linalg.qr(outside(vectors), mode="economic")[0]

    vectors, fresh = np.zeros((size, 0), matrix.dtype), count
    while True:
        basis = np.hstack([vectors, search(vectors, fresh, 1e-12)])
        values, rotation = np.linalg.eigh(basis.conj().T @ (matrix @ basis))
        chosen = _nearest(values, count, centre)
        values, vectors = values[chosen], basis @ rotation[:, chosen]
        next_one = search(vectors, 1, 1e-6)
        next_value = np.vdot(next_one, matrix @ next_one).real
        if abs(next_value - centre) >= abs(values[-1] - centre) * (1 - 1e-6) - 1e-11:
            break
        fresh = max(1, count // 8)
    if np.linalg.norm(matrix @ vectors - vectors * values, axis=0).max() > RESIDUAL:
        raise ZooError(f"The shift-invert eigensolver did not converge. {remedy}")
    return values, vectors
