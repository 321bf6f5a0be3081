"""Matrix-multiply kernels for the packed T5 runner, one per precision."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rexgot.lm.local import hardware

Linear = Callable[[Tensor], Tensor]
LinearFactory = Callable[[Sequence[nn.Module]], Linear]
"""Turns layers that share an input into one kernel whose output is theirs, side by side."""

_TYPICAL_ROWS = 256
_ROTATION_BLOCK = 32


def for_weight(weight: Tensor, precision: str, dtype: torch.dtype) -> Linear:
    return (Int8Linear if precision == "int8" else FloatLinear)(weight, dtype)


def joined_weight(layers: Sequence[Any]) -> Tensor:
    return torch.cat([layer.weight.detach() for layer in layers])


def frozen(precision: str, dtype: torch.dtype) -> LinearFactory:
    """Copy the layers' weights into one kernel, through which no gradient flows."""
    return lambda layers: for_weight(joined_weight(layers), precision, dtype)


class FloatLinear:
    """Weights laid out once for oneDNN, where that pays."""

    def __init__(self, weight: Tensor, dtype: torch.dtype) -> None:
        weight = weight.to(dtype)
        # Without AVX-512, torch's own float32 product is the faster.
        self._packed = hardware.cpu_has("avx512_f")
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS) if self._packed else weight

    def __call__(self, x: Tensor) -> Tensor:
        if self._packed:
            return torch.ops.mkldnn._linear_pointwise(x, self._weight, None, "none", [], "")
        return nn.functional.linear(x, self._weight)


def _hadamard(size: int) -> Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix


class Int8Linear:
    """8-bit weights and activations, with a scale per output channel and per token.

    A scale per token keeps a result independent of the rest of its batch. T5's activations have outliers that
    would use up the 8 bits, so inputs and weights are rotated by a Hadamard matrix, which spreads each outlier
    over its block and leaves the product unchanged.
    """

    def __init__(self, weight: Tensor, dtype: torch.dtype) -> None:
        weight = weight.float().contiguous()
        block = _ROTATION_BLOCK if weight.shape[1] % _ROTATION_BLOCK == 0 else 1
        rotation = _hadamard(block)
        weight = (weight.view(-1, block) @ (rotation / block)).view_as(weight)
        self._rotation = rotation.to(dtype)
        self._scales = weight.abs().amax(dim=1).clamp_min(1e-12) / hardware.largest_int8_weight()
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        quantised = (weight / self._scales[:, None]).round().to(torch.int8)
        self._weight = torch.ops.onednn.qlinear_prepack(quantised, [_TYPICAL_ROWS, weight.shape[1]])

    def __call__(self, x: Tensor) -> Tensor:
        rotated = (x.reshape(-1, len(self._rotation)) @ self._rotation).view(x.shape)
        scale = (rotated.abs().amax(dim=-1, keepdim=True).clamp_min(1e-12) / 126.5).float()
        quantised = rotated.float().div_(scale).add_(128.5).to(torch.uint8)
        return self.multiply(quantised, x.dtype).mul_(scale.to(x.dtype))

    def multiply(self, quantised: Tensor, dtype: torch.dtype) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(
            quantised, 1.0, 128, self._weight, self._scales, self._zeros, None, 1.0, 0, dtype, "none", [], ""
        )
