"""Two commands on one file or cache, and a worker that dies."""

import os
import shutil
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import zoo
from zoo.automl.predictors import screening
from zoo.utils.cache import cached
from zoo.utils.files import write_bytes


def test_a_second_writer_waits_so_that_the_file_is_one_writers_whole_output():
    second = threading.Thread(target=write_bytes, args=(Path("out.csv"), b"second"))

    def slowly():
        yield b"a" * 100_000
        second.start()
        second.join(0.3)
        assert not Path("out.csv").exists()
        yield b"a"

    write_bytes(Path("out.csv"), slowly())
    second.join()
    assert (Path("out.csv").read_bytes(), os.listdir()) == (b"second", ["out.csv"])


def test_arrays_outlive_the_cache_and_an_entry_removed_while_it_is_made_is_made_again():
    builds = []

    def build():
        builds.append(1)
        if len(builds) == 1:
            shutil.rmtree("cache")
        yield {"values": np.arange(5)}

    arrays = cached(Path("cache"), "spectra", ["key"], build)
    shutil.rmtree("cache")
    assert (arrays["values"].tolist(), len(builds)) == ([0, 1, 2, 3, 4], 2)


@pytest.mark.skipif(sys.platform != "linux", reason="only a forked worker has the patch")
def test_a_killed_screening_worker_ends_in_a_message_and_no_file(command, monkeypatch):
    parent = os.getpid()
    monkeypatch.setattr(screening, "CHUNK_ROWS", 2)
    monkeypatch.setattr(screening, "cpu_count", lambda: 2)
    monkeypatch.setattr(
        screening, "users_molecule", lambda *_, **__: os.getpid() != parent and os.kill(os.getpid(), signal.SIGKILL)
    )
    Path("library.csv").write_text("smiles\n" + "CCO\n" * 8)
    assert "worker process was killed" in command(
        "predict", "s2gine.molecules", "--smiles=library.csv", "--out=p.csv", code=2
    )
    assert not Path("p.csv").exists()
    with pytest.raises(zoo.ZooError, match="worker process was killed"):
        zoo.predict("s2gine.molecules", ["CCO"] * 8)
