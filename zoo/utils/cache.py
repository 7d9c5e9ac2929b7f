"""Caches of costly values: memory-mapped arrays on disk, and a bounded memo in memory."""

import hashlib
import json
import shutil
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
import xxhash

from zoo.utils.console import note
from zoo.utils.files import taking_turns, writing_to

CACHE_FORMAT = 1
REBUILDS = 3

Arrays = Mapping[str, np.ndarray]

_TEMPORARY: ContextVar[Path | None] = ContextVar("temporary", default=None)
Value = TypeVar("Value")


def digest(*parts: Any) -> str:
    """Hash the content of arrays, files and JSON values."""
    state = xxhash.xxh3_128()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype.str}{part.shape}".encode())
            state.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            state.update((_file_digest(part) if isinstance(part, Path) else json.dumps(part, sort_keys=True)).encode())
        state.update(b"\0")
    return state.hexdigest()


def hashes_of(keys: Iterable[Any], seed: int = 0) -> np.ndarray:
    """Hash each key, to put keys in an order that neither the rows' order nor a library's version changes."""
    return np.fromiter((xxhash.xxh3_64_intdigest(f"{seed}:{key}".encode()) for key in keys), np.uint64)


def _file_digest(path: Path) -> str:
    hasher: Any = xxhash.xxh3_128
    with path.open("rb") as file:
        return hashlib.file_digest(file, hasher).hexdigest()


def concatenate(pieces: Iterable[Arrays]) -> dict[str, np.ndarray]:
    """Join arrays of the same name along their first axis, in memory."""
    parts = defaultdict(list)
    for piece in pieces:
        for name, array in piece.items():
            parts[name].append(array)
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}


def prefixed(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    """Invert `prefixed`."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


class _MappedArrays(Arrays):
    """Each look-up maps its file anew, so pages leave the process's memory along with the array.

    The files stay open, and so outlive a clearing of the cache.
    """

    def __init__(self, folder: Path, index: dict[str, Any]) -> None:
        self._folder, self._index = folder, index
        with ExitStack() as stack:
            self._files = {name: stack.enter_context((folder / f"{name}.bin").open("rb")) for name in index}
            weakref.finalize(self, stack.pop_all().close)

    def __getitem__(self, name: str) -> np.ndarray:
        dtype, shape = self._index[name]["dtype"], tuple(self._index[name]["shape"])
        if 0 in shape:
            return np.empty(shape, dtype)
        return np.asarray(np.memmap(self._files[name], dtype, mode="c", shape=shape))

    def __reduce__(self) -> tuple[type, tuple[Path, dict[str, Any]]]:
        return _MappedArrays, (self._folder, self._index)

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._index)


@contextmanager
def temporary_entries() -> Iterator[None]:
    """Keep the entries that are built inside the block only until it ends.

    Those that the cache holds are still used.
    """
    with tempfile.TemporaryDirectory(prefix="dgl-zoo-", ignore_cleanup_errors=True) as folder:
        token = _TEMPORARY.set(Path(folder))
        try:
            yield
        finally:
            _TEMPORARY.reset(token)


def cached(cache: Path, kind: str, key: Iterable[Any], build: Callable[[], Iterable[Arrays]]) -> Arrays:
    """Return the arrays for `key`.

    If they are missing or damaged, the pieces that `build` yields are joined on disk.
    """
    folder = cache / kind / digest(CACHE_FORMAT, *key)
    if (arrays := _open(folder)) is not None:
        return arrays
    if (temporary := _TEMPORARY.get()) is not None:
        folder = temporary / kind / folder.name
    with writing_to(folder, "Free some space, or set ZOO_CACHE_DIR to a folder that you can write."):
        for _ in range(REBUILDS):
            try:
                return _build(folder, build)
            except FileNotFoundError as error:
                if not Path(error.filename or "").is_relative_to(folder.parent):
                    raise
                note(f"The cache entry {folder} was removed while it was being made; making it again.")
        return _build(folder, build)


def _build(folder: Path, build: Callable[[], Iterable[Arrays]]) -> Arrays:
    with taking_turns(folder):
        if (arrays := _open(folder)) is not None:
            return arrays
        if folder.exists():
            note(f"The cache entry {folder} is damaged; rebuilding it.")
            shutil.rmtree(folder)
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            index = _write(partial, build())
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return _MappedArrays(folder, index)


def _open(folder: Path) -> Arrays | None:
    try:
        stored = json.loads((folder / "index.json").read_bytes())
        index = stored["arrays"]
        intact = stored["digest"] == digest(index) and all(
            _file_digest(folder / f"{name}.bin") == entry["digest"] for name, entry in index.items()
        )
        return _MappedArrays(folder, index) if intact else None
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None


def _write(folder: Path, pieces: Iterable[Arrays]) -> dict[str, Any]:
    index: dict[str, Any] = {}
    files: dict[str, BinaryIO] = {}
    with ExitStack() as stack:
        for piece in pieces:
            for name, array in piece.items():
                if name not in files:
                    files[name] = stack.enter_context((folder / f"{name}.bin").open("wb"))
                    index[name] = {"dtype": array.dtype.str, "shape": [0, *array.shape[1:]]}
                entry = index[name]
                if (array.dtype.str, list(array.shape[1:])) != (entry["dtype"], entry["shape"][1:]):
                    raise ValueError(f"the pieces of '{name}' differ in type or width")
                files[name].write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
                entry["shape"][0] += len(array)
    for name, entry in index.items():
        entry["digest"] = _file_digest(folder / f"{name}.bin")
    (folder / "index.json").write_text(json.dumps({"arrays": index, "digest": digest(index)}))
    return index


class Same:
    """A key that is equal to another only for the very same object, such as an array."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.value is self.value


class Memo:
    """Keeps the latest values under each name, so that its memory stays bounded however many fits there are."""

    def __init__(self) -> None:
        self._entries: dict[str, list[tuple[Any, Any]]] = {}

    def get(self, name: str, key: Any, build: Callable[[], Value], keeps: int = 1) -> Value:
        """Return the value under `name` that was built for an equal `key`, or else build one. It `keeps` so many."""
        entries = self._entries.setdefault(name, [])
        place = next((place for place, entry in enumerate(entries) if entry[0] == key), None)
        if place is None:
            del entries[keeps - 1 :]  # frees the oldest value before the new one is built
        entry = (key, build()) if place is None else entries.pop(place)
        entries.insert(0, entry)
        return entry[1]

    def peek(self, name: str) -> Any:
        """Return the latest value under `name`, or None."""
        return next((value for _, value in self._entries.get(name, ())), None)

    def clear(self) -> None:
        self._entries.clear()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Send a worker process an empty memo, as the values may lie on a GPU."""
        return Memo, ()
