"""What the command line does, from Python."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd
from torch import Tensor

from zoo.nn.model import Model
from zoo.recipes.settings import GIVEN_MODEL, UserCode, flattened
from zoo.runs.predictors.loading import load
from zoo.runs.predictors.modules import as_predictor, predictor_of, take_over
from zoo.runs.predictors.network import NetworkPredictor
from zoo.runs.predictors.predictor import Predictor
from zoo.runs.predictors.sources import best_checkpoint
from zoo.runs.request import make_request, shortcuts
from zoo.runs.result import Comparison, Result
from zoo.runs.train import run_request
from zoo.trainers.callbacks import Callback
from zoo.utils.errors import ZooError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class FittedResult(dict[str, Any]):
    """A dictionary with the keys of ``result.json`` and the ``folder``, and the fitted model as ``.predictor``."""

    def __init__(self, result: Result, folder: Path, checkpoint: Path, device: str) -> None:
        super().__init__(result.as_dict(), folder=str(folder))
        self._checkpoint, self._device = checkpoint.resolve(), device
        with suppress(ZooError):  # a run that failed at once has no model, and says so when it is asked for one
            _ = self.predictor  # opened now, so that it outlives a temporary folder

    @cached_property
    def predictor(self) -> Predictor:
        """The model of the run with the best validation score, or a comparison's chosen model."""
        return load(self._checkpoint, self._device)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the model out of a pickle, as a plugin's class may not be importable. It is opened again on use."""
        return {key: value for key, value in vars(self).items() if key != "predictor"}


class ComparisonTable(FittedResult):
    """The result of `compare`. A notebook shows it as a table."""

    def to_frame(self) -> pd.DataFrame:
        """Return the rows as a pandas table, indexed by their models."""
        return pd.DataFrame(self["rows"]).set_index("model")

    def __repr__(self) -> str:
        from zoo.automl.search.report import comparison_text

        return comparison_text(Comparison.model_validate(self))

    def _repr_html_(self) -> str:
        from zoo.automl.search.report import comparison_table

        return comparison_table(Comparison.model_validate(self))


def train(
    model: str | Model,
    dataset: Any = None,
    *,
    label: str | Sequence[str] | None = None,
    task: str | None = None,
    keys: Mapping[str, str] | None = None,
    recipe: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    mode: str | None = None,
    splits: Sequence[int] | str | None = None,
    seeds: Sequence[int] | None = None,
    init_from: str | Path | None = None,
    freeze_body: bool = False,
    loss: Callable[[Tensor, Tensor], Tensor] | None = None,
    metric: Callable[[Tensor, Tensor], Any] | None = None,
    callbacks: Sequence[Callback | Callable[[dict[str, Any]], Any]] = (),
    device: str = "auto",
    jobs: int | None = None,
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
) -> FittedResult:
    """Fit one model, as ``zoo run`` does. The same call again resumes it.

    Args:
        model: The name of a network from `list_models`, or of a baseline such as ``trees``. A module from
            `create_model` or `load_pretrained` starts from its own weights, and ends with those of the best run.
        dataset: A dataset's name, or your own data: `Files`, a pair (nodes, edges) of tables or of dictionaries
            of tables, a table of molecules or of edges, arrays (adjacency, x, y), the result of `load_dataset`, a TU
            folder, or graphs of DGL, NetworkX or PyG. By default the model's quick start runs.
        label: The column to predict, or several.
        task: ``links``, to predict the missing edges. The kind of a label is inferred, unless this names it.
        keys: With several tables, the columns of ids and their types, such as ``{"orders.customer": "customers"}``.
        recipe: A shipped recipe's name, or a TOML file.
        settings: Settings by their full keys, such as ``{"model.hidden": 32}``. They lie over the recipe's.
        epochs: Short for the setting ``train.epochs``.
        mode: Short for the setting ``train.mode``.
        splits: The numbers of the splits to run, or ``"all"``, in place of the recipe's.
        seeds: The seeds to run on each split, in place of the recipe's.
        init_from: A checkpoint to fine-tune.
        freeze_body: With `init_from`, leave the weights of the body as they are.
        loss: Your own ``loss(outputs, targets)``, which gives the mean over some labelled rows as a tensor.
        metric: Your own ``metric(outputs, targets)``, which gives a number for a whole part of the split. It picks the
            epoch, and is the result's score.
        callbacks: Objects of `Callback`, or functions that get each epoch's entry.
        device: Where networks compute: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
        jobs: The number of fits side by side; by default as many as the cores, the GPUs and the memory allow.
        out: The run's folder; by default one under ``runs/``.
        data_dir: The folder of a benchmark's raw files, in place of ``ZOO_DATA_DIR``.

    Returns:
        A dictionary with the keys of ``result.json``, such as ``test_mean`` and ``runs``, and the ``folder``. Its
        ``.predictor`` is the model of the run with the best validation score.
    """
    short = shortcuts(
        label=label, task=task, keys=keys, epochs=epochs, mode=mode, init_from=init_from, freeze_body=freeze_body
    )
    overrides, user_code = {**(settings or {}), **short}, UserCode(loss, metric, callbacks)
    request = make_request("", dataset, recipe, overrides, splits, seeds, data_dir=_path(data_dir), user_code=user_code)
    if isinstance(model, str):
        return _fitted(*run_request(replace(request, model=model), device, _path(out), jobs), device)
    given = predictor_of(model)
    if fixed := [key for key in overrides if key.startswith("model.") or key == "train.init_from"]:
        raise ZooError(f"A model that is passed has its settings and its weights already. Leave out {fixed[0]}.")
    overrides |= flattened({"model": model.options.model_dump(mode="json")}) | {"train.init_from": GIVEN_MODEL}
    request = replace(request, model=model.name, overrides=overrides, given_model=given)
    result = _fitted(*run_request(request, device, _path(out), jobs), device)
    with suppress(ZooError):  # a run that failed at once has no weights to give
        take_over(model, cast(NetworkPredictor, result.predictor))
    return result


