import os
from pathlib import Path

import pytest
import torch

pytest.register_assert_rewrite("tests.graphs", "tests.runs")

import zoo  # noqa: E402, F401 (makes DGL importable and keeps ogb off the network, before any test module imports them)

REAL_DATA = os.environ.get("ZOO_DATA_DIR")


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    """No test reaches the network or the user's folders. Small tensors are fastest on one thread."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_OFFLINE", "1")
        patch.setenv("ZOO_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("ZOO_DATA_DIR", str(tmp_path_factory.mktemp("no-data")))
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
        patch.setenv("OMP_NUM_THREADS", "1")
        torch.set_num_threads(1)
        yield


@pytest.fixture(autouse=True)
def _fresh_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture
def real_data(request):
    """The folder of real files, if it holds the given one."""

    def find(name):
        folder = request.config.invocation_params.dir / (REAL_DATA or "")
        if not REAL_DATA or not (folder / name).exists():
            pytest.skip(f"needs the real file {name} in ZOO_DATA_DIR")
        return folder

    return find
