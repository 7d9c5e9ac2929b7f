"""Checkpoints on the web and on the Hugging Face Hub. Importing this imports no PyTorch."""

import hashlib
import re
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from zoo.utils.errors import ZooError
from zoo.utils.files import taking_turns, writing_to
from zoo.utils.paths import CHECKPOINT_FILE, cache_folder, is_offline, without_secrets

HUB = "hf://"
# The Hub's own tools put the revision before the file. It may follow the file too.
_ON_HUB = re.compile(
    r"hf://(models/)?(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>refs/(pr|convert)/[\w.-]+|[^/@]+))?"
    r"(/(?P<file>[^@]+)(?(revision)|(@(?P<last_revision>.+))?))?"
)


def is_remote(name: str | Path) -> bool:
    return isinstance(name, str) and name.lower().startswith(("http://", "https://", HUB))


def fetch(name: str) -> Path:
    """Return the cached file of a URL or of ``hf://owner/name[@revision][/file]``. Either may end in ``#sha256=``."""
    address, has_fragment, fragment = name.partition("#")
    if has_fragment and not re.fullmatch("sha256=[0-9a-fA-F]{64}", fragment):
        raise ZooError(f"After # stands sha256= and the file's 64 hexadecimal digits, not '{fragment}'.")
    expected = fragment.removeprefix("sha256=").lower()
    if not address.startswith(HUB):
        return _from_url(address, expected)
    path = _from_hub(address, anew=False)
    if not _is_intact(path, "") and not is_offline():
        path = _from_hub(address, anew=True)
    _check(path, address, expected)
    return path


def _from_url(url: str, expected: str) -> Path:
    from zoo.utils.cache import digest
    from zoo.utils.download import Refused, Unfinished, download

    folder, observed = cache_folder() / "checkpoints" / digest(url, expected), without_secrets(url)
    path, staging = folder / CHECKPOINT_FILE, folder.with_suffix(".partial")
    if _is_intact(path, expected):
        return path
    if is_offline():
        raise ZooError(f"{observed} is not in the cache, and ZOO_OFFLINE forbids downloads.")
    with writing_to(folder, "Free some space, or set ZOO_CACHE_DIR."), taking_turns(folder):
        if not _is_intact(path, expected):
            try:
                arrived = download(url, staging, None)
            except (Refused, Unfinished) as error:
                raise ZooError(f"Cannot download {observed}: {error}. Check the address, and try again.") from error
            try:
                _check(arrived, observed, expected)
                folder.mkdir(exist_ok=True)
                arrived.replace(path)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    return path


def _from_hub(address: str, anew: bool) -> Path:
    from huggingface_hub import hf_hub_download

    found = _ON_HUB.fullmatch(address)
    if not found:
        raise ZooError(f"'{address}' is not of the form hf://owner/name, perhaps with @revision and /file.")
    file, revision = found["file"] or CHECKPOINT_FILE, found["revision"] or found["last_revision"]
    options: dict[str, Any] = {
        "revision": revision and unquote(revision),
        "local_files_only": is_offline(),
        "force_download": anew,
    }
    try:
        path = hf_hub_download(found["repository"], file, **options)
    except Exception as error:  # which of these are the library's own differs between its releases
        cause = "It is not in the cache, and ZOO_OFFLINE forbids downloads" if is_offline() else str(error).strip()
        raise ZooError(f"Cannot fetch {file} of {address}. {' '.join(cause.split()).rstrip('.')}.") from error
    return Path(path)


def _is_intact(path: Path, expected: str) -> bool:
    try:
        _check(path, "", expected)
    except (OSError, ZooError):
        return False
    return True


def _check(path: Path, name: str, expected: str) -> None:
    """Refuse a file that is not the `expected` one, or whose weights do not match their own digest."""
    from zoo.utils.tensors import read_tensors

    if expected:
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
        if found != expected:
            raise ZooError(f"{name} has the sha256 {found}, and not the one that you gave. It is another file.")
    try:
        read_tensors(path, "checkpoint")
    except ZooError as error:
        raise ZooError(str(error).replace(str(path), name)) from None
