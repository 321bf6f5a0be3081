"""Loading a checkpoint from the hub or a folder. transformers is imported only if it is needed."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError

from rexgot.errors import ModelError, first_line
from rexgot.lm.config import ModelSpec
from rexgot.lm.local import hardware
from rexgot.lm.weights import ADAPTER_CONFIG
from rexgot.question import digest


@contextmanager
def quietly() -> Iterator[None]:
    """Silence transformers' notes."""
    import transformers

    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.set_tqdm_hook(_without_weight_bar)
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(None)


@contextmanager
def loading(name: str) -> Iterator[Any]:
    """Yields transformers."""
    import transformers

    with _finding(name), quietly():
        yield transformers


@contextmanager
def _finding(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, HFValidationError, SafetensorError) as error:
        raise ModelError(
            f"cannot load the model {name!r} ({first_line(error)[:140]}); check the hub id or folder, and the network"
        ) from None


def _without_weight_bar(factory: Any, args: Any, kwargs: Any) -> Any:
    return factory(*args, **{**kwargs, "disable": True})


@dataclass(frozen=True)
class Checkpoint:
    """A model that has been found, but whose weights are not yet in memory. `auto_class` loads them."""

    source: str
    revision: str
    config_source: str
    auto_class: str = "AutoModelForSeq2SeqLM"

    @classmethod
    def find(cls, spec: ModelSpec) -> Self:
        source, folder = spec.source, Path(spec.source)
        with _finding(spec.model):
            if folder.is_dir():
                files = sorted(path for path in folder.iterdir() if path.suffix in (".safetensors", ".json"))
                revision = digest([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files])
            else:
                revision = Path(hf_hub_download(source, "config.json", revision=spec.revision)).parent.name
        return cls(source, revision, source)

    @cached_property
    def config(self) -> Any:
        with loading(self.config_source) as transformers:
            return transformers.AutoConfig.from_pretrained(self.config_source, revision=self.revision)

    def load_tokenizer(self) -> Any:
        with loading(self.source) as transformers:
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.source, revision=self.revision)
        # Without its files, transformers builds one that knows no word.
        if tokenizer.unk_token_id in tokenizer("yes no", add_special_tokens=False).input_ids:
            raise ModelError(
                f"{self.source} has no tokenizer; copy that of its base model there, or use it as --program"
            )
        return tokenizer

    def count_parameters(self) -> int:
        with loading(self.source) as transformers, torch.device("meta"):
            return int(getattr(transformers, self.auto_class).from_config(self.config).num_parameters())

    def load_tuned(self, folder: str, dtype: torch.dtype, device: str) -> Any:
        """LoRA is merged into the weights, so that it costs no time."""
        hardware.check_room(self.source, self.count_parameters, dtype, device)
        if not (Path(folder) / ADAPTER_CONFIG).exists():
            # It keeps the base model's configuration: a saved Flan-T5 one reloads with other output scaling.
            return replace(self, source=folder).load_model(dtype, device)
        import peft

        # PEFT warns that Flan-T5's embeddings are not tied, which they never were.
        with loading(folder), warnings.catch_warnings(action="ignore"):
            # Added to bfloat16 weights, much of a small update would be rounded away.
            merged = peft.PeftModel.from_pretrained(self.load_model(torch.float32, "cpu"), folder).merge_and_unload()
        return self._placed(merged.to(dtype).eval(), device)

    def load_model(self, dtype: torch.dtype, device: str) -> Any:
        hardware.check_room(self.source, self.count_parameters, dtype, device)
        with loading(self.source) as transformers:
            model = getattr(transformers, self.auto_class).from_pretrained(
                self.source,
                config=copy.deepcopy(self.config),
                revision=self.revision,
                dtype=dtype,
                use_safetensors=True,
            )
        return self._placed(model.eval(), device)

    def _placed(self, model: Any, device: str) -> Any:
        """A bare `cuda` spreads a model that is too large for the first GPU over the others."""
        if device != "cuda":
            return model.to(device)
        import accelerate

        room, blocks = hardware.room_for_weights(), list(model._no_split_modules or ())
        places = accelerate.infer_auto_device_map(model, room, no_split_module_classes=blocks)
        if not set(places.values()) <= set(room):
            raise hardware.too_large(self.source, model.num_parameters(), model.dtype, sum(room.values()))
        return accelerate.dispatch_model(model, places)
