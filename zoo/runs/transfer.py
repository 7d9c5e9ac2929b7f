"""Fine-tuning: which of a checkpoint's settings and weights a new model takes over."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from zoo.datasets.catalog import dataset_entry
from zoo.datasets.dataset import Dataset
from zoo.datasets.problem import Preprocessor, Problem, encode
from zoo.datasets.splits import TRAIN, VAL, Split
from zoo.nn.model import Model
from zoo.nn.options import LEVEL_OF_SETTING
from zoo.nn.scaling import Scaler
from zoo.nn.weights import frozen_in, tie, weights_digest
from zoo.recipes.settings import GIVEN_MODEL
from zoo.runs.experiment import Experiment
from zoo.runs.predictors.card import Card
from zoo.runs.predictors.network import NetworkPredictor
from zoo.runs.predictors.sources import comparison_of, locate_checkpoint
from zoo.utils import extensions
from zoo.utils.cache import digest
from zoo.utils.errors import ZooError
from zoo.utils.paths import without_secrets
from zoo.utils.signature import Signature

SIZES = {"nodes": {"in_dim", "categories"}, "edges": {"edge_dim", "edge_categories"}}


def start_digest_of(name: str | None, checkpoint: NetworkPredictor) -> str:
    """Hash the checkpoint that a run starts from, so that its folder is not resumed from another."""
    if name is None:
        return digest(weights_digest(checkpoint.model), checkpoint.card.tied, frozen_in(checkpoint.model))
    if comparison_of(name):
        return digest(*(weight.numpy() for weight in checkpoint.model.state_dict().values()))
    return digest(locate_checkpoint(name))


def inherited_settings(checkpoint: NetworkPredictor, data: Problem | str | None) -> dict[str, Any]:
    """Return the checkpoint's model settings, but for those that belong to other features or another level of task."""
    card = checkpoint.card
    if isinstance(data, Problem):
        encoder, dataset = encode(data)
        level: str = dataset.task.level
        has_same_features = _has_same_features(card, dataset.signature, encoder, "nodes")
    else:
        level = dataset_entry(data or card.dataset).level
        has_same_features = data in (None, card.dataset)
    dropped = {key for key, wanted in LEVEL_OF_SETTING.items() if wanted != level}
    if isinstance(data, Problem) and data.dataset.has_context:
        dropped.add("label_input")
    if not has_same_features:
        dropped.add("scaling")
    return checkpoint.settings.model.model_dump(mode="json", exclude=dropped)


def without_seen_items(card: Card, problem: Problem, start: str) -> Problem:
    """Keep what the checkpoint named `start` has seen out of the held-out parts of the data to fine-tune it on."""
    if problem.dataset.is_custom:
        return extensions.without_seen_items(card, problem, start)
    known = card.benchmark_parts(problem)
    splits = None if known is None else unseen_splits(problem.dataset.splits, known)
    if splits is None:
        return problem
    changed = problem.dataset.with_protocol_changes("without the rows that its first weights were fitted on")
    return replace(problem, dataset=changed).with_splits(splits)


def unseen_splits(splits: Sequence[Split], known: np.ndarray) -> tuple[Split, ...] | None:
    """Drop the held-out items that had an earlier part, as `known` lists those. Return None if there are none."""
    is_seen = (known == TRAIN) | (known == VAL)
    if not any((known[val] == TRAIN).any() or is_seen[test].any() for _, val, test in splits):
        return None
    return tuple(Split(train, val[known[val] != TRAIN], test[~is_seen[test]]) for train, val, test in splits)


