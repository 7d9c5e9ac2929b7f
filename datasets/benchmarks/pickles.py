"""Upstream's pickles, read through an allow-list: a file can rebuild arrays and containers, and call nothing else."""

import codecs
import collections
import io
import pickle
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from scipy import sparse

from zoo.utils.errors import ZooError


class SparseFields:
    """Stands in for a SciPy CSR matrix, and only receives its fields."""

    def toarray(self) -> np.ndarray:
        fields = vars(self)
        matrix = sparse.csr_array((fields["data"], fields["indices"], fields["indptr"]), shape=fields["_shape"])
        matrix.check_format(full_check=True)
        return matrix.toarray()


def _empty_array(*_: Any) -> np.ndarray:
    """Make the empty array that NumPy's pickles then fill. The array class itself could wrap raw bytes as objects."""
    return np.empty(0)


def _from_buffer(buffer: bytes, dtype: np.dtype, shape: tuple[int, ...], order: Any) -> np.ndarray:
    return np.frombuffer(buffer, dtype).reshape(shape, order=order)


def _scalar(dtype: np.dtype, buffer: bytes) -> Any:
    return np.frombuffer(buffer, dtype)[0]


def _storage(content: bytes) -> Any:
    """Read a tensor's storage. PyTorch's own function would unpickle its argument without restrictions."""
    return torch.load(io.BytesIO(content), weights_only=True)


def _latin1(text: str, _encoding: str) -> bytes:
    return codecs.encode(text, "latin1")


_ALLOWED: dict[str, Any] = {
    "numpy.core.multiarray._reconstruct": _empty_array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "numpy.ndarray": _empty_array,
    "numpy.dtype": np.dtype,
    "scipy.sparse.csr.csr_matrix": SparseFields,
    "scipy.sparse._csr.csr_matrix": SparseFields,
    "collections.defaultdict": collections.defaultdict,
    "collections.OrderedDict": collections.OrderedDict,
    "__builtin__.list": list,
    "builtins.list": list,
    "_codecs.encode": _latin1,
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
    "torch.storage._load_from_bytes": _storage,
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, path: Path) -> None:
        super().__init__(file, encoding="latin1")  # Planetoid's files come from Python 2
        self._path = path

    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module}.{name}".replace("numpy._core", "numpy.core")
        if full_name not in _ALLOWED:
            raise ZooError(f"{self._path} asks for {full_name}, which no published file needs, so it was not loaded.")
        return _ALLOWED[full_name]


def read_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        return _Unpickler(file, path).load()


def read_array_header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Shape, Fortran order and type from the start of a .npy stream."""
    formats = np.lib.format
    return (formats.read_array_header_1_0 if formats.read_magic(file) == (1, 0) else formats.read_array_header_2_0)(
        file
    )


def read_object_array(path: Path) -> np.ndarray:
    """Read a .npy file of Python objects, which is a pickle behind a header."""
    with path.open("rb") as file:
        read_array_header(file)
        return _Unpickler(file, path).load()


def read_saved_arrays(path: Path) -> Any:
    """Read the tensors and NumPy integer arrays that ``torch.save`` wrote."""
    rebuild = np.empty(0).__reduce__()[0]
    names = [(rebuild, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")]
    allowed: list[Any] = [*names, np.ndarray, np.dtype, np.dtypes.Int64DType, np.dtypes.Int32DType]
    with torch.serialization.safe_globals(allowed):
        try:
            return torch.load(path, weights_only=True)
        except RuntimeError as error:
            raise ValueError(f"{path.name} is not a whole file of torch.save") from error
