"""What a user has registered in this process, in the form in which it goes to a worker."""

from typing import Any

from zoo import registry
from zoo.datasets import catalog
from zoo.models import spatial_layers


def registered() -> list[dict[str, Any]]:
    models = {name: entry for name, entry in registry._MODELS.items() if not isinstance(entry.body, str)}
    datasets = {name: entry for name, entry in catalog._DATASETS.items() if is_registered_dataset(name)}
    return [models, spatial_layers._LAYERS, datasets]


def is_registered_dataset(name: str) -> bool:
    return name in catalog._DATASETS and not isinstance(catalog._DATASETS[name].loader, str)


def adopt(entries: list[dict[str, Any]]) -> None:
    tables: list[dict[str, Any]] = [registry._MODELS, spatial_layers._LAYERS, catalog._DATASETS]
    for table, own in zip(tables, entries, strict=False):
        table.update(own)
