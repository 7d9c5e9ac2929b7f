"""What the command line does, from Python."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from zoo import inference
from zoo.comparison.text import as_text
from zoo.experiment.request import Request, shortcuts
from zoo.experiment.start import run_request

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from zoo.nn.model import Model


def _path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path)


def train(
    model: str,
    dataset: Any = None,
    *,
    label: str | Sequence[str] | None = None,
    recipe: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    mode: str | None = None,
    splits: Sequence[int] | str | None = None,
    seeds: Sequence[int] | None = None,
    init_from: str | Path | None = None,
    freeze_body: bool = False,
    device: str = "auto",
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
) -> dict[str, Any]:
    """Train, or resume, and return what ``result.json`` holds, with the run's ``folder``.

    `dataset` is a name, `Files`, the result of `load_dataset`, a pandas table of molecules, a pair of tables (nodes,
    edges), arrays (adjacency, x, y), a TU folder, or graphs of DGL, NetworkX or PyG: one, or a sequence of them or of
    (graph, label) pairs. `settings` has full keys, such as ``{"model.hidden": 32}``.
    """
    short = shortcuts(label=label, epochs=epochs, mode=mode, init_from=init_from, freeze_body=freeze_body)
    request = Request(model, dataset, recipe, {**(settings or {}), **short}, splits, seeds)
    result, folder = run_request(request, device, _path(out), _path(data_dir))
    return {**result, "folder": str(folder)}


def predict(
    checkpoint: "str | Path | Model",
    dataset: Any = None,
    *,
    embeddings: bool = False,
    skip_bad: bool = False,
    coverage: float | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    data_dir: str | Path | None = None,
) -> pd.DataFrame:
    """A row per node or graph. `dataset` is as in `train`, or a list of SMILES; by default the checkpoint's own.

    With `skip_bad`, a SMILES that cannot be read gets no prediction, and its reason in the column ``error``. A
    comparison's folder can add intervals or sets that hold the truth with the probability `coverage`. For many
    small calls, give `checkpoint` as the model that `load_pretrained` returns.
    """
    settings = {**(settings or {}), **shortcuts(skip_bad=skip_bad)}
    parts = inference.predict(checkpoint, dataset, settings, device, _path(data_dir), embeddings, coverage)
    return pd.concat(parts, ignore_index=True)


class ComparisonTable(dict[str, Any]):
    """What ``zoo compare --json`` prints. A notebook shows it as a table."""

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self["rows"]).set_index("model")

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        from zoo.comparison.report import html_table

        return html_table(self)


def compare(
    dataset: Any,
    *,
    label: str | Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    minutes: float | None = None,
    trials: int | None = None,
    parameters: int | None = None,
    settings: Mapping[str, Any] | None = None,
    splits: Sequence[int] | str | None = None,
    seeds: Sequence[int] | None = None,
    device: str = "auto",
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
) -> ComparisonTable:
    """Try the models that suit `dataset`, which is as in `train`, for some `minutes` or with equal `trials`.

    The result has the ``chosen`` model, the ``rows``, and the ``folder``, which `predict` takes.
    """
    started = time.monotonic()
    from zoo.comparison.run import Comparison, run_comparison

    names, overrides = (
        models.split(",") if isinstance(models, str) else models,
        {**(settings or {}), **shortcuts(label=label)},
    )
    asked = Comparison(dataset, names, minutes, trials, parameters, overrides, splits, seeds)
    return ComparisonTable(run_comparison(asked, device, _path(out), _path(data_dir), started))


def sweep(
    model: str,
    dataset: Any = None,
    *,
    search: Mapping[str, str | Sequence[Any]] | None = None,
    trials: int = 20,
    label: str | Sequence[str] | None = None,
    recipe: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    splits: Sequence[int] | str | None = None,
    seeds: Sequence[int] | None = None,
    device: str = "auto",
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
) -> dict[str, Any]:
    """Search settings by their validation score on `splits`, and return the winner's result on all splits.

    `search` maps a setting to a list of choices, or to a range such as ``"0.001..0.1:log"``.
    """
    from zoo.sweeps.search import run_sweep

    request = Request(model, dataset, recipe, {**(settings or {}), **shortcuts(label=label)}, None, seeds)
    result, folder = run_sweep(request, search, trials, splits, device, _path(out), _path(data_dir))
    return {**result, "folder": str(folder)}


def plot(
    kind: str,
    checkpoint: str | Path,
    dataset: Any = None,
    *,
    graph: int = 0,
    node: int | str | None = None,
    settings: Mapping[str, Any] | None = None,
    data_dir: str | Path | None = None,
) -> "Figure":
    """A Matplotlib figure: curves, filters, spectrum, energy, variance or influence."""
    from zoo.plots.figures import draw

    return draw(kind, checkpoint, dataset, settings or {}, _path(data_dir), graph, None if node is None else str(node))
