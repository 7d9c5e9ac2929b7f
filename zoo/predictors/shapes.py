"""Whether a checkpoint's settings describe its weights, found out without allocating a model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.overrides import TorchFunctionMode

from zoo.core.errors import ZooError
from zoo.core.signature import Signature
from zoo.models.options import BUILT_IN_LAYERS, MPNNOptions
from zoo.recipes.settings import Settings
from zoo.registry import build_model, model_entry

MOST_LAYERS = 100_000


class _WithoutValues(TorchFunctionMode):
    """Skips initialising and computing weights, whose meta kernels take seconds to import."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        name, keywords = getattr(function, "__name__", ""), keywords or {}
        if name.endswith("_") and not name.endswith("__"):
            return arguments[0] if arguments else keywords["tensor"]
        return (torch.empty if function is torch.randn else function)(*arguments, **keywords)


def check_depths(options: Mapping[str, Any], path: Path) -> None:
    """Refuse an absurd depth before the settings are even parsed, which takes time for each layer."""
    for key, value in options.items():
        if key.endswith("layers") and isinstance(value, int | float) and value > MOST_LAYERS:
            raise ZooError(f"The record of the checkpoint {path} does not fit its weights: model.{key} is {value:,}.")


def _is_built_in(settings: Settings) -> bool:
    has_other_layers = isinstance(settings.model, MPNNOptions) and settings.model.spatial not in BUILT_IN_LAYERS
    return isinstance(model_entry(settings.model_name).body, str) and not has_other_layers


def shape_mismatch(settings: Settings, signature: Signature, weights: Mapping[str, Tensor]) -> str | None:
    """Describe the first difference between the weights that the settings ask for and those that are there."""
    room = iter(range(2 * len(weights) + 16))  # a layer may replace a weight while it is built

    def count(*_: Any) -> None:
        if next(room, None) is None:
            raise ZooError(f"its settings ask for more than its {len(weights):,} tensors")

    try:
        with register_module_parameter_registration_hook(count), torch.device("meta"), _WithoutValues():
            wanted = build_model(settings.model_name, settings.model, signature).state_dict()
    except ZooError as error:
        return str(error).rstrip(".")
    except (RuntimeError, TypeError, OverflowError):
        # A user's model may need values to be built; loading its weights then checks them.
        return "its settings ask for tensors of an impossible size" if _is_built_in(settings) else None
    for name in {**wanted, **weights}:
        if name not in weights or name not in wanted:
            return f"{name} is {'missing' if name in wanted else 'no part of the model'}"
        if not torch.nn.parameter.is_lazy(wanted[name]) and wanted[name].shape != weights[name].shape:
            return f"{name} has the shape {list(weights[name].shape)}, not {list(wanted[name].shape)}"
    return None
