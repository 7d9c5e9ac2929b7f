"""A checkpoint's predictions as a table."""

from contextlib import ExitStack

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from zoo.core.cache import concatenate
from zoo.core.console import track
from zoo.core.devices import memory_advice
from zoo.core.errors import ZooError
from zoo.datasets.ranking import ConfigRanking, RankingDataset
from zoo.datasets.tasks import Classification, Task
from zoo.experiment.evaluation import Applied
from zoo.models.base import Model
from zoo.trainers.source import Source

TILES_SUBMITTED = 5


def predictions(applied: Applied, embeddings: bool = False) -> pd.DataFrame:
    """A row for every node or graph, under its id; for TPUGraphs, the competition's submission."""
    dataset = applied.bench.dataset
    if dataset.task.level == "link":
        raise ZooError("A link model gives node embeddings, not a table. Get them from zoo.load_pretrained.")
    split, states = dataset.split(applied.split), []
    with memory_advice(applied.bench.memory_advice), ExitStack() as hooks:
        if isinstance(dataset, RankingDataset):
            if embeddings:
                raise ZooError("A submission has no place for embeddings. Leave out --embeddings.")
            return _submission(applied.model, applied.source(split), dataset)
        if embeddings:
            head = applied.model.head
            hooks.enter_context(
                head.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0].float().cpu()))
            )
        # A model with label input is shown all labels of data that it was not trained on.
        source = applied.source(split if len(split.train) else split._replace(train=split.test))
        ids = np.arange(dataset.graphs.num_nodes if dataset.is_one_graph else len(dataset))
        outputs = torch.cat([batch.cpu() for batch, _ in source.predict(applied.model, ids)])
    if not outputs.isfinite().all():
        raise ZooError(
            "The model's outputs on this data are not finite. Check the features' sizes and the run's status."
        )
    columns = dataset.ids() | _columns(dataset.task, outputs)
    if embeddings:
        columns |= {f"embedding_{index}": column for index, column in enumerate(torch.cat(states).numpy().T)}
    return pd.DataFrame(columns)


def _columns(task: Task, outputs: Tensor) -> dict[str, np.ndarray]:
    if isinstance(task, Classification):
        chosen = outputs.argmax(1).numpy()
        shares = {f"p_{name}": p for name, p in zip(task.class_names, outputs.softmax(1).numpy().T, strict=True)}
        return {"prediction": np.array(task.names, object)[chosen] if task.names else chosen, **shares}
    values = outputs.double().sigmoid() if task.metric == "ap" else outputs
    return dict(zip(task.target_names, values.numpy().T, strict=True))


def _submission(model: Model, source: Source, dataset: RankingDataset) -> pd.DataFrame:
    task, test, rows = dataset.task, source.setting.split.test, []
    assert isinstance(task, ConfigRanking)
    if not len(test):
        raise ZooError("There are no test files to predict. Put them in the collection's test folder.")
    for ids in track(test[:, None], "Ranking", len(test)):
        digest = concatenate(task.digest(*found) for found in source.predict(model, ids))
        for graph, scores, _, _ in task.by_graph(digest):
            name, order = dataset.names[graph], np.argsort(scores, kind="stable")
            rows.append((name, ";".join(map(str, order[: TILES_SUBMITTED if name.startswith("tile") else None]))))
    return pd.DataFrame(rows, columns=["ID", "TopConfigs"])
