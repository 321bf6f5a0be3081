"""Choosing a device and a precision by what the machine can do."""

import ctypes
import platform

import torch

from rexgot.errors import ModelError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MOST_CPU_WORKERS = 4
# Read once: the workers change what torch reports to threads that start later.
_CORES = torch.get_num_threads()


def choose_device(requested: str) -> str:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if requested == "auto":
        return next(name for name, present in available.items() if present)
    kind, _, index = requested.partition(":")
    if not available.get(kind) or (index and not (index.isdigit() and int(index) < torch.cuda.device_count())):
        usable = ", ".join(name for name, present in available.items() if present)
        raise ModelError(f"device {requested!r} is not available here; use auto or one of {usable}")
    return requested


def cpu_workers() -> tuple[int, int]:
    """Workers, and threads for each. Cores do more on batches of their own than by sharing each matrix product."""
    workers = min(_CORES, _MOST_CPU_WORKERS)
    return workers, _CORES // workers


def cpu_has(*features: str) -> bool:
    capabilities = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and any(capabilities.get(feature) for feature in features)


def cpu_has_int8() -> bool:
    return cpu_has("avx2")


def largest_int8_weight() -> int:
    """Without VNNI, pairs of products are summed in 16 bits, which full-range weights would saturate."""
    return 127 if cpu_has("avx512_vnni", "avx_vnni", "amx_int8") else 64


def float_precision(device: str) -> str:
    """bfloat16 where the hardware computes in it, and otherwise float32. Never float16, which overflows in T5."""
    if device.startswith("cuda"):
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device == "cpu" and cpu_has("avx512_bf16", "amx_bf16")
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
