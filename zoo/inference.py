"""Predicting and scoring with whatever a checkpoint's name means: a network, or a row of a comparison."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from zoo.core.errors import ZooError
from zoo.experiment import evaluation
from zoo.experiment.predictions import predictions
from zoo.experiment.pretrained import comparison_of


def predict(
    checkpoint: str | Path,
    data: Any,
    overrides: Mapping[str, Any],
    device: str,
    data_dir: Path | None,
    embeddings: bool,
    coverage: float | None,
    check: Callable[[Mapping[str, str]], None] = lambda files: None,
) -> pd.DataFrame:
    """`check` is shown the input files before the work begins."""
    if found := comparison_of(checkpoint):
        from zoo.comparison.predictor import Predictor

        if embeddings:
            raise ZooError("Embeddings come from one network. Give the .safetensors file that the report names for it.")
        predictor = Predictor.open(*found)
        loaded = predictor.load(data, overrides, data_dir, reads_labels=False)
        check(loaded.files)
        return predictor.predictions(loaded, device, coverage)
    if coverage is not None:
        raise ZooError("A coverage needs the held-out errors that zoo compare keeps. Give a comparison's folder.")
    inference = evaluation.load_inference(checkpoint, data, overrides, device, data_dir)
    check(inference.files)
    return predictions(inference, embeddings)


def evaluate(
    checkpoint: str | Path, data: Any, overrides: Mapping[str, Any], device: str, data_dir: Path | None
) -> dict[str, Any]:
    if found := comparison_of(checkpoint):
        from zoo.comparison.predictor import Predictor

        predictor = Predictor.open(*found)
        return predictor.evaluate(predictor.load(data, overrides, data_dir, reads_labels=True), device)
    return evaluation.evaluate(evaluation.load_inference(checkpoint, data, overrides, device, data_dir, scores=True))
