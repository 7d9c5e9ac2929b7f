"""The record of a fitted model: what it is, what it was fitted to, and how it reads new data."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, ValidationError
from torch import Tensor

import zoo
from zoo.core.errors import ZooError
from zoo.core.options import Natural
from zoo.core.signature import Signature
from zoo.datasets.catalog import OWN_DATA, data_options
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import DataOptions
from zoo.datasets.own.adapters.base import LabelUse
from zoo.datasets.own.encoder import Encoder
from zoo.datasets.own.files import Files
from zoo.datasets.own.labels import make_task
from zoo.datasets.own.matrices import Projection
from zoo.datasets.own.read import read_for_model, read_problem
from zoo.datasets.problem import Problem
from zoo.datasets.tasks.base import Scores, Task
from zoo.datasets.tasks.classification import Classification
from zoo.datasets.tasks.regression import Regression
from zoo.predictors.chemistry import feature_digests
from zoo.predictors.rows import KnownRows
from zoo.recipes.settings import Plan
from zoo.system.versions import versions
from zoo.views.descriptions import signature_of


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
    encoder: Encoder
    task: str
    metric: str
    outputs: tuple[str, ...] = ()
    """The names of the classes or the targets, if they have any."""
    class_values: tuple[bool | int | float | str, ...] = ()
    """The classes with their types, if the labels came from Python and are not text."""
    positive: Natural = 1
    offsets: tuple[float, ...] = ()
    """These two are those of a `Classification`."""
    rows: InstanceOf[KnownRows] | None = Field(None, exclude=True, repr=False)
    """Of a user's own data. The file holds them as tensors."""
    knows_rows: bool = False
    """Whether it has `rows`, or is a member of a model that has."""
    reads_labels: bool = False
    """Whether it is shown all labels outside the test part, other than a node's own. Its `rows` hold them."""
    fingerprint: str | None = None
    """In an earlier release's checkpoint, which has no `rows`: a hash of the ids and classes of its table."""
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
    """Whether `val` was measured apart from the choices that its rows made. Scoring them again would flatter."""
    data_digest: str | None = None
    """A hash of the data of the comparison that it comes from."""
    versions: dict[str, str] = {}
    chemistry: dict[str, str] = {}
    """For molecules, the `zoo.predictors.chemistry.feature_digests` of the features that it reads."""
    file_names: dict[str, str] = {}
    """In a file that is meant to be shared, what is left of `files`: their names without their folders."""
    own_code: dict[str, str] = {}
    """The names of the user's own loss, metric and callbacks."""
    own_loop: bool = False
    """Whether it was trained in the user's own loop, so that nothing is known of its data."""
    tied: tuple[tuple[str, ...], ...] = ()
    """Groups of weights that are one."""

    @classmethod
    def describe(cls, plan: Plan, problem: Problem, encoder: Encoder, split: int, seed: int) -> Self:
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
                "signature": signature_of(encoder.transform(problem)),
                "encoder": encoder,
                "task": task.kind,
                "metric": task.metric,
                "outputs": task.names,
                "class_values": problem.class_values,
                "knows_rows": problem.dataset.is_own,
                "positive": getattr(task, "positive", 1),
                "split": split,
                "seed": seed,
                "versions": versions(has_molecules),
                "chemistry": {kind: feature_digests()[kind]} if has_molecules else {},
                "own_code": plan.own_code.names,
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

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the tensors and the record that a file holds of it."""
        tensors = {} if self.rows is None else self.rows.tensors()
        for name, projection in self.encoder.projections.items():
            tensors |= projection.tensors(name)
        return tensors, self.model_dump(mode="json")

    def with_tensors(self, tensors: Mapping[str, Tensor]) -> Self:
        """Add what `stored` gave as tensors."""
        encoder = self.encoder.model_copy(update={"projections": Projection.restore(tensors)})
        return self.updated(rows=KnownRows.restore(tensors), encoder=encoder)

    def with_scores(self, best_epoch: int | None, scores: Mapping[str, Scores]) -> Self:
        official = {part: scores.get(part, {}).get(self.metric) for part in ("val", "test")}
        return self.updated(best_epoch=best_epoch, scores=dict(scores), **official)

    def make_task(self) -> Task:
        """Make the task that a user's new data is read for."""
        signature = self.signature
        if signature.level == "link" or signature.config_dim:
            raise ZooError("This checkpoint ranks links or configurations, which own data cannot hold. Give --dataset.")
        task = make_task(self.task, signature.level, signature.out_dim, self.metric, self.outputs)
        if isinstance(task, Classification):
            return replace(task, positive=self.positive, offsets=self.offsets)
        return replace(task, any_units=signature.any_units) if isinstance(task, Regression) else task

    def data_options(self, dataset: str, changes: Mapping[str, Any], is_new: bool) -> DataOptions:
        """Lay `changes` over the data settings that the model was fitted with, if those are of this `dataset`."""
        stored = dict(self.settings["data"]) if dataset == self.dataset else {}
        if dataset == OWN_DATA and is_new:
            stored["skip_bad"] = False  # it was given for the training file
        return data_options(dataset).parse(stored | dict(changes), "data.")

    def read(self, data: Any, changes: Mapping[str, Any], data_dir: Path | None, labels: LabelUse) -> Problem:
        """Read a dataset by its name, a user's data, or with None the training data. `changes` are data settings."""
        is_new = data is not None
        if data is None:
            data = self._training_data()
        options = self.data_options(data if isinstance(data, str) else OWN_DATA, changes, is_new)
        if isinstance(data, str | Dataset):
            return read_problem(data, options, data_dir)
        return read_for_model(data, options, self.make_task(), self.encoder, labels)

    def encode(self, problem: Problem) -> Dataset:
        """Encode data as the training data was, and refuse it if it has other features or targets."""
        dataset = self.encoder.transform(problem)
        if self.own_loop and not self.signature.edge_dim:
            dataset = replace(dataset, edge_values=None, edge_categories=())
        if self.own_loop and dataset.task.kind != self.task:
            raise ZooError(f"This data is for {dataset.task.kind}, and the model was saved for {self.task}.")
        self.check_signature(signature_of(dataset), "This data" if problem.name == OWN_DATA else problem.name)
        if self.offsets and isinstance(dataset.task, Classification):
            return replace(dataset, task=replace(dataset.task, offsets=self.offsets))
        return dataset

    def check_signature(self, found: Signature, name: str) -> None:
        wanted = dict(self.signature) | ({"signed": found.signed} if self.own_loop else {})
        if differences := [f"{key} is {value}, not {wanted[key]}" for key, value in found if value != wanted[key]]:
            raise ZooError(
                f"{name} does not fit this checkpoint: {'; '.join(differences)}. Fine-tune it there with --init-from."
            )

    def _training_data(self) -> str | Files:
        if self.dataset != OWN_DATA:
            return self.dataset
        if not self.files:
            raise ZooError(
                "This checkpoint names no files, as it was saved to share or its data came from Python. Pass the data."
            )
        return Files.of(self.files)
