"""The version of each stored format."""

from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError

FORMATS = {
    "checkpoint": 3,
    "training state": 3,
    "run folder": 3,
    "run record": 2,
    "sweep": 3,
    "result": 1,
    "recipe": 1,
    "comparison": 2,
    "set of arrays": 1,
}


def check_format(record: Any, path: Path | str, kind: str) -> None:
    """Refuse a stored record that is not of this `kind`, or that a later release wrote."""
    version, newest = record.get("format") if isinstance(record, dict) else None, FORMATS[kind]
    if not isinstance(version, int) or version < 1:
        raise ZooError(f"{path} is not a dgl-zoo {kind}: it has no format number.")
    if version > newest:
        raise ZooError(f"{path} is a {kind} of format {version}, newer than this release's {newest}. Upgrade dgl-zoo.")
