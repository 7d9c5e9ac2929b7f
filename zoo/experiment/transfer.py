"""Fine-tuning: which of a checkpoint's settings and weights a new model takes over."""

from collections.abc import Iterable
from typing import Any

from zoo.core.errors import ZooError
from zoo.datasets.catalog import dataset_entry
from zoo.datasets.dataset import Dataset
from zoo.datasets.own.reading import meaning, schema_of
from zoo.experiment.assembly import Experiment
from zoo.experiment.checkpoint import Checkpoint
from zoo.nn.model import Model
from zoo.nn.model_options import LEVEL_OF_SETTING


def inherited_settings(checkpoint: Checkpoint, data: Dataset | str | None) -> dict[str, Any]:
    """The model's settings, but for those that belong to other features or to another level of task."""
    level: str
    if isinstance(data, Dataset):
        level, same_features = data.task.level, _same_features(checkpoint, data, "nodes")
    else:
        name = data or checkpoint.settings.dataset_name
        level, same_features = dataset_entry(name).level, name == checkpoint.settings.dataset_name
    dropped = [key for key, wanted in LEVEL_OF_SETTING.items() if wanted != level] + ["scaling"] * (not same_features)
    return checkpoint.settings.model.model_dump(mode="json", exclude=set(dropped))


def _same_features(checkpoint: Checkpoint, dataset: Dataset, table: str) -> bool:
    keys = {"in_dim", "categories"} if table == "nodes" else {"edge_dim", "edge_categories"}
    same_sizes = checkpoint.signature.model_dump(include=keys) == dataset.signature.model_dump(include=keys)
    return same_sizes and meaning(checkpoint.schema, table) == meaning(schema_of(dataset), table)


def _same_outputs(checkpoint: Checkpoint, dataset: Dataset) -> bool:
    keys, numbered = {"level", "out_dim", "signed"}, tuple(map(str, range(dataset.task.out_dim)))
    same_kind = checkpoint.signature.model_dump(include=keys) == dataset.signature.model_dump(include=keys)
    return same_kind and (checkpoint.outputs or numbered) == (dataset.task.names or numbered)


def _part(key: str) -> str:
    """Weights are taken over a part at a time: the head, one encoder, or one layer of the body."""
    return ".".join(key.split(".")[: 1 if key.startswith("head.") else 4 if key.startswith("body.blocks.") else 2])


def _named(parts: Iterable[str], others: Iterable[str]) -> str:
    """Encoder, body or head where none of the `others` is of it, and else its parts."""
    mixed = {part.split(".")[0] for part in others}
    return ", ".join(dict.fromkeys(part if (whole := part.split(".")[0]) in mixed else whole for part in parts))


class Transfer:
    """A part is kept if its shapes fit and its inputs or outputs are not known to mean something else."""

    def __init__(self, checkpoint: Checkpoint, experiment: Experiment) -> None:
        self._options, dataset = experiment.settings.train, experiment.dataset
        old, new = checkpoint.weights, experiment.blank.state_dict()
        same = {
            "encoder.features": _same_features(checkpoint, dataset, "nodes"),
            "encoder.edges": _same_features(checkpoint, dataset, "edges"),
            "head": _same_outputs(checkpoint, dataset),
        }
        unfit = {
            _part(key) for key in {*old, *new} if key not in old or key not in new or old[key].shape != new[key].shape
        }
        parts = list(dict.fromkeys(map(_part, new)))
        self.kept = [part for part in parts if part not in unfit and same.get(part, True)]
        self.replaced = [part for part in parts if part not in self.kept]
        self.unused = sorted(unfit - set(parts))
        # The targets' mean and scale are always fitted to the new labels.
        self._weights = {key: old[key] for key in new if _part(key) in self.kept and ".units." not in key}
        if not self.kept:
            model = checkpoint.settings.model_name
            raise ZooError(f"No weight of {self._options.init_from} fits. Use --model {model}, and keep its sizes.")

    def apply(self, model: Model) -> None:
        model.load_state_dict(self._weights, strict=False)
        for key, parameter in model.body.named_parameters("body"):
            if self._options.freeze_body and key in self._weights:
                parameter.requires_grad_(False)

    def __str__(self) -> str:
        text = f"From {self._options.init_from}: kept {_named(self.kept, self.replaced)}"
        text += f"; replaced {_named(self.replaced, self.kept) or 'nothing'}"
        text += f"; no place for {', '.join(self.unused)}" * bool(self.unused)
        return text + "; the body is frozen" * self._options.freeze_body
