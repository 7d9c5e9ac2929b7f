"""What the command line does, from Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from zoo.datasets.dataset import Dataset
from zoo.experiment.plan import OWN_DATA, make_plan
from zoo.experiment.runner import run_plan


def train(
    model: str,
    dataset: Any = None,
    *,
    recipe: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    mode: str | None = None,
    splits: Sequence[int] | str | None = None,
    seeds: Sequence[int] | None = None,
    device: str = "auto",
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
) -> dict[str, Any]:
    """Train, or resume, and return what ``result.json`` holds, with the run's ``folder``.

    `dataset` is a name, the result of `load_dataset`, a DGL graph with ``ndata["feat"]`` and ``ndata["label"]``, or a
    sequence of such graphs or of (graph, label) pairs. `settings` has full keys, such as ``{"model.hidden": 32}``.
    """
    shortcuts = {key: value for key, value in {"train.epochs": epochs, "train.mode": mode}.items() if value is not None}
    is_named = dataset is None or isinstance(dataset, str)
    plan = make_plan(model, dataset if is_named else OWN_DATA, recipe, {**(settings or {}), **shortcuts}, splits, seeds)
    paths = (None if path is None else Path(path) for path in (out, data_dir))
    result, folder = run_plan(plan, device, next(paths), next(paths), None if is_named else _as_dataset(dataset))
    return {**result, "folder": str(folder)}


def _as_dataset(data: Any) -> Dataset:
    from zoo.datasets.from_dgl import from_dgl

    return data if isinstance(data, Dataset) else from_dgl(data)
