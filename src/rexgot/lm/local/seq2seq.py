"""The engine of encoder-decoder models."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from dspy.lm15 import Request

from rexgot.lm.config import ModelSpec
from rexgot.lm.local import fused, hardware, kernels, t5
from rexgot.lm.local.checkpoint import Checkpoint
from rexgot.lm.local.engine import LocalEngine, text_in
from rexgot.lm.local.jobs import Job, Tokens
from rexgot.lm.local.packed import PackedT5
from rexgot.lm.local.prepared import Prepared
from rexgot.lm.weights import Weights


class Seq2SeqEngine(LocalEngine):
    """Flan-T5 runs on our own kernels on a CPU; anything else on transformers' forward pass."""

    family = "seq2seq"
    can_train = True

    def __init__(self, spec: ModelSpec, checkpoint: Checkpoint, device: str) -> None:
        prepared = Prepared(checkpoint.source, checkpoint.revision).or_sibling()
        saved = prepared if device == "cpu" and prepared else checkpoint
        self.packable = t5.supports(saved.config) and device == "cpu"
        precision = hardware.choose_precision(spec.precision, device, self.packable and fused.supports(saved.config))
        if precision == "int8" and not kernels.works("int8"):
            precision = hardware.float_precision(device)
        super().__init__(spec, checkpoint, device, precision, saved.load_tokenizer())
        self.longest_input = getattr(saved.config, "max_position_embeddings", None)
        self._weights: Weights | None = None

    def with_weights(self, weights: Weights) -> Self:
        tuned = copy.copy(self)
        tuned._description = self._description | {"weights": weights.checksum}
        tuned._weights, tuned._batcher = weights, None
        return tuned

    def load_runner(self) -> Any:
        checkpoint, weights = self.checkpoint, self._weights
        prepared = Prepared(checkpoint.source, checkpoint.revision, weights.checksum if weights else "")
        # A user's files change as they train, and each state would leave a copy behind.
        lasting = (weights is None or weights.shipped) and not Path(checkpoint.source).is_dir()
        reusable = self.precision == "int8" and lasting
        if reusable and (runner := prepared.load_runner()):
            return runner
        # float32 weights are mapped from disk, not copied, and converted one layer at a time.
        dtype = torch.float32 if self.packable else self.dtype
        if weights:
            model = checkpoint.load_tuned(weights.folder, dtype, self.device)
        else:
            model = checkpoint.load_model(dtype, self.device)
        if reusable:
            return prepared.prepare(model, checkpoint.load_tokenizer())
        if self.precision == "int8":
            return fused.FusedT5.of(model.requires_grad_(False), kernels.frozen("int8", torch.float32), torch.float32)
        if self.packable:
            return PackedT5.of(model.requires_grad_(False), kernels.frozen(self.precision, self.dtype), self.dtype)
        from rexgot.lm.local.padded import PaddedSeq2Seq

        return PaddedSeq2Seq(model)

    def scoring_job(self, request: Request, asked: Mapping[str, Any]) -> Job:
        return self.vocabulary.choice_job(text_in(request), asked["leads"], asked["labels"], "ends_prompt" in asked)

    def writing_prompt(self, request: Request) -> Tokens:
        return self.vocabulary.encode(text_in(request), whole=True)
