"""A small sentence encoder, on the CPU."""

from collections.abc import Sequence

import numpy as np
import torch

from rexgot.lm.local.checkpoint import loading

_LONGEST = 256
_BATCH = 32


class SentenceEncoder:
    """Gives each text the mean of its tokens' states, at unit length."""

    def __init__(self, name: str) -> None:
        with loading(name) as transformers:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, split_special_tokens=True)
            self._model = transformers.AutoModel.from_pretrained(name, use_safetensors=True).eval()

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        return np.concatenate([self._batch(texts[start : start + _BATCH]) for start in range(0, len(texts), _BATCH)])

    @torch.inference_mode()
    def _batch(self, texts: Sequence[str]) -> np.ndarray:
        tokens = self._tokenizer(list(texts), padding=True, truncation=True, max_length=_LONGEST, return_tensors="pt")
        summed = (self._model(**tokens).last_hidden_state * tokens.attention_mask[..., None]).sum(dim=1)
        return torch.nn.functional.normalize(summed).numpy()
