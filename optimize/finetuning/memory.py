"""Refusing a training that cannot fit in memory, before any weight is read."""

from rexgot.errors import ModelError
from rexgot.lm.local.hardware import PRESET_PARAMETERS, free_bytes

# In float32: weights, a part's gradients, their sum, Adam's two moments and its scratch, and the best checkpoint.
_FULL_BYTES = 28
# On the CPU, the float32 weights and a kernel for each direction.
_CPU_LORA_BYTES = {"int8": 6, "bfloat16": 8, "float32": 12}
_GPU_LORA_BYTES = {"bfloat16": 2, "float32": 4}
# Activations grow with width times depth, which goes as this power of the size.
_ACTIVATION_BYTES, _ACTIVATION_POWER = 5000, 2 / 3


def check_memory(name: str, parameters: int, full: bool, precision: str, device: str) -> None:
    def needed(parameters: float, full: bool) -> float:
        lora = (_CPU_LORA_BYTES if device == "cpu" else _GPU_LORA_BYTES)[precision]
        return parameters * (_FULL_BYTES if full else lora) + _ACTIVATION_BYTES * parameters**_ACTIVATION_POWER

    free = free_bytes(device)
    if needed(parameters, full) <= free:
        return
    fitting = [size for size, count in PRESET_PARAMETERS.items() if needed(count, full=False) <= free]
    if needed(parameters, full=False) <= free:
        fix = "LoRA would fit, so leave out --full"
    else:
        fix = f"flan-t5-{fitting[0]} with LoRA would fit" if fitting else "not even flan-t5-small would fit; free some"
    raise ModelError(
        f"training {name} needs about {needed(parameters, full) / 1e9:.1f} GB, "
        f"and {device} has {free / 1e9:.1f} GB free; {fix}"
    )
