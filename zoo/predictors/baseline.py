"""A fitted baseline."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.baselines.base import Baseline
from zoo.baselines.propagation import OtherGraph
from zoo.core.errors import ZooError
from zoo.datasets.dataset import Split
from zoo.datasets.own.adapters.base import LabelUse
from zoo.datasets.problem import Problem
from zoo.datasets.tasks.base import is_labelled
from zoo.predictors.known_labels import in_order, passes
from zoo.predictors.predictor import Predictor
from zoo.registry import baseline_entry
from zoo.storage.cache import Arrays
from zoo.system.devices import memory_advice


@dataclass(eq=False, repr=False, kw_only=True)
class BaselinePredictor(Predictor):
    """All that the baseline has learned is in `arrays`."""

    arrays: Arrays
    hint: str = ""
    """What to use instead, on a graph that it cannot predict for."""

    @property
    def label_use(self) -> LabelUse:
        if self.reads_labels:
            return "optional"
        return self._use_of_new_labels if baseline_entry(self.card.model).baseline.spreads_labels else "ignored"

    def predictions(self, problem: Problem, split: Split, items: np.ndarray) -> np.ndarray:
        dataset = self.card.encode(problem)
        baseline = baseline_entry(self.card.model).baseline(dataset)
        with self._explaining_faults():
            if not self.reads_labels:
                return baseline.predict(self._with_new_labels(baseline, split), dataset.label_rows(items))
            found = [
                (places, baseline.shown(shown).predict(self.arrays, dataset.label_rows(items[places])))
                for shown, places in passes(dataset, split, items)
            ]
            return in_order(found, dataset.task.out_dim)

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors, record = super().stored()
        return tensors | {name: torch.tensor(array) for name, array in self.arrays.items()}, record

    @property
    def _use_of_new_labels(self) -> LabelUse:
        return "optional" if self.card.knows_rows else "ignored"

    def _with_new_labels(self, baseline: Baseline, split: Split) -> Arrays:
        """Add the labels of the training part. A model that does not know its rows could be shown held-out ones."""
        dataset = baseline.dataset
        rows = dataset.label_rows(split.train)
        if not (self.card.knows_rows and baseline.spreads_labels and len(rows)):
            return self.arrays
        rows = rows[is_labelled(dataset.labels[rows])]
        return baseline.with_labels(self.arrays, rows, dataset.task.truth(dataset.labels[rows]))

    @contextmanager
    def _explaining_faults(self) -> Iterator[None]:
        try:
            with memory_advice("Predict for fewer graphs at a time."):
                yield
        except OtherGraph as error:
            raise ZooError(f"{self.name} cannot predict here: {error}. {self.hint}".strip()) from None
        except ZooError:
            raise
        except (KeyError, IndexError, ValueError) as error:
            raise ZooError(f"The stored arrays are no {self.name} model for this data ({error}).") from error
