"""The folder of raw files: finding them, downloading them, and noticing when they are not the published ones."""

import hashlib
import json
import pickle
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path, PurePosixPath

from zoo.utils.console import note
from zoo.utils.download import Refused, Unfinished, download
from zoo.utils.errors import ZooError
from zoo.utils.files import taking_turns, writing_to
from zoo.utils.paths import is_offline

UNOFFICIAL = "files differ from the published ones"
DAMAGE = (ValueError, KeyError, IndexError, EOFError, OSError, zipfile.BadZipFile, zlib.error, pickle.UnpicklingError)


class RawFiles:
    """A download must match its checksum. A file that the user put there may differ, and the run then says so."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.protocol_changes: list[str] = []
        self._checksums = json.loads(resources.files("zoo.datasets.benchmarks").joinpath("checksums.json").read_bytes())
        self._opened: list[Path] = []

    def file(
        self,
        name: str,
        url: str,
        *,
        md5: str | None = None,
        also: Sequence[str] = (),
        check: Callable[[Path], object] | None = None,
        others: Mapping[str, str] | None = None,
    ) -> Path:
        """Return the file `name`, or one of `also`. Without a known checksum, a download must pass `check`.

        `others` has the md5 sums of those of `also` that are published files of their own, by their names.
        """
        algorithm, checksum = ("sha256", self._checksums[name]) if name in self._checksums else ("md5", md5)

        def fetch(staging: Path) -> Path:
            path = download(url, staging, checksum and f"{algorithm}:{checksum}")
            if check and not checksum:
                check(path)
            return path

        path = self._find(name, also) or self._fetch(name, url, "put it at", fetch)
        if others and path.name in others:
            algorithm, checksum = "md5", others[path.name]
        if checksum:
            with path.open("rb") as file:
                self.expect(
                    hashlib.file_digest(file, algorithm).hexdigest() == checksum, f"{path} has another checksum"
                )
        return path

    def unpacked(self, name: str, url: str, inner: str, *, md5: str | None = None, also: Sequence[str] = ()) -> Path:
        """Return the folder `name`, or one of `also`: the folder `inner` of the archive at `url`."""

        def fetch(staging: Path) -> Path:
            _extract(download(url, staging, md5 and f"md5:{md5}"), staging / "unpacked", url)
            if not (staging / "unpacked" / inner).is_dir():
                raise ValueError(f"the archive has no folder {inner}")
            return staging / "unpacked" / inner

        return self._find(name, also) or self._fetch(name, url, f"unpack it, and move its folder {inner} to", fetch)

    @contextmanager
    def downloading(self, name: str) -> Iterator[None]:
        """Mark a set's downloads as running, so that `is_unfinished` can tell if they broke off."""
        mark = self.folder / f".{name}.unfinished"
        if not is_offline():
            with writing_to(mark, "Point --data-dir or ZOO_DATA_DIR at a folder that you can write."):
                self.folder.mkdir(parents=True, exist_ok=True)
                mark.touch()
        yield
        with suppress(OSError):  # the folder may have become read-only
            mark.unlink()

    def is_unfinished(self, name: str) -> bool:
        return (self.folder / f".{name}.unfinished").exists()

    def expect(self, as_published: bool, finding: str) -> None:
        if not as_published and UNOFFICIAL not in self.protocol_changes:
            note(f"Not the published data: {finding}. Scores on it do not compare with published ones.")
            self.protocol_changes.append(UNOFFICIAL)

    def opened(self, path: Path) -> Path:
        """Note `path` as the file to name if reading fails."""
        self._opened.append(path)
        return path

    @contextmanager
    def reading(self, dataset: str) -> Iterator[None]:
        """Turn a missing or damaged file into a message."""
        try:
            yield
        except ZooError:
            raise
        except FileNotFoundError as error:
            raise ZooError(
                f"The dataset {dataset} lacks the file {error.filename}. Put it there, or remove "
                f"{self._opened[-1] if self._opened else self.folder} so that all of it is downloaded again."
            ) from error
        except DAMAGE as error:
            if not self._opened:
                raise
            raise ZooError(
                f"Cannot read the dataset {dataset} ({type(error).__name__}: {error}). "
                f"{self._opened[-1]} or a file beside it is damaged; remove it so that it is downloaded again."
            ) from error

    def _find(self, name: str, also: Sequence[str]) -> Path | None:
        for path in (self.folder / candidate for candidate in (name, *also)):
            if path.exists():
                return self.opened(path)
        return None

    def _fetch(self, name: str, url: str, placing: str, fetch: Callable[[Path], Path]) -> Path:
        path = self.folder / name
        by_hand = f"Download {url}, {placing} {path}; or point --data-dir or ZOO_DATA_DIR at a folder that has it."
        if is_offline():
            raise ZooError(f"{name} is missing, and ZOO_OFFLINE forbids downloads. {by_hand}")
        with writing_to(path, by_hand), taking_turns(path):
            staging = path.with_name(f".{path.name}.partial")
            shutil.rmtree(staging / "unpacked", ignore_errors=True)
            try:
                if not path.exists():
                    fetch(staging).rename(path)
            except Unfinished as error:
                raise ZooError(
                    f"{name} is missing, and its download failed: {error}. The same command goes on from there. "
                    f"Or: {by_hand}"
                ) from error
            except Refused as error:
                raise ZooError(
                    f"{name} is missing, and its download failed: {error}. Try again. Or: {by_hand}"
                ) from error
            except (ValueError, KeyError, EOFError, zipfile.BadZipFile, tarfile.TarError, zlib.error) as error:
                shutil.rmtree(staging, ignore_errors=True)
                raise ZooError(
                    f"{name} is missing, and its download failed: {error}. Try again. Or: {by_hand}"
                ) from error
            shutil.rmtree(staging, ignore_errors=True)
        return self.opened(path)


def _extract(archive: Path, folder: Path, url: str) -> None:
    if ".tar" not in url:
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(folder, map(_inside, zipped.namelist()))
        return
    # Only plain files are taken, so no link leads out. tarfile's own filter is missing before Python 3.11.4.
    with tarfile.open(archive) as tar:
        for member in tar:
            path = folder / _inside(member.name)
            if member.isfile() and (content := tar.extractfile(member)):
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)


def _inside(member: str) -> str:
    if PurePosixPath(member).is_absolute() or ".." in PurePosixPath(member).parts:
        raise ValueError(f"the archive's path {member} leaves its folder")
    return member
