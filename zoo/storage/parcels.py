"""Python objects for the workers of this very command. Their arrays are memory-mapped, and so held once."""

import hashlib
import mmap
import pickle
from pathlib import Path
from typing import Any, NamedTuple, Self

import cloudpickle

from zoo.core.errors import ZooError

ALIGNMENT = 64


def pickled(value: Any, **options: Any) -> bytes:
    try:
        return cloudpickle.dumps(value, 5, **options)
    except (pickle.PicklingError, TypeError) as error:
        raise ZooError(f"Your code holds something that cannot go to a worker ({error}). Give --jobs 1.") from error


class Parcel(NamedTuple):
    """Where an object lies. It travels through the workers' own channel, and its digest vouches for the file."""

    path: Path
    spans: tuple[tuple[int, int], ...]
    """The start and the end of the pickle, and then of each array."""
    digest: str

    @classmethod
    def pack(cls, value: Any, path: Path) -> Self:
        arrays: list[pickle.PickleBuffer] = []
        stream = pickled(value, buffer_callback=arrays.append)
        spans = []
        with path.open("wb") as file:
            for content in (memoryview(stream), *(array.raw() for array in arrays)):
                spans.append((file.tell(), file.tell() + len(content)))
                file.write(content)
                file.write(bytes(-file.tell() % ALIGNMENT))
        return cls(path, tuple(spans), hashlib.sha256(stream).hexdigest())

    def unpack(self) -> Any:
        try:
            with self.path.open("rb") as file:
                content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        except OSError as error:
            raise ZooError(f"A worker cannot read {self.path}. Choose an --out that all machines share.") from error
        stream, *arrays = (content[start:end] for start, end in self.spans)
        checked = bytes(stream)
        if hashlib.sha256(checked).hexdigest() != self.digest:
            raise ZooError(f"{self.path} was changed while the workers needed it. Give the same command again.")
        return pickle.loads(checked, buffers=arrays)
