"""Checking a server's response, and putting right what can be."""

import re
from dataclasses import replace

from dspy.lm15 import RefusalPart, Request, Response, ThinkingPart, Usage

from rexgot.errors import QuestionError
from rexgot.lm.remote.providers import Prices

# Servers give -9999 for a token that they did not rank, which would swamp a mean.
_LOWEST_LOGPROB = -30.0
_BYTES_PER_TOKEN = 4
# A prompt with more characters a token than this was not read whole.
_MOST_CHARACTERS_PER_TOKEN = 6.0
# A count below any server's context has another cause than a cut.
_SMALLEST_CONTEXT = 1000
# Indentation or a rule of dashes takes few tokens, however long it is.
_RUN = re.compile(r"(.)\1{2,}", re.S)


def check_not_refused(response: Response) -> None:
    refusals = [part.text for part in response.message.parts if isinstance(part, RefusalPart)]
    if refusals:
        raise QuestionError(f"the model refused: {' '.join(refusals[0].split())[:200]}")
    if response.finish_reason == "content_filter":
        raise QuestionError("the provider's content filter stopped the reply")


def cut_while_thinking(response: Response) -> bool:
    """Whether the reply hit its token limit, and either holds thinking or has no answer yet."""
    if response.finish_reason != "length":
        return False
    text = response.text or ""
    has_thinking = "<think>" in text or any(isinstance(part, ThinkingPart) for part in response.message.parts)
    after_thinking = text.rpartition("</think>")[2]
    return has_thinking or not after_thinking.strip()


def with_usage(response: Response) -> Response:
    """DSPy drops counts that do not add up. What the total has beyond the prompt is output, such as hidden thinking."""
    spent = response.usage
    stated = (response.provider_data or {}).get("usage") or {}
    if spent.total_tokens is None or None not in (spent.input_tokens, spent.output_tokens):
        return response
    sent = min(spent.input_tokens or stated.get("prompt_tokens") or 0, spent.total_tokens)
    cached = min(sent, spent.cache_read_tokens or 0)
    return replace(response, usage=Usage(sent, spent.total_tokens - sent, cache_read_tokens=cached))


def with_bounded_logprobs(response: Response) -> Response:
    def bounded(logprob: float) -> float:
        return max(logprob, _LOWEST_LOGPROB)

    tokens = [
        replace(
            token,
            logprob=bounded(token.logprob),
            top=tuple(replace(each, logprob=bounded(each.logprob)) for each in token.top),
        )
        for token in response.logprobs or ()
    ]
    return replace(response, logprobs=tuple(tokens) or None)


def cost(spent: Usage, prices: Prices | None) -> float | None:
    """None without a price, or if the server did not count the tokens."""
    if prices is None or spent.input_tokens is None:
        return None
    cached = spent.cache_read_tokens or 0
    return (
        (spent.input_tokens - cached) * prices.input
        + cached * prices.cached_input
        + (spent.output_tokens or 0) * prices.output
    )


def token_limit(request: Request) -> int:
    return request.config.max_tokens or (request.config.extensions or {}).get("max_completion_tokens") or 0


def usage_at_limit(request: Request) -> Usage:
    """An estimate for a try whose tokens the server never reported: the prompt, and the longest reply."""
    return Usage(len(_prompt_text(request).encode()) // _BYTES_PER_TOKEN, token_limit(request))


def read_only_part(request: Request, spent: Usage) -> bool:
    """Whether the server cut the prompt to its context without saying so, as Ollama does."""
    read = spent.input_tokens or 0
    if read < _SMALLEST_CONTEXT:
        return False
    characters = len(_RUN.sub(r"\1", _prompt_text(request)))
    # Some servers leave the tokens of a cached prefix out of the count.
    return characters > (read + (spent.cache_read_tokens or 0)) * _MOST_CHARACTERS_PER_TOKEN


def _prompt_text(request: Request) -> str:
    return "".join([request.system or "", *(message.text or "" for message in request.messages)])
