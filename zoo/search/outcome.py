"""What a comparison found: its table, and the files that the leaderboard and predictions read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from zoo.core.errors import ZooError
from zoo.datasets.catalog import OWN_DATA
from zoo.datasets.own.encoder import encode
from zoo.datasets.own.splitters import split_table
from zoo.predictors import conformal
from zoo.predictors.card import Card
from zoo.predictors.ensembles import ENSEMBLE
from zoo.predictors.error_scale import fit_scales, scale_inputs, scales_of
from zoo.predictors.loading import open_row
from zoo.predictors.predictor import ERROR_SCALE
from zoo.recipes.settings import Plan, Settings
from zoo.registry import CONSTANT
from zoo.report.pages import comparison_page
from zoo.runs.provenance import hardware
from zoo.runs.result import Comparison, ComparisonRow, Result, Run, mean_and_deviation
from zoo.search.candidates import Candidate, best_of
from zoo.search.importance import has_columns, importance
from zoo.search.protocol import FOLDS, Protocol, RunKey
from zoo.storage.cache import prefixed
from zoo.storage.files import write_bytes
from zoo.storage.layout import CALIBRATION_FILE, REPORT_FILE, RESULT_FILE, SPLIT_FILE
from zoo.storage.spreadsheets import csv_bytes
from zoo.storage.tensors import write_arrays
from zoo.system.versions import versions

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
    def protocol(self) -> Protocol:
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
        """Write each row's result and held-out errors, the comparison's own result and its report."""
        protocol, dataset = self.protocol, self.protocol.dataset
        for row in self.rows:
            (folder / row.model / RESULT_FILE).unlink(missing_ok=True)
            if row.member:
                write_arrays(folder / row.model / CALIBRATION_FILE, self._calibration(row))
            if row.status == "finished":
                self._result(row).write(folder / row.model)
        calibration, test_scales = self._calibration(self.chosen), np.ones(1)
        if dataset.task.kind == "regression" and not self.suite:
            calibration, test_scales = self._scaled_calibration(folder)
            write_arrays(folder / self.chosen.model / CALIBRATION_FILE, calibration)
        columns = {}
        if has_columns(protocol.problem) and not self.suite and self.chosen.model != CONSTANT:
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
            "coverage": self._coverage(calibration["errors"], test_scales),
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
        if dataset.is_own and len(dataset.splits) == 1:
            fold = protocol.final(protocol.runs[0]) if protocol.cross_validates else protocol.folds[0]
            write_bytes(folder / SPLIT_FILE, csv_bytes(split_table(protocol.problem, protocol.parts(fold))))
        return result

    def models(self) -> dict[str, Any]:
        """Return what `zoo.load` needs to open each row's model. Its card is for those that have none of their own."""
        protocol, problem = self.protocol, self.protocol.problem
        first = protocol.runs[0]
        groups = {"model": {}, "data": problem.options.model_dump(), "train": {}}
        plan = Plan(Settings.parse(CONSTANT, problem.name, groups))
        card = Card.describe(plan, problem, encode(problem, problem.dataset.split(first.split).train)[0], *first)
        val_is_held_out = protocol.holds_out and not problem.was_begun_earlier
        card = card.updated(
            cross_validated=protocol.refits, val_is_held_out=val_is_held_out, data_digest=problem.digest
        )
        members = {row: row.member for row in self.ranked if row.member}
        return {
            "chosen": self.chosen.model,
            "card": card.model_dump(mode="json"),
            "members": {row.model: member.model_dump(exclude_defaults=True) for row, member in members.items()},
            "first_val": {row.model: row.score(*row.held_out(first)).get(card.metric) for row in members},
            "inductive": [row.model for row in members if not row.spreads_labels],
        }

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
        if self.protocol.cross_validates and problem.name != OWN_DATA and dataset.official_validation:
            changes = *changes, REFITTED
        return Result(
            model=row.model,
            dataset=problem.name,
            recipe=self.budget,
            command=self.command,
            suite=self.suite,
            suite_column=self.suite_column,
            metric=dataset.metric,
            parameters=row.parameters,
            runs=tuple(self._run(row, run) for run in row.test),
            official_splits=len(dataset.splits),
            protocol_changes=changes,
            data_digest=problem.digest if dataset.is_own else None,
            settings={"data": problem.options.model_dump(mode="json"), "found": row.settings},
            versions=versions(has_molecules=problem.dataset.smiles is not None),
            hardware=hardware(self.device),
        )

    def _calibration(self, row: Candidate) -> dict[str, np.ndarray]:
        """Return what a row's held-out predictions give its model: their errors, and the offsets of its choice."""
        dataset, first = self.protocol.dataset, self.protocol.runs[0]
        if dataset.task.kind == "links":
            return {"errors": np.zeros((0, 1))}
        items, predictions = row.held_out(first)
        errors = conformal.calibration(dataset.task, predictions, dataset.labels_of(items))
        return {"errors": errors, "offsets": np.array(getattr(row.fitted_task(first), "offsets", ()), float)}

    def _scaled_calibration(self, folder: Path) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Learn where the chosen regression errs more. Return its calibration, and the scales of the test rows."""
        protocol, task = self.protocol, self.protocol.dataset.task
        encoded = open_row(folder, self.models(), None, self.device).card.encode(protocol.problem)
        (items, predictions), (test_items, tested) = (
            self.chosen.held_out(protocol.runs[0]),
            self.chosen.tested(protocol.runs[0]),
        )
        labels = protocol.dataset.labels_of(items)
        inputs = scale_inputs(predictions, encoded, encoded.label_rows(items))
        trees, scales = fit_scales(inputs, conformal.nonconformity(task, predictions, labels))
        calibration = {
            "errors": conformal.calibration(task, predictions, labels, scales),
            **prefixed(ERROR_SCALE, trees),
        }
        return calibration, scales_of(
            trees, scale_inputs(tested, encoded, encoded.label_rows(test_items)), task.out_dim
        )

    def _without_edges(self) -> str | None:
        """Name the best row that reads no edge, if one was tried beside the constant."""
        rows = [row for row in self.rows if not row.reads_edges and row.val and row.member]
        if len(rows) < 2:
            return None
        encoder = encode(self.protocol.problem)[0]
        has_features = not self.protocol.dataset.is_own or bool(encoder.feature_sources(self.protocol.problem))
        has_features |= self.protocol.dataset.task.level == "edge" and bool(encoder.edges)
        return best_of(rows).model if has_features else CONSTANT  # else the degrees stood in for them

    def _edges_help(self, without_edges: str | None) -> bool:
        """Test the best single model against the best without edges. An ensemble would gain by averaging alone."""
        best = best_of([row for row in self.rows if row.val and row.model != ENSEMBLE] or self.rows)
        return any(row.model == without_edges and row.loses_to(best) for row in self.rows)

    def _coverage(self, errors: np.ndarray, scales: np.ndarray) -> dict[str, float] | None:
        """Measure how often the chosen model's conformal answers hold the test labels, whose `scales` are given."""
        dataset = self.protocol.dataset
        items, predictions = self.chosen.tested(self.protocol.runs[0])
        if not len(items) or not len(errors):
            return None
        task = self.chosen.fitted_task(self.protocol.runs[0])
        try:
            limits = conformal.thresholds(errors, conformal.REPORTED, gives_sets=task.kind != "regression")
        except ZooError:  # a target has too few labels
            return None
        return {
            "asked": conformal.REPORTED,
            **conformal.measure(task, predictions, dataset.labels_of(items), limits * scales),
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
