"""Make ``import dgl`` work on today's PyTorch, and keep ``import ogb`` off the network.

DGL loads GraphBolt, a library built for a few old PyTorch releases, and fails without it. The hook acts only
while DGL or ogb is being imported, so ``import zoo`` stays light and a user's own ``import dgl`` after it works.
For an ``import dgl`` before it, the installed file dgl_zoo.pth imports this module first.
"""

import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from zoo.utils.errors import ZooError


class _EmptyLoader(Loader):
    def exec_module(self, module: ModuleType) -> None:
        """Leave the module empty."""


def graphbolt_is_broken(folder: Path) -> bool:
    """Tell whether the GraphBolt in `folder` lacks a library for this PyTorch, or the data pipes that it needs."""
    import torch

    release = torch.__version__.split("+")[0]
    built = any(folder.glob(f"*graphbolt_pytorch_{release}.*"))
    needs_pipes = "torchdata" in (folder / "base.py").read_text(encoding="utf-8")
    return not built or (needs_pipes and not _has_data_pipes())


def _has_data_pipes() -> bool:
    spec = importlib.util.find_spec("torchdata")
    return spec is not None and any(Path(path, "datapipes").is_dir() for path in spec.submodule_search_locations or ())


def quieten_dgl() -> None:
    os.environ.setdefault("DGLBACKEND", "pytorch")  # else DGL prints its choice and writes it to ~/.dgl
    warnings.filterwarnings("ignore", category=SyntaxWarning, module=r".*\bdgl\b")  # its docstrings' escapes


def require_dgl() -> None:
    if "dgl" not in sys.modules and importlib.util.find_spec("dgl") is None:
        raise ZooError("DGL is not installed. Add its own wheel with: python -m zoo install-dgl")


class _ImportHook(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == "dgl":
            quieten_dgl()
        elif name == "dgl.graphbolt" and path and graphbolt_is_broken(Path(path[0], "graphbolt")):
            return ModuleSpec(name, _EmptyLoader())
        elif name == "outdated" and "ogb.version" in sys.modules and not hasattr(sys.modules["ogb"], "__version__"):
            raise ImportError("ogb's online version check is turned off")
        return None


def install_import_hook() -> None:
    if not any(isinstance(finder, _ImportHook) for finder in sys.meta_path):
        sys.meta_path.insert(0, _ImportHook())


@contextmanager
def kept_dgl_random_state() -> Iterator[None]:
    """Keep a caller's DGL random numbers reproducible and unrelated to the seeds that are set inside the block.

    DGL cannot save its generator. So it is seeded afterwards with a draw from the caller's own stream.
    """
    import dgl

    seed = int(dgl.random.choice(2**31 - 1, 1)[0])
    try:
        yield
    finally:
        dgl.seed(seed)
