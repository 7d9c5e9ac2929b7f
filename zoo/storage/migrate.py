"""Turning what earlier releases stored into today's form. Files are migrated as they are read, and never rewritten."""

import re
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError
from zoo.core.secrets import without_secrets
from zoo.storage.formats import FORMATS

Record = dict[str, Any]

# The baselines' settings in comparisons of format 1.
BASELINE_KEYS = {"alpha": "spread", "C": "penalty", "descriptors": "descriptors", "share": "share", "leaf": "leaf"}


def migrate(record: Record, path: Path | str, kind: str, tensors: Mapping[str, Any] | None = None) -> Record:
    """Return a record of this `kind` as today's release would have written it. `tensors` are a checkpoint's."""
    try:
        if kind == "recipe":
            return record | {"data": _without_rules(record.get("data", {}))}
        record = _scrubbed(record)
        if kind == "result":
            return record | {"settings": _settings(record)}
        if record["format"] == FORMATS[kind]:
            return record
        if kind == "checkpoint":
            return _checkpoint(record, tensors or {})
        if kind in ("run folder", "sweep"):
            return _folder(record)
        return _comparison(record) if kind == "comparison" else record
    except KeyError as error:
        raise ZooError(f"The {kind} {path} is damaged: its record lacks {error}.") from None
    except (AttributeError, TypeError, ValueError, RecursionError) as error:
        raise ZooError(f"The {kind} {path} is damaged: {error}.") from None


def rename_weights(weights: MutableMapping[str, Any], prefix: str = "") -> None:
    """Rename, in place, the weights under `prefix` that the first release named otherwise."""
    for name in [name for name in weights if name.startswith(prefix)]:
        new_name = re.sub(r"\bslots(?=\.attention\.(scale|embed|attention|norm)\b)", "eigenvalues", name)
        if new_name != name:
            weights[new_name] = weights.pop(name)


def _scrubbed(value: Any, key: str = "") -> Any:
    """Take the passwords and tokens out of the checkpoints' URLs, which earlier releases recorded as given."""
    if isinstance(value, dict):
        return {name: _scrubbed(item, name) for name, item in value.items()}
    if key == "members" and isinstance(value, list):
        return list(map(_scrubbed, value))
    if key in ("init_from", "train.init_from", "command") and isinstance(value, str):
        return re.sub(r"(?i)https?://[^\s']+", lambda url: without_secrets(url[0]), value)
    return value


def _is_of_first_release(record: Record) -> bool:
    train = record["settings"].get("train")
    return bool(train) and "estimator" not in train


def _release_of_reading(record: Record) -> int:
    """Return the release, 1 or 2, by whose rules the data was read."""
    if _is_of_first_release(record) and record["dataset"] == "own-data":
        return 1
    return record["settings"]["data"].get("rules", 2)


def _implied_settings(record: Record) -> Record:
    """Return the settings that came later, with the values that give what the record's release did."""
    implied = _implied_data_settings(record["dataset"], record["settings"]["data"])
    if _drops_the_rest(record["settings"].get("model", {})):
        implied["model.rest"] = False
    if _lacks_exact_passes(record["settings"]):
        implied["train.exact_passes"] = 0
    if not _is_of_first_release(record):
        return implied
    model, train = record["settings"]["model"], record["settings"]["train"]
    if train["mode"] in ("neighbor", "partition"):
        implied["train.estimator"] = "rescaled"
    if model.get("rwse_dim") and not record["dataset"].startswith(("peptides", "pcqm")):  # whose graphs are small
        implied["model.rwse_probes"] = None
    if record["dataset"] == "own-data" and "spectral_after" in model and "whole_eigenspaces" in model:
        implied["model.smallest_component"] = 0.0
    return implied


def _drops_the_rest(model: Record) -> bool:
    """Tell whether these are the settings of a FLODE below full rank, from before it could keep the rest."""
    is_earlier_flode = {"rank", "learn_exponent"} <= model.keys() and "rest" not in model
    return is_earlier_flode and (isinstance(model["rank"], int) or model["rank"] < 1)


