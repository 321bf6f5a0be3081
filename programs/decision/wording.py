"""What a question's texts show without a language model: their letters, and how each option stands among the rest."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

Trait = Literal[
    "length",
    "typical meaning",
    "nearest meaning",
    "votes by meaning",
    "typical letters",
    "nearest letters",
    "votes by letters",
]
"""`typical` and `nearest` are the mean and highest similarity to the other options. `votes` weighs their scores."""

# Stored programs depend on these two.
LETTER_BUCKETS = 2048
EXCLUDED_SCORE = -5.0


def letter_vectors(texts: Sequence[str]) -> np.ndarray:
    """Which runs of four letters each text has, hashed, at unit length. They keep words that an encoder blurs."""
    from sklearn.feature_extraction.text import HashingVectorizer

    runs = HashingVectorizer(
        analyzer="char_wb", ngram_range=(4, 4), n_features=LETTER_BUCKETS, binary=True, alternate_sign=False
    )
    return np.asarray(runs.transform(texts).toarray(), dtype=np.float32)


def traits(options: Sequence[str], meanings: np.ndarray, scores: Sequence[float | None]) -> dict[Trait, np.ndarray]:
    """Each is less its mean over the options, so that it says nothing of how many are right."""
    known = np.array([EXCLUDED_SCORE if score is None else score for score in scores])
    typical, nearest, votes = _among_the_others(meanings, known)
    found: dict[Trait, np.ndarray] = {"typical meaning": typical, "nearest meaning": nearest, "votes by meaning": votes}
    typical, nearest, votes = _among_the_others(letter_vectors(options), known)
    found |= {"typical letters": typical, "nearest letters": nearest, "votes by letters": votes}
    found["length"] = np.log([len(option) for option in options])
    return {name: values - values.mean() for name, values in found.items()}


def _among_the_others(vectors: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    similarity, others = vectors @ vectors.T * (1 - np.eye(len(vectors))), max(1, len(vectors) - 1)
    return similarity.sum(axis=1) / others, similarity.max(axis=1), similarity @ (scores - scores.mean()) / others
