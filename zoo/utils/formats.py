"""The versions of the stored formats, and the numbered steps that migrate earlier ones.

Files are migrated as they are read, and never rewritten.
"""

import json
import re
from collections.abc import Callable
from copy import deepcopy
from itertools import product
from pathlib import Path
from typing import Any

from zoo.utils.errors import ZooError
from zoo.utils.paths import SETTINGS_FILE, without_secrets

Record = dict[str, Any]

FORMATS = {
    "checkpoint": 4,
    "training state": 4,
    "run folder": 4,
    "run record": 2,
    "sweep": 4,
    "result": 1,
    "recipe": 1,
    "comparison": 3,
    "set of arrays": 1,
}
UNKNOWN_CODE = "unknown"
"""Stands for an earlier release's hash of a user's code, which cannot be computed again."""
# The baselines' settings in comparisons of format 1, by their earlier names.
BASELINE_KEYS = {"alpha": "spread", "C": "penalty", "descriptors": "descriptors", "share": "share", "leaf": "leaf"}


def migrate(record: Any, path: Path | str, kind: str, tensors: dict[str, Any] | None = None) -> Record:
    """Check a stored record of this `kind`, and return it in today's format. Its `tensors` are migrated in place."""
    version, newest = record.get("format") if isinstance(record, dict) else None, FORMATS[kind]
    if not isinstance(version, int) or version < 1:
        raise ZooError(f"{path} is not a dgl-zoo {kind}: it has no format number.")
    if version > newest:
        raise ZooError(f"{path} is a {kind} of format {version}, newer than this release's {newest}. Upgrade dgl-zoo.")
    try:
        record = deepcopy(record) if kind == "recipe" else _without_secrets(record)
        for number, step in STEPS.get(kind, ()):
            if number >= version:
                step(record, {} if tensors is None else tensors, Path(path))
    except KeyError as error:
        raise ZooError(f"The {kind} {path} is damaged: its record lacks {error}.") from None
    except (AttributeError, TypeError, ValueError, RecursionError) as error:
        raise ZooError(f"The {kind} {path} is damaged: {error}.") from None
    return record


def _without_secrets(value: Any, key: str = "") -> Any:
    """Copy a record without the passwords and tokens of its checkpoints' URLs, which earlier releases kept."""
    if isinstance(value, dict):
        return {name: _without_secrets(item, name) for name, item in value.items()}
    if key == "members" and isinstance(value, list):
        return list(map(_without_secrets, value))
    if key in ("init_from", "train.init_from", "command") and isinstance(value, str):
        return re.sub(r"(?i)https?://[^\s']+", lambda url: without_secrets(url[0]), value)
    return value


def _weights_1(record: Record, tensors: dict[str, Any], _: Path) -> None:
    for name in list(tensors):
        tensors[re.sub(r"\bslots(?=\.attention\.(scale|embed|attention|norm)\b)", "eigenvalues", name)] = tensors.pop(
            name
        )


def _settings_1(record: Record, *_: Any) -> None:
    """Add the settings that the second release brought, with the values that do what the first one did."""
    model, train = record["settings"].get("model", {}), record["settings"].get("train")
    if not train or "estimator" in train:  # results of all releases have format 1
        return
    if train["mode"] in ("neighbor", "partition"):
        train["estimator"] = "rescaled"
    if model.get("rwse_dim") and not record["dataset"].startswith(("peptides", "pcqm")):  # whose graphs are small
        model["rwse_probes"] = None
    if record["dataset"] == "own-data":
        record["settings"]["data"]["rules"] = 1
        if "spectral_after" in model and "whole_eigenspaces" in model:
            model["smallest_component"] = 0.0


def _settings_2(record: Record, *_: Any) -> None:
    """Add the settings that the third release brought, with the values that do what the second one did."""
    model, train = record["settings"].get("model", {}), record["settings"].get("train", {})
    is_flode = {"rank", "learn_exponent"} <= model.keys()
    if is_flode and (isinstance(model["rank"], int) or model["rank"] < 1):
        model.setdefault("rest", False)
    if train.get("estimator") == "remembered" and train["mode"] in ("neighbor", "partition"):
        has_batch_norm = model.get("norm") == "batch" or model.get("spatial") == "gatedgcn"
        if train["epochs"] < 16 or has_batch_norm:
            train.setdefault("exact_passes", 0)
    _data_settings_2(record["dataset"], record["settings"]["data"])


def _settings_3(record: Record, *_: Any) -> None:
    """Add the settings that the fourth release brought, with the values that do what the third one did."""
    model = record["settings"].get("model", {})
    if {"rank", "learn_exponent"} <= model.keys() and "learn_rest" not in model:
        is_truncated = model["rank"] != 0 and (isinstance(model["rank"], int) or model["rank"] < 1)
        model["learn_rest"] = not (is_truncated and model.get("rest", True))  # elsewhere it has no effect
        model["relations"] = record["dataset"] != "own-data"
    for member in record.get("members", ()):
        _settings_3(member)


def _data_settings_2(dataset: str, data: Record) -> None:
    """Record that custom edges were taken as they were listed, and that molecules were split at random."""
    if dataset == "own-data":
        data.pop("rules", None)
        if "directed" not in data:
            data |= {"directed": True, "split_by": data.get("split_by", "random")}


def _recipe_1(record: Record, *_: Any) -> None:
    if record.get("data", {}).get("rules") in (1, 2):
        del record["data"]["rules"]


