"""What the DSPy engines of all local models share: a device, a batcher, and turning requests into jobs."""

import secrets
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import torch
from dspy.lm15 import Message, Request, Response, Usage

from rexgot.errors import ModelError, QuestionError, RexgotError, first_line
from rexgot.lm import usage
from rexgot.lm.config import DEFAULT_INPUT_TOKENS, ModelSpec
from rexgot.lm.local import hardware
from rexgot.lm.local.batcher import Batcher
from rexgot.lm.local.checkpoint import Checkpoint
from rexgot.lm.local.jobs import GenerateJob, Job, Tokens
from rexgot.lm.local.origins import origin_of
from rexgot.lm.local.tokens import Vocabulary
from rexgot.question import digest
from rexgot.threads import after_fork

# Raise this when a change here alters outputs, so that cached ones are not reused.
_ENGINE_VERSION = 3
_CPU_BATCH_TOKENS = 1024
_CPU_QUESTIONS, _MOST_QUESTIONS = 16, 256
# What a short question has waiting at a time.
_TOKENS_PER_QUESTION = 80
_DEFAULT_MAX_TOKENS = 128

_loading = threading.Lock()


def _renew_lock() -> None:
    global _loading
    _loading = threading.Lock()


after_fork(_renew_lock)


class LocalEngine(ABC):
    """Writes text or, when a request's extensions hold `labels`, scores them once for each of `leads`.

    Attributes:
        family: The key of the profile for models that have none of their own.
        takes_turns: Whether a prompt is a list of chat messages, and not one text.
        longest_input: The positions that the model has, if they are limited.
    """

    family: ClassVar[str]
    takes_turns: ClassVar[bool] = False
    longest_input: int | None = None

    def __init__(self, spec: ModelSpec, checkpoint: Checkpoint, device: str, precision: str, tokenizer: Any) -> None:
        self.checkpoint, self.device, self.precision = checkpoint, device, precision
        self.dtype = getattr(torch, hardware.float_precision(device) if precision == "int8" else precision)
        self.vocabulary = Vocabulary(tokenizer)
        self._description = {
            "model": spec.model,
            "revision": checkpoint.revision,
            "device": device,
            "precision": precision,
        }
        self._without_adapter = {} if spec.adapter else {"adapter": False}
        self._batcher: Batcher | None = None

    @abstractmethod
    def load_runner(self) -> Any:
        """An object with a method for each kind of job that this engine makes."""

    @abstractmethod
    def scoring_job(self, request: Request, asked: Mapping[str, Any]) -> Job: ...

    @abstractmethod
    def writing_prompt(self, request: Request) -> Tokens: ...

    def read(self, logprobs: torch.Tensor, labels: list[str]) -> torch.Tensor:
        """A scoring job's result, as a column per label."""
        return logprobs

    def load(self) -> Batcher:
        """Weights are read on first use, so that a program holds only those that it runs on."""
        with _loading:
            if self._batcher is None:
                runner = self._load_or_refuse()
                if self.device == "cpu":
                    hardware.keep_freed_memory()
                    self._batcher = Batcher(runner, _CPU_BATCH_TOKENS, *hardware.cpu_workers())
                else:
                    self._batcher = Batcher(runner, hardware.batch_tokens(self.device, self.checkpoint.config))
            return self._batcher

    def _load_or_refuse(self) -> Any:
        """A model that cannot be loaded would fail every question, so its error stops the run."""
        try:
            return self.load_runner()
        except RexgotError:
            raise
        except Exception as error:
            fix = (
                "free some memory, or use a smaller model" if hardware.is_out_of_memory(error) else "use another model"
            )
            raise ModelError(
                f"cannot run {self._description['model']} on {self.device} "
                f"({type(error).__name__}: {first_line(error)}); {fix}"
            ) from error

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @cached_property
    def origin(self) -> str:
        return origin_of(self.checkpoint)

    @property
    def identity(self) -> str:
        """Part of every cache key, since DSPy's own key leaves the engine out."""
        return f"local/{self._description['model']}@{digest([self._description, _ENGINE_VERSION])}"

    def describe(self) -> dict[str, Any]:
        return self._description | self._without_adapter

    def input_budget(self, chosen: int | None) -> int:
        budget = chosen or DEFAULT_INPUT_TOKENS
        return min(budget, self.longest_input or budget)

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
        asked = request.config.extensions or {}
        data: dict[str, Any] = {
            "warnings": self.vocabulary.warnings(" ".join([text_in(request), *asked.get("leads", ())]))
        }
        if "labels" in asked:
            job = self.scoring_job(request, asked)
            logprobs = self.read(self._run(job), asked["labels"])
            if not logprobs.isfinite().all():
                raise QuestionError("the model produced NaN logits; use precision float32")
            data["logprobs"] = logprobs.tolist()
            # For `inspect_history`: the likeliest label of each line.
            reply, read, written, cut = ", ".join(asked["labels"][row.argmax()] for row in logprobs), job.size, 0, False
        else:
            reply, read, written, cut = self._write(request)
        usage.record(usage.Usage(fresh_calls=1, fresh_tokens=read + written))
        return Response(
            id=None,
            model=request.model,
            message=Message.assistant(reply),
            finish_reason="length" if cut else "stop",
            usage=Usage(input_tokens=read, output_tokens=written),
            provider_data=data,
        )

    def _write(self, request: Request) -> tuple[str, int, int, bool]:
        """The reply, the tokens read and written, and whether it was cut."""
        config, prompt = request.config, self.writing_prompt(request)
        seed = config.seed if config.seed is not None else secrets.randbelow(2**31) if config.temperature else 0
        limit = min(config.max_tokens or _DEFAULT_MAX_TOKENS, (self.longest_input or 2**31) - 2)
        tokens = self._run(GenerateJob(prompt, limit, config.temperature or 0, seed, config.top_p or 1.0))
        whole = self.vocabulary.decode(tokens)
        reply = min([whole, *(whole.partition(stop)[0] for stop in config.stop or () if stop)], key=len)
        cut = reply == whole and len(tokens) == limit and tokens[-1] != self.vocabulary.tokenizer.eos_token_id
        return reply, len(prompt), len(tokens), cut

    def _run(self, job: Job) -> Any:
        try:
            return self.load().run(job)
        except (FloatingPointError, RuntimeError) as error:
            if not (isinstance(error, FloatingPointError) or hardware.is_out_of_memory(error)):
                raise
            raise QuestionError(f"{first_line(error)}; try another precision or a smaller model") from None


def text_in(request: Request) -> str:
    return "\n\n".join(filter(None, [request.system, *(message.text for message in request.messages)]))
