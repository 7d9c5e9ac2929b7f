"""The version of each stored format, and the upgrades from earlier ones."""

import re
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError

FORMATS = {"checkpoint": 1, "training state": 1, "run folder": 1, "run record": 1, "result": 1, "sweep": 1, "recipe": 1}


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
