"""GPUs for a machine that has none. The numbers are the CPU's, and the rules are CUDA's.

A tensor's storage is marked with the GPU that it is said to be on. An operation on tensors of two devices raises, as
does filling a GPU. Like torch's allocator, a GPU keeps the memory that its tensors have freed. Nothing of rexgot is
replaced, so its own code chooses, checks and fills these devices. What they cannot show is speed, and CUDA's kernels.
"""

import threading
import weakref
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
import torch
from accelerate.state import AcceleratorState, PartialState
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
# CUDA takes their first tensor's device, whatever the others are on.
_ACROSS_DEVICES = {"copy_", "view_as", "expand_as", "_has_compatible_shallow_copy_type", "__set__", "backward"}
_INDEXING = {"__getitem__", "__setitem__"}


@dataclass
class Gpu:
    """`used` is whether anything has made a CUDA context on it, as asking for its free memory does."""

    total: int
    capability: tuple[int, int]
    allocated: int = 0
    reserved: int = 0
    used: bool = False

    def allocate(self, size):
        self.used = True
        if self.allocated + size > self.total:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes")
        self.allocated += size
        self.reserved = max(self.reserved, self.allocated)

    def free(self, size):
        self.allocated -= size


@dataclass(frozen=True)
class AttentionCall:
    shapes: tuple
    may_use_cudnn: bool


def device_of(tensor):
    if tensor.is_mkldnn:
        return CPU
    return getattr(tensor.untyped_storage(), "gpu", None) or tensor.device


def _named(device):
    """A device with its index, from any of the ways to name one."""
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    return torch.device("cuda", device.index or 0) if device.type == "cuda" else device


def _tensors_in(*things):
    return [each for each in tree_leaves(things) if isinstance(each, Tensor)]


class SimulatedGpus(TorchFunctionMode):
    def __init__(self, gpus):
        super().__init__()
        self.gpus = gpus
        self.attention_calls = []
        self._said_free = None

    def __getitem__(self, device):
        return self.gpus[_named(device).index]

    def __torch_function__(self, function, types, arguments=(), named=None):
        named = dict(named or {})
        name = getattr(function, "__name__", "")
        if name == "__get__":
            return self._attribute(function, arguments[0])
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, *arguments, **named)
        if name in ("_parse_to", "device"):
            # A bare number means a GPU.
            arguments = [f"cuda:{each}" if at == 0 and type(each) is int else each for at, each in enumerate(arguments)]
            return function(*arguments, **named)
        if name == "grad":
            return self._gradients(function(*arguments, **named), arguments[1])
        device = self._common_device(name, _tensors_in(arguments, named))
        if name in ("numpy", "__array__") and device != CPU:
            raise TypeError(f"can't convert {device} device type tensor to numpy")
        if name == "scaled_dot_product_attention" and device != CPU:
            shapes = tuple(tuple(each.shape) for each in arguments[:2])
            self.attention_calls.append(AttentionCall(shapes, torch.backends.cuda.cudnn_sdp_enabled()))
        if named.get("device") is not None:
            return self._made_on(_named(named["device"]), function, arguments, named)
        return self._marked(function(*arguments, **named), device)

    def _attribute(self, getter, tensor):
        name = getattr(getter.__self__, "__name__", "")
        if name == "device":
            return device_of(tensor)
        if name in ("is_cpu", "is_cuda"):
            return f"is_{device_of(tensor).type}" == name
        return self._marked(getter(tensor), device_of(tensor)) if name == "grad" else getter(tensor)

    def _moved(self, name, tensor, *arguments, copy=False, **named):
        device, dtype = device_of(tensor), tensor.dtype
        if name in ("cpu", "cuda"):
            device = _named(arguments[0] if arguments else name)
        for wish in (*arguments, *named.values()):
            if isinstance(wish, Tensor):
                device, dtype = device_of(wish), wish.dtype
            elif isinstance(wish, torch.dtype):
                dtype = wish
            elif isinstance(wish, str | torch.device) or type(wish) is int:
                device = _named(wish)
        really = CPU if device.type == "cuda" else device
        return self._marked(tensor.to(really, dtype, copy=copy or device != device_of(tensor)), device)

    def _made_on(self, device, function, arguments, named):
        made = function(*arguments, **named | {"device": CPU if device.type == "cuda" else device})
        if any(made is each for each in arguments):
            return self._moved("to", made, device)
        return self._marked(made, device)

    def _gradients(self, gradients, weights):
        for gradient, weight in zip(gradients, weights, strict=True):
            self._marked(gradient, device_of(weight))
        return gradients

    def _common_device(self, name, tensors):
        if not tensors:
            return CPU
        first = device_of(tensors[0])
        if name in _ACROSS_DEVICES:
            return first
        # A single number may come from the host, and so may indexes.
        exempt = [each.dim() == 0 or (name in _INDEXING and each is not tensors[0]) for each in tensors]
        devices = {
            device_of(each) for each, free in zip(tensors, exempt, strict=True) if not free or device_of(each) != CPU
        }
        if len(devices) > 1:
            raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found {devices}")
        return devices.pop() if devices else first

    def _marked(self, result, device):
        if device.type == "cuda":
            for storage in (tensor.untyped_storage() for tensor in _tensors_in(result)):
                if not hasattr(storage, "gpu"):
                    self[device].allocate(storage.nbytes())
                    storage.gpu = device
                    weakref.finalize(storage, self[device].free, storage.nbytes())
        return result

    def memory_info(self, device=0):
        gpu = self[device]
        gpu.used = True
        return self._said_free or gpu.total - gpu.reserved, gpu.total

    def pretend_free(self, size):
        """Report this much on each GPU. A tiny model is then spread, although its activations outweigh it."""
        self.empty_cache()
        self._said_free = size

    def empty_cache(self):
        for gpu in self.gpus:
            gpu.reserved = gpu.allocated


@contextmanager
def simulated_gpus(*sizes, bfloat16=False):
    """Inside, this machine has a GPU of each size in bytes, in this thread and in those that start."""
    machine = SimulatedGpus([Gpu(int(size), (9, 0) if bfloat16 else (7, 0)) for size in sizes])
    run, autocast = threading.Thread.run, torch.autocast

    def run_with_gpus(thread):
        with machine:
            run(thread)

    cuda = {
        "is_available": lambda: True,
        "device_count": lambda: len(sizes),
        "current_device": lambda: 0,
        "set_device": lambda device: None,
        "get_device_capability": lambda device=0: machine[device].capability,
        "mem_get_info": machine.memory_info,
        "memory_reserved": lambda device=0: machine[device].reserved,
        "memory_allocated": lambda device=0: machine[device].allocated,
        "empty_cache": machine.empty_cache,
        "is_current_stream_capturing": lambda: False,
    }
    with pytest.MonkeyPatch.context() as patch, machine:
        for name, function in cuda.items():
            patch.setattr(torch.cuda, name, function)
        patch.setattr(threading.Thread, "run", run_with_gpus)
        patch.setattr(torch, "autocast", lambda device_type, *rest, **named: autocast("cpu", *rest, **named))
        patch.setattr(PartialState, "default_device", torch.device("cuda"))
        # Accelerate chooses one device for the whole process.
        AcceleratorState._reset_state(reset_partial_state=True)
        try:
            yield machine
        finally:
            AcceleratorState._reset_state(reset_partial_state=True)
