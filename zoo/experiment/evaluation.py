"""A checkpoint on a dataset: its own, or another with the same features and targets."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset, Split
from zoo.datasets.own.reading import Schema
from zoo.datasets.tasks.base import Scores
from zoo.experiment.assembly import Experiment
from zoo.experiment.checkpoint import Checkpoint
from zoo.experiment.origin import Loaded
from zoo.experiment.plan import Settings, grouped
from zoo.experiment.results import constant_scores, no_better
from zoo.nn.model import Model
from zoo.system.console import note
from zoo.system.devices import choose_device, memory_advice
from zoo.trainers.options import TrainOptions
from zoo.trainers.scoring import diverged
from zoo.trainers.source import Source


@dataclass(frozen=True)
class Inference:
    """A checkpoint's model with the data that it is to run on."""

    experiment: Experiment
    model: Model
    split: int
    files: Mapping[str, str]
    schema: Schema | None

    def source(self, split: Split) -> Source:
        return self.experiment.source(self.model, split, 0, trains=False)


def load_inference(
    name: str | Path, data: Any, overrides: Mapping[str, Any], device: str, data_dir: Path | None, scores: bool = False
) -> Inference:
    """`data` is a dataset's name, a user's data, or None for the checkpoint's own. Only `scores` need labels."""
    checkpoint = Checkpoint.open(name)
    return inference_for(checkpoint, checkpoint.model(choose_device(device)), data, overrides, data_dir, scores)


def changes_for(overrides: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    if (changes := grouped(overrides))["model"]:
        raise ZooError("A checkpoint's model is fixed. Only data.* and train.* settings can change.")
    return changes


def inference_for(
    checkpoint: Checkpoint, model: Model, data: Any, overrides: Mapping[str, Any], data_dir: Path | None, scores: bool
) -> Inference:
    changes = changes_for(overrides)
    loaded = checkpoint.origin.load(data, changes["data"], data_dir, scores or checkpoint.settings.model.label_input)
    return inference_on(checkpoint, model, loaded, changes["train"])


def inference_on(checkpoint: Checkpoint, model: Model, loaded: Loaded, changes: Mapping[str, Any]) -> Inference:
    """`changes` are settings of the trainer."""
    stored, train = checkpoint.settings, checkpoint.settings.groups()["train"]
    if loaded.name != stored.dataset_name:
        train["loss"] = "auto"
    if not loaded.dataset.is_one_graph or stored.train.mode == "batch":
        train["mode"] = "auto"
    options = TrainOptions.parse(train | dict(changes), "train.")
    experiment = Experiment(
        Settings(stored.model_name, loaded.name, stored.model, loaded.options, options),
        loaded.dataset,
        next(model.parameters()).device,
    )
    return Inference(experiment, model, loaded.split, loaded.files, checkpoint.schema)


def evaluate(inference: Inference) -> dict[str, Any]:
    experiment, split = inference.experiment, inference.experiment.dataset.split(inference.split)
    with memory_advice(experiment.memory_advice):
        scores = inference.source(split).evaluate(
            inference.model, {"val": split.val, **experiment.dataset.test_parts(split)}
        )
    if any(map(diverged, scores.values())):
        raise ZooError("The model's outputs on this data are not finite, so there is no score. Check its run's status.")
    return report_of(
        experiment.settings.model_name, experiment.settings.dataset_name, experiment.dataset, inference.split, scores
    )


def report_of(model: str, name: str, dataset: Dataset, split: int, scores: dict[str, Scores]) -> dict[str, Any]:
    official = {part: scores[part][dataset.metric] for part in ("val", "test")}
    names = {"model": model, "dataset": name, "split": split}
    report = {"metric": dataset.metric, **official, **names, "scores": scores, "departures": list(dataset.departures)}
    constant = constant_scores(dataset, dataset.split(split))
    for warning in (poor := no_better(dataset, [{**official, "constant": constant}])):
        note(f"Warning: {warning}")
    return report | {"constant": constant, "warnings": dataset.warnings + poor}
