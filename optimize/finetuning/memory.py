"""Refusing a training that cannot fit in memory, before any weight is read."""

from contextlib import suppress
from pathlib import Path

import psutil
import torch

from rexgot.errors import ModelError

_PRESET_PARAMETERS = {"xxl": 11.3e9, "xl": 2.85e9, "large": 783e6, "base": 248e6, "small": 77e6}
# Weights, gradients, Adam's two moments and the best checkpoint, in float32.
_FULL_BYTES = 20
# On the CPU, the float32 weights and a kernel for each direction.
_CPU_LORA_BYTES = {"int8": 6, "bfloat16": 8, "float32": 12}
_GPU_LORA_BYTES = {"bfloat16": 2, "float32": 4}
# Activations grow with width times depth, which goes as this power of the size.
_ACTIVATION_BYTES, _ACTIVATION_POWER = 5000, 2 / 3


def available_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):
        return min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return free


def check_memory(name: str, parameters: int, full: bool, precision: str, device: torch.device) -> None:
    def needed(parameters: float, full: bool) -> float:
        lora = (_CPU_LORA_BYTES if device.type == "cpu" else _GPU_LORA_BYTES)[precision]
        return parameters * (_FULL_BYTES if full else lora) + _ACTIVATION_BYTES * parameters**_ACTIVATION_POWER

    free = available_bytes(device)
    if needed(parameters, full) <= free:
        return
    fitting = [size for size, count in _PRESET_PARAMETERS.items() if needed(count, full=False) <= free]
    if needed(parameters, full=False) <= free:
        fix = "LoRA would fit, so leave out --full"
    else:
        fix = f"flan-t5-{fitting[0]} with LoRA would fit" if fitting else "not even flan-t5-small would fit; free some"
    raise ModelError(
        f"training {name} needs about {needed(parameters, full) / 1e9:.1f} GB, "
        f"and {device.type} has {free / 1e9:.1f} GB free; {fix}"
    )
