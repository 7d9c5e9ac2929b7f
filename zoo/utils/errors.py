"""The errors that a user can mend, and plain messages for faults of the machine."""

import difflib
import errno
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager

AGAIN = "What was saved before is intact, and the same command does what is missing."


class ZooError(ValueError):
    """A fault in the user's input or set-up. Its message names the cause and the remedy."""

    def lines(self) -> list[str]:
        """Return the lines of the message. A line break inside one of them comes from a user's text."""
        return [str(self)]


class OpenQuestionsError(ZooError):
    """The data can be read in several ways. Each argument is a question, with the flags that answer it."""

    def lines(self) -> list[str]:
        if len(self.args) == 1:
            return list(self.args)
        numbered = (f"{number}. {text}" for number, text in enumerate(self.args, 1))
        return [f"The data leaves {len(self.args)} questions open.", *numbered]

    def __str__(self) -> str:
        return "\n".join(self.lines())


class WriteError(ZooError):
    """A file cannot be written. That is no fault of the model in hand, so it ends the whole command."""


def unknown(kind: str, name: str, known: Iterable[str]) -> ZooError:
    """Make the error for a name that does not exist, with the nearest one that does."""
    choices = list(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return ZooError(f"Unknown {kind} '{name}'.{hint} Choose from: {', '.join(choices) or '(none)'}.")


@contextmanager
def needing_extra(extra: str, what: str) -> Iterator[None]:
    """Turn a missing library into the command that installs it."""
    try:
        yield
    except ImportError as error:
        raise ZooError(
            f'{what} needs the extra {extra}. In the clone of dgl-zoo, run: pip install ".[{extra}]"'
        ) from error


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
