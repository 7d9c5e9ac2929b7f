"""Any model's predictions, scored with a dataset's official metric."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from zoo.datasets.catalog import data_options, load_dataset
from zoo.datasets.custom.adapters.base import open_table
from zoo.datasets.custom.labels import encode_labels
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.table import Table
from zoo.datasets.dataset import Dataset
from zoo.datasets.diagnostics import Diagnostics
from zoo.datasets.tasks.base import Scores, Task
from zoo.recipes.settings import grouped
from zoo.runs.predictors.evaluation import make_report
from zoo.runs.provenance import versions
from zoo.runs.result import Result, Run
from zoo.utils.errors import ZooError
from zoo.utils.paths import RESULT_FILE


def evaluate_predictions(
    path: Path, model: str, name: str, split: int, overrides: Mapping[str, Any], data_dir: Path | None, out: Path | None
) -> dict[str, Any]:
    """Score the file `path` on a split of the dataset `name`. With `out`, add the scores to the result there."""
    changes = grouped(overrides)
    if changes["model"] or changes["train"]:
        raise ZooError("Predictions take data.* settings only.")
    settings = data_options(name).parse(changes["data"], "data.").model_dump(mode="json")
    dataset = load_dataset(name, data_dir=data_dir, **settings)
    report = make_report(model, name, dataset, dataset.split(split), split, _scores(path, dataset, split))
    if out is not None:
        run = Run(seed=0, status="finished", **{key: report[key] for key in ("split", "val", "test", "scores")})
        result = Result(
            model=model,
            dataset=name,
            metric=dataset.metric,
            runs=(run,),
            official_splits=len(dataset.splits),
            protocol_changes=dataset.protocol_changes,
            settings={"data": settings},
            versions=versions(has_molecules=dataset.smiles is not None),
        )
        _with_earlier_splits(result, out / RESULT_FILE).write(out)
    return report


def _scores(path: Path, dataset: Dataset, split: int) -> dict[str, Scores]:
    """Score a file as `zoo predict` writes it. It has all of the test rows, and all or none of the validation rows."""
    if not dataset.task.has_table:
        raise ZooError("This dataset ranks links or configurations, which a row per node or graph cannot express.")
    task, parts = dataset.task, dataset.split(split)
    (table,) = open_table(path, "id", CustomOptions(), Diagnostics(), None)
    ids = _numbers_below(table, "id", len(dataset.labels))
    outputs = _outputs(table, task)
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
            scores[name] = task.scores({"outputs": outputs[row_of[wanted]], "labels": dataset.labels[wanted]})
    return scores


def _outputs(table: Table, task: Task) -> np.ndarray:
    """Read the columns that the task's metric needs."""
    if not task.has_classes:
        return np.column_stack([table.numbers(name.lower()) for name in task.target_names])
    if task.metric == "roc-auc":
        return table.numbers(f"p_{task.class_names[1]}")
    if task.metric == "ap":
        return task.outputs_for(np.column_stack([table.numbers(f"p_{name}") for name in task.class_names])).numpy()
    return (
        encode_labels(table, ["prediction"], task) if task.names else _numbers_below(table, "prediction", task.out_dim)
    )


def _numbers_below(table: Table, column: str, limit: int) -> np.ndarray:
    values = table.numbers(column)
    table.require((values >= 0) & (values < limit) & (values % 1 == 0), column, f"is not one of 0 to {limit - 1}")
    return values.astype(np.int64)


def _with_earlier_splits(result: Result, path: Path) -> Result:
    """Add the runs on other splits that `path` holds, if they are of the same model and data."""
    if not path.exists():
        return result
    earlier = Result.read(path)
    for key in "model", "dataset", "metric", "protocol_changes", "settings", "hardware":
        if getattr(earlier, key) != getattr(result, key):
            raise ZooError(f"{path} holds a result that differs in its {key}. Choose another --out.")
    by_split = {run.split: run for run in (*earlier.runs, *result.runs)}
    return result.model_copy(update={"runs": tuple(by_split[split] for split in sorted(by_split))})
