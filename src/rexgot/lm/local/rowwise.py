"""The steps around an 8-bit product, each as one pass over a token's row. Widths are multiples of `LANES`."""

import numpy as np

from rexgot.lm.local.avx2 import INPUT_NORM, longest_run
from rexgot.lm.local.lanes import LANES, compiled, exp, filled, first, hadamard, larger, largest, load, store, summed


@compiled
def quantise(x: np.ndarray, quantised: np.ndarray, scales: np.ndarray, short_runs: bool) -> None:
    """Rotate each block of a row, and scale the row to fill a byte whose zero is 128.

    `short_runs` scales it down further where `avx2.Product` needs that.
    """
    rows, width = x.shape
    rotated = np.empty((1, width), np.float32)
    for row in range(rows):
        peaks = filled(1e-12)
        total = filled(0)
        for at in range(0, width, LANES):
            block = hadamard(load(x, row, at))
            store(rotated, 0, at, block)
            peaks = larger(peaks, larger(block, 0 - block))
            total = total + block
        # Storing truncates, so a further half rounds. That half must fit below 256 too.
        scale = largest(peaks) / 126.5
        if short_runs:
            scale = larger(scale, longest_run(rotated[0]) / INPUT_NORM)
        inverse = 1 / scale
        for at in range(0, width, LANES):
            store(quantised, row, at, load(rotated, 0, at) * inverse + 128.5)
        # A byte cannot hold a NaN, so the scale carries it on.
        scales[row, 0] = first(scale + 0 * total)


@compiled
def norm(hidden: np.ndarray, weight: np.ndarray, epsilon: float, normed: np.ndarray) -> None:
    """T5's layer norm. `weight` has one row."""
    rows, width = hidden.shape
    for row in range(rows):
        squares = filled(0)
        for at in range(0, width, LANES):
            block = load(hidden, row, at)
            squares = squares + block * block
        factor = filled(1 / np.sqrt(first(summed(squares)) / width + epsilon))
        for at in range(0, width, LANES):
            store(normed, row, at, load(hidden, row, at) * factor * load(weight, 0, at))


@compiled
def gate(product: np.ndarray, scales: np.ndarray, gated: np.ndarray) -> None:
    """The GELU of a row's first half, times its second half. `product` still lacks its rows' `scales`."""
    rows, width = gated.shape
    for row in range(rows):
        scale = filled(scales[row, 0])
        for at in range(0, width, LANES):
            x = load(product, row, at) * scale
            # GELU's tanh form, as a sigmoid.
            gelu = x / (1 + exp(x * (-1.5957691 - 0.07135481 * x * x)))
            store(gated, row, at, gelu * load(product, row, width + at) * scale)
