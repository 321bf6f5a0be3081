"""The two things that a program asks of any model: write some text, or weigh a few labels."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import dspy
from dspy.adapters import Prompt
from dspy.clients.requests import build_request
from dspy.lm15 import Message, Response
from dspy.utils.exceptions import LMError

from rexgot.errors import RexgotError
from rexgot.lm import usage
from rexgot.lm.model import NamedLM, is_local

_TOP_LOGPROBS = 20
_LABEL_TOKENS = 8
# How far below the least likely listed token an unlisted label is taken to lie.
_UNLISTED_GAP = 1.0

Memo = dict[tuple[str, "Conversation", str], Response]
_memo: ContextVar[Memo | None] = ContextVar("rexgot_memo", default=None)


@dataclass(frozen=True)
class Conversation:
    """A request, after optional instructions and (request, reply) examples."""

    request: str
    instructions: str = ""
    examples: tuple[tuple[str, str], ...] = ()

    @property
    def text(self) -> str:
        """All of it as one text, for models that do not chat."""
        parts = [self.instructions, *(f"{request} {reply}" for request, reply in self.examples), self.request]
        return "\n\n".join(filter(None, parts))

    def as_prompt(self, chat: bool) -> Prompt:
        if not chat:
            return Prompt(messages=(Message.user(self.text),))
        turns = [turn for ask, reply in self.examples for turn in (Message.user(ask), Message.assistant(reply))]
        return Prompt(messages=(*turns, Message.user(self.request)), system=self.instructions or None)


@dataclass(frozen=True)
class Reply:
    text: str
    cut: bool = False
    logprobs: list[float] | None = None


@contextmanager
def remembering(memo: Memo) -> Iterator[None]:
    """Answer repeated requests from `memo`, whether or not the model's cache is on."""
    token = _memo.set(memo)
    try:
        yield
    finally:
        _memo.reset(token)


def write(lm: dspy.BaseLM, conversation: Conversation, *, max_tokens: int, temperature: float, seed: int) -> Reply:
    response = _send(lm, conversation, {"max_tokens": max_tokens, **_sampling(temperature, seed)})
    return Reply((response.text or "").strip(), cut=response.finish_reason == "length")


def score(
    lm: dspy.BaseLM, conversation: Conversation, labels: Sequence[str], leads: Sequence[str]
) -> list[list[float]]:
    """A local model's log-probability of each label, after its reply has begun with each lead."""
    response = _send(lm, conversation, {"labels": list(labels), "leads": list(leads)})
    return list(response.provider_data["logprobs"])


def choose(
    lm: dspy.BaseLM, conversation: Conversation, labels: Sequence[str], *, temperature: float, seed: int
) -> Reply:
    """A chat model's short reply, with each label's log-probability if the server gives them."""
    options = {"max_tokens": _LABEL_TOKENS, "logprobs": True, "top_logprobs": _TOP_LOGPROBS}
    response = _send(lm, conversation, options | _sampling(temperature, seed))
    return Reply((response.text or "").strip(), logprobs=_label_logprobs(response, labels))


def _sampling(temperature: float, seed: int) -> dict[str, Any]:
    # Greedy requests carry no seed, so that they share cache entries.
    return {"temperature": temperature, "seed": seed} if temperature else {"temperature": 0.0}


def _bare(token: str) -> str:
    return re.sub(r"[\W_]", "", token).lower()


def _label_logprobs(response: Response, labels: Sequence[str]) -> list[float] | None:
    """Read the alternatives to the reply's first word, if that word is a label."""
    names = [_bare(label) for label in labels]
    first = next((token for token in response.logprobs or () if _bare(token.token)), None)
    if first is None or _bare(first.token) not in names or not first.top:
        return None
    unlisted = min(other.logprob for other in first.top) - _UNLISTED_GAP
    return [
        max((other.logprob for other in (first, *first.top) if _bare(other.token) == name), default=unlisted)
        for name in names
    ]


def _send(lm: dspy.BaseLM, conversation: Conversation, options: dict[str, Any]) -> Response:
    memo, key = _memo.get(), (lm.model, conversation, repr(options))
    response = None if memo is None else memo.get(key)
    if response is None:
        # A plain dspy.LM is the caller's to configure: its own token limit wins.
        if not isinstance(lm, NamedLM) and (lm.kwargs.get("max_tokens") or "max_completion_tokens" in lm.kwargs):
            options = {name: value for name, value in options.items() if name != "max_tokens"}
        try:
            response = lm(build_request(lm, conversation.as_prompt(chat=not is_local(lm)), options))
        except LMError as error:
            # DSPy wraps whatever an engine raises.
            if isinstance(error.__cause__, RexgotError):
                raise error.__cause__ from None
            raise
        if memo is not None:
            memo[key] = response
    if is_local(lm):
        for warning in response.provider_data["warnings"]:
            usage.warn(warning)
    spent = response.usage
    usage.record(usage.Usage(calls=1, input_tokens=spent.input_tokens or 0, output_tokens=spent.output_tokens or 0))
    return response
