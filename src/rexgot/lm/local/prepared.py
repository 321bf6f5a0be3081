"""A model's int8 weights and tokenizer, kept on disk so that later loads need neither quantising nor transformers."""

import copy
import glob
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor

from rexgot.errors import InputError
from rexgot.lm.local import hardware, kernels
from rexgot.lm.local.packed import PackedT5
from rexgot.outputs import replacing
from rexgot.question import digest
from rexgot.storage import cache_folder

# Raise this when a change alters what the file holds.
_VERSION = 1


class _SavedTokenizer:
    """As much of transformers' tokenizer as `Vocabulary` uses."""

    def __init__(self, text: str, facts: dict[str, Any]) -> None:
        self._backend = Tokenizer.from_str(text)
        vars(self).update(facts)

    def __call__(self, text: str, add_special_tokens: bool, verbose: bool) -> SimpleNamespace:
        return SimpleNamespace(input_ids=self._backend.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, tokens: list[int], skip_special_tokens: bool) -> str:
        return str(self._backend.decode(tokens, skip_special_tokens=skip_special_tokens))


class Prepared:
    """The file of one revision of a model, with any adapter merged in. It is false while missing or damaged."""

    def __init__(self, source: str, revision: str, adapter: str = "") -> None:
        version = digest([source, revision, hardware.largest_int8_weight(), _VERSION])
        stem = "-".join(part for part in (Path(source).name, version, adapter) if part)
        self._path = cache_folder() / "int8" / f"{stem}.safetensors"

    @cached_property
    def _header(self) -> dict[str, str]:
        with suppress(OSError, SafetensorError), safe_open(self._path, "pt") as file:
            return dict(file.metadata())
        return {}

    def __bool__(self) -> bool:
        return bool(self._header)

    def or_sibling(self) -> "Prepared":
        """This file or, for its configuration and tokenizer, that of the same model with an adapter."""
        found = copy.copy(self)
        found._path = min(self._path.parent.glob(f"{glob.escape(self._path.stem)}*.safetensors"), default=self._path)
        return found

    @property
    def config(self) -> Any:
        return SimpleNamespace(**json.loads(self._header["config"]))

    def load_tokenizer(self) -> Any:
        return _SavedTokenizer(self._header["tokenizer"], json.loads(self._header["special tokens"]))

    def load_runner(self, dtype: torch.dtype) -> PackedT5:
        return _runner(self.config, load_file(self._path), dtype)

    def prepare(self, model: Any, tokenizer: Any, dtype: torch.dtype) -> PackedT5:
        """Quantise the model, and keep the result if the disk has room."""
        tensors: dict[str, Tensor] = {}

        def keep(name: str) -> Tensor:
            return tensors.setdefault(name, model.get_submodule(name).weight.detach().clone())

        def quantise(names: Sequence[str]) -> Any:
            joined = kernels.joined_weight([model.get_submodule(name) for name in names])
            tensors[f"{names[0]}.int8"], tensors[f"{names[0]}.scales"] = kernels.quantise(joined)

        # Building a runner says which weights it reads.
        PackedT5(model.config, keep, quantise, dtype)
        quantise(["lm_head"])
        config = model.config.to_dict() | {"scale_decoder_outputs": model.config.scale_decoder_outputs}
        special = {name: getattr(tokenizer, name) for name in ("all_special_tokens", "eos_token_id", "unk_token_id")}
        header = {
            "config": json.dumps(config, default=str),
            "tokenizer": tokenizer.backend_tokenizer.to_str(),
            "special tokens": json.dumps(special),
        }
        with suppress(InputError, SafetensorError):
            with replacing(self._path) as draft:
                save_file(tensors, draft, header)
            # Mapped from disk, the weights that are seldom read take no memory.
            tensors = load_file(self._path)
        return _runner(model.config, tensors, dtype)


def _runner(config: Any, tensors: dict[str, Tensor], dtype: torch.dtype) -> PackedT5:
    def linear(names: Sequence[str]) -> kernels.Linear:
        return kernels.Int8Linear(tensors[f"{names[0]}.int8"], tensors[f"{names[0]}.scales"], dtype)

    return PackedT5(config, tensors.__getitem__, linear, dtype)
