"""Files of tensors with one JSON record. Reading them runs no code."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from zoo.utils.cache import Arrays, digest
from zoo.utils.errors import ZooError
from zoo.utils.files import write_bytes
from zoo.utils.formats import FORMATS, migrate


def write_tensors(path: Path, kind: str, tensors: Mapping[str, Tensor], record: Mapping[str, Any]) -> None:
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    holders = Counter(tensor.untyped_storage().data_ptr() for tensor in on_host.values())
    for name, tensor in on_host.items():
        if holders[tensor.untyped_storage().data_ptr()] > 1:  # tied weights, which the format cannot hold
            on_host[name] = tensor.clone()
    text = json.dumps({"format": FORMATS[kind], **record}, allow_nan=False)
    write_bytes(path, save(on_host, {f"dgl-zoo {kind}": text}))


def kind_of(path: Path) -> str | None:
    """Return the kind of record that a file of tensors holds, if it can be read."""
    try:
        with safe_open(path, "pt") as file:
            return next(iter(file.metadata() or {"": ""})).removeprefix("dgl-zoo ")
    except (OSError, SafetensorError):
        return None


def read_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read the tensors and the record, in today's format whichever release wrote them."""
    try:
        with safe_open(path, "pt") as file:
            stored = json.loads((file.metadata() or {}).get(f"dgl-zoo {kind}", "null"))
            as_stored = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        tensors = dict(as_stored)
        record = migrate(stored, path, kind, tensors)
        has_digest = kind == "checkpoint" and stored["format"] > 1
        is_intact = not has_digest or stored.get("digest") == tensors_digest(as_stored, stored)
    except RecursionError:
        raise ZooError(f"The {kind} {path} is damaged: its record is nested too deeply.") from None
    except (OSError, SafetensorError, json.JSONDecodeError) as error:
        raise ZooError(
            f"Cannot read the {kind} {path}: it is cut short or not a safetensors file ({error})."
        ) from error
    if not is_intact:
        raise ZooError(
            f"The weights or the record of {path} do not match their digest, so it is damaged. Restore a copy."
        )
    return tensors, record


def write_checkpoint(path: Path, tensors: Mapping[str, Tensor], record: Mapping[str, Any]) -> None:
    write_tensors(path, "checkpoint", tensors, {**record, "digest": tensors_digest(tensors, record)})


def tensors_digest(tensors: Mapping[str, Tensor], record: Mapping[str, Any]) -> str:
    """Hash the tensors and the record. This finds damage, and is no signature."""
    described = {key: value for key, value in record.items() if key not in ("format", "digest")}
    names = sorted(tensors)
    return digest(json.loads(json.dumps(described)), names, *(_bytes_of(tensors[name]) for name in names))


def _bytes_of(tensor: Tensor) -> np.ndarray:
    flat = tensor.detach().cpu().contiguous().reshape(-1)
    return flat.view(torch.uint8).numpy() if len(flat) else np.zeros(0, np.uint8)


def _digest(arrays: Arrays) -> str:
    return digest(sorted(arrays), *(arrays[name] for name in sorted(arrays)))


def write_arrays(path: Path, arrays: Arrays) -> None:
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    write_tensors(path, "set of arrays", tensors, {"digest": _digest(arrays)})


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    tensors, record = read_tensors(path, "set of arrays")
    arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
    if record.get("digest") != _digest(arrays):
        raise ZooError(f"The arrays of {path} do not match their digest, so it is damaged. Restore a copy.")
    return arrays
