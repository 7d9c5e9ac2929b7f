"""zoo cache"""

import re
import shutil
from pathlib import Path
from typing import Annotated

import typer

from zoo.storage.files import taking_turns, writing_to
from zoo.storage.folders import cache_folder
from zoo.system.console import aligned

# Nothing else is touched, as ZOO_CACHE_DIR may name a folder that holds other things too.
KINDS = {
    "datasets": "packed datasets, molecules and fingerprints",
    "spectra": "spectra and encodings",
    "structure": "structural features",
    "parts": "METIS clusters",
    "checkpoints": "checkpoints from URLs",
}
ENTRY = re.compile(r"[0-9a-f]{32}(\.partial)?")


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
