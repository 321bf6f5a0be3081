"""What is asked of any model: to write some text, or to weigh a few labels. Each kind has its own way."""

import re
import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, ClassVar

import dspy
from dspy.adapters import Prompt
from dspy.clients.requests import build_request
from dspy.lm15 import Message, Response

from rexgot.errors import ModelError
from rexgot.lm import transcript
from rexgot.lm.remote.cache import forgetting_replies_on
from rexgot.threads import holding_value

Config = Mapping[str, Any]
"""A predictor's: `temperature`, `max_tokens` and so on."""

CHAT_TOKENS = 2048
_API_INPUT_TOKENS = 12_000
_TOP_LOGPROBS = 20
_LABEL_TOKENS = 8
# How far below the least likely listed token an unlisted label is taken to lie.
_UNLISTED_GAP = 1.0


@dataclass(frozen=True)
class Reply:
    """`logprobs` has one value for each label that was asked about, unless the model gives none."""

    text: str
    cut: bool = False
    logprobs: list[float] | None = None


@dataclass(frozen=True)
class Choice:
    """A request for the labels' log-probabilities, once for each of `parts`.

    Attributes:
        parts: Beginnings of the reply or, with `ends_prompt`, endings of the prompt, which is then read once.
    """

    prompt: Prompt
    labels: Sequence[str]
    parts: Sequence[str] = ("",)
    ends_prompt: bool = False


@dataclass
class _SharedChoices:
    locks: defaultdict[str, threading.Lock] = field(default_factory=lambda: defaultdict(threading.Lock))
    responses: dict[str, Response] = field(default_factory=dict)


_shared: ContextVar[_SharedChoices | None] = ContextVar("rexgot_shared_choices", default=None)


def sharing_choices() -> AbstractContextManager[None]:
    """Inside, identical requests for a local model's log-probabilities are sent and counted once."""
    return holding_value(_shared, _shared.get() or _SharedChoices())


def text_of(prompt: Prompt) -> str:
    return "\n\n".join(filter(None, [prompt.system, *(message.text for message in prompt.messages)]))


def text_prompt(request: str, instructions: str, examples: Sequence[tuple[str, str]]) -> Prompt:
    parts = [instructions, *(f"{ask} {reply}" for ask, reply in examples), request]
    return Prompt(messages=(Message.user("\n\n".join(filter(None, parts))),))


class Backend(ABC):
    """One kind of model.

    Attributes:
        follows_formats: Whether it can keep to the tags and JSON of DSPy's own adapters.
    """

    follows_formats: ClassVar[bool]

    def __init__(self, lm: Any) -> None:
        self.lm = lm

    @property
    @abstractmethod
    def profile_keys(self) -> list[str]:
        """What the model is, from the most particular name to its family's."""

    @property
    @abstractmethod
    def input_budget(self) -> int: ...

    @property
    @abstractmethod
    def questions_at_once(self) -> int: ...

    @abstractmethod
    def count_tokens(self, text: str) -> int: ...

    @abstractmethod
    def load(self) -> None:
        """Bring the weights into memory."""

    @abstractmethod
    def trainable_engine(self) -> Any:
        """The engine whose weights can be fine-tuned, or else a `ModelError`."""

    @abstractmethod
    def choose(self, choice: Choice, config: Config) -> list[Reply]:
        """A reply for each of the choice's parts."""

    def forgetting_on(self, error: type[Exception]) -> AbstractContextManager[None]:
        """If the block raises `error`, its replies leave the cache, unless they could never be other."""
        return nullcontext()

    def fits(self, text: str) -> bool:
        return len(text.encode()) < self.input_budget or self.count_tokens(text) <= self.input_budget

    def prompt(self, request: str, instructions: str = "", examples: Sequence[tuple[str, str]] = ()) -> Prompt:
        """`examples` are requests with their replies."""
        turns = [turn for ask, reply in examples for turn in (Message.user(ask), Message.assistant(reply))]
        return Prompt(messages=(*turns, Message.user(request)), system=instructions or None)

    def write(self, prompt: Prompt, config: Config, most_tokens: int | None = None) -> Reply:
        """`most_tokens` applies unless the model or `config` has a limit of its own."""
        response = self._send(prompt, config, most_tokens)
        return Reply((response.text or "").strip(), cut=response.finish_reason == "length")

    def _send(self, prompt: Prompt, config: Config, most_tokens: int | None = None) -> Response:
        has_limit = self.lm.kwargs.get("max_tokens") or "max_completion_tokens" in self.lm.kwargs
        options = {**({"max_tokens": most_tokens} if most_tokens and not has_limit else {}), **config}
        execution = {name: config[name] for name in ("cache", "rollout_id") if config.get(name) is not None}
        return self.lm(build_request(self.lm, prompt, options), **execution)


