"""Opening stored models. No code runs from a file."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor

from zoo.core.errors import ZooError, unknown
from zoo.core.secrets import without_secrets
from zoo.nn.model import Model
from zoo.nn.weights import weights_digest
from zoo.predictors.baseline import BaselinePredictor
from zoo.predictors.card import Card
from zoo.predictors.chemistry import warn_of_changes
from zoo.predictors.ensembles import CorrectedPredictor, MeanPredictor
from zoo.predictors.network import NetworkPredictor
from zoo.predictors.predictor import CALIBRATION, ERROR_SCALE, Predictor
from zoo.predictors.sources import comparison_of, locate_checkpoint
from zoo.registry import baseline_entry
from zoo.storage.cache import under
from zoo.storage.files import read_record
from zoo.storage.layout import CALIBRATION_FILE, CHECKPOINT_FILE, COMPARISON_FILE, SETTINGS_FILE, SPLIT_FILE
from zoo.storage.tensors import kind_of, read_arrays, read_tensors
from zoo.system.devices import choose_device


class Member(BaseModel):
    """Where a comparison keeps a row's model: in a `file`, as the mean of `parts`, or as a correction of one part."""

    kind: Literal["file", "mean", "corrected"]
    model: str
    file: str = ""
    weight: float = 1.0
    parts: list["Member"] = []


def load(checkpoint: str | Path, device: str = "auto") -> Predictor:
    """Open a stored network, baseline or ensemble. Opening it runs no code from the file.

    Args:
        checkpoint: A ``.safetensors`` file, a name from `list_pretrained`, the folder of a run, which means its best
            run, the folder of a comparison, which means its chosen row, or the folder of one row. It may also be a URL
            or ``hf://owner/name@revision``, and either may end in ``#sha256=`` and the file's digest.
        device: Where networks compute: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.

    Returns:
        A `Predictor`.
    """
    predictor = _open(checkpoint, choose_device(device))
    cards = [card for card in predictor.cards() if "rdkit" in card.versions]
    if cards:
        digests = {kind: found for card in cards if card.kind != "mean" for kind, found in card.chemistry.items()}
        warn_of_changes(predictor.name, cards[0].versions["rdkit"], digests)
    return predictor


def _open(checkpoint: str | Path, chosen: torch.device) -> Predictor:
    if found := comparison_of(checkpoint):
        folder, name = found
        return open_row(folder, read_record(folder / COMPARISON_FILE, "comparison"), name, chosen)
    path = locate_checkpoint(checkpoint)
    predictor = _open_file(path, chosen)
    if path.name == CHECKPOINT_FILE and (path.resolve().parents[1] / SETTINGS_FILE).exists():
        predictor.card = predictor.card.updated(split_file=path.resolve().parents[1] / SPLIT_FILE)
    return predictor


def load_network(checkpoint: str | Path, device: str = "cpu") -> NetworkPredictor:
    """Open a checkpoint that must be one network. Of a bag, it takes the first."""
    predictor = load(checkpoint, device)
    network = predictor.single_network()
    if network is None:
        raise ZooError(
            f"{without_secrets(str(checkpoint))} holds {predictor.name}, which is not one network. zoo.load, zoo "
            "predict and zoo eval read it. In a comparison, each network has a folder of its own."
        )
    return network


def load_pretrained(name: str | Path, device: str = "cpu") -> Model:
    """Open a stored network as a PyTorch module.

    Args:
        name: Any checkpoint that `load` takes, if it holds one network.
        device: Where to put it: ``cpu``, ``auto``, ``cuda`` or ``cuda:N``.

    Returns:
        The module, in evaluation mode. ``model(graph, x)`` gives its scores, and `predict` takes it too.
    """
    predictor = load_network(name, device)
    predictor.model.card, predictor.model.given_digest = predictor.card, weights_digest(predictor.model)
    return predictor.model.to(predictor.device)


def _open_file(path: Path, device: torch.device) -> Predictor:
    tensors, record = read_tensors(path, "checkpoint")
    return _restore(record, tensors, device, path)


