"""A checkpoint's predictions as a table."""

import numpy as np
import pandas as pd
import torch

from zoo.core.cache import concatenate
from zoo.core.console import track
from zoo.core.devices import memory_advice
from zoo.core.errors import ZooError
from zoo.datasets.ranking import ConfigRanking, RankingDataset
from zoo.datasets.tasks import Classification
from zoo.experiment.evaluation import Applied

TILES_SUBMITTED = 5


def predictions(applied: Applied) -> pd.DataFrame:
    """A row for every node or graph, by its row in the dataset; for TPUGraphs, the competition's submission."""
    dataset = applied.bench.dataset
    if dataset.task.level == "link":
        raise ZooError("A link model gives node embeddings, not a table. Get them from zoo.load_pretrained.")
    with memory_advice(applied.bench.memory_advice):
        if isinstance(dataset, RankingDataset):
            return _submission(applied, dataset)
        ids = np.arange(dataset.graphs.num_nodes if dataset.is_one_graph else len(dataset))
        outputs = torch.cat([batch.cpu() for batch, _ in applied.source.predict(applied.model, ids)])
    if isinstance(dataset.task, Classification):
        columns = {"prediction": outputs.argmax(1)} | {f"p_{c}": p for c, p in enumerate(outputs.softmax(1).T)}
    elif outputs.shape[1] == 1:
        columns = {"prediction": outputs[:, 0]}
    else:
        values = outputs.double().sigmoid() if dataset.metric == "ap" else outputs
        columns = {f"target_{index}": column for index, column in enumerate(values.T)}
    return pd.DataFrame({"id": np.arange(len(outputs))} | {name: column.numpy() for name, column in columns.items()})


def _submission(applied: Applied, dataset: RankingDataset) -> pd.DataFrame:
    task, test, rows = dataset.task, applied.source.setting.split.test, []
    assert isinstance(task, ConfigRanking)
    if not len(test):
        raise ZooError("There are no test files to predict. Put them in the collection's test folder.")
    for ids in track(test[:, None], "Ranking", len(test)):
        digest = concatenate(task.digest(*found) for found in applied.source.predict(applied.model, ids))
        for graph, scores, _, _ in task.by_graph(digest):
            name, order = dataset.names[graph], np.argsort(scores, kind="stable")
            rows.append((name, ";".join(map(str, order[: TILES_SUBMITTED if name.startswith("tile") else None]))))
    return pd.DataFrame(rows, columns=["ID", "TopConfigs"])
