"""What is computed and stored for each graph. Worker processes run these, so they do not import PyTorch."""

import numpy as np

from zoo.graph.matrices import Direction
from zoo.graph.packed import PackedGraphs
from zoo.spectral import eigen, singular
from zoo.spectral.encodings import return_probabilities, spectral_encoding
from zoo.spectral.options import SpectrumOptions


def _real_columns(matrix: np.ndarray, dtype: str) -> np.ndarray:
    """Turn each complex column into its real and its imaginary part, side by side."""
    if np.iscomplexobj(matrix):
        matrix = np.stack([matrix.real, matrix.imag], axis=-1).reshape(len(matrix), 2 * matrix.shape[1])
    return matrix.astype(dtype)


def laplacian_job(
    graph: PackedGraphs, options: SpectrumOptions, encode: bool, dtype: str, device: str
) -> dict[str, np.ndarray]:
    pairs = eigen.decompose(graph.matrix(), graph.symmetric, options, device)
    return {
        "values": pairs.values[None],
        "vectors": _real_columns(pairs.vectors, dtype),
        "facts": np.array([[pairs.bound, pairs.fell_back, len(pairs.values)]]),
        **({"encoding": _real_columns(spectral_encoding(pairs), dtype)} if encode else {}),
    }


def walk_job(graph: PackedGraphs, steps: int, probes: int | None, dtype: str) -> dict[str, np.ndarray]:
    return {"returns": return_probabilities(graph.matrix(), steps, probes).astype(dtype)}


def singular_job(
    graph: PackedGraphs, direction: Direction, self_loops: bool, rank: int | float, dtype: str, device: str
) -> dict[str, np.ndarray]:
    operator, symmetric = singular.normalised_adjacency(graph.matrix(), graph.symmetric, direction, self_loops)
    factors = singular.decompose(operator, symmetric, rank, device)
    return {name: matrix.astype(dtype if matrix.dtype.kind == "f" else np.int64) for name, matrix in factors.items()}
