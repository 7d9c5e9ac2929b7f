"""One download, with a progress bar and a checksum."""

import logging
from contextlib import ExitStack
from pathlib import Path

import pooch
import requests

from zoo.system.console import Progress, note

STALL_SECONDS = 30
KILOBYTE = 1000


class _Bar:
    """The progress interface that pooch expects."""

    def __init__(self, stack: ExitStack) -> None:
        self.total, self._stack = 0, stack
        self._progress: Progress | None = None

    def update(self, size: int) -> None:
        self._progress = self._progress or self._stack.enter_context(
            Progress("Downloading, kB", self.total // KILOBYTE)
        )
        self._progress.advance(size // KILOBYTE)

    def reset(self) -> None:
        """pooch resets a finished bar and fills it again; ours disappears instead."""

    def close(self) -> None:
        self._stack.close()


def download(url: str, folder: Path, checksum: str | None) -> Path:
    """Raises ValueError if the file does not arrive whole."""
    note(f"Downloading {url}")
    pooch.get_logger().setLevel(logging.WARNING)
    with ExitStack() as stack:
        downloader = pooch.HTTPDownloader(progressbar=_Bar(stack), chunk_size=64 * KILOBYTE, timeout=STALL_SECONDS)
        try:
            return Path(pooch.retrieve(url, checksum, "download", folder, downloader=downloader))
        except requests.HTTPError as error:
            raise ValueError(
                f"the server answered {getattr(error.response, 'status_code', 'with an error')}"
            ) from error
        except requests.RequestException as error:
            raise ValueError(f"the connection failed, stalled or was cut off ({type(error).__name__})") from error
        except ValueError as error:
            raise ValueError("what arrived has the wrong checksum") from error
