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
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor

from rexgot.errors import InputError
from rexgot.lm.local import hardware, kernels
from rexgot.lm.local.fused import FusedT5
from rexgot.outputs import replacing
from rexgot.question import digest
from rexgot.storage import cache_folder

# Raise this when a change alters what the file holds.
_VERSION = 2
_HEADER_CHECKSUM = "header checksum"
_WEIGHTS_CHECKSUM = "weights checksum"


class _SavedTokenizer:
    """As much of transformers' tokenizer as `Vocabulary` uses."""

    def __init__(self, text: str, facts: dict[str, Any]) -> None:
        self._backend = Tokenizer.from_str(text)
        self.added_tokens_decoder = self._backend.get_added_tokens_decoder()
        vars(self).update(facts)

    def __call__(self, text: str, add_special_tokens: bool, verbose: bool) -> SimpleNamespace:
        return SimpleNamespace(input_ids=self._backend.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, tokens: list[int], skip_special_tokens: bool) -> str:
        return str(self._backend.decode(tokens, skip_special_tokens=skip_special_tokens))


class Prepared:
    """The file of one revision of a model, with any adapter merged in.

    It is false while it is missing or its header is damaged. The weights are checked as they are loaded.
    """

    def __init__(self, source: str, revision: str, adapter: str = "") -> None:
        version = digest([source, revision, hardware.cpu_has_vnni(), _VERSION])
        stem = "-".join(part for part in (Path(source).name, version, adapter) if part)
        self._path = cache_folder() / "int8" / f"{stem}.safetensors"

    @cached_property
    def _header(self) -> dict[str, str]:
        with suppress(OSError, SafetensorError), safe_open(self._path, "pt") as file:
            header = dict(file.metadata() or {})
            if header.pop(_HEADER_CHECKSUM, None) == _header_checksum(header):
                return header
        return {}

    def __bool__(self) -> bool:
        return bool(self._header)

    def or_sibling(self) -> "Prepared":
        """This file or, for its configuration and tokenizer, that of the same model with an adapter."""
        siblings = sorted(self._path.parent.glob(f"{glob.escape(self._path.stem)}*.safetensors"))
        return next(filter(None, map(self._at, siblings)), self)

    def _at(self, path: Path) -> "Prepared":
        other = copy.copy(self)
        other._path = path
        vars(other).pop("_header", None)
        return other

    @property
    def config(self) -> Any:
        return SimpleNamespace(**json.loads(self._header["config"]))

    def load_tokenizer(self) -> Any:
        return _SavedTokenizer(self._header["tokenizer"], json.loads(self._header["special tokens"]))

    def load_runner(self) -> FusedT5 | None:
        """None if the file is missing, or is not as it was written."""
        tensors = self._checked_tensors(self._header[_WEIGHTS_CHECKSUM]) if self else None
        return _runner(self.config, tensors) if tensors else None

    def _checked_tensors(self, checksum: str) -> dict[str, Tensor] | None:
        with suppress(OSError, SafetensorError):
            if _weights_checksum(load_file(self._path)) == checksum:
                # Mapped afresh, the weights that are seldom read take no memory.
                return load_file(self._path)
        return None

    def prepare(self, model: Any, tokenizer: Any) -> FusedT5:
        """Quantise the model, and keep the result if the disk has room."""
        tensors: dict[str, Tensor] = {}

        def keep(name: str) -> Tensor:
            return tensors.setdefault(name, model.get_submodule(name).weight.detach().clone())

        def quantise(names: Sequence[str]) -> Any:
            joined = kernels.joined_weight([model.get_submodule(name) for name in names])
            tensors[f"{names[0]}.int8"], tensors[f"{names[0]}.scales"] = kernels.quantise(joined)

        # Building a runner says which weights it reads.
        FusedT5(model.config, keep, quantise, torch.float32)
        quantise(["lm_head"])
        config = model.config.to_dict() | {"scale_decoder_outputs": model.config.scale_decoder_outputs}
        special = {name: getattr(tokenizer, name) for name in ("all_special_tokens", "eos_token_id", "unk_token_id")}
        header = {
            "config": json.dumps(config, default=str),
            "tokenizer": tokenizer.backend_tokenizer.to_str(),
            "special tokens": json.dumps(special),
            _WEIGHTS_CHECKSUM: _weights_checksum(tensors),
        }
        with suppress(InputError, SafetensorError), replacing(self._path) as draft:
            save_file(tensors, draft, header | {_HEADER_CHECKSUM: _header_checksum(header)})
        return _runner(model.config, self._checked_tensors(header[_WEIGHTS_CHECKSUM]) or tensors)


def _header_checksum(header: dict[str, str]) -> str:
    lines = [f"{name}: {header[name]}" for name in sorted(header)]
    return xxhash.xxh3_64_hexdigest("\n".join(lines).encode())


def _weights_checksum(tensors: dict[str, Tensor]) -> str:
    checksum = xxhash.xxh3_64()
    for name, tensor in sorted(tensors.items()):
        checksum.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        checksum.update(tensor.flatten().view(torch.uint8).numpy().data)
    return checksum.hexdigest()


def _runner(config: Any, tensors: dict[str, Tensor]) -> FusedT5:
    kernel = kernels.for_workers()

    def linear(names: Sequence[str]) -> kernels.Linear:
        return kernel(tensors[f"{names[0]}.int8"], tensors[f"{names[0]}.scales"])

    return FusedT5(config, tensors.__getitem__, linear, torch.float32)
