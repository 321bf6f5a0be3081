"""Choosing a device and a precision by what the machine can do."""

import ctypes
import os
import platform
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

import psutil
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from rexgot.errors import ModelError
from rexgot.threads import after_fork

PRESET_PARAMETERS = {"xxl": 11.3e9, "xl": 2.85e9, "large": 783e6, "base": 248e6, "small": 77e6}
# glibc's numbers for two settings of `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_MOST_CPU_WORKERS = 4
_WEIGHTS_SHARE = 0.8
# One layer's activations, with attention over about 500 tokens.
_BYTES_PER_TOKEN_AND_WIDTH = 256
_FEWEST_BATCH_TOKENS = 1024
_MOST_BATCH_TOKENS = 32_768
# Ampere's compute capability.
_FIRST_WITH_BFLOAT16 = (8, 0)
# Read once: the workers change what torch reports to threads that start later.
_CORES = torch.get_num_threads()

# The thread that forked would wait for ever for its OpenMP helpers. New threads get helpers of their own.
after_fork(lambda: torch.set_num_threads(1))


def choose_device(requested: str) -> str:
    """The device to run on: the fastest one for `auto`, or else the one requested, if the machine has it."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    usable = [name for name in present if present[name]]
    if requested in ("auto", "cuda") and "cuda" in usable and "LOCAL_RANK" in os.environ:
        # Under `accelerate launch`, each process keeps to its own GPU.
        return f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}"
    if requested == "auto":
        return usable[0]
    kind, _, index = requested.partition(":")
    if kind not in usable or (index and not _is_gpu_index(index)):
        raise ModelError(f"device {requested!r} is not available here; use auto or one of {', '.join(usable)}")
    return requested


def _is_gpu_index(text: str) -> bool:
    return text.isdigit() and int(text) < torch.cuda.device_count()


def one_device(device: str) -> str:
    """The device itself or, for a bare `cuda`, the first GPU."""
    return "cuda:0" if device == "cuda" else device


def free_bytes(device: str) -> int:
    if device.startswith("cuda"):
        gpu = one_device(device)
        # The driver counts what torch keeps for reuse as taken.
        reusable = torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)
        return torch.cuda.mem_get_info(gpu)[0] + reusable
    free = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):
        return min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return free


def is_out_of_memory(error: BaseException) -> bool:
    """MPS raises a plain `RuntimeError`."""
    return isinstance(error, torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and "out of memory" in str(error)
    )


def room_for_weights(gpu: str) -> int:
    """The bytes that weights may fill. The rest is for activations."""
    return int(free_bytes(gpu) * _WEIGHTS_SHARE)


def attention_kernels(device: torch.device) -> AbstractContextManager[Any]:
    """Inside, a GPU does not use cuDNN's attention, which stops to make a plan for each new shape."""
    if device.type != "cuda":
        return nullcontext()
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


def batch_tokens(device: str, config: Any, training: bool = False) -> int:
    """The tokens of one pass on an accelerator, from the memory that is free once the weights are loaded."""
    config = config.get_text_config()
    # Scoring holds one layer's activations, and training every layer's.
    layers = config.num_hidden_layers if training else 1
    fitting = free_bytes(device) // (2 * _BYTES_PER_TOKEN_AND_WIDTH * config.hidden_size * layers)
    return max(_FEWEST_BATCH_TOKENS, min(fitting, _MOST_BATCH_TOKENS))


def cpu_workers() -> tuple[int, int]:
    """Workers, and threads for each. Cores do more on batches of their own than by sharing each matrix product."""
    workers = min(_CORES, _MOST_CPU_WORKERS)
    return workers, _CORES // workers


def cpu_has(*features: str) -> bool:
    capabilities = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and any(capabilities.get(feature) for feature in features)


def cpu_has_int8() -> bool:
    return cpu_has("avx2")


def cpu_has_vnni() -> bool:
    """Whether 8-bit products are summed in 32 bits. Without VNNI they are summed in 16."""
    return cpu_has("avx512_vnni", "avx_vnni", "amx_int8")


def float_precision(device: str) -> str:
    """bfloat16 where the hardware computes in it, and otherwise float32. Never float16, which overflows in T5."""
    if device.startswith("cuda"):
        native = torch.cuda.get_device_capability(one_device(device)) >= _FIRST_WITH_BFLOAT16
    elif device == "mps":
        native = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        # The last is ARM's name for it.
        native = cpu_has("avx512_bf16", "amx_bf16", "bf16")
    return "bfloat16" if native else "float32"


def choose_precision(requested: str, device: str, packable: bool) -> str:
    int8_works = device == "cpu" and packable and cpu_has_int8()
    if requested == "auto":
        return "int8" if int8_works else float_precision(device)
    if requested == "int8" and not int8_works:
        raise ModelError("precision int8 needs a Flan-T5 model on an x86 processor with AVX2; use precision auto")
    return requested


def keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the kernel, which then faults it in again page by page."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
