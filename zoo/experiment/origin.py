"""The data that a stored model was trained on, and reading that data or new data for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from zoo.core.errors import ZooError
from zoo.core.signature import Signature
from zoo.datasets.catalog import OWN_DATA, data_options, load_dataset
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import DataOptions, OwnOptions
from zoo.datasets.own.files import Files, named
from zoo.datasets.own.labels import make_task
from zoo.datasets.own.read import read_own
from zoo.datasets.own.reading import Schema, Trained, schema_of
from zoo.datasets.tasks.base import Task
from zoo.datasets.tasks.regression import Regression
from zoo.system.console import note


def describe_data(dataset: Dataset) -> dict[str, Any]:
    schema = schema_of(dataset)
    return {
        "task": dataset.task.kind,
        "outputs": dataset.task.names,
        "schema": schema and schema.model_dump(mode="json"),
    }


class Loaded(NamedTuple):
    name: str
    options: DataOptions
    dataset: Dataset
    split: int
    files: Mapping[str, str]


@dataclass(frozen=True)
class Origin:
    dataset: str
    options: Mapping[str, Any]
    files: Mapping[str, str]
    split: int
    signature: Signature
    schema: Schema | None
    kind: str
    metric: str
    outputs: tuple[str, ...]
    scales: tuple[float, ...]

    def task(self) -> Task:
        """For a user's new data."""
        signature = self.signature
        if signature.level == "link" or signature.config_dim:
            raise ZooError("This checkpoint ranks links or configurations, which own data cannot hold. Give --dataset.")
        task = make_task(self.kind, signature.level, signature.out_dim, self.metric, self.outputs)
        return (
            replace(task, any_units=signature.any_units, scales=self.scales) if isinstance(task, Regression) else task
        )

    def load(self, data: Any, changes: Mapping[str, Any], data_dir: Path | None, reads_labels: bool) -> Loaded:
        """`data` is a dataset's name, a user's data, or None for the training data. `changes` are data settings."""
        is_new, data = data is not None, self._training_data() if data is None else named(data)
        name = data if isinstance(data, str) else OWN_DATA
        options = self.options_for(name, changes, is_new)
        if isinstance(data, str):
            dataset = load_dataset(data, data_dir=data_dir, **options.model_dump())
        else:
            assert isinstance(options, OwnOptions)
            dataset = read_own(data, options, Trained(self.task(), self.schema, reads_labels, self.signature.double))
            for line in (*dict.fromkeys(dataset.remarks.notes), *(f"Warning: {text}" for text in dataset.warnings)):
                note(line)
        self.check_fit(dataset.signature, data if isinstance(data, str) else "This data")
        split = self.split if self.split < len(dataset.splits) else 0
        return Loaded(name, options, dataset, split, data.given() if isinstance(data, Files) else {})

    def options_for(self, name: str, changes: Mapping[str, Any], is_new: bool) -> DataOptions:
        stored = dict(self.options) if name == self.dataset else {}
        if name == OWN_DATA and is_new:
            stored["skip_bad"] = False  # it was given for the training file
        return data_options(name).parse(stored | dict(changes), "data.")

    def check_fit(self, found: Signature, name: str) -> None:
        wanted = self.signature
        if differing := [key for key in Signature.model_fields if getattr(wanted, key) != getattr(found, key)]:
            details = "; ".join(f"{key} is {getattr(found, key)}, not {getattr(wanted, key)}" for key in differing)
            raise ZooError(f"{name} does not fit this checkpoint: {details}. Fine-tune it there with --init-from.")

    def _training_data(self) -> str | Files:
        if self.dataset != OWN_DATA:
            return self.dataset
        if not self.files:
            raise ZooError("This checkpoint was trained on data passed from Python. Pass data to zoo.predict too.")
        return Files(**self.files)
