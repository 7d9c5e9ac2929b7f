"""A module's weights: which of them are one, and whether they have changed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from torch import nn

from zoo.utils.tensors import tensors_digest


def ties_of(module: nn.Module) -> tuple[tuple[str, ...], ...]:
    """Return the names of each parameter that has several."""
    names = defaultdict(list)
    for name, parameter in module.named_parameters(remove_duplicate=False):
        names[id(parameter)].append(name)
    return tuple(tuple(group) for group in names.values() if len(group) > 1)


def tie(module: nn.Module, groups: Iterable[Sequence[str]]) -> None:
    """Make the parameters of each group one, as far as the module has them in one shape."""
    parameters = dict(module.named_parameters(remove_duplicate=False))
    for group in groups:
        names = [name for name in group if name in parameters]
        for name in (name for name in names[1:] if parameters[name].shape == parameters[names[0]].shape):
            owner, _, attribute = name.rpartition(".")
            setattr(module.get_submodule(owner), attribute, parameters[names[0]])


def frozen_in(module: nn.Module) -> list[str]:
    return [name for name, parameter in module.named_parameters(remove_duplicate=False) if not parameter.requires_grad]


def weights_digest(module: nn.Module) -> str:
    weights = module.state_dict()
    return tensors_digest({name: value for name, value in weights.items() if not nn.parameter.is_lazy(value)}, {})
