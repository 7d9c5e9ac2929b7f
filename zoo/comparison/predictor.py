"""A comparison's folder as a checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import ValidationError

from zoo.comparison import conformal
from zoo.comparison.baselines.catalog import BASELINES, CORRECTED
from zoo.comparison.baselines.propagation import LabelPropagation, OtherGraph
from zoo.comparison.candidates import expected_of
from zoo.comparison.intervals import scores_of
from zoo.comparison.rows import Member
from zoo.core.errors import ZooError, unknown
from zoo.core.signature import Signature
from zoo.datasets.own.reading import Schema
from zoo.experiment.checkpoint import Checkpoint
from zoo.experiment.evaluation import inference_on, report_of
from zoo.experiment.folder import COMPARISON_FILE
from zoo.experiment.origin import Loaded, Origin
from zoo.experiment.plan import grouped
from zoo.experiment.predictions import as_table
from zoo.storage.files import read_json
from zoo.storage.tensors import read_arrays
from zoo.system.devices import choose_device, memory_advice

CALIBRATION_FILE = "calibration.safetensors"


@dataclass(frozen=True)
class Predictor:
    """One row's model of the first run."""

    folder: Path
    name: str
    member: Member
    origin: Origin
    record: dict[str, Any]

    @classmethod
    def open(cls, folder: Path, name: str | None) -> "Predictor":
        record = read_json(folder / COMPARISON_FILE, "comparison")
        if "chosen" not in record:
            raise ZooError(f"The comparison in {folder} is not finished. Run its command again.")
        try:
            if (name := name or record["chosen"]) not in record["members"]:
                raise unknown("row with a model", name, record["members"])
            data = record["origin"]
            parsed = {
                "signature": Signature.parse(data["signature"]),
                "schema": data["schema"] and Schema.parse(data["schema"]),
            }
            origin = Origin(**data | parsed | {key: tuple(data[key]) for key in ("outputs", "scales")})
            return cls(folder, name, Member.model_validate(record["members"][name]), origin, record)
        except (KeyError, TypeError, ValidationError) as error:
            raise ZooError(f"{folder / COMPARISON_FILE} is damaged ({type(error).__name__}: {error}).") from error

    def load(self, data: Any, overrides: Mapping[str, Any], data_dir: Path | None, reads_labels: bool) -> Loaded:
        changes = grouped(overrides)
        if changes["model"] or changes["train"]:
            raise ZooError("A comparison's models are fixed. Only data.* settings can change.")
        return self.origin.load(data, changes["data"], data_dir, reads_labels)

    def predictions(self, loaded: Loaded, device: str, coverage: float | None) -> pd.DataFrame:
        task, limits = loaded.dataset.task, None if coverage is None else self._limits(coverage)
        expected = self._expected(loaded, device)
        more = {} if limits is None else conformal.columns(task, expected, limits)
        return as_table(
            task,
            self.origin.schema,
            loaded.dataset.ids(),
            task.outputs_for(expected),
            more,
            getattr(loaded.dataset, "faults", None),
        )

    def evaluate(self, loaded: Loaded, device: str) -> dict[str, Any]:
        """A model that was fitted on the validation part too has its cross-validated score there."""
        dataset, expected = loaded.dataset, self._expected(loaded, device)
        split = dataset.split(loaded.split)
        rows = {name: dataset.label_rows(ids) for name, ids in ({"val": split.val} | dataset.test_parts(split)).items()}
        scores = {name: scores_of(dataset.task, expected[part], dataset.labels[part]) for name, part in rows.items()}
        if self.record["cross_validated"]:
            is_same = dataset.digest() == self.record["design"]["data_digest"]
            scores["val"] = {dataset.metric: self.record["first_val"][self.name] if is_same else None}
        return report_of(self.name, loaded.name, dataset, loaded.split, scores)

    def _limits(self, coverage: float) -> np.ndarray:
        return conformal.thresholds(read_arrays(self.folder / self.name / CALIBRATION_FILE)["errors"], coverage)

    def _expected(self, loaded: Loaded, device: str) -> np.ndarray:
        try:
            with memory_advice("Predict for fewer graphs at a time."):
                return self._of_member(self.member, loaded, choose_device(device))
        except OtherGraph as error:
            others = ", ".join(str(self.folder / name) for name in self.record["inductive"][:2])
            raise ZooError(f"{self.name} cannot predict here: {error}. The best rows that can are {others}.") from None

    def _of_member(self, member: Member, loaded: Loaded, device: torch.device) -> np.ndarray:
        dataset, path = loaded.dataset, self.folder / member.file
        parts = [self._of_member(part, loaded, device) for part in member.parts]
        if member.kind == "mean":
            return np.average(parts, 0, [part.weight for part in member.parts])
        if member.kind == "network":
            checkpoint = Checkpoint.open(path)
            inference = inference_on(checkpoint, checkpoint.model(device), loaded, {})
            ids = np.arange(dataset.graphs.num_nodes if dataset.is_one_graph else len(dataset))
            return expected_of(dataset, inference.model, inference.source(dataset.split(loaded.split)), ids)
        arrays = read_arrays(path)
        if "nodes" in arrays and not dataset.is_one_graph:
            raise OtherGraph("it spreads the labels of one graph")
        try:
            if member.kind == CORRECTED:
                return LabelPropagation(dataset).correct_and_smooth(arrays, parts[0])
            return BASELINES[member.kind](dataset).predict(arrays, np.arange(len(dataset.labels)))
        except ZooError:
            raise
        except (KeyError, IndexError, ValueError) as error:
            raise ZooError(f"{path} is no model of the kind {member.kind} for this data ({error}).") from error


def reads_labels(member: Member) -> bool:
    """Whether it holds labels of the nodes of one graph."""
    return member.kind in ("label-propagation", CORRECTED) or any(map(reads_labels, member.parts))
