"""A checkpoint is one safetensors file with the weights and all that it takes to rebuild and score the model."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal
from weakref import WeakKeyDictionary

import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor

import zoo
from zoo.core.errors import ZooError
from zoo.core.options import Natural
from zoo.core.signature import Signature
from zoo.datasets.own.reading import Schema
from zoo.experiment.origin import Origin
from zoo.experiment.plan import Plan, Settings
from zoo.experiment.pretrained import locate_checkpoint
from zoo.experiment.shapes import check_depths, misfit
from zoo.nn.model import Model
from zoo.registry import build_model
from zoo.storage.cache import digest
from zoo.storage.formats import task_kind_of_format1, upgraded_settings
from zoo.storage.tensors import read_tensors, write_tensors
from zoo.system.devices import choose_device

KIND = "checkpoint"


def write_checkpoint(
    path: Path, weights: Mapping[str, Tensor], plan: Plan, signature: Signature, run: Mapping[str, Any]
) -> None:
    """`run` has the split, the seed, the metric, the scores, and what `describe_data` gives."""
    settings = plan.settings
    record = {
        "version": zoo.__version__,
        "model": settings.model_name,
        "dataset": settings.dataset_name,
        "recipe": plan.recipe,
        "modified": plan.modified,
        "files": dict(plan.files),
        "settings": settings.groups(),
        "signature": signature.model_dump(mode="json"),
        **run,
    }
    write_tensors(path, KIND, weights, record | {"digest": _digest(weights, record)})


def _digest(weights: Mapping[str, Tensor], record: Mapping[str, Any]) -> str:
    """Of the weights and of the record. It finds damage, and is no signature."""
    described = {key: value for key, value in record.items() if key not in ("format", "digest")}
    contents = (tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy() for _, tensor in sorted(weights.items()))
    return digest(json.loads(json.dumps(described)), sorted(weights), *contents)


class _Facts(BaseModel):
    """What commands read of a record, beside its settings."""

    model: str
    dataset: str
    settings: dict[Literal["model", "data", "train"], dict[str, Any]]
    signature: dict[str, Any]
    metric: str
    files: dict[Literal["nodes", "edges", "smiles", "folder"], str]
    split: Natural
    outputs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    record: dict[str, Any]
    settings: Settings
    signature: Signature
    weights: dict[str, Tensor]
    outputs: tuple[str, ...]
    """The names of the classes or the targets, if they have any."""
    schema: Schema | None

    @classmethod
    def open(cls, name: str | Path) -> "Checkpoint":
        path = locate_checkpoint(name)
        weights, record = read_tensors(path, KIND)
        try:
            facts = _Facts.model_validate(record)
            check_depths(facts.settings["model"], path)
        except ValidationError as error:
            first = error.errors()[0]
            what = "lacks" if first["type"] == "missing" else "has a wrong"
            raise ZooError(f"The checkpoint {path} is damaged: its record {what} '{first['loc'][0]}'.") from None
        except KeyError as error:
            raise ZooError(f"The checkpoint {path} is damaged: its record lacks {error}.") from None
        try:
            settings = Settings.parse(facts.model, facts.dataset, upgraded_settings(record))
            schema, signature = (
                record.get("schema") and Schema.parse(record["schema"]),
                Signature.parse(facts.signature),
            )
        except (KeyError, TypeError) as error:
            raise ZooError(f"The checkpoint {path} is damaged: its record lacks {error}.") from error
        except ZooError as error:
            raise ZooError(
                f"{path}: {error} If you registered it yourself, register it first, or pass --plugin."
            ) from None
        names_fit = len(facts.outputs) in (0, signature.out_dim)
        if fault := misfit(settings, signature, weights) if names_fit else "it names another number of outputs":
            raise ZooError(f"The record of the checkpoint {path} does not fit its weights: {fault}.")
        if record["format"] > 1 and record.get("digest") != _digest(weights, record):
            raise ZooError(
                f"The weights or the record of {path} do not match their digest, so it is damaged. Restore a copy."
            )
        return cls(path, record, settings, signature, weights, facts.outputs, schema)

    @property
    def origin(self) -> Origin:
        record, signature, data = self.record, self.signature, self.settings.data
        kind = record.get("task") or task_kind_of_format1(signature.signed, record["metric"])
        scaled = signature.any_units and getattr(data, "rules", 2) > 1
        scales = tuple(self.weights["head.units.deviation"].tolist()) if scaled else ()
        source = self.settings.dataset_name, data.model_dump(mode="json"), record["files"], record["split"]
        return Origin(*source, signature, self.schema, kind, record["metric"], self.outputs, scales)

    def model(self, device: torch.device) -> Model:
        with torch.random.fork_rng([]):
            model = build_model(self.settings.model_name, self.settings.model, self.signature)
        try:
            model.load_state_dict(self.weights)
        except RuntimeError as error:
            raise ZooError(f"The weights in {self.path} do not fit its model. {error}") from error
        return model.to(device).eval()


_SOURCES: WeakKeyDictionary[Model, Checkpoint] = WeakKeyDictionary()


def load_pretrained(name: str | Path, device: str = "cpu") -> Model:
    """A trained model in evaluation mode, by a pretrained name, a ``.safetensors`` file or a run's folder."""
    checkpoint = Checkpoint.open(name)
    model = checkpoint.model(choose_device(device))
    _SOURCES[model] = replace(checkpoint, weights={k: v for k, v in checkpoint.weights.items() if ".units." in k})
    return model


def source_of(model: Model) -> Checkpoint:
    """The record that `load_pretrained` made this model from."""
    if model not in _SOURCES:
        raise ZooError("zoo.predict takes a checkpoint's name, or a model from zoo.load_pretrained.")
    return _SOURCES[model]