class Transfer:
    """A part is kept if its shapes fit and its inputs or outputs are not known to mean something else."""

    def __init__(self, checkpoint: NetworkPredictor, experiment: Experiment, encoder: Preprocessor) -> None:
        self._options = experiment.settings.train
        card, dataset = checkpoint.card, experiment.dataset
        start, has_same_outputs = checkpoint.model, _has_same_outputs(card, dataset)
        if start.encoder.label_width and start.encoder.features.linear and not has_same_outputs:
            start = deepcopy(start)
            start.encoder.forget_labels(experiment.blank.encoder.label_width)
        old, new = start.state_dict(), experiment.blank.state_dict()
        means_the_same = {
            "encoder.features": _has_same_features(card, dataset.signature, encoder, "nodes"),
            "encoder.edges": _has_same_features(card, dataset.signature, encoder, "edges"),
            "head": has_same_outputs,
            "row_head": has_same_outputs and _has_same_features(card, dataset.signature, encoder, "nodes"),
        }
        fitting = {key for key in old if key in new and old[key].shape == new[key].shape}
        mismatched = {_part(key) for key in {*old, *new} - fitting if ".units." not in key}
        parts = list(dict.fromkeys(map(_part, new)))
        self.kept = [part for part in parts if part not in mismatched and means_the_same.get(part, True)]
        self.replaced = [part for part in parts if part not in self.kept]
        self.unused = sorted(mismatched - set(parts))
        # The targets' mean and scale are always fitted to the new labels.
        self._weights = {key: old[key] for key in new if _part(key) in self.kept and ".units." not in key}
        for name, module in start.named_modules():
            if isinstance(module, Scaler) and module.fits and module.is_blank:  # it is fitted to the new data
                self._weights = {key: value for key, value in self._weights.items() if not key.startswith(f"{name}.")}
        self._tied, self._frozen = card.tied, frozen_in(start) if self._options.init_from == GIVEN_MODEL else []
        if card.own_loop and self._options.init_from == GIVEN_MODEL and not dataset.has_context:
            _check_sizes(card.signature, dataset.signature)
        if not self.kept:
            origin = without_secrets(self._options.init_from or "the stage before")
            raise ZooError(f"No weight of {origin} fits. Use --model {card.model}, and keep its sizes.")

    def apply(self, model: Model) -> None:
        tie(model, self._tied)
        model.load_state_dict(self._weights, strict=False)
        for key, parameter in model.named_parameters():
            if key in self._frozen and key in self._weights:
                parameter.requires_grad_(False)
        for key, parameter in model.body.named_parameters("body"):
            if self._options.freeze_body and key in self._weights:
                parameter.requires_grad_(False)

    def __str__(self) -> str:
        clauses = [
            f"From {without_secrets(str(self._options.init_from))}: kept {_name_parts(self.kept, self.replaced)}",
            f"replaced {_name_parts(self.replaced, self.kept) or 'nothing'}",
        ]
        if self.unused:
            clauses.append(f"no place for {', '.join(self.unused)}")
        if self._options.freeze_body:
            clauses.append("the body is frozen")
        return "; ".join(clauses)


def _check_sizes(made: Signature, needed: Signature) -> None:
    sizes = [signature.model_dump(include={"in_dim", "out_dim", "level"}) for signature in (made, needed)]
    if sizes[0] != sizes[1]:
        has, needs = (", ".join(f"{key}={value!r}" for key, value in own.items()) for own in sizes)
        raise ZooError(f"The model was made with {has}, and this data needs {needs}. Give zoo.create_model those.")


def _has_same_features(card: Card, signature: Signature, encoder: Preprocessor, table: str) -> bool:
    """Tell whether the features of the ``nodes`` or the ``edges`` are the checkpoint's, as far as it is known."""
    has_same_sizes = card.signature.model_dump(include=SIZES[table]) == signature.model_dump(include=SIZES[table])
    if card.own_loop and getattr(card.encoder, "nodes", None) is None:  # the user has made it for these columns
        return has_same_sizes
    return has_same_sizes and encoder.reads_like(card.encoder, table)


def _has_same_outputs(card: Card, dataset: Dataset) -> bool:
    if card.own_loop and not card.outputs:
        return (card.signature.level, card.signature.out_dim) == (dataset.task.level, dataset.task.out_dim)
    keys = {"level", "out_dim", "signed"}
    numbered = tuple(map(str, range(dataset.task.out_dim)))
    is_same_kind = card.signature.model_dump(include=keys) == dataset.signature.model_dump(include=keys)
    return is_same_kind and (card.outputs or numbered) == (dataset.task.names or numbered)


def _part(key: str) -> str:
    """Name the part that a weight belongs to: the head, one encoder, or one layer of the body."""
    if key.startswith(("head.", "row_head.")):
        return key.partition(".")[0]
    if key.startswith(("encoder.structure.", "encoder.summaries.")):  # their scales serve the map of the features
        return "encoder.features"
    return ".".join(key.split(".")[: 4 if key.startswith("body.blocks.") else 2])


def _name_parts(parts: Iterable[str], others: Iterable[str]) -> str:
    """List `parts`, as encoder, body or head wherever none of the `others` belongs to that."""
    divided = {part.split(".")[0] for part in others}
    names = (part if part.split(".")[0] in divided else part.split(".")[0] for part in parts)
    return ", ".join(dict.fromkeys(names))