def _checkpoint_2(record: Record, tensors: dict[str, Any], _: Path) -> None:
    signature, scales = record["signature"], []
    if (
        signature.get("any_units")
        and record["settings"]["data"].get("rules") != 1
        and "head.units.deviation" in tensors
    ):
        scales = tensors["head.units.deviation"].tolist()
    kind = "multilabel" if record["metric"] == "ap" else "regression" if signature["signed"] else "classification"
    record |= {"kind": "network", "task": record.get("task", kind)}
    record |= _preprocessor(record.get("schema"), signature, scales)


def _preprocessor(schema: Record | None, signature: Record, scales: list[float]) -> Record:
    """Turn the stored schema of a table into the fields of a card."""
    encoder: Record = {"double": signature.get("double", False), "scales": scales}
    if schema is None:
        return {"encoder": encoder}
    is_of_molecules = bool(signature["categories"]) and not schema["nodes"]
    if not is_of_molecules:
        encoder["weighted"] = schema["weighted"]
        for table in "nodes", "edges":
            encoder[table] = [
                {key.replace("marks_gaps", "marks_missing"): value for key, value in column.items()}
                for column in schema[table]
            ]
    return {"encoder": encoder, "fingerprint": schema["fingerprint"], "class_values": schema.get("classes", [])}


def _state_3(record: Record, *_: Any) -> None:
    record["position"]["fold_scores"] = record["position"].pop("half_scores", {})


def _folder_2(record: Record, *_: Any) -> None:
    record["code_digest"] = UNKNOWN_CODE


def _folder_3(record: Record, *_: Any) -> None:
    record["code_digest"] = record["code_digest"] and UNKNOWN_CODE
    record.setdefault("earlier_stages", [])


def _sweep_2(record: Record, _: Any, path: Path) -> None:
    """Take in the running trial, whose settings were kept in its own folder."""
    running = path.with_name(f".trial{len(record['trials']) + 1}") / SETTINGS_FILE
    if running.exists():
        groups = json.loads(running.read_bytes())["settings"]
        settings = {key: groups[key.split(".")[0]][key.split(".")[1]] for key in record["search"]}
        record["trials"].append({"settings": settings, "status": "running"})


def _comparison_1(record: Record, *_: Any) -> None:
    record["code"], keys = {}, {old: f"model.{new}" for old, new in BASELINE_KEYS.items()}
    for trial in (trial for trials in record["trials"].values() for trial in trials if trial["settings"]):
        trial["settings"] = {keys.get(key, key): value for key, value in trial["settings"].items()}
    if "chosen" not in record:
        return
    design, origin = record["design"], record.pop("origin")
    design["group"] = origin["options"].get("group")
    _data_settings_2(design["dataset"], origin["options"])
    record["members"] = {name: _member_1(member) for name, member in record["members"].items()}
    record["card"] = {
        **{key: origin[key] for key in ("dataset", "files", "split", "signature", "metric", "outputs")},
        **_preprocessor(origin["schema"], origin["signature"], origin["scales"]),
        "kind": "mean",
        "model": record["chosen"],
        "task": origin["kind"],
        "settings": {"model": {}, "data": origin["options"], "train": {}},
        "cross_validated": record["cross_validated"],
        "data_digest": design["data_digest"],
    }


def _member_1(member: Record) -> Record:
    """Rename a stored model's kind, which for a baseline was its name."""
    kind = {"mean": "mean", "correct-and-smooth": "corrected"}.get(member["kind"], "file")
    return member | {"kind": kind, "model": member["kind"], "parts": list(map(_member_1, member.get("parts", ())))}


def _comparison_2(record: Record, *_: Any) -> None:
    """Keep the defaults that its trials had. Set aside what is needed to assemble a row's checkpoint."""
    plain = {"s2": {"model.rescale": "none"}, "flode-": {"model.learn_rest": False, "model.relations": False}}
    for (name, trials), (family, defaults) in product(record["trials"].items(), plain.items()):
        for trial in trials if name.startswith(family) and "." not in name else ():
            trial["settings"] = trial["settings"] if trial["settings"] is None else defaults | trial["settings"]
    if (record["design"].get("suite") or "").startswith("heterophily-v2"):
        record["design"]["tuning"]["start"]["all"]["model"] |= {"rescale": "none", "learn_rest": False}
    record["code"] = {name: digest and UNKNOWN_CODE for name, digest in record["code"].items()}
    if "chosen" in record:
        record["rows"] = list(record["members"])
        record["unassembled"] = {key: record.pop(key) for key in ("card", "members", "first_val")}


STEPS: dict[str, list[tuple[int, Callable[..., None]]]] = {
    "checkpoint": [(1, _weights_1), (1, _settings_1), (2, _checkpoint_2), (2, _settings_2), (3, _settings_3)],
    "training state": [(1, _weights_1), (3, _state_3)],
    "run folder": [(1, _settings_1), (2, _settings_2), (2, _folder_2), (3, _folder_3), (3, _settings_3)],
    "sweep": [(1, _settings_1), (2, _settings_2), (2, _folder_2), (2, _sweep_2), (3, _folder_3), (3, _settings_3)],
    "comparison": [(1, _comparison_1), (2, _comparison_2)],
    "result": [(1, _settings_1), (1, _settings_2), (1, _settings_3)],
    "recipe": [(1, _recipe_1)],
}
"""For each kind, the steps in order, each with the last format that needs it."""
