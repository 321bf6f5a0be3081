"""Recognising a published model by its weights, whatever folder they lie in."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open

from rexgot.lm.local.checkpoint import Checkpoint

# The models that have a profile.
_BY_FINGERPRINT = {
    "7528b9ade105c92a": "google/flan-t5-small",
    "3a92dfcedf7778fb": "google/flan-t5-base",
    "e5ef8530ff8bb6af": "google/flan-t5-large",
    "447cc4e514974587": "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7",
}
# Saving may add or leave out the copies of a tied weight.
_TIED = re.compile(r"embed|shared|lm_head")


def origin_of(checkpoint: Checkpoint) -> str:
    """The hub id of the model that a folder is a copy of; or else the checkpoint's own source."""
    with suppress(OSError, SafetensorError):
        if (folder := Path(checkpoint.source)).is_dir():
            return _BY_FINGERPRINT.get(fingerprint(folder), checkpoint.source)
    return checkpoint.source


def fingerprint(folder: Path) -> str:
    """A hash of the start of every weight. It survives saving again, in shards or in bfloat16, but no training."""
    starts = {}
    for path in folder.glob("model*.safetensors"):
        with safe_open(path, "pt") as file:
            for name in (name for name in file.keys() if not _TIED.search(name)):  # noqa: SIM118
                part = file.get_slice(name)
                start = part[:1] if len(part.get_shape()) > 1 else file.get_tensor(name)
                starts[name] = start.bfloat16().flatten().view(torch.int16).numpy().tobytes()
    return hashlib.sha256(b"".join(starts[name] for name in sorted(starts))).hexdigest()[:16]
