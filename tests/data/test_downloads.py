"""Downloads, against a server of the tests' own on the loopback address."""

import gzip
import hashlib
import io
import pickle
import tarfile
import threading
import time
import zipfile
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import zoo
from tests import upstream
from zoo.datasets.benchmarks import tpugraphs
from zoo.datasets.benchmarks.pickles import read_object_array, read_pickle, read_saved_arrays
from zoo.datasets.benchmarks.raw import RawFiles
from zoo.datasets.catalog import dataset_entry


@pytest.fixture
def serve(monkeypatch):
    """Starts a server that answers requests in turn with (status, promised length, body); a body of None stalls.

    An answer may be a function of the request that gives those three, and headers.
    """
    monkeypatch.setenv("ZOO_OFFLINE", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("zoo.utils.download.STALL_SECONDS", 0.5)
    monkeypatch.setattr("zoo.utils.download.FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr("zoo.utils.download.ATTEMPTS", 1)
    answers, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = answers.pop(0)
            status, length, body, *headers = answer(self) if callable(answer) else answer
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            over.wait() if body is None else self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()

    def start(*given):
        answers.extend(given)
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    over.set()
    server.shutdown()
    server.server_close()


def whole(body):
    return 200, len(body), body


def zipped(member):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(member, "content")
    return buffer.getvalue()


def tarred(member, link_to=None):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        if link_to:
            link = tarfile.TarInfo("inner")
            link.type, link.linkname = tarfile.SYMTYPE, str(link_to)
            archive.addfile(link)
        entry = tarfile.TarInfo(member)
        entry.size = len("content")
        archive.addfile(entry, io.BytesIO(b"content"))
    return buffer.getvalue()


ARCHIVE = zipped("inner/file.txt")
FAULTS = {
    "cut off": (200, len(ARCHIVE), ARCHIVE[:60]),
    "half, sent as whole": whole(ARCHIVE[:60]),
    "error page": whole(b"<html>Too many requests</html>"),
    "not found": (404, 0, b""),
    "stall": (200, len(ARCHIVE), None),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("md5", [None, hashlib.md5(ARCHIVE).hexdigest()], ids=["unchecked", "checked"])
def test_a_bad_download_is_never_accepted_and_the_retry_needs_no_clean_up(serve, tmp_path, fault, md5):
    url = serve(FAULTS[fault], whole(ARCHIVE)) + "/set.zip"
    with pytest.raises(zoo.ZooError, match=f"download failed.*{url}"):
        RawFiles(tmp_path).unpacked("set", url, "inner", md5=md5)
    assert not (tmp_path / "set").exists()
    assert (RawFiles(tmp_path).unpacked("set", url, "inner", md5=md5) / "file.txt").read_text() == "content"


def ranged(content, most, version='"1"'):
    """Sends at most `most` bytes of what is asked for, and drops the connection."""

    def answer(request):
        start = int(request.headers["Range"][6:-1]) if request.headers["If-Range"] == version else 0
        extent = "Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}"
        return 206 if start else 200, len(content) - start, content[start : start + most], extent, ("ETag", version)

    return answer


LARGE, CHANGED = (np.random.default_rng(seed).bytes(200_000) for seed in range(2))


def test_a_dropped_connection_is_resumed_also_by_the_next_command(serve, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.utils.download.ATTEMPTS", 2)
    piece, busy = ranged(LARGE, 64_000), (503, 0, b"")
    url = serve(piece, busy, piece, busy, busy, piece, piece)
    with pytest.raises(zoo.ZooError, match=r"answered 503\. The same command goes on"):
        RawFiles(tmp_path).file("large", url)
    assert RawFiles(tmp_path).file("large", url).read_bytes() == LARGE
    assert not list(tmp_path.glob("*.partial"))


@pytest.mark.parametrize(
    "header", [lambda: "40", lambda: formatdate(time.time() + 41, usegmt=True)], ids=["seconds", "date"]
)
def test_a_retry_waits_as_the_server_says_up_to_a_limit(serve, tmp_path, monkeypatch, header):
    monkeypatch.setattr("zoo.utils.download.ATTEMPTS", 2)
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=(waits := []).append))
    url = serve((429, 0, b"", ("Retry-After", header())), whole(LARGE), (429, 0, b"", ("Retry-After", "3600")))
    assert RawFiles(tmp_path).file("large", url).read_bytes() == LARGE and waits == [pytest.approx(40, abs=5)]
    with pytest.raises(zoo.ZooError, match="asks to wait 60 minutes"):
        RawFiles(tmp_path).file("other", url)


def test_a_refusal_keeps_what_has_arrived(serve, tmp_path):
    url = serve(ranged(LARGE, 96_000), (403, 0, b""), ranged(LARGE, 104_000))
    with pytest.raises(zoo.ZooError, match="answered 403"):
        RawFiles(tmp_path).file("large", url)
    assert RawFiles(tmp_path).file("large", url).read_bytes() == LARGE


def test_a_part_of_the_rest_is_not_taken_for_the_end(serve, tmp_path):
    part = 206, 50_000, LARGE[96_000:146_000], ("Content-Range", "bytes 96000-145999/200000"), ("ETag", '"1"')
    url = serve(ranged(LARGE, 96_000), part, ranged(LARGE, 54_000))
    assert RawFiles(tmp_path).file("large", url).read_bytes() == LARGE


def test_a_compressed_reply_starts_again(serve, tmp_path):
    packed = gzip.compress(LARGE)

    def compressed(request):
        assert request.headers["Range"] is None
        return 200, len(packed), packed, ("Content-Encoding", "gzip"), ("ETag", '"1"')

    url = serve((200, len(packed), packed[:96_000], ("Content-Encoding", "gzip"), ("ETag", '"1"')), compressed)
    assert RawFiles(tmp_path).file("large", url).read_bytes() == LARGE


def test_a_file_that_changes_meanwhile_is_not_spliced(serve, tmp_path):
    url = serve(ranged(LARGE, 64_000), ranged(CHANGED, 10**6, '"2"'))
    assert RawFiles(tmp_path).file("large", url).read_bytes() == CHANGED


def test_the_collections_of_tpugraphs_are_finished_after_a_break(serve, tmp_path, monkeypatch):
    def archive(request):
        folder = request.path[1:].removesuffix(".tar").replace("_", "/")
        return whole(tarred(f"{folder}/graph.npz"))

    url = serve(*[archive] * 3, (404, 0, b""), *[archive] * 9, *[whole(b"{}")] * 4)
    monkeypatch.setattr(tpugraphs, "ARCHIVES", url)
    monkeypatch.setattr(tpugraphs, "EVAL_INDICES", url)
    collections, (files := RawFiles(tmp_path))._checksums = list(tpugraphs.TEST_FILES)[:4], {}
    with pytest.raises(zoo.ZooError, match="404"):
        tpugraphs._list(collections, files)
    assert len(tpugraphs._list(collections, files)) == 12


@pytest.mark.parametrize(("suffix", "pack"), [("zip", zipped), ("tar", tarred)])
def test_an_archive_cannot_leave_its_folder(serve, tmp_path, suffix, pack):
    url = serve(whole(pack("../../../escaped.txt"))) + f"/set.{suffix}"
    with pytest.raises(zoo.ZooError, match="download failed"):
        RawFiles(tmp_path / "data").unpacked("set", url, "inner")
    assert not list(tmp_path.rglob("escaped.txt"))


def test_a_tar_is_unpacked_without_following_its_links(serve, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    url = serve(whole(tarred("inner/file.txt", link_to=outside))) + "/set.tar"
    assert (RawFiles(tmp_path / "data").unpacked("set", url, "inner") / "file.txt").read_text() == "content"
    assert not list(outside.iterdir())


@pytest.mark.parametrize(("name", "reason"), [("minesweeper", "wrong checksum"), ("questions", "instead of")])
def test_another_file_fails_its_checksum_or_else_its_shapes(serve, tmp_path, monkeypatch, name, reason):
    upstream.platonov(tmp_path / "server", name)
    url = serve(whole((tmp_path / f"server/heterophilous-graphs/{name}.npz").read_bytes()))
    monkeypatch.setattr("zoo.datasets.benchmarks.nodes.PLATONOV", url)
    with pytest.raises(zoo.ZooError, match=reason):
        zoo.load_dataset(name, data_dir=tmp_path / "data")


@pytest.mark.parametrize("name", [n for n in zoo.list_datasets() if not dataset_entry(n).about.startswith("Generated")])
def test_offline_names_the_file_its_address_and_its_place(tmp_path, name):
    with pytest.raises(zoo.ZooError, match=rf"is missing.*Download https?://\S+, .*{tmp_path}"):
        zoo.load_dataset(name, data_dir=tmp_path)


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


class NestedInTensor:
    def __reduce__(self):
        torch.save(Touch(), buffer := io.BytesIO())
        return torch.storage._load_from_bytes, (buffer.getvalue(),)


@pytest.mark.parametrize(
    ("write", "read"),
    [
        (lambda path: path.write_bytes(pickle.dumps(Touch())), read_pickle),
        (lambda path: path.write_bytes(pickle.dumps(NestedInTensor())), read_pickle),
        (lambda path: np.save(path, np.array([Touch()], object)), read_object_array),
        (lambda path: torch.save(Touch(), path), read_saved_arrays),
    ],
)
def test_a_pickle_runs_no_code(tmp_path, write, read):
    write(path := tmp_path / "file.npy")
    with pytest.raises((zoo.ZooError, pickle.UnpicklingError)):
        read(path)
    assert not Path("touched").exists()


def test_nothing_in_the_package_unpickles_freely():
    sources = [
        path
        for folder in ("zoo", "datasets", "trainers")
        for path in (Path(__file__).parents[2] / folder).rglob("*.py")
    ]
    assert len(sources) > 50
    # These read only what the same command has sent to or got from its workers.
    allowed = {"weights_only=False": [], "allow_pickle=True": [], "pickle.load": ["pool", "screening"]}
    for words, names in allowed.items():
        assert sorted(path.stem for path in sources if words in path.read_text(encoding="utf-8")) == names
