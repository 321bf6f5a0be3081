"""A sentence encoder, on the CPU."""

from collections.abc import Sequence

import numpy as np
from sentence_transformers import SentenceTransformer

from rexgot.lm.local.checkpoint import loading
from rexgot.lm.local.downloads import mend_downloads


class SentenceEncoder:
    """Gives each text a vector of unit length, with the model's own pooling and length limit."""

    def __init__(self, name: str) -> None:
        with loading(name):
            mend_downloads(name)
            self._model = SentenceTransformer(
                name,
                device="cpu",
                model_kwargs={"use_safetensors": True},
                processor_kwargs={"split_special_tokens": True},
            )

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        return np.asarray(self._model.encode(list(texts), normalize_embeddings=True, show_progress_bar=False))
