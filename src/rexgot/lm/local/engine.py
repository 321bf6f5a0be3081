"""The DSPy engine for local seq2seq models."""

import copy
import re
import threading
from pathlib import Path
from typing import Any, Self

import torch
from dspy.lm15 import Message, Request, Response, Usage

from rexgot.errors import QuestionError, first_line
from rexgot.lm import usage
from rexgot.lm.config import ModelSpec
from rexgot.lm.local import hardware, kernels, packed
from rexgot.lm.local.batcher import Batcher, Job
from rexgot.lm.local.checkpoint import Checkpoint
from rexgot.lm.local.jobs import GenerateJob, Runner
from rexgot.lm.local.prepared import Prepared
from rexgot.lm.local.tokens import Vocabulary
from rexgot.lm.weights import Weights
from rexgot.question import digest

# Raise this when a change here alters outputs, so that cached ones are not reused.
_ENGINE_VERSION = 1
_CPU_BATCH_TOKENS = 1024
_CPU_QUESTIONS, _MOST_QUESTIONS = 16, 256
# What a short question has waiting at a time.
_TOKENS_PER_QUESTION = 80
_DEFAULT_MAX_TOKENS = 128
# Some checkpoints were trained on these, unknown tokens and all.
_SEPARATORS = re.compile(r" (?:\\n|<utt>) ")

_loading = threading.Lock()


class LocalEngine:
    """Generates text or, when a request's extensions hold `labels`, scores them after each of `leads`."""

    def __init__(self, spec: ModelSpec) -> None:
        self.device = hardware.choose_device(spec.device)
        self.checkpoint = Checkpoint.find(spec)
        self._prepared = Prepared(self.checkpoint.source, self.checkpoint.revision)
        saved = self._prepared if self.device == "cpu" and self._prepared else self.checkpoint
        self.packable = packed.supports(saved.config) and self.device == "cpu"
        self.precision = hardware.choose_precision(spec.precision, self.device, self.packable)
        if self.precision == "int8" and not kernels.works("int8"):
            self.precision = hardware.float_precision(self.device)
        self.dtype = getattr(
            torch, hardware.float_precision(self.device) if self.precision == "int8" else self.precision
        )
        self.vocabulary = Vocabulary(saved.load_tokenizer())
        self._description = {
            "model": spec.model,
            "revision": self.checkpoint.revision,
            "device": self.device,
            "precision": self.precision,
        }
        self._weights: Weights | None = None
        self._batcher: Batcher | None = None

    def with_weights(self, weights: Weights) -> Self:
        tuned = copy.copy(self)
        tuned._description = self._description | {"weights": weights.checksum}
        tuned._weights, tuned._batcher = weights, None
        return tuned

    def load(self) -> Batcher:
        """Weights are read on first use, so that a fine-tuned program does not hold its base model as well."""
        with _loading:
            if self._batcher is None:
                runner = self._load_runner()
                if self.device == "cpu":
                    self._batcher = Batcher(runner, _CPU_BATCH_TOKENS, *hardware.cpu_workers())
                else:
                    self._batcher = Batcher(runner, hardware.batch_tokens(self.device, self.checkpoint.config))
            return self._batcher

    def _load_runner(self) -> Runner:
        if self.packable:
            hardware.keep_freed_memory()
        # A folder's files change as its owner trains, and each state would leave a copy behind.
        reusable = self.precision == "int8" and not self._weights and not Path(self.checkpoint.source).is_dir()
        if reusable and self._prepared:
            return self._prepared.load_runner(self.dtype)
        # float32 weights are mapped from disk, not copied, and converted one layer at a time.
        dtype = torch.float32 if self.packable else self.dtype
        if self._weights:
            model = self.checkpoint.load_tuned(self._weights.folder, dtype, self.device)
        else:
            model = self.checkpoint.load_model(dtype, self.device)
        if reusable:
            return self._prepared.prepare(model, self.vocabulary.tokenizer, self.dtype)
        if self.packable:
            return packed.PackedT5.of(
                model.requires_grad_(False), kernels.frozen(self.precision, self.dtype), self.dtype
            )
        from rexgot.lm.local.padded import PaddedSeq2Seq

        return PaddedSeq2Seq(model)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def identity(self) -> str:
        """Part of every cache key, since DSPy's own key leaves the engine out."""
        return f"local/{self._description['model']}@{digest([self._description, _ENGINE_VERSION])}"

    def describe(self) -> dict[str, Any]:
        return dict(self._description)

    def questions_at_once(self) -> int:
        """Enough to fill a batch."""
        if self.device == "cpu":
            return _CPU_QUESTIONS
        wanted = hardware.batch_tokens(self.device, self.checkpoint.config) // _TOKENS_PER_QUESTION
        return max(_CPU_QUESTIONS, min(wanted, _MOST_QUESTIONS))

    def count_tokens(self, text: str) -> int:
        return len(self.vocabulary.encode(text, whole=True))

    def complete(self, request: Request) -> Response:
        usage.admit_call()
        text = "\n\n".join(filter(None, [request.system, *(message.text for message in request.messages)]))
        config, extensions = request.config, request.config.extensions or {}
        data: dict[str, Any] = {}
        job: Job
        if "labels" in extensions:
            job = self.vocabulary.score_job(text, extensions["leads"], extensions["labels"])
            logprobs = self._run(job)
            if not logprobs.isfinite().all():
                raise QuestionError("the model produced NaN logits; use precision float32")
            data["logprobs"] = logprobs.tolist()
            # For `inspect_history`: the likeliest label after each prefix.
            reply, written, cut = ", ".join(extensions["labels"][row.argmax()] for row in logprobs), 0, False
        else:
            prompt = self.vocabulary.encode(text, whole=True)
            job = GenerateJob(
                prompt, config.max_tokens or _DEFAULT_MAX_TOKENS, config.temperature or 0, config.seed or 0
            )
            tokens = self._run(job)
            reply, written = self.vocabulary.decode(tokens), len(tokens)
            cut = tokens[-1] != self.vocabulary.tokenizer.eos_token_id
        data["warnings"] = self._warnings(text, job)
        usage.record(usage.Usage(fresh_calls=1, fresh_tokens=job.size + written))
        return Response(
            id=None,
            model=request.model,
            message=Message.assistant(reply),
            finish_reason="length" if cut else "stop",
            usage=Usage(input_tokens=job.size, output_tokens=written),
            provider_data=data,
        )

    def _run(self, job: Job) -> Any:
        try:
            return self.load().run(job)
        except (FloatingPointError, RuntimeError) as error:
            if not (isinstance(error, FloatingPointError) or hardware.is_out_of_memory(error)):
                raise
            raise QuestionError(f"{first_line(error)}; try another precision or a smaller model") from None

    def _warnings(self, text: str, job: Job) -> list[str]:
        if self.vocabulary.tokenizer.unk_token_id not in job.prompt:
            return []
        unreadable = self.vocabulary.unreadable(_SEPARATORS.sub(" ", text))[:40]
        return [f"the model's tokenizer cannot represent these characters: {unreadable}"] if unreadable else []
