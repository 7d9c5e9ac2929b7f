"""Any model's predictions, scored with a dataset's official metric."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from zoo.core.errors import ZooError
from zoo.datasets.catalog import data_options, load_dataset
from zoo.datasets.dataset import Dataset
from zoo.datasets.tasks.base import Scores
from zoo.datasets.tasks.ranking import RankingDataset
from zoo.experiment.evaluation import report_of
from zoo.experiment.folder import RESULT_FILE
from zoo.experiment.plan import grouped
from zoo.experiment.results import test_summary, versions
from zoo.storage.delimited import read_table
from zoo.storage.files import read_json, write_record


def evaluate_predictions(
    path: Path, model: str, name: str, split: int, overrides: Mapping[str, Any], data_dir: Path | None, out: Path | None
) -> dict[str, Any]:
    changes = grouped(overrides)
    if changes["model"] or changes["train"]:
        raise ZooError("Predictions take data.* settings only.")
    settings = data_options(name).parse(changes["data"], "data.").model_dump(mode="json")
    dataset = load_dataset(name, data_dir=data_dir, **settings)
    found = report_of(model, name, dataset, split, _scores(path, dataset, split))
    if out is not None:
        _record(out, found, dataset, settings)
    return found


def _scores(path: Path, dataset: Dataset, split: int) -> dict[str, Scores]:
    """The file is as `zoo predict` writes it. It has all of the test rows, and all or none of the validation rows."""
    task = dataset.task
    if task.level == "link" or isinstance(dataset, RankingDataset):
        raise ZooError("This dataset ranks links or configurations, which a row per node or graph cannot express.")
    parts, table = dataset.split(split), read_table(path, "id")
    ids, predictions = table.numbers_below("id", len(dataset.labels)), task.read_columns(table)
    row_of = np.full(len(dataset.labels), -1)
    row_of[ids[::-1]] = np.arange(len(ids))[::-1]
    table.require(row_of[ids] == np.arange(len(ids)), "id", "is there twice")
    scores: dict[str, Scores] = {}
    for name, part in {"val": parts.val, "test": parts.test}.items():
        wanted = dataset.label_rows(part)
        missing = wanted[row_of[wanted] < 0]
        if name == "val" and len(missing) == len(wanted):
            scores[name] = {task.metric: None}
        elif len(missing):
            raise ZooError(
                f"{path} lacks {len(missing):,} of the {len(wanted):,} {name} ids of split {split}, such as "
                f"{missing[0]}. Add them, or check --split."
            )
        else:
            scores[name] = task.scores({"outputs": predictions[row_of[wanted]], "labels": dataset.labels[wanted]})
    return scores


def _record(folder: Path, report: dict[str, Any], dataset: Dataset, data_settings: dict[str, Any]) -> None:
    """Add a split's scores to the folder's result, for the leaderboard."""
    path = folder / RESULT_FILE
    identity = {key: report[key] for key in ("model", "dataset", "metric", "departures")}
    identity |= {"settings": {"data": data_settings}, "parameters": None}
    earlier = read_json(path, "result") if path.exists() else identity | {"runs": []}
    if differing := [key for key in identity if earlier.get(key) != identity[key]]:
        raise ZooError(f"{path} holds a result that differs in its {differing[0]}. Choose another --out.")
    run = {key: report[key] for key in ("split", "val", "test", "scores")}
    run |= {"seed": 0, "status": "finished", "ranks": 1} | dict.fromkeys(
        ["best_epoch", "epochs", "seconds", "checkpoint"]
    )
    runs = sorted(
        [run, *(old for old in earlier["runs"] if old["split"] != run["split"])], key=lambda run: run["split"]
    )
    summary = {**test_summary(runs), "runs": runs, "official_splits": len(dataset.splits), "versions": versions()}
    unknown = dict.fromkeys(["recipe", "data_digest", "hardware"])
    write_record(path, "result", {**identity, "modified": [], **unknown, **summary})
