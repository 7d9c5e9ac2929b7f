"""A second device without a GPU. Its tensors say ``cuda:0`` and lie on the CPU, so whole fits can run on it.

It refuses what CUDA refuses: operands on two devices, and NumPy arrays of device tensors. It tells nothing of CUDA's
kernels or speed.
"""

from contextlib import contextmanager
from unittest.mock import patch
from weakref import WeakSet

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

HOST, DEVICE = torch.device("cpu"), torch.device("cuda:0")
CONTAINERS = list, tuple, dict
# These may have operands on both devices.
CROSSING = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "_parse_to", "backward", "expand_as", "view_as"}


def tensors_in(values):
    """It runs several times for each kernel, so it makes no call for an item that is no container."""
    if isinstance(values, dict):
        values = values.values()
    elif not isinstance(values, CONTAINERS):
        values = [values]
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, CONTAINERS):
            found += tensors_in(value)
    return found


class Memory(TorchDispatchMode):
    """Knows the storages on the device. Whatever a kernel computes from one of them is there too."""

    def __init__(self):
        super().__init__()
        self.storages = WeakSet()

    @staticmethod
    def storage_of(tensor):
        with torch._C.DisableTorchFunction():
            if tensor.layout == torch.strided:
                return tensor.untyped_storage()
            return (tensor._values() if tensor.is_sparse else tensor.values()).untyped_storage()

    def device_of(self, tensor):
        return DEVICE if self.storage_of(tensor) in self.storages else HOST

    def put(self, values, device):
        for tensor in tensors_in(values):
            self.storages.discard(self.storage_of(tensor))
            if device.type == "cuda":
                self.storages.add(self.storage_of(tensor))
        return values

    def moved(self, tensor, device):
        return tensor if self.device_of(tensor).type == device.type else self.put(tensor.clone(), device)

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        outputs = kernel(*args, **(kwargs or {}))
        if DEVICE in map(self.device_of, tensors_in([args, kwargs])):
            self.put(outputs, DEVICE)
        return outputs


class Rules(TorchFunctionMode):
    def __init__(self, memory):
        super().__init__()
        self.memory = memory

    def __torch_function__(self, function, types, args=(), kwargs=None):
        memory, name, kwargs = self.memory, function.__name__, dict(kwargs or {})
        attribute = function.__self__.__name__ if name == "__get__" else None
        if attribute in ("device", "is_cuda", "is_cpu"):
            device = memory.device_of(args[0])
            return {"device": device, "is_cuda": device == DEVICE, "is_cpu": device == HOST}[attribute]
        if attribute:
            return function(*args)
        if name in ("numpy", "__array__") and memory.device_of(args[0]) == DEVICE:
            raise TypeError("NumPy cannot read a tensor on the device")
        if name in ("cpu", "cuda"):
            return memory.moved(args[0], torch.device(name))
        if name in ("to", "type_as"):
            return self.converted(*args, **kwargs)
        if name != "_parse_to" and kwargs.get("device") and torch.device(kwargs["device"]).type != "meta":
            device = torch.device(kwargs["device"])
            return memory.moved(function(*args, **kwargs | {"device": HOST}), device)
        self.check(name, args, kwargs)
        if name not in ("copy_", "__setitem__"):
            return function(*args, **kwargs)
        home = memory.device_of(args[0])
        outputs = function(*args, **kwargs)
        memory.put(args[0], home)
        return outputs

    def converted(self, tensor, *args, copy=False, **kwargs):
        device, dtype = torch._C._nn._parse_to(*args, **kwargs)[:2]
        models = tensors_in(args)
        if models or device is None:
            device = self.memory.device_of([*models, tensor][0])
        return self.memory.moved(tensor.to(dtype=dtype, copy=copy), device)

    def check(self, name, args, kwargs):
        device_of = self.memory.device_of
        operands = tensors_in([args, kwargs])
        if name in ("__getitem__", "__setitem__"):
            indices = tensors_in(args[1])
            is_indexed_from_host = device_of(args[0]) == DEVICE
            operands = [args[0], *tensors_in(args[2:]), *([] if is_indexed_from_host else indices)] if indices else []
        if len(operands) < 2:
            return
        devices = {device_of(tensor) for tensor in operands if tensor.dim() or device_of(tensor) == DEVICE}
        if len(devices) > 1 and name not in CROSSING:
            raise RuntimeError(f"{name} mixes devices")


@contextmanager
def second_device(free_bytes):
    """Let ``device="cuda"`` work, with this much free memory."""
    memory = Memory()
    cuda = patch.multiple(
        torch.cuda,
        device_count=lambda: 1,
        get_device_name=lambda *_: "second device",
        mem_get_info=lambda *_: (free_bytes, free_bytes),
        memory_reserved=lambda *_: 0,
        memory_allocated=lambda *_: 0,
        set_device=lambda _: None,
        default_generators=[torch.default_generator],
        get_rng_state=lambda *_: torch.get_rng_state(),
        set_rng_state=lambda state, *_: torch.set_rng_state(state),
    )
    with cuda, memory, Rules(memory):
        yield