def compare(
    dataset: Any,
    *,
    label: str | Sequence[str] | None = None,
    task: str | None = None,
    keys: Mapping[str, str] | None = None,
    models: Sequence[str] | None = None,
    minutes: float | None = None,
    trials: int | None = None,
    parameters: int | None = None,
    settings: Mapping[str, Any] | None = None,
    splits: Sequence[int] | str | None = None,
    seeds: Sequence[int] | None = None,
    device: str = "auto",
    jobs: int | None = None,
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
) -> ComparisonTable:
    """Try the models that suit some data and choose one by validation, as ``zoo compare`` does.

    Args:
        dataset: A dataset's name or your own data, as in `train`.
        label: The column to predict, or several.
        task: ``links``, to predict the missing edges. The kind of a label is inferred, unless this names it.
        keys: With several tables, the columns of ids and their types, such as ``{"orders.customer": "customers"}``.
        models: The rows to try; by default all that suit the data.
        minutes: The time of the whole call; 5 by default.
        trials: In place of `minutes`, the number of trials for each model. The result then repeats exactly.
        parameters: Give each network this many parameters, within 10%.
        settings: Settings by their full keys. Each model takes those that it has, and no trial changes them.
        splits: The numbers of the splits to compare on; by default all.
        seeds: The seeds to run on each split; by default one.
        device: Where networks compute: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
        jobs: The number of fits side by side; by default as many as the cores, the GPUs and the memory allow.
        out: The comparison's folder; by default one under ``runs/``.
        data_dir: The folder of a benchmark's raw files, in place of ``ZOO_DATA_DIR``.

    Returns:
        A dictionary with the ``chosen`` model, its ``test_mean``, the ``rows``, the ``warnings`` and the ``folder``.
        Its ``.predictor`` is the chosen model, and ``.to_frame()`` gives the rows as a pandas table.
    """
    started = time.monotonic()
    from zoo.automl.search.compare import ComparisonRequest, run_comparison

    overrides = {**(settings or {}), **shortcuts(label=label, task=task, keys=keys)}
    asked = ComparisonRequest(
        dataset, models, minutes, trials, parameters, overrides, splits, seeds, data_dir=_path(data_dir), jobs=jobs
    )
    result, folder = run_comparison(asked, device, _path(out), started)
    return ComparisonTable(result, folder, folder, device)


def sweep(
    model: str,
    dataset: Any = None,
    *,
    search: Mapping[str, str | Sequence[Any]] | None = None,
    trials: int = 20,
    label: str | Sequence[str] | None = None,
    task: str | None = None,
    keys: Mapping[str, str] | None = None,
    recipe: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    splits: Sequence[int] | str | None = None,
    seeds: Sequence[int] | None = None,
    device: str = "auto",
    jobs: int | None = None,
    out: str | Path | None = None,
    data_dir: str | Path | None = None,
) -> FittedResult:
    """Search one model's settings by their validation score and run the best, as ``zoo sweep`` does.

    Args:
        model: The name of a network or of a baseline.
        dataset: A dataset's name or your own data, as in `train`.
        search: For each setting, a list of choices or a range such as ``"0.001..0.1:log"``. By default a network's
            rate, weight decay and dropout are searched, and a baseline's own settings.
        trials: The number of trials, those of an earlier call included.
        label: The column to predict, or several.
        task: ``links``, to predict the missing edges. The kind of a label is inferred, unless this names it.
        keys: With several tables, the columns of ids and their types, such as ``{"orders.customer": "customers"}``.
        recipe: The recipe that the trials start from: a shipped one's name, or a TOML file.
        settings: Settings by their full keys, which lie over the recipe's.
        splits: The splits that trials are validated on; by default the first three.
        seeds: The seeds of the winner's run. Trials use the first.
        device: Where networks compute: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
        jobs: The number of fits side by side; by default as many as the cores, the GPUs and the memory allow.
        out: The sweep's folder; by default one under ``runs/``.
        data_dir: The folder of a benchmark's raw files, in place of ``ZOO_DATA_DIR``.

    Returns:
        The winner's result on all splits, as `train` returns it, with its ``.predictor``.
    """
    from zoo.automl.search.sweep import run_sweep

    overrides = {**(settings or {}), **shortcuts(label=label, task=task, keys=keys)}
    request = make_request(model, dataset, recipe, overrides, seeds=seeds, data_dir=_path(data_dir))
    return _fitted(*run_sweep(request, search, trials, splits, device, _path(out), jobs), device)


