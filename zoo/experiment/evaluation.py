"""A checkpoint on a dataset: its own, or another with the same features and targets."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.core.devices import choose_device, memory_advice
from zoo.core.errors import ZooError
from zoo.core.signature import Signature
from zoo.datasets.catalog import load_dataset
from zoo.datasets.dataset import Dataset
from zoo.datasets.tasks import Scores
from zoo.experiment.bench import Bench
from zoo.experiment.checkpoint import Checkpoint
from zoo.experiment.plan import OWN_DATA, Settings, grouped
from zoo.models.base import Model
from zoo.trainers.scoring import diverged
from zoo.trainers.source import Source


@dataclass(frozen=True)
class Applied:
    bench: Bench
    model: Model
    source: Source
    split: int


def apply_checkpoint(
    name: str | Path, dataset: str | None, overrides: Mapping[str, Any], device: str, data_dir: Path | None
) -> Applied:
    checkpoint, changes, chosen = Checkpoint.open(name), grouped(overrides), choose_device(device)
    stored, is_own = checkpoint.settings, dataset in (None, checkpoint.settings.dataset_name)
    if changes["model"]:
        raise ZooError("A checkpoint's model is fixed. Only data.* and train.* settings can change.")
    if is_own and stored.dataset_name == OWN_DATA:
        raise ZooError("This checkpoint was trained on graphs passed from Python. Open it with zoo.load_pretrained.")
    groups = stored.groups()
    if not is_own:
        groups["data"], groups["train"] = {}, groups["train"] | {"mode": "auto", "loss": "auto"}
    merged = {group: values | changes[group] for group, values in groups.items()}
    settings = Settings.parse(stored.model_name, dataset or stored.dataset_name, merged)
    data = load_dataset(settings.dataset_name, data_dir=data_dir, **settings.data.model_dump())
    wanted, found = checkpoint.signature, data.signature
    if differing := [key for key in Signature.model_fields if getattr(wanted, key) != getattr(found, key)]:
        details = "; ".join(f"{key} is {getattr(found, key)}, not {getattr(wanted, key)}" for key in differing)
        raise ZooError(f"{settings.dataset_name} does not fit this checkpoint: {details}. Train a model on it instead.")
    bench, model = Bench(settings, data, chosen), checkpoint.model(chosen)
    split = checkpoint.record["split"] if is_own or checkpoint.record["split"] < len(data.splits) else 0
    with memory_advice(bench.memory_advice):
        return Applied(bench, model, bench.source(model, bench.dataset.split(split), 0, trains=False), split)


def evaluate(applied: Applied) -> dict[str, Any]:
    bench, split = applied.bench, applied.source.setting.split
    with memory_advice(bench.memory_advice):
        scores = applied.source.evaluate(applied.model, {"val": split.val, "test": split.test})
    if any(map(diverged, scores.values())):
        raise ZooError("The model's outputs on this data are not finite, so there is no score. Check its run's status.")
    return report_of(bench.settings.model_name, bench.settings.dataset_name, bench.dataset, applied.split, scores)


def report_of(model: str, name: str, dataset: Dataset, split: int, scores: dict[str, Scores]) -> dict[str, Any]:
    official = {part: found[dataset.metric] for part, found in scores.items()}
    names = {"model": model, "dataset": name, "split": split}
    return {"metric": dataset.metric, **official, **names, "scores": scores, "departures": list(dataset.departures)}
