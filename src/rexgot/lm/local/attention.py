"""Attention over texts laid end to end, as one compiled kernel that needs no padding and no mask."""

import numpy as np
from numba import carray

from rexgot.lm.local.lanes import (
    LANES,
    REGISTER_ROWS,
    compiled,
    exp,
    filled,
    inlined,
    larger,
    largest,
    load,
    registers,
    store,
    summed,
)

_QUERIES = REGISTER_ROWS
_HIDDEN = -1e9
# The floats in a line of the cache.
_LINE = 16


@compiled
def attend(
    queries: np.ndarray, keys: np.ndarray, values: np.ndarray, texts: np.ndarray, bias: np.ndarray, mixed: np.ndarray
) -> None:
    """Fill `mixed`. It and the inputs have a row for each token, with the heads side by side.

    Args:
        texts: For each text in order, its numbers of queries and of keys, and its first position. A text that starts
            past position 0 also sees the keys that earlier texts have at the positions before it.
        bias: For each head, by a key's distance from the query, with distance 0 in the middle. It reaches `LANES`
            further than any query or key lies.
    """
    heads, middle = len(bias), bias.shape[1] // 2
    width = keys.shape[1] // heads
    longest = (texts[:, 1] + texts[:, 2]).max()
    # Rows that start a power of two apart would share a few lines of the cache.
    room = (longest // LANES + 2) * LANES + _LINE
    seen_keys = _aligned_zeros(width, room)
    seen_values = _aligned_zeros(room, width)
    asking = _aligned_zeros(_QUERIES, width)
    scores = _aligned_zeros(_QUERIES, room)
    answers = _aligned_zeros(_QUERIES, width)
    for head in range(heads):
        column = head * width
        first_query = first_key = 0
        for text in range(len(texts)):
            query_count, key_count, position = texts[text, 0], texts[text, 1], texts[text, 2]
            seen = position + key_count
            for key in range(key_count):
                for at in range(width):
                    seen_keys[at, position + key] = keys[first_key + key, column + at]
            _copy(values, first_key, column, seen_values, position, 0, key_count, width)
            for query in range(0, query_count, _QUERIES):
                count = min(_QUERIES, query_count - query)
                _copy(queries, first_query + query, column, asking, 0, 0, count, width)
                _multiply(asking, seen_keys, width, seen, scores)
                for row in range(count):
                    _softmax(scores, row, seen, bias, head, middle - position - query - row)
                _multiply(scores, seen_values, seen, width, answers)
                _copy(answers, 0, 0, mixed, first_query + query, column, count, width)
            first_query += query_count
            first_key += key_count


@inlined
def _aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """A load that straddles two lines of the cache takes twice as long."""
    spacious = np.zeros(rows * columns + _LINE, np.float32)
    start = _LINE - np.int64(spacious.ctypes.data) // spacious.itemsize % _LINE
    return spacious[start : start + rows * columns].reshape(rows, columns)


@inlined
def _copy(
    source: np.ndarray, top: int, left: int, target: np.ndarray, to_top: int, to_left: int, rows: int, columns: int
) -> None:
    for row in range(rows):
        for at in range(0, columns, LANES):
            store(target, to_top + row, to_left + at, load(source, top + row, left + at))


@inlined
def _multiply(left: np.ndarray, right: np.ndarray, depth: int, columns: int, product: np.ndarray) -> None:
    """The rows' sums stay in registers, and each load of `right` serves them all."""
    for at in range(0, columns, LANES):
        sums = carray(registers(), (_QUERIES, LANES))
        for inner in range(depth):
            block = load(right, inner, at)
            for row in range(_QUERIES):
                store(sums, row, 0, load(sums, row, 0) + left[row, inner] * block)
        for row in range(_QUERIES):
            store(product, row, at, load(sums, row, 0))


@inlined
def _softmax(scores: np.ndarray, row: int, seen: int, bias: np.ndarray, head: int, bias_start: int) -> None:
    store(scores, row, seen, filled(_HIDDEN))
    peaks = filled(_HIDDEN)
    for at in range(0, seen, LANES):
        block = load(scores, row, at) + load(bias, head, bias_start + at)
        store(scores, row, at, block)
        peaks = larger(peaks, block)
    peak = largest(peaks)
    total = filled(0)
    for at in range(0, seen, LANES):
        block = exp(load(scores, row, at) - peak)
        store(scores, row, at, block)
        total = total + block
    share = 1 / summed(total)
    for at in range(0, seen, LANES):
        store(scores, row, at, load(scores, row, at) * share)
