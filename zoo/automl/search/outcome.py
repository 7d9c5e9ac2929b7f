"""What a comparison found: its table, and the files that the leaderboard and predictions read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.automl.predictors.calibration import (
    REPORTED,
    Calibration,
    fit_scales,
    kept_errors,
    measure_coverage,
    nonconformity,
    scale_inputs,
)
from zoo.automl.predictors.loading import row_checkpoint, with_projections
from zoo.automl.search.candidates import Candidate, best_of
from zoo.automl.search.importance import has_columns, importance
from zoo.automl.search.protocol import FOLDS, EvaluationProtocol, RunKey
from zoo.automl.search.report import comparison_page
from zoo.datasets.catalog import is_unnamed
from zoo.datasets.custom.splitters import split_table
from zoo.datasets.dataset import Dataset
from zoo.datasets.problem import encode
from zoo.models.registry import CONSTANT
from zoo.recipes.settings import Plan, Settings
from zoo.runs.predictors.card import Card
from zoo.runs.provenance import hardware, versions
from zoo.runs.result import Comparison, ComparisonRow, Result, Run, mean_and_deviation
from zoo.utils.errors import ZooError
from zoo.utils.files import write_bytes
from zoo.utils.paths import CHECKPOINT_FILE, REPORT_FILE, RESULT_FILE, SPLIT_FILE
from zoo.utils.tables import csv_bytes
from zoo.utils.tensors import write_checkpoint

REFITTED = "fitted on the validation part too"


@dataclass(frozen=True)
class Outcome:
    rows: Sequence[Candidate]
    """The constant's is the first."""
    device: torch.device
    budget: str
    command: str
    suite: str | None
    suite_column: str | None

    @property
    def protocol(self) -> EvaluationProtocol:
        return self.rows[0].protocol

    @cached_property
    def chosen(self) -> Candidate:
        return best_of(self.rows)

    @cached_property
    def ranked(self) -> list[Candidate]:
        """The chosen row, then the others by how far they are behind it on the folds that both have."""

        def distance(row: Candidate) -> float:
            folds = row.folds_shared_with(self.chosen)
            return self.chosen.selection_score(folds) - row.selection_score(folds) if folds else math.inf

        return [self.chosen, *sorted((row for row in self.rows if row is not self.chosen), key=distance)]

    def write(self, folder: Path, explaining_seconds: float) -> Comparison:
        """Write each row's checkpoint and result, the comparison's own result and its report."""
        protocol, dataset = self.protocol, self.protocol.dataset
        coverage = None
        for row in self.rows:
            for name in RESULT_FILE, CHECKPOINT_FILE:
                (folder / row.model / name).unlink(missing_ok=True)
            if row.member:
                tensors, record = row_checkpoint(folder, row.member, self._card(row))
                card = Card.parse(record, folder)
                calibration, encoded = self._calibration(row, card, tensors)
                write_checkpoint(folder / row.model / CHECKPOINT_FILE, tensors | calibration.tensors(), record)
                coverage = self._coverage(calibration, encoded) if row is self.chosen else coverage
            if row.status == "finished" or self.suite:  # a suite's table names a model that has failed
                self._result(row).write(folder / row.model)
        columns = {}
        if has_columns(protocol.problem) and not self.suite and self.chosen is not self.rows[0]:
            columns = importance(protocol, self.chosen.first_fits, self.device, explaining_seconds)
        rows = tuple(map(self._table_row, self.ranked))
        without_edges = self._without_edges()
        of_comparison = {
            "model": "zoo compare",
            "suite": None,
            "warnings": (*dataset.warnings, *self._warnings()),
            "chosen": self.chosen.model,
            "val_mean": rows[0].val_mean,
            "rows": rows,
            "folds": FOLDS if protocol.cross_validates else None,
            "coverage": coverage,
            "labels": protocol.problem.label_names,
            "refitted": protocol.refits,
            "importance": columns,
            "without_edges": without_edges,
            "edges_help": self._edges_help(without_edges),
        }
        result = Comparison.model_validate(dict(self._result(self.chosen)) | of_comparison)
        result.write(folder)
        part, (items, predictions) = "test", self.chosen.tested(protocol.runs[0])
        if not len(items):
            part, (items, predictions) = "held-out", self.chosen.held_out(protocol.runs[0])
        task = self.chosen.fitted_task(protocol.runs[0])
        page = comparison_page(result, str(dataset), part, task, dataset.labels_of(items), predictions)
        write_bytes(folder / REPORT_FILE, page.encode())
        if dataset.is_custom and len(dataset.splits) == 1:
            fold = protocol.final(protocol.runs[0]) if protocol.cross_validates else protocol.folds[0]
            write_bytes(folder / SPLIT_FILE, csv_bytes(split_table(protocol.problem, protocol.parts(fold))))
        return result

    def models(self) -> dict[str, Any]:
        """Return what `zoo.load` needs to know of the rows that have a model."""
        rows = [row for row in self.ranked if row.member]
        inductive = [row.model for row in rows if not row.spreads_labels]
        return {"chosen": self.chosen.model, "rows": [row.model for row in rows], "inductive": inductive}

    def _card(self, row: Candidate) -> Card:
        """Describe a row's model of the first run. A mean of fits has no other card."""
        protocol, problem, first = self.protocol, self.protocol.problem, self.protocol.runs[0]
        plan = Plan(
            Settings.parse(CONSTANT, problem.name, {"model": {}, "data": problem.options.model_dump(), "train": {}})
        )
        card = Card.describe(plan, problem, encode(problem, problem.dataset.split(first.split).train)[0], *first)
        return card.updated(
            row=row.model,
            val=row.score(*row.held_out(first)).get(card.metric),
            offsets=row.fitted_task(first).offsets,
            cross_validated=protocol.refits,
            val_is_held_out=protocol.cross_fits,
            data_digest=problem.digest,
        )

    def _table_row(self, row: Candidate) -> ComparisonRow:
        val = row.validation(metric=self.protocol.dataset.metric) if row.val else None
        test_mean, test_std = mean_and_deviation(self._run(row, run).test for run in row.test)
        network = next(iter(row.member.parts), row.member) if row.member and row.is_network else None
        return ComparisonRow(
            model=row.model,
            status=row.status,
            val_mean=None if val is None or math.isnan(val.mean) else val.mean,
            val_interval=None if val is None else val.interval,
            test_mean=test_mean,
            test_std=test_std,
            test_interval=row.testing().interval if row.test else None,
            within_noise=not row.loses_to(self.chosen) if row.val else None,
            parameters=row.parameters,
            trials=row.trials,
            seconds=round(row.seconds, 2),
            note=row.note,
            settings=row.settings,
            checkpoint=None if network is None else network.file,
        )

    def _run(self, row: Candidate, run: RunKey) -> Run:
        dataset = self.protocol.dataset
        task, (items, predictions) = row.fitted_task(run), row.tested(run)
        scores = {"val": row.score(*row.held_out(run)), "test": row.score(items, predictions, task)}
        for name, subset in dataset.test_parts(dataset.split(run.split)).items():
            if name not in scores:
                is_inside = np.isin(items, subset)
                scores[name] = row.score(items[is_inside], predictions[is_inside], task)
        return Run(
            split=run.split,
            seed=run.seed,
            status="finished",
            val=scores["val"].get(dataset.metric),
            test=scores["test"].get(dataset.metric),
            seconds=round((row.seconds + row.combined_seconds) / len(row.test), 2),
            scores=scores,
            ranks=1,
        )

    def _result(self, row: Candidate) -> Result:
        problem, dataset = self.protocol.problem, self.protocol.dataset
        changes = dataset.protocol_changes
        if self.protocol.cross_validates and not is_unnamed(problem.name) and dataset.official_validation:
            changes = *changes, REFITTED
        has_failed = self.suite and row.status != "finished"
        failures = [
            Run(**run._asdict(), status="failed", val=None, test=None) for run in self.protocol.runs if has_failed
        ]
        return Result(
            model=row.model,
            dataset=problem.name,
            recipe=self.budget,
            command=self.command,
            suite=self.suite,
            suite_column=self.suite_column,
            metric=dataset.metric,
            parameters=row.parameters,
            runs=tuple(failures or (self._run(row, run) for run in row.test)),
            official_splits=len(dataset.splits),
            protocol_changes=changes,
            data_digest=problem.digest if dataset.is_custom else None,
            settings={"data": problem.options.model_dump(mode="json"), "found": row.settings},
            versions=versions(has_molecules=problem.dataset.smiles is not None),
            hardware=hardware(self.device),
        )

    def _calibration(self, row: Candidate, card: Card, tensors: Mapping[str, Tensor]) -> tuple[Calibration, Dataset]:
        """Calibrate a row on its held-out predictions. Return also the data that its error scales are read from."""
        dataset, task = self.protocol.dataset, self.protocol.dataset.task
        if task.finds_links:
            return Calibration(np.zeros((0, 1))), dataset
        items, predictions = row.held_out(self.protocol.runs[0])
        labels = dataset.labels_of(items)
        if not task.is_continuous or self.suite or row is not self.chosen:
            return Calibration(kept_errors(task, predictions, labels)), dataset
        encoded = with_projections(card, tensors).encode(self.protocol.problem)
        inputs = scale_inputs(predictions, encoded, encoded.label_rows(items))
        trees, scales = fit_scales(inputs, nonconformity(task, predictions, labels))
        return Calibration(kept_errors(task, predictions, labels, scales), trees), encoded

    def _without_edges(self) -> str | None:
        """Name the best row that reads no edge, if one was tried beside the constant."""
        rows = [row for row in self.rows if not row.reads_edges and row.val and row.member]
        if len(rows) < 2:
            return None
        encoder = encode(self.protocol.problem)[0]
        has_features = not self.protocol.dataset.is_custom or bool(encoder.feature_sources(self.protocol.problem))
        has_features |= self.protocol.dataset.task.level == "edge" and bool(encoder.edges)
        return best_of(rows).model if has_features else CONSTANT  # else the degrees stood in for them

    def _edges_help(self, without_edges: str | None) -> bool:
        """Test the best single model against the best without edges. An ensemble would gain by averaging alone."""
        best = best_of([row for row in self.rows if row.val and not row.combined_seconds] or self.rows)
        return any(row.model == without_edges and row.loses_to(best) for row in self.rows)

    def _coverage(self, calibration: Calibration, dataset: Dataset) -> dict[str, float] | None:
        """Measure how often the chosen model's conformal answers hold the test labels."""
        items, predictions = self.chosen.tested(self.protocol.runs[0])
        if not len(items) or not len(calibration.errors):
            return None
        task = self.chosen.fitted_task(self.protocol.runs[0])
        try:
            limits = calibration.limits(task, REPORTED, predictions, dataset, dataset.label_rows(items))
        except ZooError:  # a target has too few labels
            return None
        return {
            "asked": REPORTED,
            **measure_coverage(task, predictions, self.protocol.dataset.labels_of(items), limits),
        }

    def _warnings(self) -> list[str]:
        constant, *others = self.rows
        warnings = []
        late = [row.model for row in others if row.status == "stopped" and not row.val]
        if late:
            warnings.append(f"There was no time for {', '.join(late)}. The same command with more --minutes goes on.")
        tries = max(1, sum(row.trials for row in others))  # the luckiest of many would pass a plain test
        if len(late) < len(others) and not any(constant.loses_to(row, tries) for row in others if row.val):
            warnings.append("No model is better than a constant answer beyond the noise.")
        return warnings
