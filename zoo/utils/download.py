"""One download, with a progress bar and a checksum. It retries, and goes on from the bytes that have arrived."""

import hashlib
from contextlib import suppress
from pathlib import Path

import requests
import tenacity
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from zoo.utils.console import Progress, note
from zoo.utils.paths import without_secrets

STALL_SECONDS = 30
ATTEMPTS = 5
FIRST_WAIT_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 300
KILOBYTE = 1000
RETRYABLE_STATUSES = (408, 429, 500, 502, 503, 504)


class Unfinished(Exception):
    """The transfer broke off, and what has arrived is kept. The server may have named the `seconds` to wait."""

    def __init__(self, reason: str, seconds: float = 0.0) -> None:
        super().__init__(reason)
        self.seconds = seconds


class Refused(Exception):
    """The server will not send the file now. What has arrived before is kept."""


def download(url: str, folder: Path, checksum: str | None) -> Path:
    """`checksum` is ``algorithm:digits``. Raises ValueError if the server sends another file."""
    note(f"Downloading {without_secrets(url)}")
    folder.mkdir(parents=True, exist_ok=True)
    path, sizes = folder / "download", [0]

    def fruitless(_: tenacity.RetryCallState) -> int:
        """Count the attempts since the file last grew."""
        return len(sizes) - 1 - sizes.index(max(sizes))

    def wait(state: tenacity.RetryCallState) -> float:
        named = getattr(state.outcome and state.outcome.exception(), "seconds", 0.0)
        return max(named, FIRST_WAIT_SECONDS * 2 ** max(fruitless(state) - 1, 0))

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Unfinished),
        after=lambda _: sizes.append(path.stat().st_size if path.exists() else 0),
        stop=lambda state: fruitless(state) >= ATTEMPTS,
        wait=wait,
        before_sleep=lambda state: note(f"Trying again in {wait(state):,.0f} s, from {sizes[-1] // KILOBYTE:,} kB."),
        reraise=True,
    )
    retrying(_transfer, url, path, checksum is not None)
    if checksum:
        algorithm, _, digits = checksum.partition(":")
        with path.open("rb") as file:
            if hashlib.file_digest(file, algorithm).hexdigest() != digits:
                raise ValueError("what arrived has the wrong checksum")
    return path


def _transfer(url: str, path: Path, is_checked: bool) -> None:
    """Download or resume. It resumes only if a checksum or the server's version tag would reveal a changed file."""
    named = path.with_name("version")
    version = named.read_text(encoding="utf-8") if named.exists() else ""
    start = path.stat().st_size if path.exists() and named.exists() and (version or is_checked) else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    headers |= {"If-Range": version} if start and version else {}
    try:
        with requests.get(url, headers=headers, stream=True, timeout=STALL_SECONDS) as response:
            status, found = response.status_code, response.headers
            if status == 416 and found.get("Content-Range") == f"bytes */{start}":
                return
            if status == 416 or (status == 206 and not found.get("Content-Range", "").startswith(f"bytes {start}-")):
                path.unlink(missing_ok=True)
                raise Unfinished("the server could not go on from there")
            if not response.ok:
                raise _refusal(status, found.get("Retry-After", ""))
            is_encoded = found.get("Content-Encoding", "identity") != "identity"
            if is_encoded and status == 206:
                path.unlink(missing_ok=True)
                raise Unfinished("the server compressed the rest of the file")
            start, tag = start * (status == 206), found.get("ETag", "W/")
            total = (start + int(found.get("Content-Length", 0))) // KILOBYTE
            with (
                path.open("ab" if start else "wb") as file,
                Progress("Downloading, kB", total, start // KILOBYTE) as bar,
            ):
                named.write_text(found.get("Last-Modified", "") if tag.startswith("W/") else tag, encoding="utf-8")
                if is_encoded:  # a range would count the encoded bytes, and the file holds decoded ones
                    named.unlink()
                for block in response.iter_content(16 * KILOBYTE):
                    bar.advance(file.write(block) // KILOBYTE)
            whole = found.get("Content-Range", "").rpartition("/")[2]
            if status == 206 and whole.isdigit() and path.stat().st_size < int(whole):
                raise Unfinished("the server sent only a part of the rest")
    except requests.RequestException as error:
        raise Unfinished(f"the connection failed, stalled or was cut off ({type(error).__name__})") from error


def _refusal(status: int, retry_after: str) -> Exception:
    """Make the exception for an error status. `retry_after` is the header Retry-After, or empty."""
    reason, seconds = f"the server answered {status}", 0.0
    with suppress(InvalidHeader):
        seconds = Retry().parse_retry_after(retry_after)
    if status not in RETRYABLE_STATUSES:
        return Refused(reason)
    if seconds > LONGEST_WAIT_SECONDS:
        return Refused(f"{reason}, and asks to wait {seconds / 60:,.0f} minutes")
    return Unfinished(reason, seconds)
