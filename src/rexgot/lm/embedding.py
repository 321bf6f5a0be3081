"""Sentence vectors. The encoder, and torch with it, is loaded on first use."""

import threading
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from cachetools import LRUCache

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

_vectors: LRUCache[tuple[str, str], np.ndarray] = LRUCache(4096)
_lock = threading.Lock()


@cache
def load_encoder(name: str) -> Callable[[Sequence[str]], np.ndarray]:
    from rexgot.lm.local.encoder import SentenceEncoder

    return SentenceEncoder(name)


def embed(encoder: str, groups: Sequence[Sequence[str]]) -> np.ndarray:
    """For each group of texts, the mean of their vectors, at unit length."""
    texts = dict.fromkeys(text for group in groups for text in group)
    with _lock:
        found = {text: _vectors[encoder, text] for text in texts if (encoder, text) in _vectors}
        if fresh := sorted((text for text in texts if text not in found), key=len):
            found |= zip(fresh, load_encoder(encoder)(fresh), strict=True)
            _vectors.update({(encoder, text): found[text] for text in fresh})
    sums = np.array([np.sum([found[text] for text in group], axis=0) for group in groups])
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)
