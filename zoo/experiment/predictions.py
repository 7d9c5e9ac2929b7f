"""A checkpoint's predictions as a table."""

from collections.abc import Mapping
from contextlib import ExitStack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset
from zoo.datasets.own.reading import Schema, TableDataset
from zoo.datasets.tasks.ranking import ConfigRanking, RankingDataset
from zoo.experiment.evaluation import Inference
from zoo.nn.model import Model
from zoo.storage.cache import concatenate
from zoo.system.console import track
from zoo.system.devices import memory_advice
from zoo.trainers.source import Source

TILES_SUBMITTED = 5


def predictions(inference: Inference, embeddings: bool = False) -> pd.DataFrame:
    """A row for every node or graph, under its id; for TPUGraphs, the competition's submission."""
    dataset = inference.experiment.dataset
    if dataset.task.level == "link":
        raise ZooError("A link model gives node embeddings, not a table. Get them from zoo.load_pretrained.")
    split, states = dataset.split(inference.split), []
    with memory_advice(inference.experiment.memory_advice), ExitStack() as hooks:
        if isinstance(dataset, RankingDataset):
            if embeddings:
                raise ZooError("A submission has no place for embeddings. Leave out --embeddings.")
            return _submission(inference.model, inference.source(split), dataset)
        if embeddings:
            head = inference.model.head
            hooks.enter_context(
                head.register_forward_pre_hook(lambda _, inputs: states.append(inputs[1].float().cpu()))
            )
        # A model with label input is shown all labels of data that it was not trained on.
        source = inference.source(split if len(split.train) else split._replace(train=split.test))
        ids = np.arange(dataset.graphs.num_nodes if dataset.is_one_graph else len(dataset))
        outputs = torch.cat([batch.cpu() for batch, _ in source.predict(inference.model, ids)])
    embedded = torch.cat(states).numpy().T if embeddings else ()
    return as_table(dataset, inference.schema, outputs, {f"embedding_{i}": column for i, column in enumerate(embedded)})


def as_table(dataset: Dataset, schema: Schema | None, outputs: Tensor, more: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """The ids, the task's columns and `more`. Rows that could not be read have only their error."""
    if not outputs.isfinite().all():
        raise ZooError(
            "The model's outputs on this data are not finite. Check the features' sizes and the run's status."
        )
    columns = dataset.task.columns(outputs)
    if schema and schema.classes:
        columns["prediction"] = np.array(schema.classes)[outputs.argmax(1).numpy()]
    columns |= more
    if not isinstance(dataset, TableDataset) or dataset.faults is None:
        return pd.DataFrame(dataset.ids() | columns)
    read = pd.DataFrame(columns, np.flatnonzero(dataset.faults == "")).reindex(range(len(dataset.faults)))
    return pd.concat([pd.DataFrame(dataset.ids()), read, pd.DataFrame({"error": dataset.faults})], axis=1)


def _submission(model: Model, source: Source, dataset: RankingDataset) -> pd.DataFrame:
    task, test, rows = dataset.task, source.context.split.test, []
    assert isinstance(task, ConfigRanking)
    if not len(test):
        raise ZooError("There are no test files to predict. Put them in the collection's test folder.")
    for ids in track(test[:, None], "Ranking", len(test)):
        collected = concatenate(task.collect(*found) for found in source.predict(model, ids))
        for graph, scores, _, _ in task.by_graph(collected):
            name, order = dataset.names[graph], np.argsort(scores, kind="stable")
            rows.append((name, ";".join(map(str, order[: TILES_SUBMITTED if name.startswith("tile") else None]))))
    return pd.DataFrame(rows, columns=["ID", "TopConfigs"])
