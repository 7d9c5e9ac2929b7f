"""The versions and the hardware that results and checkpoints record."""

import functools
import platform
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

import psutil
import torch

import zoo
from zoo.runs.result import Hardware


def hardware(device: torch.device) -> Hardware:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return Hardware(
        cpu=names[0].partition(":")[2].strip() if names else platform.processor() or platform.machine(),
        threads=torch.get_num_threads(),
        memory_gb=round(psutil.virtual_memory().total / 1e9),
        gpu=torch.cuda.get_device_name(device) if device.type == "cuda" else None,
    )


def versions(has_molecules: bool = False) -> dict[str, str]:
    found = {"dgl-zoo": zoo.__version__, "python": platform.python_version()}
    found |= {name: _version(name) for name in ("torch", "dgl", "numpy", "scipy", "ogb")}
    if has_molecules:
        from rdkit import rdBase

        found["rdkit"] = rdBase.rdkitVersion
    if commit := _commit():
        found["commit"] = commit
    return found


_version = functools.cache(metadata.version)


@functools.cache
def _commit() -> str:
    """Return the commit that setup.py has noted, or that the clone is at. It ends in -dirty if files had changed."""
    package = Path(zoo.__file__).parent
    noted = package / "commit.txt"
    if noted.exists():
        return noted.read_text(encoding="utf-8").strip()
    if not (package.parent / ".git").exists() or not shutil.which("git"):
        return ""
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    return subprocess.run(command, cwd=package.parent, capture_output=True, text=True, check=False).stdout.strip()
