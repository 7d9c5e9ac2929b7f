"""The version of each stored format, and the upgrades from earlier ones."""

import re
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError

FORMATS = {
    "checkpoint": 2,
    "training state": 2,
    "run folder": 2,
    "run record": 2,
    "sweep": 2,
    "result": 1,
    "recipe": 1,
    "comparison": 1,
    "set of arrays": 1,
}


def check_format(record: Any, path: Path | str, kind: str) -> None:
    """Refuse a stored record that is not of this `kind`, or that a later release wrote."""
    version, newest = record.get("format") if isinstance(record, dict) else None, FORMATS[kind]
    if not isinstance(version, int) or version < 1:
        raise ZooError(f"{path} is not a dgl-zoo {kind}: it has no format number.")
    if version > newest:
        raise ZooError(f"{path} is a {kind} of format {version}, newer than this release's {newest}. Upgrade dgl-zoo.")


def upgrade_weight_names(weights: MutableMapping[str, Any], prefix: str = "") -> None:
    """Rename, in place, the weights under `prefix` that the first release named otherwise."""
    for name in [name for name in weights if name.startswith(prefix)]:
        if (new := re.sub(r"\bslots(?=\.attention\.(scale|embed|attention|norm)\b)", "eigenvalues", name)) != name:
            weights[new] = weights.pop(name)


def task_kind_of_format1(signed: bool, metric: str) -> str:
    """The first release's checkpoints do not name their kind of task."""
    return "multilabel" if metric == "ap" else "regression" if signed else "classification"


def implied_settings(record: Mapping[str, Any]) -> dict[str, Any]:
    """For a record of the first release: the later settings, with the values that give what it did."""
    settings, implied = record["settings"], dict[str, Any]()
    if "estimator" in (train := settings.get("train", {})) or not train:
        return implied
    if train["mode"] in ("neighbor", "partition"):
        implied["train.estimator"] = "rescaled"
    if settings["model"].get("rwse_dim") and not record["dataset"].startswith(("peptides", "pcqm")):  # small graphs
        implied["model.rwse_probes"] = None
    if record["dataset"] == "own-data":
        implied["data.rules"] = 1
        if "spectral_after" in settings["model"] and "whole_eigenspaces" in settings["model"]:
            implied["model.smallest_component"] = 0.0
    return implied


def upgraded_settings(record: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The groups of settings of a checkpoint, a run folder, a sweep or a result."""
    groups = {group: dict(values) for group, values in record["settings"].items()}
    for key, value in implied_settings(record).items():
        groups[key.partition(".")[0]][key.partition(".")[2]] = value
    return groups
