"""The record of a fitted model: what it is, what it was fitted to, and how it reads new data."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from torch import Tensor

import zoo
from zoo.datasets.catalog import data_options, is_built_in, is_unnamed
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import DataOptions
from zoo.datasets.problem import Preprocessor, Problem
from zoo.datasets.splits import TRAIN, VAL, parts_of
from zoo.datasets.tasks.base import Scores, Task
from zoo.datasets.tasks.kinds import task_class
from zoo.recipes.settings import Plan
from zoo.runs.predictors.chemistry import feature_digests
from zoo.runs.provenance import versions
from zoo.utils import extensions
from zoo.utils.errors import ZooError
from zoo.utils.options import Natural
from zoo.utils.signature import Signature


class Card(BaseModel):
    """All that a checkpoint holds beside its weights."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["network", "baseline", "mean", "corrected"]
    version: str = zoo.__version__
    model: str
    row: str | None = None
    """Its name in the comparison that it comes from."""
    dataset: str
    files: dict[Annotated[str, Field(pattern="^(nodes|edges|features|smiles|folder)( |$)")], str]
    recipe: str | None = None
    modified: tuple[str, ...] = ()
    settings: dict[Literal["model", "data", "train"], dict[str, Any]]
    signature: Signature
    encoder: SerializeAsAny[Preprocessor]
    task: str
    metric: str
    outputs: tuple[str, ...] = ()
    """The names of the classes or the targets, if they have any."""
    class_values: tuple[bool | int | float | str, ...] = ()
    """The classes with their types, if the labels came from Python and are not text."""
    positive: Natural = 1
    offsets: tuple[float, ...] = ()
    """These two are those of a `Classification`."""
    seen: Any = Field(None, exclude=True, repr=False)
    """For custom data, the items that it was fitted and tested on. The file holds them as tensors."""
    knows_rows: bool = False
    """Whether it has `seen`, or is a member of a model that has."""
    reads_labels: bool = False
    """Whether it observes all labels outside the test part, other than a node's own. `seen` holds them."""
    fingerprint: str | None = None
    """In an earlier release's checkpoint, which lacks `seen`: a hash of the ids and classes of its table."""
    split_file: Path | None = Field(None, exclude=True)
    """For such a checkpoint, the ``split.csv`` of the folder that it was opened in."""
    split: Natural
    seed: Natural = 0
    best_epoch: int | None = None
    val: float | None = None
    test: float | None = None
    scores: dict[str, Scores] = {}
    cross_validated: bool = False
    """Whether it was fitted on the validation part too. Then `val` is its cross-validated score."""
    val_is_held_out: bool = False
    """Whether `val` was cross-fitted. Scoring the validation part again would be biased upwards."""
    data_digest: str | None = None
    """A hash of the data of the comparison that it comes from."""
    versions: dict[str, str] = {}
    chemistry: dict[str, str] = {}
    """For molecules, the `zoo.runs.predictors.chemistry.feature_digests` of the features that it reads."""
    file_names: dict[str, str] = {}
    """In a file that is meant to be shared, what is left of `files`: their names without their folders."""
    own_code: dict[str, str] = {}
    """The names of the user's own loss, metric and callbacks."""
    own_loop: bool = False
    """Whether it was trained in the user's own loop, so that nothing is known of its data."""
    tied: tuple[tuple[str, ...], ...] = ()
    """Groups of weights that are one."""

    @field_validator("encoder", mode="before")
    @classmethod
    def _preprocessor(cls, value: Any, info: ValidationInfo) -> Any:
        """Parse the preprocessor of custom data with the AutoML layer. A benchmark has none."""
        if not isinstance(value, dict):
            return value
        is_empty = not value or is_built_in(info.data.get("dataset"))
        return Preprocessor() if is_empty else extensions.CustomPreprocessor.load().model_validate(value)

    @classmethod
    def describe(cls, plan: Plan, problem: Problem, encoder: Preprocessor, split: int, seed: int) -> Self:
        """Make the card of a model that is about to be fitted."""
        settings, task = plan.settings, problem.dataset.task
        has_molecules, kind = problem.dataset.smiles is not None, "graphs" if settings.is_network else "fingerprints"
        return cls.model_validate(
            {
                "kind": "network" if settings.is_network else "baseline",
                "model": settings.model_name,
                "dataset": settings.dataset_name,
                "files": problem.files,
                "recipe": plan.recipe,
                "modified": plan.modified,
                "settings": settings.groups(),
                "signature": encoder.transform(problem).model_signature,
                "encoder": encoder,
                "task": task.kind,
                "metric": task.metric,
                "outputs": task.names,
                "class_values": problem.class_values,
                "knows_rows": problem.dataset.is_custom,
                "positive": getattr(task, "positive", 1),
                "split": split,
                "seed": seed,
                "versions": versions(has_molecules),
                "chemistry": {kind: feature_digests()[kind]} if has_molecules else {},
                "own_code": plan.user_code.names,
            }
        )

    @classmethod
    def parse(cls, record: Any, path: Path) -> Self:
        """Check the record that the file `path` holds."""
        try:
            card = cls.model_validate(record).updated(split_file=None)
        except ValidationError as error:
            first = error.errors()[0]
            fault = "lacks" if first["type"] == "missing" else "has a wrong"
            key = next(iter(first["loc"]), "card")
            raise ZooError(f"The checkpoint {path} is damaged: its record {fault} '{key}'.") from None
        if len(card.settings) < 3:
            raise ZooError(f"The checkpoint {path} is damaged: its record lacks a group of settings.")
        if not {len(card.outputs), len(card.offsets)} <= {0, card.signature.out_dim} or card.positive > 1:
            raise ZooError(f"The record of the checkpoint {path} does not fit its weights: it names other outputs.")
        return card

    def updated(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def stored(self, labels: bool = True) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the tensors and the record that a file holds of it, with or without the training `labels`."""
        return self.encoder.tensors() | (self.seen.tensors(labels) if self.seen else {}), self.model_dump(mode="json")

    def with_scores(self, best_epoch: int | None, scores: Mapping[str, Scores]) -> Self:
        official = {part: scores.get(part, {}).get(self.metric) for part in ("val", "test")}
        return self.updated(best_epoch=best_epoch, scores=dict(scores), **official)

    def make_task(self) -> Task:
        """Make the task that a user's new data is read for."""
        signature = self.signature
        if signature.level == "link" or signature.config_dim:
            raise ZooError("This checkpoint ranks links or configurations, which own data cannot hold. Give --dataset.")
        task = task_class(self.task).of(signature.level, signature.out_dim, self.metric, self.outputs)
        return task.updated(positive=self.positive, offsets=self.offsets, any_units=signature.any_units)

    def split_number(self, dataset: Dataset) -> int:
        """Return the number of the split that the model was fitted on, if the data has as many, and else 0."""
        return self.split if self.split < len(dataset.splits) or not dataset.splits else 0

    def benchmark_parts(self, problem: Problem) -> np.ndarray | None:
        """Return the part that each item had in the fit, or −1. None means that this is not the model's benchmark."""
        dataset = problem.dataset
        if is_unnamed(problem.name) or problem.name != self.dataset or not dataset.task.has_table:
            return None
        if problem.options != data_options(self.dataset).parse(self.settings["data"], "data."):
            return None
        return self.as_fitted(parts_of(dataset.split(self.split), len(dataset.items)))

    def as_fitted(self, parts: np.ndarray) -> np.ndarray:
        """Count the validation items as training items if the model was fitted to them too."""
        return np.where(parts == VAL, TRAIN, parts) if self.cross_validated else parts

    def data_options(self, dataset: str, changes: Mapping[str, Any], is_new: bool) -> DataOptions:
        """Lay `changes` over the data settings that the model was fitted with, if those are of this `dataset`."""
        stored = dict(self.settings["data"]) if dataset == self.dataset else {}
        if is_unnamed(dataset) and is_new:
            stored["skip_bad"] = False  # it was given for the training file
        return data_options(dataset).parse(stored | dict(changes), "data.")

    def encode(self, problem: Problem) -> Dataset:
        """Encode data as the training data was, and refuse it if it has other features or targets."""
        dataset = self.encoder.transform(problem)
        if self.own_loop and not self.signature.edge_dim:
            dataset = replace(dataset, edge_values=None, edge_categories=())
        if self.own_loop and dataset.task.kind != self.task:
            raise ZooError(f"This data is for {dataset.task.kind}, and the model was saved for {self.task}.")
        self.check_signature(dataset.model_signature, "This data" if is_unnamed(problem.name) else problem.name)
        return replace(dataset, task=dataset.task.updated(offsets=self.offsets)) if self.offsets else dataset

    def check_signature(self, found: Signature, name: str) -> None:
        wanted = dict(self.signature) | ({"signed": found.signed} if self.own_loop else {})
        if differences := [f"{key} is {value}, not {wanted[key]}" for key, value in found if value != wanted[key]]:
            raise ZooError(
                f"{name} does not fit this checkpoint: {'; '.join(differences)}. Fine-tune it there with --init-from."
            )
