"""The decision rule's likelihood of the right sets, for many questions at once. An absent option scores -inf."""

from collections.abc import Sequence

import numpy as np


def with_gradients(
    scores: np.ndarray, size_weights: np.ndarray, gold: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The summed log-likelihood, and its gradients by the scores and the weights. Sets beyond those do not count."""
    options = scores.shape[1]
    # before[j] weighs the sets of the first j options by size, and `after` their completions by the rest.
    before = np.full((options + 1, *size_weights.shape), -np.inf)
    before[:, :, 0] = 0
    for index in range(options):
        before[index + 1, :, 1:] = np.logaddexp(before[index, :, 1:], before[index, :, :-1] + scores[:, index, None])
    total = np.logaddexp.reduce(before[-1] + size_weights, axis=1)
    after, marginals = size_weights - total[:, None], np.empty(scores.shape)
    for index in reversed(range(options)):
        taken = after[:, 1:] + scores[:, index, None]
        marginals[:, index] = np.exp(before[index, :, :-1] + taken).sum(axis=1)
        after[:, :-1] = np.logaddexp(after[:, :-1], taken)
    sizes = np.eye(size_weights.shape[1])[gold.sum(axis=1)] - np.exp(before[-1] + size_weights - total[:, None])
    return float(np.sum(_log_weights(scores, size_weights, gold) - total)), gold - marginals, sizes


def padded(rows: Sequence[np.ndarray], filler: float) -> np.ndarray:
    """Rows of unequal length as one array."""
    table = np.full((len(rows), max(map(len, rows)), *rows[0].shape[1:]), filler)
    for place, row in enumerate(rows):
        table[place, : len(row)] = row
    return table


def _log_weights(scores: np.ndarray, size_weights: np.ndarray, gold: np.ndarray) -> np.ndarray:
    return np.where(gold, scores, 0).sum(axis=1) + size_weights[np.arange(len(gold)), gold.sum(axis=1)]
