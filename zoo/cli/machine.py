"""zoo cache, zoo doctor and zoo install-dgl"""

import importlib.util
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Annotated

import typer

from zoo.utils.console import aligned
from zoo.utils.errors import ZooError
from zoo.utils.files import taking_turns, writing_to
from zoo.utils.paths import cache_folder, data_folder, is_offline

# Nothing else is touched, as ZOO_CACHE_DIR may name a folder that holds other things too.
KINDS = {
    "datasets": "packed datasets, molecules and fingerprints",
    "spectra": "spectra and encodings",
    "structure": "structural features",
    "parts": "METIS clusters",
    "checkpoints": "checkpoints from URLs",
}
ENTRY = re.compile(r"[0-9a-f]{32}(\.partial)?")
RELEASE, LAST_PYTHON = "dgl>=2.1,<2.3", "3.12"


def cache(clear: Annotated[bool, typer.Option("--clear", help="Remove it. Raw data and runs stay.")] = False) -> None:
    """Show what the cache holds. All of it is made again when it is needed."""
    rows = [["Kind", "Entries", "MB", "Holds"]]
    for kind, about in KINDS.items():
        entries = [path for path in (cache_folder() / kind).glob("*") if ENTRY.fullmatch(path.name) and path.is_dir()]
        size = sum(map(_size, entries))
        rows.append([kind, f"{len(entries):,}", f"{size / 1e6:,.1f}", about])
        for entry in entries if clear else ():
            with writing_to(entry, "Check its permissions."), taking_turns(entry.with_suffix("")):
                if entry.exists():
                    shutil.rmtree(entry)
    print(f"{'Removed from' if clear else 'In'} {cache_folder()}:\n{aligned(rows)}")


def _size(entry: Path) -> int:
    try:
        return sum(file.stat().st_size for file in entry.iterdir())
    except FileNotFoundError:  # another process has just finished it, or removed it
        return 0


def doctor() -> None:
    """Report versions, devices and folders, and try a training step on each device."""
    import torch

    from zoo.runs.provenance import hardware, versions
    from zoo.utils.devices import dgl_reaches

    print(", ".join(f"{name} {version}" for name, version in versions().items()))
    print(f"Data: {data_folder()}" + (" (downloads are off)" if is_offline() else ""))
    print(f"Cache: {cache_folder()}")
    healthy = True
    for device in [torch.device("cpu"), *(torch.device("cuda", index) for index in range(torch.cuda.device_count()))]:
        facts = hardware(device)
        print(f"{device}: " + (facts.gpu or f"{facts}, {facts.memory_gb} GB"))
        try:
            print(f"  A training step of s2gcn works: the loss falls from {_training_step(str(device))}.")
            if not dgl_reaches(device):
                print("  DGL is a CPU build. The built-in models run on this GPU; dgl.nn layers do not.")
        except Exception as error:  # whatever it is, this command is there to name it
            healthy = False
            print(f"  A training step fails with {type(error).__name__}: {error}")
    if not torch.cuda.is_available():
        print("No GPU: " + ("PyTorch sees none." if torch.version.cuda else "this PyTorch is a CPU build."))
    raise typer.Exit(0 if healthy else 1)


def _training_step(device: str) -> str:
    import dgl
    import torch

    from zoo.models.registry import create_model

    torch.manual_seed(0)
    nodes = torch.arange(12)
    model = create_model("s2gcn", in_dim=12, out_dim=2, k=3).to(device)
    ring = model.prepare(dgl.graph((nodes, nodes.roll(1))))
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.01), []
    for _ in range(2):
        loss = torch.nn.functional.cross_entropy(model(ring, torch.eye(12, device=device)), (nodes // 6).to(device))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    if not losses[1] < losses[0]:
        raise ArithmeticError(f"the loss went from {losses[0]} to {losses[1]}")
    return f"{losses[0]:.4f} to {losses[1]:.4f}"


def install_dgl() -> None:
    """Add DGL on Python 3.13 and later: its own wheel for 3.12, which works there through ctypes."""
    if importlib.util.find_spec("dgl") is not None:
        print("DGL is installed already.")
        return
    options = ["--no-deps", "--python-version", LAST_PYTHON, "--only-binary", ":all:"]
    options += ["--target", sysconfig.get_path("platlib"), RELEASE]
    # An environment that uv has made has no pip.
    installer = [sys.executable, "-m", "pip"] if importlib.util.find_spec("pip") else ["uv", "pip"]
    try:
        subprocess.run([*installer, "install", *options], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise ZooError(
            f"DGL could not be installed. This failed: {shlex.join([*installer, 'install', *options])}"
        ) from error
