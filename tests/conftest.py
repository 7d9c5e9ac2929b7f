import gc
import os
import socket
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from zoo.cli.app import main
from zoo.datasets import catalog
from zoo.models import registry  # importing zoo also makes DGL importable, and keeps ogb off the network
from zoo.models.mpnn import options as spatial_layers
from zoo.utils.memory import YOUNG_OBJECTS

pytest.register_assert_rewrite("tests.graphs", "tests.runs")


REAL_DATA = os.environ.get("ZOO_DATA_DIR")
# These files take long and cannot be shared among the workers, so they must not come last.
FIRST = (
    "test_ranks.py",
    "test_faults.py",
    "test_loop.py",
    "test_docs.py",
    "test_contract.py",
    "test_readers.py",
    "test_whole_runs.py",
    "test_jobs.py",
    "test_devices.py",
    "test_databases.py",
)
SMALL_FORESTS = {"boosted-trees": {"rounds": 120}, "trees-without-edges": {"rounds": 120}, "trees": {"trees": 40}}
gc.set_threshold(YOUNG_OBJECTS)


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="Let the tests see the GPUs.")


def pytest_configure(config):
    """Many tests ask for the very same digits twice, which only a CPU gives."""
    if not config.getoption("gpu"):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: FIRST.index(item.path.name) if item.path.name in FIRST else len(FIRST))
    gc.freeze()


def _loopback_only(look_up):
    def guarded(host, *arguments, **options):
        if host not in (None, "", "localhost", "127.0.0.1", "::1", socket.gethostname()):
            pytest.fail(f"A test tried to reach {host}.")
        return look_up(host, *arguments, **options)

    return guarded


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    """No test reaches the network or the user's folders. Small tensors are fastest on one thread."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_OFFLINE", "1")
        patch.setenv("ZOO_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("ZOO_DATA_DIR", str(tmp_path_factory.mktemp("no-data")))
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setattr(os, "fsync", lambda descriptor: None)  # it guards against a loss of power, which no test has
        patch.setattr(socket, "getaddrinfo", _loopback_only(socket.getaddrinfo))
        torch.set_num_threads(1)
        yield


@pytest.fixture(autouse=True)
def _fresh_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _small_forests(request, monkeypatch):
    """Labels without noise would take all thousand rounds. These are settings, so workers get them too."""
    for name, sizes in {} if request.node.get_closest_marker("shipped_sizes") else SMALL_FORESTS.items():
        entry = registry._BASELINES[name]
        monkeypatch.setitem(registry._BASELINES, name, replace(entry, defaults={**entry.defaults, **sizes}))


@pytest.fixture(autouse=True)
def forget_plugins(monkeypatch):
    """No test's registrations reach the next. Calling it is like starting a new process."""
    tables = (registry, "_MODELS"), (spatial_layers, "_LAYERS"), (catalog, "_DATASETS")
    built_in = {place: dict(getattr(*place)) for place in tables}

    def forget():
        for place, table in built_in.items():
            monkeypatch.setattr(*place, dict(table))

    forget()
    return forget


@pytest.fixture
def real_data(request):
    """The folder of real files, if it holds the given one."""

    def find(name):
        folder = request.config.invocation_params.dir / (REAL_DATA or "")
        if not REAL_DATA or not (folder / name).exists():
            pytest.skip(f"needs the real file {name} in ZOO_DATA_DIR")
        return folder

    return find


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs the command line. Returns its standard output, or with another `code` than 0 its standard error.

    ``command.notes`` is the last call's standard error.
    """
    monkeypatch.setattr("zoo.cli.app.keep_freed_memory", lambda: None)

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert stop.value.code == code, printed.err
        run.notes = printed.err
        return printed.err if code else printed.out

    return run
