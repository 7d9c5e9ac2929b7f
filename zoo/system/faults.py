"""Plain messages for what the machine does to a command: a killed worker, no memory, or no space."""

import errno
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager

from zoo.core.errors import WriteError, ZooError

AGAIN = "What was saved before is intact, and the same command does what is missing."


@contextmanager
def plain_faults() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise ZooError(f"Out of memory. {AGAIN}") from error
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise WriteError(
            f"Cannot write {error.filename or 'a file'}: {error.strerror}. Free some space. {AGAIN}"
        ) from error
    except RuntimeError as error:
        # PyTorch raises a plain RuntimeError from a signal handler, wherever the main thread happens to be.
        if not (isinstance(error, BrokenExecutor) or str(error).startswith("DataLoader worker (pid")):
            raise
        raise ZooError(f"A worker process was killed, perhaps for lack of memory. {AGAIN}") from error