def predict(
    checkpoint: str | Path | Predictor | Model,
    dataset: Any = None,
    *,
    embeddings: bool = False,
    skip_bad: bool = False,
    coverage: float | None = None,
    pairs: Any = None,
    top: int | None = None,
    sources: Any = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    data_dir: str | Path | None = None,
) -> pd.DataFrame:
    """Open a checkpoint and predict with it, as ``zoo predict`` does. For many calls, `load` it once.

    Args:
        checkpoint: Anything that `load` takes, a `Predictor`, or a module from `load_pretrained` or `train`.
        dataset: The data to predict, as in `Predictor.predict`.
        embeddings: Add the states that a network's head reads.
        skip_bad: Keep a row for each unreadable SMILES, with the reason in the column ``error``.
        coverage: Add intervals or sets that hold the truth with this probability.
        pairs: For a model of links, the pairs to score.
        top: For a model of links, propose so many new links for each node.
        sources: With `top`, only for these nodes, and exactly.
        settings: Changes of ``data.*`` settings, and for a network of ``train.*`` ones.
        device: Where a checkpoint that is opened here computes.
        data_dir: The folder of a benchmark's raw files, in place of ``ZOO_DATA_DIR``.

    Returns:
        The table of `Predictor.predict`.
    """
    if isinstance(checkpoint, Model):
        if checkpoint.card is None or checkpoint.card.signature != checkpoint.signature:
            raise ZooError("zoo.predict takes a model from zoo.load_pretrained. Write this one with zoo.save first.")
        checkpoint = as_predictor(checkpoint, checkpoint.card)
    predictor = checkpoint if isinstance(checkpoint, Predictor) else load(checkpoint, device)
    return predictor.predict(
        dataset,
        embeddings=embeddings,
        skip_bad=skip_bad,
        coverage=coverage,
        pairs=pairs,
        top=top,
        sources=sources,
        settings=settings,
        data_dir=data_dir,
    )


def explain(
    checkpoint: str | Path | Predictor | Model,
    dataset: Any = None,
    *,
    id: int | str,
    target: int | str | None = None,
    settings: Mapping[str, Any] | None = None,
    data_dir: str | Path | None = None,
) -> pd.DataFrame:
    """Tell which nodes, edges and columns one prediction rests on, by integrated gradients, as ``zoo explain`` does.

    Args:
        checkpoint: A checkpoint that holds one network, its `Predictor`, or a module.
        dataset: The data, as in `Predictor.predict`.
        id: The node or the graph, as the column ``id`` of `predict` names it. In a list of SMILES, a position too.
        target: The class or the output to explain; by default the predicted class, or the largest output.
        settings: Changes of ``data.*`` settings.
        data_dir: The folder of a benchmark's raw files, in place of ``ZOO_DATA_DIR``.

    Returns:
        A table with the columns ``kind``, which is node, edge or column, ``name`` and ``attribution``. Its ``attrs``
        have the ``target`` and its ``output``. The nodes add up to that minus ``without_features``, and so do the
        columns. The edges add up to it minus ``without_edges``.
    """
    from zoo.report.explanations import explain_prediction

    return explain_prediction(checkpoint, dataset, id, target, settings or {}, _path(data_dir)).table


def plot(
    kind: str,
    checkpoint: str | Path | Sequence[str | Path],
    dataset: Any = None,
    *,
    by: str | None = None,
    graph: int = 0,
    node: int | str | None = None,
    settings: Mapping[str, Any] | None = None,
    data_dir: str | Path | None = None,
) -> "Figure":
    """Draw the curves or the scores of runs, or what a trained network does on a graph, as ``zoo plot`` does.

    Args:
        kind: ``curves``, ``scores``, ``filters``, ``spectrum``, ``energy``, ``variance`` or ``influence``.
        checkpoint: A network's checkpoint; for ``curves`` and ``scores``, a folder of runs or a list of them.
        dataset: The data to show it on; by default its training data.
        by: For ``scores``, the setting to draw them against, such as ``model.k``.
        graph: The number of the graph, in a collection.
        node: For ``influence``, the id of the node; by default a remote one.
        settings: Changes of ``data.*`` settings.
        data_dir: The folder of a benchmark's raw files, in place of ``ZOO_DATA_DIR``.

    Returns:
        A Matplotlib figure.
    """
    from zoo.report.figures import draw

    sources = [checkpoint] if isinstance(checkpoint, str | Path) else checkpoint
    return draw(kind, sources, dataset, settings or {}, _path(data_dir), graph, None if node is None else str(node), by)


def _path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path)


def _fitted(result: Result, folder: Path, device: str) -> FittedResult:
    """Take the best of this result's own runs, as its folder may hold other seeds too."""
    checkpoints = [folder / run.checkpoint for run in result.runs if run.checkpoint]
    return FittedResult(result, folder, best_checkpoint(checkpoints) if checkpoints else folder, device)
