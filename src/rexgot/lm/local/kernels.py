"""Matrix-multiply kernels for the packed T5 runner, one per precision."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal

import torch
from torch import Tensor, nn

from rexgot.errors import RexgotWarning, first_line
from rexgot.lm.local import hardware

Linear = Callable[[Tensor], Tensor]
LinearFactory = Callable[[Sequence[nn.Module]], Linear]
"""Turns layers that share an input into one kernel whose output is theirs, side by side."""

_TYPICAL_ROWS = 256
_ROTATION_BLOCK = 32


def for_weight(weight: Tensor, precision: str, dtype: torch.dtype) -> Linear:
    return Int8Linear(*quantise(weight), dtype) if precision == "int8" else FloatLinear(weight, dtype)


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


@cache
def _hadamard(width: int) -> Tensor:
    """The rotation of each block of a row of this width."""
    size = _ROTATION_BLOCK if width % _ROTATION_BLOCK == 0 else 1
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix


def quantise(weight: Tensor) -> tuple[Tensor, Tensor]:
    """The rotated weight in 8 bits, and each output channel's scale."""
    rotation = _hadamard(weight.shape[1])
    weight = (weight.float().reshape(-1, len(rotation)) @ (rotation / len(rotation))).view(weight.shape)
    scales = weight.abs().amax(dim=1).clamp_min(1e-12) / hardware.largest_int8_weight()
    return (weight / scales[:, None]).round().to(torch.int8), scales


def _peaks(rows: Tensor) -> Tensor:
    """Each row's largest magnitude. Magnitudes sort as their bits do, and integers are the quicker to compare."""
    bits = torch.int16 if rows.dtype.itemsize == 2 else torch.int32
    return rows.abs().view(bits).amax(dim=-1, keepdim=True).view(rows.dtype)


class Int8Linear:
    """8-bit weights and activations, with a scale per output channel and per token.

    A scale per token keeps a result independent of the rest of its batch. T5's activations have outliers that
    would use up the 8 bits, so inputs and weights are rotated by a Hadamard matrix, which spreads each outlier
    over its block and leaves the product unchanged.
    """

    def __init__(self, quantised: Tensor, scales: Tensor, dtype: torch.dtype) -> None:
        self._rotation = _hadamard(quantised.shape[1]).to(dtype)
        self._scales, self._zeros = scales, torch.zeros(len(quantised), dtype=torch.long)
        self._weight = torch.ops.onednn.qlinear_prepack(quantised, [_TYPICAL_ROWS, quantised.shape[1]])

    def __call__(self, x: Tensor) -> Tensor:
        rotated = (x.reshape(-1, len(self._rotation)) @ self._rotation).view(x.shape)
        # Zero is 128, and the conversion truncates, so a further half rounds. That half must fit below 256 too.
        scale = (_peaks(rotated).clamp_min(1e-12) / 126.5).float()
        # torch converts to uint8 four times as fast by way of int16.
        quantised = rotated.float().div_(scale).add_(128.5).to(torch.int16).to(torch.uint8)
        return self.multiply(quantised, x.dtype).mul_(scale.to(x.dtype))

    def multiply(self, quantised: Tensor, dtype: torch.dtype) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(
            quantised, 1.0, 128, self._weight, self._scales, self._zeros, None, 1.0, 0, dtype, "none", [], ""
        )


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
