"""Any model's predictions, scored with a dataset's official metric."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from zoo.datasets.catalog import data_options, load_dataset
from zoo.datasets.custom.adapters.base import open_table
from zoo.datasets.custom.labels import encode_labels
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.table import Table
from zoo.datasets.dataset import Dataset
from zoo.datasets.diagnostics import Diagnostics
from zoo.datasets.splits import Split
from zoo.datasets.tasks.base import Scores, Task
from zoo.recipes.settings import grouped
from zoo.runs.predictors.evaluation import make_report
from zoo.runs.provenance import versions
from zoo.runs.result import Result, Run
from zoo.utils.console import counted
from zoo.utils.errors import ZooError
from zoo.utils.paths import RESULT_FILE

ARRAYS = (".npy", ".npz")


def evaluate_predictions(
    path: Path,
    model: str,
    name: str,
    split: int,
    seed: int,
    overrides: Mapping[str, Any],
    data_dir: Path | None,
    out: Path | None,
) -> dict[str, Any]:
    """Score the file `path` on a split of the dataset `name`. With `out`, add it to the result there, as one run."""
    changes = grouped(overrides)
    if changes["model"] or changes["train"]:
        raise ZooError("Predictions take data.* settings only.")
    settings = data_options(name).parse(changes["data"], "data.").model_dump(mode="json")
    dataset = load_dataset(name, data_dir=data_dir, **settings)
    report = make_report(model, name, dataset, dataset.split(split), split, _scores(path, dataset, split))
    if out is not None:
        run = Run(seed=seed, status="finished", **{key: report[key] for key in ("split", "val", "test", "scores")})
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
        _with_earlier_runs(result, out / RESULT_FILE).write(out)
    return report


def _scores(path: Path, dataset: Dataset, split: int) -> dict[str, Scores]:
    """Score a file as `zoo predict` writes it. It has all of the test rows, and all or none of the validation rows."""
    if not dataset.task.has_table:
        raise ZooError("This dataset ranks links or configurations, which a row per node or graph cannot express.")
    task, parts = dataset.task, dataset.split(split)
    ids, outputs = _read_array(path, dataset, parts) if path.suffix.lower() in ARRAYS else _read_table(path, dataset)
    row_of = np.full(len(dataset.labels), -1)
    row_of[ids] = np.arange(len(ids))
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


def _read_table(path: Path, dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    (table,) = open_table(path, "id", CustomOptions(), Diagnostics(), None)
    ids = _numbers_below(table, "id", len(dataset.labels))
    table.require(~pd.Index(ids).duplicated(), "id", "is there twice")
    return ids, _outputs(table, dataset.task)


def _read_array(path: Path, dataset: Dataset, split: Split) -> tuple[np.ndarray, np.ndarray]:
    """Read a row for every node or graph, or for those of the test part. An archive may name its rows in ``id``."""
    try:
        loaded = np.load(path, allow_pickle=False)
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise ZooError(f"Cannot read {path} as NumPy's arrays of numbers: {error}") from error
    ids, task, count = arrays.pop("id", None), dataset.task, len(dataset.labels)
    if len(arrays) != 1:
        raise ZooError(f"{path} holds {counted(len(arrays), 'array')} beside id. Give one, with the predictions.")
    (values,), tested = arrays.values(), dataset.label_rows(split.test)
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or not np.isfinite(values).all():
        raise ZooError(f"{path} must hold finite numbers, with a row for each node or graph.")
    if ids is None:
        if len(values) not in (count, len(tested)):
            raise ZooError(
                f"{path} has {len(values):,} rows. Give all {count:,}, the {len(tested):,} of the test part, or an id."
            )
        ids = np.arange(count) if len(values) == count else tested
    if ids.shape != (len(values),) or ids.dtype.kind not in "iu" or len(np.intersect1d(ids, range(count))) < len(ids):
        raise ZooError(f"The id of {path} must name each row once, with a number from 0 to {count - 1}.")
    return ids, _array_outputs(values.reshape(len(values), -1).astype(float), task, path)


def _array_outputs(values: np.ndarray, task: Task, path: Path) -> np.ndarray:
    """Take a column for each target or class. Classes may also be one column: the class, or the score of class 1."""
    by_order = task.metric in ("roc-auc", "ap")
    if task.has_classes and values.shape[1] == 1:
        if by_order and task.out_dim == 2:
            return values[:, 0] if task.metric == "roc-auc" else np.hstack([-values, values])
        if not by_order and np.isin(values, range(task.out_dim)).all():
            return values[:, 0].astype(np.int64)
    if values.shape[1] != task.out_dim:
        raise ZooError(f"{path} has {counted(values.shape[1], 'column')}. Give {task.out_dim}, one for each output.")
    if not task.has_classes:
        return values
    if not by_order:
        return values.argmax(1)
    are_probabilities = (values >= 0).all() and np.allclose(values.sum(1), 1, atol=1e-3)
    logits = task.outputs_for(values).numpy() if are_probabilities else values
    return logits[:, 1] - logits[:, 0] if task.metric == "roc-auc" else logits


def _outputs(table: Table, task: Task) -> np.ndarray:
    """Read the columns that the task's metric needs."""
    if not task.has_classes:
        return np.column_stack([table.numbers(name.lower()) for name in task.target_names])
    if task.metric == "roc-auc":
        return table.numbers(f"p_{task.class_names[1]}")
    if task.metric == "ap":
        return task.outputs_for(np.column_stack([table.numbers(f"p_{name}") for name in task.class_names])).numpy()
    columns = [f"p_{name}".lower() for name in task.class_names]
    if "prediction" not in table and all(column in table for column in columns):
        return np.column_stack(list(map(table.numbers, columns))).argmax(1)
    return (
        encode_labels(table, ["prediction"], task) if task.names else _numbers_below(table, "prediction", task.out_dim)
    )


def _numbers_below(table: Table, column: str, limit: int) -> np.ndarray:
    values = table.numbers(column)
    table.require((values >= 0) & (values < limit) & (values % 1 == 0), column, f"is not one of 0 to {limit - 1}")
    return values.astype(np.int64)


def _with_earlier_runs(result: Result, path: Path) -> Result:
    """Add the other runs that `path` holds, if they are of the same model and data."""
    if not path.exists():
        return result
    earlier = Result.read(path)
    for key in "model", "dataset", "metric", "protocol_changes", "settings", "hardware":
        if getattr(earlier, key) != getattr(result, key):
            raise ZooError(f"{path} holds a result that differs in its {key}. Choose another --out.")
    (run,), runs = result.runs, {(run.split, run.seed): run for run in earlier.runs}
    if runs.setdefault((run.split, run.seed), run).scores != run.scores:
        raise ZooError(
            f"{path} holds other scores for split {run.split} and seed {run.seed}. Give these another --seed."
        )
    return result.model_copy(update={"runs": tuple(runs[key] for key in sorted(runs))})
