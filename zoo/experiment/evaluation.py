"""A checkpoint on a dataset: its own, or another with the same features and targets."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError
from zoo.core.signature import Signature
from zoo.datasets.catalog import OWN_DATA, data_options, load_dataset
from zoo.datasets.dataset import Dataset, Split
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.files import Files
from zoo.datasets.own.read import read_own
from zoo.datasets.own.reading import Trained
from zoo.datasets.tasks.base import Scores
from zoo.experiment.assembly import Experiment
from zoo.experiment.checkpoint import Checkpoint
from zoo.experiment.plan import Settings, grouped
from zoo.experiment.results import constant_scores, no_better
from zoo.nn.model import Model
from zoo.system.console import note
from zoo.system.devices import choose_device, memory_advice
from zoo.trainers.scoring import diverged
from zoo.trainers.source import Source


@dataclass(frozen=True)
class Inference:
    """A checkpoint's model with the data that it is to run on."""

    experiment: Experiment
    model: Model
    split: int
    files: Mapping[str, str]

    def source(self, split: Split) -> Source:
        return self.experiment.source(self.model, split, 0, trains=False)


def load_inference(
    name: str | Path, data: Any, overrides: Mapping[str, Any], device: str, data_dir: Path | None, scores: bool = False
) -> Inference:
    """`data` is a dataset's name, a user's data, or None for the checkpoint's own. Only `scores` need labels."""
    checkpoint, changes, chosen = Checkpoint.open(name), grouped(overrides), choose_device(device)
    stored = checkpoint.settings
    if changes["model"]:
        raise ZooError("A checkpoint's model is fixed. Only data.* and train.* settings can change.")
    trained_on = _training_data(checkpoint) if data is None else None
    data = trained_on or data
    dataset_name, groups = data if isinstance(data, str) else OWN_DATA, stored.groups()
    if dataset_name != stored.dataset_name:
        groups["data"], groups["train"]["loss"] = {}, "auto"
    if dataset_name == OWN_DATA and not trained_on:
        groups["data"]["skip_bad"] = False  # it was given for the training file
    options = data_options(dataset_name).parse(groups["data"] | changes["data"], "data.")
    if isinstance(data, str):
        dataset = load_dataset(data, data_dir=data_dir, **options.model_dump())
    else:
        assert isinstance(options, OwnOptions)
        trained = Trained(
            checkpoint.task(), checkpoint.schema, scores or stored.model.label_input, checkpoint.signature.double
        )
        dataset = read_own(data, options, trained)
        for line in (*dict.fromkeys(dataset.remarks.notes), *(f"Warning: {text}" for text in dataset.warnings)):
            note(line)
    _check_fit(checkpoint.signature, dataset.signature, data if isinstance(data, str) else "This data")
    if not dataset.is_one_graph or stored.train.mode == "batch":
        groups["train"]["mode"] = "auto"
    merged = {group: values | changes[group] for group, values in groups.items()}
    experiment = Experiment(Settings.parse(stored.model_name, dataset_name, merged), dataset, chosen)
    split = checkpoint.record["split"] if checkpoint.record["split"] < len(dataset.splits) else 0
    return Inference(experiment, checkpoint.model(chosen), split, data.given() if isinstance(data, Files) else {})


def _training_data(checkpoint: Checkpoint) -> str | Files:
    if checkpoint.settings.dataset_name != OWN_DATA:
        return checkpoint.settings.dataset_name
    if not checkpoint.record["files"]:
        raise ZooError("This checkpoint was trained on graphs passed from Python. Pass graphs to zoo.predict.")
    return Files(**checkpoint.record["files"])


def _check_fit(wanted: Signature, found: Signature, name: str) -> None:
    if differing := [key for key in Signature.model_fields if getattr(wanted, key) != getattr(found, key)]:
        details = "; ".join(f"{key} is {getattr(found, key)}, not {getattr(wanted, key)}" for key in differing)
        raise ZooError(f"{name} does not fit this checkpoint: {details}. Fine-tune it there with --init-from.")


def evaluate(inference: Inference) -> dict[str, Any]:
    experiment, split = inference.experiment, inference.experiment.dataset.split(inference.split)
    with memory_advice(experiment.memory_advice):
        scores = inference.source(split).evaluate(inference.model, {"val": split.val, "test": split.test})
    if any(map(diverged, scores.values())):
        raise ZooError("The model's outputs on this data are not finite, so there is no score. Check its run's status.")
    return report_of(
        experiment.settings.model_name, experiment.settings.dataset_name, experiment.dataset, inference.split, scores
    )


def report_of(model: str, name: str, dataset: Dataset, split: int, scores: dict[str, Scores]) -> dict[str, Any]:
    official = {part: found[dataset.metric] for part, found in scores.items()}
    names = {"model": model, "dataset": name, "split": split}
    report = {"metric": dataset.metric, **official, **names, "scores": scores, "departures": list(dataset.departures)}
    constant = constant_scores(dataset, dataset.split(split))
    for warning in (poor := no_better(dataset, [{**official, "constant": constant}])):
        note(f"Warning: {warning}")
    return report | {"constant": constant, "warnings": dataset.warnings + poor}
