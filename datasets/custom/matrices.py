"""A matrix of features beside the table of nodes, such as a bag of words or embeddings."""

import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from zoo.utils.errors import ZooError

PREFIX = "projection/"
MATRIX = "matrix"
"""What the matrix is called among the columns. Its own are matrix[0], matrix[1] and so on."""
MATRIX_COLUMN = re.compile(r"((?:.*\.)?matrix)\[(\d+)\]")
# A matrix with more columns than this is a bag of words if at most this share of its entries is not 0.
MOST_PLAIN_COLUMNS, MOST_DENSITY = 128, 0.2
COMPONENTS, TELLING_WORDS, COMMONEST_WORDS = 64, 64, 20_000
# A word tells of the label if so many training rows have it, and its correlation is so many standard errors.
FEWEST_HOLDERS, LEAST_EVIDENCE = 5, 5.0

Matrix: TypeAlias = sparse.csr_array


class Block(NamedTuple):
    """The columns of a problem's matrix that came with one table of nodes."""

    name: str
    start: int
    stop: int


def matrix_columns(names: Iterable[str], blocks: Iterable[Block]) -> tuple[int, ...]:
    """Return the numbers of those `names` that are columns of the matrix."""
    starts, matches = {block.name: block.start for block in blocks}, map(MATRIX_COLUMN.fullmatch, names)
    return tuple(starts[found[1]] + int(found[2]) for found in matches if found and found[1] in starts)


def read_matrix(source: Any, rows: int, table_name: str) -> Matrix:
    """Read an array, a sparse matrix, or a file of NumPy or SciPy with one. It must have so many `rows`."""
    name = str(source) if isinstance(source, str | Path) else "The matrix of features"
    try:
        if isinstance(source, str | Path):
            source = sparse.load_npz(source) if zipfile.is_zipfile(source) else np.load(source, allow_pickle=False)
        if hasattr(source, "check_format"):
            source.check_format()
        matrix = sparse.csr_array(
            source if sparse.issparse(source) else np.asarray(source, np.float32), dtype=np.float32
        )
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        hint = "Save a table of numbers with numpy.save or scipy.sparse.save_npz."
        raise ZooError(f"Cannot read {name}: {error}. {hint}") from error
    if matrix.ndim != 2 or matrix.shape[0] != rows:
        shape = " × ".join(f"{size:,}" for size in matrix.shape)
        raise ZooError(f"{name} has the shape {shape}, and needs a row for each of the {rows:,} rows of {table_name}.")
    matrix = matrix.copy()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        entry = np.isfinite(matrix.data).argmin()
        place = f"row {matrix.indptr.searchsorted(entry, 'right') - 1}, column {matrix.indices[entry]}"
        raise ZooError(f"{name} holds {matrix.data[entry]} in {place}. Replace such values.")
    return matrix


@dataclass(frozen=True, eq=False)
class Projection:
    """From a matrix to few dense columns: some of its own, and then for a bag of words the topics of all.

    The topics are the leading singular vectors of the TF-IDF weights. They miss a rare word that decides the label, so
    the words that correlate most with it keep their own columns.
    """

    width: np.ndarray
    """[1]: the number of the matrix's columns."""
    kept: np.ndarray
    """The columns that are passed on."""
    words: np.ndarray
    topics: np.ndarray
    """[words, topics]: what each of the columns `words` adds to each topic."""

    @classmethod
    def fit(cls, matrix: Matrix, truth: np.ndarray, left_out: Sequence[int], is_weighted: bool = False) -> Self:
        """Fit to the training rows of a matrix, which may hold TF-IDF weights already.

        `truth` is [rows, outputs], with NaN for no label.
        """
        from sklearn.utils.extmath import randomized_svd

        width = np.array(matrix.shape[1:])
        is_dense = matrix.nnz > MOST_DENSITY * matrix.shape[0] * width[0] and not is_weighted
        if width[0] <= MOST_PLAIN_COLUMNS or is_dense:
            return cls(width, np.setdiff1d(np.arange(width[0]), left_out), width[:0], np.zeros((0, 0), np.float16))
        columns, holders = np.unique(matrix.indices, return_counts=True)
        is_usable = ~np.isin(columns, left_out)
        columns, holders = columns[is_usable], holders[is_usable]
        common = columns[holders >= FEWEST_HOLDERS]
        kept = common[_telling(matrix[:, common], truth)]
        commonest = np.sort(np.argsort(-holders, kind="stable")[:COMMONEST_WORDS])
        words = columns[commonest]
        if not len(words):
            return cls(width, kept, words, np.zeros((0, 0), np.float16))
        weights = (1 + np.log((1 + matrix.shape[0]) / (1 + holders[commonest]))).astype(np.float32)
        weights = np.ones_like(weights) if is_weighted else weights
        weighted = matrix[:, words] @ sparse.diags_array(weights)
        _, sizes, vectors = randomized_svd(weighted, min(COMPONENTS, *weighted.shape), n_iter=3, random_state=0)
        topics = weights[:, None] * vectors[sizes > 1e-4 * sizes[0]].T
        return cls(width, kept, words, topics.astype(np.float16, order="C"))

    @classmethod
    def restore(cls, tensors: Mapping[str, Tensor]) -> dict[str, Self]:
        """Return the projections among some `tensors`, by their names."""
        found: dict[str, dict[str, np.ndarray]] = {}
        for key in sorted(key for key in tensors if key.startswith(PREFIX)):
            name, _, field = key.removeprefix(PREFIX).rpartition("/")
            found.setdefault(name, {})[field] = tensors[key].numpy()
        wanted = {field.name for field in fields(cls)}
        return {name: cls(**arrays) for name, arrays in found.items() if set(arrays) == wanted}

    def tensors(self, name: str) -> dict[str, Tensor]:
        return {f"{PREFIX}{name}/{field}": torch.tensor(array) for field, array in vars(self).items()}

    @property
    def sources(self) -> list[int | None]:
        """For each column that it gives, the matrix's column that it is, or None for a topic."""
        return [*self.kept.tolist(), *[None] * self.topics.shape[1]]

    def __call__(self, matrix: Matrix) -> np.ndarray:
        """Return [rows, kept columns + topics]."""
        if matrix.shape[1] != self.width[0]:
            raise ZooError(
                f"The matrix of features has {matrix.shape[1]:,} columns, and the model's had {self.width[0]:,}."
            )
        return np.hstack([matrix[:, self.kept].toarray(), matrix[:, self.words] @ self.topics.astype(np.float32)])


def _telling(matrix: Matrix, truth: np.ndarray) -> np.ndarray:
    """Return the columns that correlate most with any output, as far as that is beyond chance."""
    known = np.ma.masked_invalid(truth)
    outputs = ((known - known.mean(0)) / known.std(0)).filled(0)
    matrix = matrix.astype(np.float64)
    variances = matrix.multiply(matrix).mean(axis=0) - np.square(matrix.mean(axis=0))
    evidence = np.abs(matrix.T @ outputs).max(1, initial=0) / np.sqrt(len(outputs) * variances.clip(1e-12))
    strongest = np.argsort(-evidence, kind="stable")[:TELLING_WORDS]
    return np.sort(strongest[evidence[strongest] > LEAST_EVIDENCE])
