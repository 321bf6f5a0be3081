"""The 8-bit product for processors without VNNI, which sums in 16 bits for as long as it safely can.

AVX2 multiplies 8-bit numbers into 16-bit sums. Libraries widen each sum at once, which takes as long as multiplying.
Here 16 products make a *run*, which is widened once. By the Cauchy-Schwarz inequality, a run fits in 16 bits if its
weights are no longer than `WEIGHT_NORM` and its inputs no longer than `INPUT_NORM`, so quantising sees to that.
"""

import itertools
import math
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor
from torch.nn import functional

from rexgot.lm.local.lanes import compiled

# A run takes two neighbours from each of this many equal parts of a row, so no outlier's block fills one.
PARTS = 8
# Rounding adds at most 2 to each, and 128 times 255 still fits.
WEIGHT_NORM, INPUT_NORM = 126, 253

# A register holds 4 weights of each of 8 columns. A tile's sums fill 8 registers.
_TILE_ROWS, _TILE_REGISTERS = 4, 2
_TILE_COLUMNS = 8 * _TILE_REGISTERS
_PLACES = list(itertools.product(range(_TILE_ROWS), range(_TILE_REGISTERS)))
# So many bytes of weights stay in the second-level cache while all the rows pass.
_CACHED_BYTES = 128 << 10

_BYTES, _SHORTS = ir.VectorType(ir.IntType(8), 32), ir.VectorType(ir.IntType(16), 16)
_INTEGERS, _FLOATS = ir.VectorType(ir.IntType(32), 8), ir.VectorType(ir.FloatType(), 8)


def longest_runs(rows: Tensor) -> Tensor:
    """The largest norm among each row's runs."""
    return torch.linalg.vector_norm(rows.view(len(rows), PARTS, -1, 2), dim=(1, 3)).amax(dim=1)


@compiled
def longest_run(row: np.ndarray) -> float:
    """The same of one row, for a kernel to call."""
    parts = row.reshape(PARTS, -1)
    squares = np.zeros(parts.shape[1], np.float32)
    for part in range(PARTS):
        for at in range(len(squares)):
            squares[at] += parts[part, at] * parts[part, at]
    longest = 0.0
    for at in range(0, len(squares), 2):
        longest = max(longest, squares[at] + squares[at + 1])
    return math.sqrt(longest)


class Product:
    """Multiplies rows of bytes, whose zero is 128, by a quantised weight."""

    def __init__(self, quantised: Tensor, scales: Tensor) -> None:
        self._columns = len(quantised)
        self._scales = functional.pad(scales, (0, -len(scales) % _TILE_COLUMNS)).numpy()
        tiles = _tiles(quantised, _TILE_COLUMNS)
        # These cancel the inputs' 128. They overflow, and so do the sums that they start, but the overflows cancel too.
        starts = tiles.view(torch.int8).unflatten(-1, (-1, 2)).sum(dim=(2, 4), dtype=torch.int16) * -128
        self._weight = torch.cat([starts.view(torch.int32)[:, :, None], tiles], dim=2).numpy()

    def __call__(self, quantised: Tensor, dtype: torch.dtype) -> Tensor:
        inputs = _tiles(quantised, _TILE_ROWS)
        product = torch.empty(len(inputs) * _TILE_ROWS, len(self._scales))
        _multiply(inputs.numpy(), self._weight, self._scales, product.numpy())
        return product[: len(quantised), : self._columns].to(dtype).contiguous()


def _tiles(matrix: Tensor, rows: int) -> Tensor:
    """Its bytes, four to an integer, in the order of reading: by tile of so many rows, run, part and row."""
    fours = functional.pad(matrix.view(torch.int32), (0, 0, 0, -len(matrix) % rows))
    return fours.view(len(fours) // rows, rows, PARTS, -1).permute(0, 3, 2, 1).contiguous()


@compiled
def _multiply(inputs: np.ndarray, weight: np.ndarray, scales: np.ndarray, product: np.ndarray) -> None:
    cached = max(1, _CACHED_BYTES // weight.strides[0])
    for first in range(0, len(weight), cached):
        for down in range(len(inputs)):
            for across in range(first, min(first + cached, len(weight))):
                top, left = down * _TILE_ROWS, across * _TILE_COLUMNS
                _fill_tile(inputs[down], weight[across], scales[left:], product[top:, left:])


@intrinsic
def _fill_tile(typing: Any, inputs: Any, weight: Any, scales: Any, product: Any) -> Any:
    """Fills the top left corner of `product`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = zip(signature.args, values, strict=True)
        inputs, weight, scales, product = (context.make_array(kind)(context, builder, each) for kind, each in arrays)
        totals = {place: cgutils.alloca_once_value(builder, _INTEGERS(None)) for place in _PLACES}
        with cgutils.for_range(builder, builder.extract_value(inputs.shape, 0)) as run:
            sums = _run_sums(builder, _line(builder, inputs, run.index), _line(builder, weight, run.index))
            for place, total in totals.items():
                widened = _instruction(builder, "pmadd.wd", _INTEGERS, sums[place], _SHORTS([1] * _SHORTS.count))
                builder.store(builder.add(builder.load(total), widened), total)
        for (row, register), total in totals.items():
            scale = _load(builder, scales.data, _FLOATS, register)
            scaled = builder.fmul(builder.sitofp(builder.load(total), _FLOATS), scale)
            line = _line(builder, product, cgutils.intp_t(row))
            builder.store(scaled, _address(builder, line, _FLOATS, register), align=1)

    return types.void(inputs, weight, scales, product), build


def _run_sums(builder: Any, inputs: Any, weight: Any) -> dict[tuple[int, int], Any]:
    """The 16-bit sums of one run, by row and register."""

    def weights(line: int, kind: Any) -> list[Any]:
        return [_load(builder, weight, kind, line * _TILE_REGISTERS + each) for each in range(_TILE_REGISTERS)]

    starts = weights(0, _SHORTS)
    sums = {(row, register): starts[register] for row, register in _PLACES}
    for part in range(PARTS):
        registers = weights(1 + part, _BYTES)
        for row in range(_TILE_ROWS):
            four = _repeated(builder, _load(builder, inputs, _INTEGERS.element, part * _TILE_ROWS + row))
            for register, each in enumerate(registers):
                pairs = _instruction(builder, "pmadd.ub.sw", _SHORTS, four, each)
                sums[row, register] = _pinned(builder, builder.add(sums[row, register], pairs))
    return sums


def _line(builder: Any, array: Any, index: Any) -> Any:
    offset = builder.mul(index, builder.extract_value(array.strides, 0))
    return builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])


def _address(builder: Any, start: Any, kind: Any, index: int) -> Any:
    return builder.gep(builder.bitcast(start, kind.as_pointer()), [cgutils.intp_t(index)])


def _load(builder: Any, start: Any, kind: Any, index: int) -> Any:
    return builder.load(_address(builder, start, kind, index), align=1)


def _repeated(builder: Any, four: Any) -> Any:
    first = builder.insert_element(_INTEGERS(None), four, four.type(0))
    return builder.bitcast(builder.shuffle_vector(first, first, _INTEGERS(None)), _BYTES)


def _pinned(builder: Any, sums: Any) -> Any:
    """An empty instruction. Without it LLVM reorders the additions, and runs out of registers."""
    return builder.asm(ir.FunctionType(sums.type, [sums.type]), "", "=x,0", [sums], side_effect=True)


def _instruction(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.avx2.{name}"), operands)
