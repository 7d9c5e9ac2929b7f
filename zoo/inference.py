"""Predicting and scoring with whatever a checkpoint's name means: a network, or a row of a comparison."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from zoo.core.errors import ZooError
from zoo.datasets.catalog import OWN_DATA
from zoo.datasets.dataset import Dataset
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.files import Files, named
from zoo.datasets.own.from_python import converted
from zoo.datasets.own.read import molecules_in
from zoo.experiment import evaluation
from zoo.experiment.checkpoint import load_pretrained, source_of
from zoo.experiment.predictions import predictions
from zoo.experiment.pretrained import comparison_of
from zoo.nn.model import Model
from zoo.storage.cache import passing_entries


def predict(
    checkpoint: str | Path | Model,
    data: Any,
    overrides: Mapping[str, Any],
    device: str,
    data_dir: Path | None,
    embeddings: bool,
    coverage: float | None,
    check: Callable[[Mapping[str, str]], None] = lambda files: None,
) -> Iterator[pd.DataFrame]:
    """The table, in parts. `check` is shown the input files before the work begins."""
    data = named(data)
    with nullcontext() if data is None or isinstance(data, str) else passing_entries():
        if not isinstance(checkpoint, Model) and (found := comparison_of(checkpoint)):
            from zoo.comparison.predictor import Predictor

            if embeddings:
                raise ZooError("Embeddings come from one network. Give the .safetensors file that the report names.")
            predictor = Predictor.open(*found)
            loaded = predictor.load(data, overrides, data_dir, reads_labels=False)
            check(loaded.files)
            yield predictor.predictions(loaded, device, coverage)
            return
        if coverage is not None:
            raise ZooError("A coverage needs the held-out errors that zoo compare keeps. Give a comparison's folder.")
        model = checkpoint if isinstance(checkpoint, Model) else load_pretrained(checkpoint, device)
        stored, changes = source_of(model), evaluation.changes_for(overrides)
        if not (data is None or isinstance(data, str | Dataset) or changes["train"]):
            options = stored.origin.options_for(OWN_DATA, changes["data"], is_new=True)
            assert isinstance(options, OwnOptions)
            if (molecules := molecules_in(converted(data, options))) is not None:
                from zoo.experiment.screening import screen

                check(data.given() if isinstance(data, Files) else {})
                yield from screen(model, stored.origin, molecules, options, embeddings)
                return
        inference = evaluation.inference_for(stored, model, data, overrides, data_dir, scores=False)
        check(inference.files)
        yield predictions(inference, embeddings)


def evaluate(
    checkpoint: str | Path, data: Any, overrides: Mapping[str, Any], device: str, data_dir: Path | None
) -> dict[str, Any]:
    if found := comparison_of(checkpoint):
        from zoo.comparison.predictor import Predictor

        predictor = Predictor.open(*found)
        return predictor.evaluate(predictor.load(data, overrides, data_dir, reads_labels=True), device)
    return evaluation.evaluate(evaluation.load_inference(checkpoint, data, overrides, device, data_dir, scores=True))
