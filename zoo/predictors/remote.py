"""Checkpoints on the web and on the Hugging Face Hub. This imports no PyTorch."""

import hashlib
import re
import shutil
from pathlib import Path

from zoo.core.errors import ZooError
from zoo.storage.files import taking_turns, without_secrets, writing_to
from zoo.storage.folders import cache_folder, is_offline
from zoo.storage.formats import check_is_safetensors
from zoo.storage.layout import CHECKPOINT_FILE

HUB = "hf://"
_ON_HUB = re.compile(r"hf://(?P<repository>[\w.-]+/[\w.-]+)(/(?P<file>[^@]+))?(@(?P<revision>.+))?")


def is_remote(name: str | Path) -> bool:
    return isinstance(name, str) and name.lower().startswith(("http://", "https://", HUB))


def shown_name(name: str) -> str:
    """Return what may be printed or stored of a checkpoint's name."""
    return without_secrets(name) if is_remote(name) and not name.startswith(HUB) else name


def fetch(name: str) -> Path:
    """Return the cached file of a URL or of ``hf://owner/name[/file][@revision]``. Either may end in ``#sha256=``."""
    address, has_fragment, fragment = name.partition("#")
    if has_fragment and not re.fullmatch("sha256=[0-9a-fA-F]{64}", fragment):
        raise ZooError(f"After # stands sha256= and the file's 64 hexadecimal digits, not '{fragment}'.")
    expected = fragment.removeprefix("sha256=").lower()
    if not address.startswith(HUB):
        return _from_url(address, expected)
    path = _from_hub(address)
    _check(path, address, expected)
    return path


def _from_url(url: str, expected: str) -> Path:
    from zoo.storage.cache import digest
    from zoo.storage.download import Refused, Unfinished, download

    folder, shown = cache_folder() / "checkpoints" / digest(url, expected), shown_name(url)
    path, staging = folder / CHECKPOINT_FILE, folder.with_suffix(".partial")
    if _is_intact(path, expected):
        return path
    if is_offline():
        raise ZooError(f"{shown} is not in the cache, and ZOO_OFFLINE forbids downloads.")
    with writing_to(folder, "Free some space, or set ZOO_CACHE_DIR."), taking_turns(folder):
        if not _is_intact(path, expected):
            try:
                arrived = download(url, staging, None)
            except (Refused, Unfinished) as error:
                raise ZooError(f"Cannot download {shown}: {error}. Check the address, and try again.") from error
            try:
                _check(arrived, shown, expected)
                folder.mkdir(exist_ok=True)
                arrived.replace(path)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    return path


def _from_hub(address: str) -> Path:
    from huggingface_hub import hf_hub_download

    found = _ON_HUB.fullmatch(address)
    if not found:
        raise ZooError(f"'{address}' is not of the form hf://owner/name, perhaps with /file and @revision.")
    file = found["file"] or CHECKPOINT_FILE
    try:
        path = hf_hub_download(found["repository"], file, revision=found["revision"], local_files_only=is_offline())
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
    check_is_safetensors(path, name, "checkpoint")
    if expected:
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
        if found != expected:
            raise ZooError(f"{name} has the sha256 {found}, and not the one that you gave. It is another file.")