def _restore(record: Any, tensors: Mapping[str, Tensor], device: torch.device, path: Path) -> Predictor:
    """Build a predictor from what `Predictor.stored` gave."""
    card = Card.parse(record, path).with_tensors(tensors)
    own = {name: tensor for name, tensor in tensors.items() if "/" not in name}
    if card.kind == "network":
        predictor: Predictor = NetworkPredictor.restore(card, own, device, path)
    else:
        members = []
        for place, member in enumerate(record.get("members", ())):
            prefix = f"{place}/"
            theirs = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
            members.append(_restore(member, theirs, device, path))
        arrays = {name: tensor.numpy() for name, tensor in own.items()}
        predictor = _assemble(card, arrays, members, record.get("weights", []), device, path)
    if CALIBRATION in tensors:
        predictor.calibration = tensors[CALIBRATION].numpy()
        predictor.error_scale = under(ERROR_SCALE, {name: tensors[name].numpy() for name in tensors if "/" in name})
    return predictor


def _assemble(
    card: Card,
    arrays: Mapping[str, np.ndarray],
    members: list[Predictor],
    weights: list[float],
    device: torch.device,
    path: Path,
    hint: str = "",
) -> Predictor:
    """Make a predictor that is not one network from its parts."""
    if card.kind == "baseline":
        baseline_entry(card.model)
        return BaselinePredictor(card=card, device=device, arrays=arrays, hint=hint)
    if card.kind == "corrected" and len(members) == 1:
        return CorrectedPredictor(card=card, device=device, arrays=arrays, network=members[0], hint=hint)
    if card.kind == "mean" and members and len(members) == len(weights):
        return MeanPredictor(card=card, device=device, members=members, weights=weights)
    raise ZooError(f"The checkpoint {path} is damaged: its record has wrong 'members'.")


def open_row(folder: Path, record: Mapping[str, Any], name: str | None, device: torch.device) -> Predictor:
    """Open the model of a comparison's row, by default the chosen one, with its held-out errors."""
    path = folder / COMPARISON_FILE
    if "chosen" not in record:
        raise ZooError(f"The comparison in {folder} is not finished. Run its command again.")
    try:
        name = name or record["chosen"]
        if name not in record["members"]:
            raise unknown("row with a model", name, record["members"])
        row = Member.model_validate(record["members"][name])
        shared, val = Card.parse(record["card"], path), record["first_val"][name]
        hint = f"The best rows that can are {', '.join(str(folder / other) for other in record['inductive'][:2])}."
    except (KeyError, TypeError, ValidationError) as error:
        raise ZooError(f"{path} is damaged ({type(error).__name__}: {error}).") from error

    opened: list[Predictor] = []

    def open_member(member: Member) -> Predictor:
        file = folder / member.file
        # In a comparison of format 1, a baseline's file holds its arrays alone.
        if member.kind == "file" and kind_of(file) != "set of arrays":
            predictor = _open_file(file, device)
            opened.append(predictor)
            return replace(predictor, hint=hint) if isinstance(predictor, BaselinePredictor) else predictor
        card = shared.updated(kind="baseline" if member.kind == "file" else member.kind, model=member.model)
        arrays = read_arrays(file) if member.file else {}
        weights = [part.weight for part in member.parts]
        return _assemble(card, arrays, list(map(open_member, member.parts)), weights, device, path, hint)

    predictor = open_member(row)
    calibration = read_arrays(folder / name / CALIBRATION_FILE)
    predictor.calibration = calibration["errors"]
    predictor.error_scale = under(ERROR_SCALE, calibration)
    # All members know the same rows, each by its own encoder, but only those that read labels hold them.
    first = max(opened, key=lambda member: member.reads_labels, default=predictor).card
    predictor.card = predictor.card.updated(
        row=name,
        val=val,
        offsets=tuple(calibration.get("offsets", np.zeros(0)).tolist()),
        rows=first.rows,
        split_file=folder / SPLIT_FILE,
        **({} if first.rows is None else {"encoder": first.encoder, "signature": first.signature}),
        **shared.model_dump(include={"cross_validated", "val_is_held_out", "data_digest"}),
    )
    return predictor
