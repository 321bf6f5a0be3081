"""Loading a seq2seq checkpoint from the hub or a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
import transformers
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError
from transformers.utils import cached_file

from rexgot.errors import ModelError, first_line
from rexgot.lm.config import ModelSpec
from rexgot.question import digest


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Silence transformers' notes, and turn its failures into one line."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.set_tqdm_hook(_without_weight_bar)
    try:
        yield
    except (OSError, ValueError, HFValidationError, SafetensorError) as error:
        raise ModelError(
            f"cannot load the model {name!r} ({first_line(error)[:140]}); check the hub id or folder, and the network"
        ) from None
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(None)


def _without_weight_bar(factory: Any, args: Any, kwargs: Any) -> Any:
    return factory(*args, **{**kwargs, "disable": True})


@dataclass(frozen=True)
class Checkpoint:
    """A model that has been found, but whose weights are not yet in memory."""

    source: str
    revision: str
    config: Any

    @classmethod
    def find(cls, spec: ModelSpec) -> Self:
        folder = Path(spec.model).expanduser()
        source = str(folder) if folder.is_dir() else spec.model
        with _loading(spec.model):
            config = transformers.AutoConfig.from_pretrained(source, revision=spec.revision)
            if folder.is_dir():
                files = sorted(path for path in folder.iterdir() if path.suffix in (".safetensors", ".json"))
                revision = digest([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files])
            else:
                revision = Path(str(cached_file(source, "config.json", revision=spec.revision))).parent.name
        if not config.is_encoder_decoder:
            raise ModelError(f"{spec.model} is not a seq2seq model; serve it and give its api_base in rexgot.toml")
        return cls(source, revision, config)

    def load_tokenizer(self) -> Any:
        with _loading(self.source):
            return transformers.AutoTokenizer.from_pretrained(self.source, revision=self.revision)

    def load_model(self, dtype: torch.dtype, device: str) -> Any:
        """A bare `cuda` spreads a model that is too large for the first GPU over the others."""
        placement = {"cpu": None, "cuda": "sequential"}.get(device, device)
        with _loading(self.source):
            return transformers.AutoModelForSeq2SeqLM.from_pretrained(
                self.source, revision=self.revision, dtype=dtype, device_map=placement, use_safetensors=True
            ).eval()
