"""The two things that an adapter asks of any model: write some text, or weigh a few labels."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import dspy
from dspy.adapters import Prompt
from dspy.clients.requests import build_request
from dspy.lm15 import Message, Response

from rexgot.lm import transcript

CHAT_TOKENS = 2048
_TOP_LOGPROBS = 20
_LABEL_TOKENS = 8
# How far below the least likely listed token an unlisted label is taken to lie.
_UNLISTED_GAP = 1.0


@dataclass(frozen=True)
class Reply:
    text: str
    cut: bool = False
    logprobs: list[float] | None = None


@dataclass
class _SharedScores:
    locks: defaultdict[str, threading.Lock] = field(default_factory=lambda: defaultdict(threading.Lock))
    scores: dict[str, Response] = field(default_factory=dict)


_shared: ContextVar[_SharedScores | None] = ContextVar("rexgot_shared_scores", default=None)


@contextmanager
def sharing_scores() -> Iterator[None]:
    """Inside, identical scoring requests are sent and counted once."""
    token = _shared.set(_shared.get() or _SharedScores())
    try:
        yield
    finally:
        _shared.reset(token)


def plain_prompt(request: str, instructions: str = "", examples: Sequence[tuple[str, str]] = ()) -> Prompt:
    """One text, for a model that does not chat: instructions, then (request, reply) examples, then the request."""
    parts = [instructions, *(f"{ask} {reply}" for ask, reply in examples), request]
    return Prompt(messages=(Message.user("\n\n".join(filter(None, parts))),))


def chat_prompt(request: str, instructions: str = "", examples: Sequence[tuple[str, str]] = ()) -> Prompt:
    turns = [turn for ask, reply in examples for turn in (Message.user(ask), Message.assistant(reply))]
    return Prompt(messages=(*turns, Message.user(request)), system=instructions or None)


def text_of(prompt: Prompt) -> str:
    return "\n\n".join(filter(None, [prompt.system, *(message.text for message in prompt.messages)]))


def write(lm: dspy.BaseLM, prompt: Prompt, config: Mapping[str, Any]) -> Reply:
    """`config` is a predictor's: `temperature`, `max_tokens` and so on."""
    response = _send(lm, prompt, config)
    return Reply((response.text or "").strip(), cut=response.finish_reason == "length")


def score(
    lm: dspy.BaseLM, prompt: Prompt, labels: Sequence[str], prefixes: Sequence[str], config: Mapping[str, Any] = {}
) -> list[list[float]]:
    """A local model's log-probability of each label, after its reply has begun with each prefix."""
    # Users' caches are keyed by the name `leads`. No sampling setting can change a score.
    options = {"labels": list(labels), "leads": list(prefixes), "cache": config.get("cache")}
    shared, key = _shared.get() or _SharedScores(), repr((lm.model, text_of(prompt), options))
    with shared.locks[key]:
        if key not in shared.scores:
            shared.scores[key] = _send(lm, prompt, options)
        else:
            transcript.note(build_request(lm, prompt, dict(options)), shared.scores[key])
        return list(shared.scores[key].provider_data["logprobs"])


def choose(lm: dspy.BaseLM, prompt: Prompt, labels: Sequence[str], config: Mapping[str, Any]) -> Reply:
    """A chat model's short reply, with each label's log-probability if the server gives them."""
    asked = {"logprobs": True, "top_logprobs": _TOP_LOGPROBS, **config}
    response = _send(lm, prompt, token_limit(lm, _LABEL_TOKENS) | asked)
    if response.finish_reason == "length" and _bare(next(iter((response.text or "").split()), "")) not in map(
        _bare, labels
    ):
        # It may be thinking aloud, after a `<think>` that its server put in the prompt.
        response = _send(lm, prompt, token_limit(lm, CHAT_TOKENS) | asked)
    return Reply((response.text or "").strip(), logprobs=_label_logprobs(response, labels))


def token_limit(lm: dspy.BaseLM, tokens: int) -> dict[str, int]:
    """A limit on the reply, unless the model was given its own."""
    return {} if lm.kwargs.get("max_tokens") or "max_completion_tokens" in lm.kwargs else {"max_tokens": tokens}


def _bare(token: str) -> str:
    """Some servers give tokens as their tokenizer spells them, with Ġ for a space and Ċ for a line break."""
    return re.sub(r"[\W_ĠĊ]", "", token).lower()


def _label_logprobs(response: Response, labels: Sequence[str]) -> list[float] | None:
    """Read the alternatives to the reply's first word after any thinking, if that word is a label."""
    names = [_bare(label) for label in labels]
    tokens = list(response.logprobs or ())
    thought = "".join("".join(token.token for token in tokens).rpartition("</think>")[:2])
    starts = accumulate((len(token.token) for token in tokens), initial=0)
    first = next(
        (each for each, at in zip(tokens, starts, strict=False) if at >= len(thought) and _bare(each.token)), None
    )
    # Thinking that a server keeps apart from the reply may still open its logprobs.
    reply = _bare((response.text or "").rpartition("</think>")[2])
    if first is None or _bare(first.token) not in names or not first.top or not reply.startswith(_bare(first.token)):
        return None
    unlisted = min(other.logprob for other in first.top) - _UNLISTED_GAP
    return [
        max((other.logprob for other in (first, *first.top) if _bare(other.token) == name), default=unlisted)
        for name in names
    ]


def _send(lm: dspy.BaseLM, prompt: Prompt, config: Mapping[str, Any]) -> Response:
    execution = {name: config[name] for name in ("cache", "rollout_id") if config.get(name) is not None}
    return lm(build_request(lm, prompt, dict(config)), **execution)
