"""Loading a checkpoint from the hub or a folder. transformers is imported only if it is needed."""

import copy
import json
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
from rexgot.lm.local.downloads import mend_downloads
from rexgot.lm.local.placement import Placement
from rexgot.lm.weights import ADAPTER_CONFIG
from rexgot.question import digest

_earlier_verbosities: list[int] = []


@contextmanager
def quietly() -> Iterator[None]:
    """Silence transformers' notes, until the last thread that is inside has left."""
    import transformers

    _earlier_verbosities.append(transformers.logging.get_verbosity())
    transformers.logging.set_verbosity_error()
    transformers.logging.set_tqdm_hook(_without_weight_bar)
    try:
        yield
    finally:
        transformers.logging.set_verbosity(_earlier_verbosities.pop())
        if not _earlier_verbosities:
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
        cause = textwrap.shorten(first_line(error), 140, placeholder="…")
        raise ModelError(
            f"cannot load the model {name!r} ({cause}); check the hub id or folder, and the network"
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
        tokens = tokenizer("yes no", add_special_tokens=False).input_ids
        if not tokens or tokenizer.unk_token_id in tokens:
            raise ModelError(
                f"{self.source} has no tokenizer; copy that of its base model there, or use it as --program"
            )
        return tokenizer

    def load_processor_template(self) -> str | None:
        """A multimodal checkpoint may keep its chat template in a file of its processor."""
        with loading(self.source) as transformers, suppress(OSError, KeyError):
            path = transformers.utils.cached_file(self.source, "chat_template.json", revision=self.revision)
            return path and json.loads(Path(path).read_bytes())["chat_template"]
        return None

    def count_parameters(self) -> int:
        with loading(self.source) as transformers, torch.device("meta"):
            return int(getattr(transformers, self.auto_class).from_config(self.config).num_parameters())

    def load_model(self, dtype: torch.dtype, device: str) -> Any:
        if device == "cpu":
            return self._read(dtype)
        placement = Placement(self.source, self.count_parameters(), dtype, device)
        target = placement.choose_device()
        # Weights of another type are converted on the host; the others are only mapped from disk.
        if device.startswith("cuda") and self.config.dtype != dtype:
            placement.check_host_memory("loading")
        model = self._read(dtype)
        return model.to(target) if target else placement.spread(model)

    def load_tuned(self, folder: str, dtype: torch.dtype, device: str) -> Any:
        """LoRA is merged into the weights, so that it costs no time."""
        if not (Path(folder) / ADAPTER_CONFIG).exists():
            # It keeps the base model's configuration: a saved Flan-T5 one reloads with other output scaling.
            return replace(self, source=folder).load_model(dtype, device)
        placement = Placement(self.source, self.count_parameters(), dtype, device)
        target = placement.choose_device()
        if target in ("cpu", None):
            placement.check_host_memory("merging an adapter into")
        # As they are stored, the weights are mapped from disk and take no memory.
        adapted = with_adapter(self._read("auto"), folder)
        merged = _merged(adapted, dtype, target or "cpu")
        return merged if target else placement.spread(merged)

    def _read(self, dtype: torch.dtype | str) -> Any:
        """The model, on the host."""
        mend_downloads(self.source, self.revision)
        with loading(self.source) as transformers:
            model, report = getattr(transformers, self.auto_class).from_pretrained(
                self.source,
                config=copy.deepcopy(self.config),
                revision=self.revision,
                dtype=dtype,
                use_safetensors=True,
                output_loading_info=True,
            )
        # transformers fills them with random numbers.
        if missing := sorted(report["missing_keys"]):
            raise ModelError(
                f"{self.source} lacks {len(missing)} of a {type(model).__name__}'s weights, such as {missing[0]}; "
                "use a whole checkpoint"
            )
        return model.eval()


def with_adapter(model: Any, folder: str, trainable: bool = False) -> Any:
    """The model with a LoRA adapter beside its weights."""
    import peft

    # PEFT warns that Flan-T5's embeddings are not tied, which they never were.
    with loading(folder), warnings.catch_warnings(action="ignore"):
        # Unless it is told, PEFT reads the file onto the first GPU.
        return peft.PeftModel.from_pretrained(model, folder, is_trainable=trainable, torch_device="cpu").eval()


def _merged(adapted: Any, dtype: torch.dtype, device: str) -> Any:
    """Merge one layer at a time and move it on, so that the host never holds the whole model in float32."""
    from peft.tuners.lora import LoraLayer

    for layer in adapted.modules():
        if isinstance(layer, LoraLayer):
            base = layer.get_base_layer()
            # Added to bfloat16 weights, much of a small update would be rounded away.
            base.weight.data = base.weight.data.to(torch.float32, copy=True)
            layer.merge()
            base.to(device, dtype)
    # PEFT warns of each layer that is merged already.
    with warnings.catch_warnings(action="ignore"):
        return adapted.merge_and_unload().to(device, dtype).eval()
