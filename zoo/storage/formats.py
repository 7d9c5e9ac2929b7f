"""The version of each stored format."""

import os
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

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


def check_is_safetensors(path: Path, name: Path | str, kind: str) -> None:
    """Refuse a file that is not a whole safetensors file, and say what it is instead."""
    try:
        with safe_open(path, "np"):
            return
    except (OSError, SafetensorError) as error:
        fault = f"it is cut short or not a safetensors file ({error})"
    if path.is_file() and os.access(path, os.R_OK):
        with path.open("rb") as file:
            start = file.read(100).lstrip().lower()
        if start.startswith((b"<!doctype", b"<html", b"<?xml")):
            fault = "it is a web page, and not a safetensors file. Give the address of the file itself"
        elif start.startswith((b"pk\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04\x95", b"\x80\x05\x95")):
            fault = (
                "it is a pickle or an archive, and not a safetensors file. Such a file may run code, so it stays shut"
            )
    raise ZooError(f"Cannot read the {kind} {name}: {fault}.")
