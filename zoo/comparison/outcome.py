"""What a comparison found: its table, and the files that the leaderboard and predictions read."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo.comparison import conformal
from zoo.comparison.baselines.catalog import ENSEMBLE
from zoo.comparison.candidates import Common
from zoo.comparison.intervals import Estimate
from zoo.comparison.predictor import CALIBRATION_FILE, reads_labels
from zoo.comparison.protocol import FOLDS, Run
from zoo.comparison.report import as_html
from zoo.comparison.rows import Row, best_of
from zoo.core.errors import ZooError
from zoo.datasets.catalog import OWN_DATA
from zoo.datasets.own.reading import split_table
from zoo.experiment.folder import RESULT_FILE, SPLIT_FILE
from zoo.experiment.origin import describe_data
from zoo.experiment.results import hardware, test_summary, versions
from zoo.leaderboard.records import data_flags, setting_text
from zoo.storage.files import write_bytes, write_record
from zoo.storage.tables import csv_bytes
from zoo.storage.tensors import write_arrays

REPORT_FILE = "report.html"
REFITTED = "fitted on the validation part too"


class SuiteName(NamedTuple):
    title: str
    """Its name, and what was changed."""
    command: str


def _number(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else float(value)


def _interval(estimate: Estimate | None) -> list[float] | None:
    if estimate is None or estimate.margin is None or math.isnan(estimate.mean):
        return None
    return [float(estimate.mean - estimate.margin), float(estimate.mean + estimate.margin)]


@dataclass(frozen=True)
class Outcome:
    rows: Sequence[Row]
    """The constant's is the first."""
    common: Common
    minutes: float | None
    trials: int | None
    models: Sequence[str] | None
    plugins: tuple[str, ...]
    suite: SuiteName | None

    @cached_property
    def chosen(self) -> Row:
        return best_of(self.rows)

    @cached_property
    def ranked(self) -> list[Row]:
        """The chosen row, then the others by how far they are behind it on the folds that both have."""

        def gap(row: Row) -> float:
            fits = [fit for fit in row.val if fit in self.chosen.val]
            return -math.inf if row is self.chosen else self.chosen.merit(fits) - row.merit(fits) if fits else math.inf

        return sorted(self.rows, key=gap)

    def write(self, folder: Path) -> dict[str, Any]:
        """Writes the results and the report, and returns the table."""
        protocol = self.chosen.protocol
        dataset, entries = protocol.dataset, [self._entry(row) for row in self.ranked]
        for row in self.rows:
            (folder / row.model / RESULT_FILE).unlink(missing_ok=True)
            if row.member:
                write_arrays(folder / row.model / CALIBRATION_FILE, {"errors": self._errors(row)})
            if row.status == "finished":
                write_record(folder / row.model / RESULT_FILE, "result", self._result(row))
        table = {
            "dataset": self.common.dataset,
            "metric": dataset.metric,
            "chosen": self.chosen.model,
            **{key: entries[0][key] for key in ("val_mean", "test_mean", "test_std")},
            "rows": entries,
            "folds": FOLDS if protocol.cross_validates else None,
            "coverage": self._coverage(),
            "warnings": dataset.warnings + self._warnings(),
        }
        result = self._result(self.chosen) | {"model": "zoo compare", "suite": None}
        write_record(folder / RESULT_FILE, "result", result | table)
        write_bytes(folder / REPORT_FILE, as_html(table, self.chosen, self._command).encode())
        if dataset.is_own and len(dataset.splits) == 1:
            write_bytes(folder / SPLIT_FILE, csv_bytes(split_table(dataset)))
        return table | {"folder": str(folder)}

    def stored(self) -> dict[str, Any]:
        """What a `Predictor` reads."""
        protocol, common = self.chosen.protocol, self.common
        dataset, first, rows = protocol.dataset, protocol.runs[0], [row for row in self.ranked if row.member]
        described = describe_data(dataset)
        origin: dict[str, Any] = {
            "dataset": common.dataset,
            "options": common.data.model_dump(mode="json"),
            "files": dict(common.files),
        }
        origin |= {
            "split": first.split,
            "signature": dataset.signature.model_dump(mode="json"),
            "metric": dataset.metric,
        }
        origin |= {"kind": described.pop("task"), "scales": getattr(dataset.task, "scales", ()), **described}
        return {
            "chosen": self.chosen.model,
            "origin": origin,
            "cross_validated": protocol.cross_validates,
            "members": {row.model: row.member.model_dump(exclude_defaults=True) for row in rows if row.member},
            "first_val": {row.model: row.score(*row.held_out(first)).get(dataset.metric) for row in rows},
            "inductive": [row.model for row in rows if row.member and not reads_labels(row.member)],
        }

    def _entry(self, row: Row) -> dict[str, Any]:
        metric = row.protocol.dataset.metric
        val, test = row.validation(metric=metric) if row.val else None, row.testing() if row.test else None
        is_network = row.member is not None and row.member.kind == "network"
        return {
            "model": row.model,
            "status": row.status,
            "val_mean": val and _number(val.mean),
            "val_interval": _interval(val),
            **test_summary(self._runs(row)),
            "test_interval": _interval(test),
            "within_noise": not row.loses_to(self.chosen) if row.val else None,
            "parameters": row.parameters,
            "trials": row.trials,
            "seconds": round(row.seconds, 2),
            "note": row.note,
            "settings": row.settings,
            "checkpoint": row.member.file if row.member and is_network else None,
        }

    def _runs(self, row: Row) -> list[dict[str, Any]]:
        def of(run: Run) -> dict[str, Any]:
            dataset, (ids, expected) = row.protocol.dataset, row.tested(run)
            scores = {"val": row.score(*row.held_out(run)), "test": row.score(ids, expected)}
            for name, part in list(dataset.test_parts(dataset.split(run.split)).items())[1:]:
                scores[name] = row.score(ids[np.isin(ids, part)], expected[np.isin(ids, part)])
            seconds = sum(other.seconds for other in self.rows) if row.model == ENSEMBLE else row.seconds
            found = {part: scores[part].get(dataset.metric) for part in ("val", "test")}
            facts = {"status": "finished", "seconds": round(seconds / len(row.test), 2), "ranks": 1, "scores": scores}
            return {**run._asdict(), **found, **facts}

        return [of(run) for run in row.test]

    def _result(self, row: Row) -> dict[str, Any]:
        protocol, common, runs = row.protocol, self.common, self._runs(row)
        dataset = protocol.dataset
        # MoleculeACE's validation part is our own, cut from its training part.
        departs = protocol.cross_validates and common.dataset not in (OWN_DATA, "moleculeace")
        return {
            "model": row.model,
            "dataset": common.dataset,
            "recipe": self._budget,
            "modified": [],
            "command": self._command,
            "suite": self.suite and self.suite.title,
            "metric": dataset.metric,
            "parameters": row.parameters,
            **test_summary(runs),
            "runs": runs,
            "official_splits": len(dataset.splits),
            "departures": [*dataset.departures, *[REFITTED] * departs],
            "data_digest": dataset.digest() if dataset.is_own else None,
            "settings": {"data": common.data.model_dump(mode="json"), "found": row.settings},
            "versions": versions(),
            "hardware": hardware(common.device),
        }

    @property
    def _budget(self) -> str:
        count, unit = (self.trials, "trial") if self.trials else (self.minutes, "minute")
        return f"{count:g} {unit}{'s' * (count != 1)}"

    @cached_property
    def _command(self) -> str:
        if self.suite:
            return self.suite.command
        common, runs = self.common, self.chosen.protocol.runs
        if common.dataset == OWN_DATA and not common.files:
            return ""
        splits, seeds = (",".join(map(str, dict.fromkeys(numbers))) for numbers in zip(*runs, strict=True))
        data = {
            f"data.{key}": value for key, value in common.data.model_dump(mode="json", exclude_defaults=True).items()
        }
        flags = [
            *data_flags(common.dataset, common.files).items(),
            *(("plugin", path) for path in self.plugins),
            *(("set", f"{key}={setting_text(value)}") for key, value in (data | dict(common.overrides)).items()),
            ("models", ",".join(self.models or ())),
            ("minutes", self.minutes and f"{self.minutes:g}"),
            ("trials", self.trials),
            ("parameters", common.parameters),
            ("splits", splits * (len({run.split for run in runs}) < len(self.chosen.protocol.dataset.splits))),
            ("seeds", seeds * (seeds != "0")),
        ]
        return shlex.join(
            ["zoo", "compare", *(word for flag, value in flags if value for word in (f"--{flag}", str(value)))]
        )

    def _errors(self, row: Row) -> np.ndarray:
        dataset, (ids, expected) = row.protocol.dataset, row.held_out(row.protocol.runs[0])
        return conformal.calibration(dataset.task, expected, dataset.labels[dataset.label_rows(ids)])

    def _coverage(self) -> dict[str, float] | None:
        dataset, (ids, expected) = self.chosen.protocol.dataset, self.chosen.tested(self.chosen.protocol.runs[0])
        try:
            limits = conformal.thresholds(self._errors(self.chosen), conformal.REPORTED)
        except ZooError:  # a target has too few labels
            return None
        labels = dataset.labels[dataset.label_rows(ids)]
        return (
            {"asked": conformal.REPORTED, **conformal.checked(dataset.task, expected, labels, limits)}
            if len(ids)
            else None
        )

    def _warnings(self) -> list[str]:
        found = []
        if late := [row.model for row in self.rows if row.status == "stopped" and not row.val]:
            found.append(f"There was no time for {', '.join(late)}. The same command with more --minutes goes on.")
        if len(late) < len(self.rows) - 1 and not self.rows[0].loses_to(self.chosen):
            found.append("No model is better than a constant answer beyond the noise.")
        return found
