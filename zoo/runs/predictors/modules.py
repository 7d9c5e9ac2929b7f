"""Networks that a user holds as PyTorch modules, as predictors and as files."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch

from zoo.datasets.catalog import CUSTOM_DATA
from zoo.datasets.problem import Preprocessor
from zoo.datasets.tasks.kinds import task_class
from zoo.models.registry import build_model
from zoo.nn.model import Model
from zoo.nn.weights import frozen_in, ties_of, weights_digest
from zoo.recipes.settings import Settings
from zoo.runs.predictors.card import Card
from zoo.runs.predictors.chemistry import feature_digests
from zoo.runs.predictors.network import NetworkPredictor, shape_mismatch
from zoo.runs.predictors.predictor import Predictor
from zoo.runs.provenance import versions
from zoo.utils.errors import ZooError, unknown

TASKS = ("classification", "multilabel", "regression")


def save(
    model: Model | Predictor,
    path: str | Path,
    *,
    task: str | None = None,
    outputs: Sequence[str] = (),
    labels: bool = False,
) -> None:
    """Write a network with its settings and its preprocessing as one file, which `load` and `load_pretrained` open.

    Args:
        model: A module from `create_model` or `load_pretrained`, however it was trained; or a `Predictor`.
        path: The file to write. It is replaced whole or not at all.
        task: What its outputs mean to `predict`: ``classification``, ``multilabel`` or ``regression``. By default it is
            what it was. For a new model it is regression if it has one output or is ``signed``, and else
            classification.
        outputs: The names of its classes or targets.
        labels: Keep the training labels that the model reads, as in `Predictor.save`.
    """
    (model if isinstance(model, Predictor) else predictor_of(model, task, outputs)).save(path, labels)


def predictor_of(model: Any, task: str | None = None, outputs: Sequence[str] = ()) -> NetworkPredictor:
    """Wrap a module where it lies. It is refused unless its settings describe it."""
    if not isinstance(model, Model) or not model.name:
        raise ZooError(
            f"Expected a model from zoo.create_model or zoo.load_pretrained, not {type(model).__name__}. A module of "
            "your own becomes one with zoo.register_model."
        )
    card = _card_of(model, task, outputs).updated(tied=ties_of(model))
    predictor = as_predictor(model, card)
    with torch.random.fork_rng([]):
        rebuilt = build_model(model.name, model.options, model.signature)
    kinds = [{name: type(part) for name, part in own.named_modules(remove_duplicate=False)} for own in (model, rebuilt)]
    if changed := sorted(name for name, _ in kinds[0].items() ^ kinds[1].items()):
        fault: str | None = f"{changed[0]} is another module"
    else:
        fault = shape_mismatch(predictor.settings, model.signature, model.state_dict())
    if fault:
        raise ZooError(
            f"This model is no longer what its settings build: {fault}. Register it, with zoo.register_model."
        )
    return predictor


def as_predictor(model: Model, card: Card) -> NetworkPredictor:
    settings = Settings.parse(card.model, card.dataset, card.settings)
    return NetworkPredictor(card=card, device=next(model.parameters()).device, model=model, settings=settings)


def take_over(model: Model, trained: NetworkPredictor) -> None:
    """Give a user's module the weights and the card of its trained copy, and the parts that the data has added."""
    device, frozen = next(model.parameters()).device, frozen_in(model)
    if model.signature == trained.model.signature:
        model.load_state_dict(trained.model.state_dict())
    else:
        vars(model).update(vars(deepcopy(trained.model).to(device)))
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(parameter.requires_grad and name not in frozen)
    model.card, model.given_digest = trained.card, weights_digest(model.eval())


def _card_of(model: Model, task: str | None, outputs: Sequence[str]) -> Card:
    """Keep of a checkpoint's card what still holds."""
    signature, card = model.signature, model.card
    if card is not None and card.signature == signature and not (task or outputs):
        return card if weights_digest(model) == model.given_digest else _without_scores(card)
    has_same_head = card is not None and card.signature == signature
    task = task or (
        card.task if has_same_head else "regression" if signature.signed or signature.out_dim == 1 else TASKS[0]
    )
    if task not in TASKS:
        raise unknown("task", task, TASKS)
    if len(outputs) not in (0, signature.out_dim):
        raise ZooError(f"The model has {signature.out_dim} outputs, and {len(outputs)} names are given.")
    head = {"signature": signature, "task": task, "metric": task_class(task).of("node", 2).metric, "own_loop": True}
    head |= {"outputs": tuple(map(str, outputs)), "class_values": (), "offsets": (), "positive": 1}
    if card is not None:  # its seen items hold the labels of another task
        return _without_scores(card).updated(
            **head,
            seen=None,
            knows_rows=False,
            reads_labels=False,
            encoder=card.encoder.without_target_scales(),
        )
    groups = {"model": model.options.model_dump(mode="json"), "data": {}, "train": {}}
    described = {"kind": "network", "model": model.name, "dataset": CUSTOM_DATA, "files": {}, "settings": groups}
    has_molecules = _reads_molecules(model)
    chemistry = {"graphs": feature_digests()["graphs"]} if has_molecules else {}
    unknowns = {"encoder": Preprocessor(), "split": 0, "versions": versions(has_molecules), "chemistry": chemistry}
    return Card.model_validate(described | head | unknowns)


def _without_scores(card: Card) -> Card:
    return card.with_scores(None, {}).updated(offsets=(), cross_validated=False, val_is_held_out=False)


def _reads_molecules(model: Model) -> bool:
    if not model.signature.categories:
        return False
    from zoo.datasets.molecules import VOCABULARIES  # imports RDKit

    return model.signature.categories == VOCABULARIES["categories"]