class ApiBackend(Backend):
    """A chat model behind an API, which any plain `dspy.LM` is taken to be."""

    follows_formats = True

    @property
    def profile_keys(self) -> list[str]:
        return ["api"]

    @property
    def input_budget(self) -> int:
        return getattr(getattr(self.lm, "spec", None), "max_input_tokens", None) or _API_INPUT_TOKENS

    @property
    def questions_at_once(self) -> int:
        return getattr(getattr(self.lm, "spec", None), "concurrency", 8)

    def count_tokens(self, text: str) -> int:
        """A token is taken as four bytes."""
        return -(-len(text.encode()) // 4)

    def load(self) -> None:
        """There is nothing to load."""

    def forgetting_on(self, error: type[Exception]) -> AbstractContextManager[None]:
        return forgetting_replies_on(error)

    def trainable_engine(self) -> Any:
        raise ModelError(
            f"{getattr(self.lm, 'name', self.lm.model)} is an API model; fine-tune a local one, or use `rexgot compile`"
        )

    def choose(self, choice: Choice, config: Config) -> list[Reply]:
        """A reply cannot be begun for the model, so the choice has no parts."""
        prompt, labels = choice.prompt, choice.labels
        asked = {"logprobs": True, "top_logprobs": _TOP_LOGPROBS, **config}
        response = self._send(prompt, asked, _LABEL_TOKENS)
        first_word = _bare(next(iter((response.text or "").split()), ""))
        if response.finish_reason == "length" and first_word not in map(_bare, labels):
            # It may be thinking aloud, after a `<think>` that its server put in the prompt.
            response = self._send(prompt, asked, CHAT_TOKENS)
        return [Reply((response.text or "").strip(), logprobs=_label_logprobs(response, labels))]


class LocalBackend(Backend):
    """A model in this process, whose engine reads the log-probabilities exactly."""

    follows_formats = False

    @property
    def profile_keys(self) -> list[str]:
        origin = self.lm.engine.origin
        return [*([f"{origin}+adapter"] if self.lm.spec.adapter else []), origin, self.lm.engine.family]

    @property
    def input_budget(self) -> int:
        return int(self.lm.engine.input_budget(self.lm.spec.max_input_tokens))

    @property
    def questions_at_once(self) -> int:
        return int(self.lm.engine.questions_at_once())

    def count_tokens(self, text: str) -> int:
        return int(self.lm.engine.count_tokens(text))

    def load(self) -> None:
        self.lm.engine.load()

    def trainable_engine(self) -> Any:
        if self.lm.engine.family != "seq2seq":
            raise ModelError(f"{self.lm.name} is no seq2seq model; fine-tune flan-t5-base, or use `rexgot compile`")
        return self.lm.engine

    def choose(self, choice: Choice, config: Config) -> list[Reply]:
        # No sampling setting can change a score. Users' caches are keyed by the name `leads`.
        options = {"labels": list(choice.labels), "leads": list(choice.parts), "cache": config.get("cache")}
        options |= {"ends_prompt": True} if choice.ends_prompt else {}
        shared, key = _shared.get() or _SharedChoices(), repr((self.lm.model, text_of(choice.prompt), options))
        with shared.locks[key]:
            if key in shared.responses:
                transcript.note(build_request(self.lm, choice.prompt, options), shared.responses[key])
            else:
                shared.responses[key] = self._send(choice.prompt, options)
        return [Reply("", logprobs=row) for row in shared.responses[key].provider_data["logprobs"]]


class TextBackend(LocalBackend):
    """A local model that takes one text, and no turns."""

    def prompt(self, request: str, instructions: str = "", examples: Sequence[tuple[str, str]] = ()) -> Prompt:
        return text_prompt(request, instructions, examples)


def backend_of(lm: dspy.BaseLM) -> Backend:
    return getattr(lm, "backend", ApiBackend)(lm)


def _bare(token: str) -> str:
    """Some servers give tokens as their tokenizer spells them, with Ġ for a space and Ċ for a line break."""
    return re.sub(r"[\W_ĠĊ]", "", token).lower()


def _label_logprobs(response: Response, labels: Sequence[str]) -> list[float] | None:
    """Read the alternatives to the reply's first word after any thinking, if that word is a label."""
    names = [_bare(label) for label in labels]
    first = _first_word(response.logprobs or ())
    # Thinking that a server keeps apart from the reply may still open its logprobs.
    reply = _bare((response.text or "").rpartition("</think>")[2])
    if first is None or _bare(first.token) not in names or not first.top or not reply.startswith(_bare(first.token)):
        return None
    unlisted = min(other.logprob for other in first.top) - _UNLISTED_GAP
    return [
        max((other.logprob for other in (first, *first.top) if _bare(other.token) == name), default=unlisted)
        for name in names
    ]


def _first_word(tokens: Sequence[Any]) -> Any:
    """The first token after any thinking that is more than punctuation; None if there is none."""
    text = "".join(token.token for token in tokens)
    thinking = len(text) - len(text.rpartition("</think>")[2])
    starts = accumulate((len(token.token) for token in tokens), initial=0)
    after_thinking = (token for token, start in zip(tokens, starts, strict=False) if start >= thinking)
    return next((token for token in after_thinking if _bare(token.token)), None)
