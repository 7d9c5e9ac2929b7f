"""Opening baselines, ensembles and the rows of a comparison, and assembling a row's checkpoint from its fits."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor

from zoo.automl.predictors.calibration import SCALE_TREES, Calibration
from zoo.automl.predictors.models import BaselinePredictor, CorrectedPredictor, MeanPredictor, with_members
from zoo.automl.predictors.seen_items import PREFIX, SeenItems
from zoo.datasets.custom.matrices import Projection
from zoo.models.registry import baseline_entry
from zoo.runs.predictors.card import Card
from zoo.runs.predictors.network import NetworkPredictor
from zoo.runs.predictors.predictor import Predictor, Stored
from zoo.utils.cache import under
from zoo.utils.errors import ZooError, unknown
from zoo.utils.files import read_record
from zoo.utils.paths import CHECKPOINT_FILE, COMPARISON_FILE, SPLIT_FILE
from zoo.utils.tensors import kind_of, read_arrays, read_tensors


class Member(BaseModel):
    """What a row's model is made of: one fit's `file`, the mean of `parts`, or a correction of one part."""

    kind: Literal["file", "mean", "corrected"]
    model: str
    file: str = ""
    weight: float = 1.0
    parts: list["Member"] = []


def restore_predictor(card: Card, stored: Stored, device: torch.device, path: Path, hint: str = "") -> Predictor:
    """Build a predictor from what `Predictor.stored` gave. `hint` is that of a `BaselinePredictor`."""
    tensors, record = stored
    card = with_projections(card, tensors).updated(seen=SeenItems.restore(tensors))
    members = []
    for number, member in enumerate(record.get("members", ())):
        own = {name.removeprefix(f"{number}/"): tensors[name] for name in tensors if name.startswith(f"{number}/")}
        members.append(restore_predictor(Card.parse(member, path), (own, member), device, path, hint))
    weights = {name: tensor for name, tensor in tensors.items() if "/" not in name}
    predictor: Predictor
    if card.kind == "network":
        predictor = NetworkPredictor.restore(card, weights, device, path)
    elif card.kind == "mean" and members and len(members) == len(record.get("weights", ())):
        predictor = MeanPredictor(card=card, device=device, members=members, weights=record["weights"])
    elif card.kind == "corrected" and len(members) == 1:
        predictor = CorrectedPredictor(card=card, device=device, arrays=_arrays(weights), network=members[0], hint=hint)
    elif card.kind == "baseline":
        baseline_entry(card.model)
        predictor = BaselinePredictor(card=card, device=device, arrays=_arrays(weights), hint=hint)
    else:
        raise ZooError(f"The checkpoint {path} is damaged: its record has wrong 'members'.")
    predictor.calibration = Calibration.restore(_arrays({name: tensors[name] for name in tensors.keys() - weights}))
    return predictor


def with_projections(card: Card, tensors: Mapping[str, Tensor]) -> Card:
    """Give a card's preprocessor the projections that its checkpoint holds as tensors."""
    projections = Projection.restore(tensors)
    return card.updated(encoder=card.encoder.model_copy(update={"projections": projections})) if projections else card


def open_comparison(folder: Path, name: str | None, device: torch.device) -> Predictor:
    """Open the model of a comparison's row, by default the chosen one."""
    path = folder / COMPARISON_FILE
    record = read_record(path, "comparison")
    if "chosen" not in record:
        raise ZooError(f"The comparison in {folder} is not finished. Run its command again.")
    try:
        name = name or record["chosen"]
        if name not in record["rows"]:
            raise unknown("row with a model", name, record["rows"])
        hint = f"The best rows that can are {', '.join(str(folder / other) for other in record['inductive'][:2])}."
        if "unassembled" in record:
            stored = _earlier_checkpoint(folder, name, record["unassembled"])
        else:
            stored = read_tensors(folder / name / CHECKPOINT_FILE, "checkpoint")
    except (KeyError, TypeError, ValidationError) as error:
        raise ZooError(f"{path} is damaged ({type(error).__name__}: {error}).") from error
    card = Card.parse(stored[1], path).updated(split_file=folder / SPLIT_FILE)
    return restore_predictor(card, stored, device, path, hint)


def row_checkpoint(folder: Path, row: Member, card: Card) -> Stored:
    """Join the fits of a row into one checkpoint. `card` has what the comparison knows of the row."""
    fits: list[Stored] = []

    def stored_of(member: Member) -> Stored:
        file = folder / member.file
        if member.kind == "file" and kind_of(file) != "set of arrays":
            fits.append(read_tensors(file, "checkpoint"))
            return fits[-1]
        arrays = read_arrays(file) if member.file else {}  # in format 1, a baseline's file held its arrays alone
        kind = "baseline" if member.kind == "file" else member.kind
        record = card.updated(kind=kind, model=member.model, row=None, offsets=()).model_dump(mode="json")
        own = card.encoder.tensors() | {name: torch.tensor(array) for name, array in arrays.items()}
        weights = [part.weight for part in member.parts]
        return with_members((own, record | {"weights": weights}), list(map(stored_of, member.parts)))

    tensors, record = stored_of(row)
    of_row = {"row", "val", "offsets", "cross_validated", "val_is_held_out", "data_digest"}
    record = record | card.model_dump(mode="json", include=of_row)
    # All fits have seen the same items, each through its own preprocessor, but only some hold their labels.
    first = max(fits, key=lambda fit: fit[1].get("reads_labels", False), default=None)
    if row.kind != "file" and first and f"{PREFIX}ids" in first[0]:
        tensors = {name: tensor for name, tensor in tensors.items() if name not in card.encoder.tensors()}
        tensors |= {name: tensor for name, tensor in first[0].items() if "/" in name}
        record |= {key: first[1][key] for key in ("encoder", "signature")}
    return tensors, record


def _earlier_checkpoint(folder: Path, name: str, record: Mapping[str, Any]) -> Stored:
    """Migrate a row of a comparison of format 1 or 2, which has no checkpoint of its own."""
    arrays = read_arrays(folder / name / "calibration.safetensors")
    offsets = tuple(arrays.get("offsets", np.zeros(0)).tolist())
    card = Card.parse(record["card"], folder).updated(row=name, val=record["first_val"][name], offsets=offsets)
    tensors, found = row_checkpoint(folder, Member.model_validate(record["members"][name]), card)
    return tensors | Calibration(arrays["errors"], under(SCALE_TREES, arrays)).tensors(), found


def _arrays(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.numpy() for name, tensor in tensors.items()}