def _lacks_exact_passes(settings: Record) -> bool:
    """Tell whether a sampled run is from before ``train.exact_passes``, and its default would change the run."""
    train = settings.get("train", {})
    if "exact_passes" in train or train.get("estimator") != "remembered":
        return False
    model = settings["model"]
    has_batch_norm = model.get("norm") == "batch" or model.get("spatial") == "gatedgcn"
    return train["mode"] in ("neighbor", "partition") and (train["epochs"] < 16 or has_batch_norm)


def _implied_data_settings(dataset: str, data: Record) -> Record:
    """Before a user's data had a direction, its edges were taken as listed. Molecules were split at random."""
    if dataset != "own-data" or "directed" in data:
        return {}
    return {"data.directed": True, "data.split_by": data.get("split_by", "random")}


def _without_rules(data: Record) -> Record:
    return {key: value for key, value in data.items() if (key, value) not in (("rules", 1), ("rules", 2))}


def _settings(record: Record) -> dict[str, Record]:
    groups = {group: dict(values) for group, values in record["settings"].items()}
    if record["dataset"] == "own-data":
        groups["data"] = _without_rules(groups["data"])
    for full_key, value in _implied_settings(record).items():
        group, key = full_key.split(".")
        groups[group][key] = value
    return groups


def _encoding(schema: Record | None, signature: Record, scales: list[float]) -> Record:
    """Turn the schema of a table into the fields of a card."""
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


def _checkpoint(record: Record, tensors: Mapping[str, Any]) -> Record:
    signature = record["signature"]
    scales = []
    if signature.get("any_units") and _release_of_reading(record) > 1 and "head.units.deviation" in tensors:
        scales = tensors["head.units.deviation"].tolist()
    if "task" in record:
        task = record["task"]
    elif record["metric"] == "ap":
        task = "multilabel"
    else:
        task = "regression" if signature["signed"] else "classification"
    changes = {"kind": "network", "settings": _settings(record), "task": task}
    return record | changes | _encoding(record.get("schema"), signature, scales)


def _folder(record: Record) -> Record:
    earlier = {
        "release": _release_of_reading(record),
        "implied": _implied_settings(record),
        "data_digest": record["data_digest"],
    }
    return record | {"settings": _settings(record), "code_digest": None, "earlier": earlier}


def _comparison(record: Record) -> Record:
    design = record["design"]
    trials = {name: list(map(_trial, trials)) for name, trials in record["trials"].items()}
    implied = _implied_data_settings(design["dataset"], record.get("origin", {}).get("options", {}))
    earlier = {"release": 2, "implied": implied, "data_digest": design["data_digest"]}
    migrated = {"design": design, "seconds": record["seconds"], "trials": trials, "code": {}, "earlier": earlier}
    if "chosen" not in record:
        return migrated
    origin = record["origin"]
    data = _without_rules(origin["options"]) | {key.removeprefix("data."): value for key, value in implied.items()}
    card = {key: origin[key] for key in ("dataset", "files", "split", "signature", "metric", "outputs")}
    card |= _encoding(origin["schema"], origin["signature"], origin["scales"])
    card |= {
        "kind": "mean",
        "model": record["chosen"],
        "task": origin["kind"],
        "settings": {"model": {}, "data": data, "train": {}},
        "cross_validated": record["cross_validated"],
        "data_digest": design["data_digest"],
    }
    return migrated | {
        "design": design | {"group": origin["options"].get("group")},
        "card": card,
        "members": {name: _member(member) for name, member in record["members"].items()},
        **{key: record[key] for key in ("chosen", "finished", "first_val", "inductive")},
    }


def _trial(trial: Record) -> Record:
    if not trial["settings"]:
        return trial
    keys = {old: f"model.{new}" for old, new in BASELINE_KEYS.items()}
    return trial | {"settings": {keys.get(key, key): value for key, value in trial["settings"].items()}}


def _member(member: Record) -> Record:
    """A stored model was named by its kind, which for a baseline was its name."""
    kind = {"mean": "mean", "correct-and-smooth": "corrected"}.get(member["kind"], "file")
    return member | {"kind": kind, "model": member["kind"], "parts": list(map(_member, member.get("parts", ())))}
