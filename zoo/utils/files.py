"""Writes that either happen whole or not at all."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from zoo.utils.console import note
from zoo.utils.errors import WriteError, ZooError
from zoo.utils.formats import FORMATS, migrate


@contextmanager
def writing_to(path: Path, hint: str) -> Iterator[None]:
    """Turn a full disk or a read-only folder into a message."""
    try:
        yield
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror or error}. {hint}") from error


def write_bytes(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Replace a file whole or not at all. A second writer waits for the first."""
    partial = path.with_name(f".{path.name}.partial")
    with (
        writing_to(path, "Free some space or choose another --out; what was saved before is intact."),
        taking_turns(path),
    ):
        try:
            with partial.open("wb") as file:
                file.writelines([content] if isinstance(content, bytes) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_record(path: Path, kind: str, record: dict[str, Any]) -> None:
    """Write a JSON file in today's format of this `kind`."""
    text = json.dumps({"format": FORMATS[kind], **record}, indent=2, allow_nan=False)
    write_bytes(path, f"{text}\n".encode())


def read_record(path: Path, kind: str) -> dict[str, Any]:
    """Read a JSON file of this `kind`, in today's form whichever release wrote it."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise ZooError(f"Cannot read the {kind} {path}: {error}.") from error
    return migrate(record, path, kind)


@contextmanager
def taking_turns(path: Path) -> Iterator[None]:
    """Let one process at a time produce `path`. The system frees the lock of a process that dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock_file = path.with_name(f".{path.name}.lock")
    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        note(f"Waiting for another process that is writing {path}")
        lock.acquire()
    try:
        yield
    finally:
        with suppress(OSError):  # a waiting process opens the file anew for each try
            lock_file.unlink()
        lock.release()
