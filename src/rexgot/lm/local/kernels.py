"""Matrix-multiply kernels for the packed T5 runner, one per precision."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

from rexgot.errors import RexgotWarning, first_line
from rexgot.lm.local import avx2, hardware, rowwise
from rexgot.lm.local.lanes import CPU_FEATURES, LANES

Linear = Callable[[Tensor], Tensor]
LinearFactory = Callable[[Sequence[nn.Module]], Linear]
"""Turns layers that share an input into one kernel whose output is theirs, side by side."""

_TYPICAL_ROWS = 256


def for_weight(weight: Tensor, precision: str, dtype: torch.dtype) -> Linear:
    return Int8Linear(*quantise(weight)) if precision == "int8" else FloatLinear(weight, dtype)


def joined_weight(layers: Sequence[Any]) -> Tensor:
    return torch.cat([layer.weight.detach() for layer in layers])


def frozen(precision: str, dtype: torch.dtype) -> LinearFactory:
    """Copy the layers' weights into one kernel, through which no gradient flows."""
    return lambda layers: for_weight(joined_weight(layers), precision, dtype)


class FloatLinear:
    """Weights laid out once for oneDNN, where that pays."""

    def __init__(self, weight: Tensor, dtype: torch.dtype, packed: bool | None = None) -> None:
        weight = weight.to(dtype)
        # Without AVX-512, torch's own float32 product is the faster.
        self._packed = hardware.cpu_has("avx512_f") and works("float") if packed is None else packed
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS) if self._packed else weight

    def __call__(self, x: Tensor) -> Tensor:
        if self._packed:
            return torch.ops.mkldnn._linear_pointwise(x, self._weight, None, "none", [], "")
        return nn.functional.linear(x, self._weight)


def quantise(weight: Tensor) -> tuple[Tensor, Tensor]:
    """The rotated weight in 8 bits, and each output channel's scale."""
    rotation = torch.from_numpy(hadamard(LANES)).float()
    weight = (weight.float().reshape(-1, LANES) @ (rotation / LANES)).view(weight.shape)
    peaks = torch.maximum(weight.amax(dim=1), -weight.amin(dim=1))
    if hardware.cpu_has_vnni():
        scales = peaks / 127
    else:
        # Each pair of products must fit in 16 bits, and so must each run.
        scales = torch.maximum(peaks / 64, avx2.longest_runs(weight) / avx2.WEIGHT_NORM)
    scales.clamp_min_(1e-14)
    return weight.div_(scales[:, None]).round_().to(torch.int8), scales


class Int8Linear:
    """8-bit weights and activations, with a scale per output channel and per token.

    A scale per token keeps a result independent of the rest of its batch. T5's activations have outliers that
    would use up the 8 bits, so inputs and weights are rotated by a Hadamard matrix, which spreads each outlier
    over its block and leaves the product unchanged.
    """

    _short_runs = False

    def __init__(self, quantised: Tensor, scales: Tensor) -> None:
        self._scales, self._zeros = scales, torch.zeros(len(quantised), dtype=torch.long)
        self._weight = torch.ops.onednn.qlinear_prepack(quantised, [_TYPICAL_ROWS, quantised.shape[1]])

    def __call__(self, x: Tensor) -> Tensor:
        product, scales = self.unscaled(x)
        return product.mul_(scales.to(x.dtype))

    def unscaled(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The product, and the scales by which its rows are still to be multiplied."""
        rows = x.detach().contiguous()
        quantised, scales = torch.empty(x.shape, dtype=torch.uint8), torch.empty(len(x), 1)
        bits = rows.view(torch.uint16) if x.dtype == torch.bfloat16 else rows
        rowwise.quantise(bits.numpy(), quantised.numpy(), scales.numpy(), self._short_runs)
        return self.multiply(quantised, x.dtype), scales

    def multiply(self, quantised: Tensor, dtype: torch.dtype) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(
            quantised, 1.0, 128, self._weight, self._scales, self._zeros, None, 1.0, 0, dtype, "none", [], ""
        )


class Avx2Linear(Int8Linear):
    """Multiplies on the calling thread alone, with a product of our own. Its weights are quantised without VNNI."""

    _short_runs = True

    def __init__(self, quantised: Tensor, scales: Tensor) -> None:
        self._product = avx2.Product(quantised, scales)

    def multiply(self, quantised: Tensor, dtype: torch.dtype) -> Tensor:
        return self._product(quantised, dtype)


def for_workers() -> type[Int8Linear]:
    """oneDNN's product is the faster with VNNI, and where a worker has several threads."""
    _, threads = hardware.cpu_workers()
    return Avx2Linear if not hardware.cpu_has_vnni() and threads == 1 and "+avx2" in CPU_FEATURES else Int8Linear


@cache
def works(kind: Literal["int8", "float"]) -> bool:
    """Whether this torch still has the private operators of a kernel, and they give the right product."""
    weight, x = torch.randn(2, 8, 64, generator=torch.Generator().manual_seed(0))
    try:
        kernel = for_weight(weight, kind, torch.float32) if kind == "int8" else FloatLinear(weight, torch.float32, True)
        torch.testing.assert_close(kernel(x), x @ weight.T, atol=1.0, rtol=0)
    except (AssertionError, AttributeError, RuntimeError, TypeError) as error:
        message = (
            f"torch {torch.__version__} lacks the fast {kind} kernel ({first_line(error)[:80]}); using a slower one"
        )
        warnings.warn(message, RexgotWarning, stacklevel=1)
        return False
    return True
