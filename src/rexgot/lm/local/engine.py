"""The DSPy engine for local seq2seq models."""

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
from rexgot.lm.local.padded import PaddedSeq2Seq
from rexgot.lm.local.tokens import Vocabulary
from rexgot.question import digest

# Raise this when a change here alters outputs, so that cached ones are not reused.
_ENGINE_VERSION = 1
_CPU_BATCH_TOKENS = 1024
_GPU_BATCH_TOKENS = 16_384
_MOST_CPU_WORKERS = 4
_DEFAULT_MAX_TOKENS = 128
# Read once: the workers change what torch reports to threads that start later.
_CORES = torch.get_num_threads()


class LocalEngine:
    """Generates text or, when a request's extensions hold `labels` and `leads`, scores labels."""

    def __init__(self, runner: Runner, vocabulary: Vocabulary, description: dict[str, Any]) -> None:
        self.vocabulary = vocabulary
        self._description = description
        if description["device"] == "cpu":
            # Cores do more on batches of their own than by sharing each matrix product.
            workers = min(_CORES, _MOST_CPU_WORKERS)
            self._batcher = Batcher(runner, _CPU_BATCH_TOKENS, workers, threads=_CORES // workers)
        else:
            self._batcher = Batcher(runner, _GPU_BATCH_TOKENS)

    @classmethod
    def load(cls, spec: ModelSpec) -> Self:
        device = hardware.choose_device(spec.device)
        checkpoint = Checkpoint.find(spec)
        packable = device == "cpu" and packed.supports(checkpoint.config)
        precision = hardware.choose_precision(spec.precision, device, packable)
        dtype = getattr(torch, hardware.float_precision(device) if precision == "int8" else precision)
        runner: Runner
        if packable:
            # float32 weights are mapped from disk, not copied, and converted one layer at a time.
            model = checkpoint.load_model(torch.float32, device).requires_grad_(False)
            runner = packed.PackedT5(model, kernels.frozen(precision, dtype), dtype)
            hardware.keep_freed_memory()
        else:
            runner = PaddedSeq2Seq(checkpoint.load_model(dtype, device))
        description = {"model": spec.model, "revision": checkpoint.revision, "device": device, "precision": precision}
        return cls(runner, Vocabulary(checkpoint.load_tokenizer()), description)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def identity(self) -> str:
        """Part of every cache key, since DSPy's own key leaves the engine out."""
        return f"local/{self._description['model']}@{digest([self._description, _ENGINE_VERSION])}"

    def describe(self) -> dict[str, Any]:
        return dict(self._description)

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
            reply, written, cut = "", 0, False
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
            return self._batcher.run(job)
        except (FloatingPointError, torch.OutOfMemoryError) as error:
            raise QuestionError(f"{first_line(error)}; try another precision or a smaller model") from None

    def _warnings(self, text: str, job: Job) -> list[str]:
        if self.vocabulary.tokenizer.unk_token_id not in job.prompt:
            return []
        return [f"the model's tokenizer cannot represent these characters: {self.vocabulary.unreadable(text)[:40]}"]
