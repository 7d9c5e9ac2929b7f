"""A checkpoint's predictions as a table."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.datasets.own.reading import Schema
from zoo.datasets.tasks.base import Task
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
    split = dataset.split(inference.split)
    with memory_advice(inference.experiment.memory_advice), head_inputs(inference.model, embeddings) as states:
        if isinstance(dataset, RankingDataset):
            if embeddings:
                raise ZooError("A submission has no place for embeddings. Leave out --embeddings.")
            return _submission(inference.model, inference.source(split), dataset)
        # A model with label input is shown all labels of data that it was not trained on.
        source = inference.source(split if len(split.train) else split._replace(train=split.test))
        ids = np.arange(dataset.graphs.num_nodes if dataset.is_one_graph else len(dataset))
        outputs = torch.cat([batch.cpu() for batch, _ in source.predict(inference.model, ids)])
    faults = getattr(dataset, "faults", None)
    return as_table(dataset.task, inference.schema, dataset.ids(), outputs, embedding_columns(states), faults)


@contextmanager
def head_inputs(model: Model, wanted: bool) -> Iterator[list[Tensor]]:
    """A list that collects the states that the head reads, if they are `wanted`."""
    states: list[Tensor] = []
    with ExitStack() as hooks:
        if wanted:
            hooks.enter_context(
                model.head.register_forward_pre_hook(lambda _, given: states.append(given[1].float().cpu()))
            )
        yield states


def embedding_columns(states: list[Tensor]) -> dict[str, np.ndarray]:
    return {f"embedding_{index}": column for index, column in enumerate(torch.cat(states).numpy().T if states else ())}


def as_table(
    task: Task,
    schema: Schema | None,
    ids: dict[str, np.ndarray],
    outputs: Tensor,
    more: Mapping[str, np.ndarray],
    faults: np.ndarray | None,
) -> pd.DataFrame:
    """The ids, the task's columns and `more`. A row with a fault has no outputs, and only its error."""
    if not outputs.isfinite().all():
        raise ZooError(
            "The model's outputs on this data are not finite. Check the features' sizes and the run's status."
        )
    columns = task.columns(outputs)
    if schema and schema.classes:
        columns["prediction"] = np.array(schema.classes)[outputs.argmax(1).numpy()]
    columns |= more
    if faults is None:
        return pd.DataFrame(ids | columns)
    read = pd.DataFrame(columns, np.flatnonzero(faults == "")).reindex(range(len(faults)))
    return pd.concat([pd.DataFrame(ids), read, pd.DataFrame({"error": faults})], axis=1)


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
