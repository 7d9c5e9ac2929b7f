"""Opening stored models. No code runs from a file."""

from pathlib import Path
from typing import Any

import torch

from zoo.nn.model import Model
from zoo.nn.weights import weights_digest
from zoo.runs.predictors.card import Card
from zoo.runs.predictors.chemistry import warn_of_changes
from zoo.runs.predictors.modules import predictor_of
from zoo.runs.predictors.network import NetworkPredictor
from zoo.runs.predictors.predictor import Predictor
from zoo.runs.predictors.sources import comparison_of, locate_checkpoint
from zoo.utils import extensions
from zoo.utils.devices import choose_device
from zoo.utils.errors import ZooError
from zoo.utils.paths import CHECKPOINT_FILE, SETTINGS_FILE, SPLIT_FILE, without_secrets
from zoo.utils.tensors import read_tensors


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


def _open(checkpoint: str | Path, device: torch.device) -> Predictor:
    if found := comparison_of(checkpoint):
        return extensions.open_comparison(*found, device)
    path = locate_checkpoint(checkpoint)
    tensors, record = read_tensors(path, "checkpoint")
    card = Card.parse(record, path)
    if path.name == CHECKPOINT_FILE and (path.resolve().parents[1] / SETTINGS_FILE).exists():
        card = card.updated(split_file=path.resolve().parents[1] / SPLIT_FILE)
    if card.kind == "network" and not any("/" in name for name in tensors):  # such names are no weights
        return NetworkPredictor.restore(card, tensors, device, path)
    return extensions.restore_predictor(card, (tensors, record), device, path)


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


def only_network(checkpoint: Any, purpose: str) -> NetworkPredictor:
    """Open a checkpoint, a predictor or a module for a `purpose` that no baseline or ensemble can serve."""
    if isinstance(checkpoint, Model):
        return predictor_of(checkpoint)
    if not isinstance(checkpoint, str | Path | Predictor):
        raise ZooError(f"{purpose} takes a checkpoint or a model of the zoo, not {type(checkpoint).__name__}.")
    predictor = checkpoint if isinstance(checkpoint, Predictor) else load(checkpoint, "cpu")
    if not isinstance(predictor, NetworkPredictor):
        kind = "a baseline" if predictor.card.kind == "baseline" else "an ensemble"
        raise ZooError(f"{purpose} needs one network, and {predictor.name} is {kind}. Train one with zoo run.")
    return predictor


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
