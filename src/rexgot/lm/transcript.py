"""The prompts that were sent and the replies that came, as text."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from dspy.lm15 import Request, Response

from rexgot.threads import holding_value

_exchanges: ContextVar[set[tuple[str, str]] | None] = ContextVar("rexgot_exchanges", default=None)
_remark: ContextVar[str] = ContextVar("rexgot_remark", default="")


@contextmanager
def transcribing() -> Iterator[set[tuple[str, str]]]:
    """Yields a set, which gets the prompt and the reply of each call inside."""
    token = _exchanges.set(exchanges := set[tuple[str, str]]())
    try:
        yield exchanges
    finally:
        _exchanges.reset(token)


def remarking(text: str) -> AbstractContextManager[None]:
    """In the transcript, this line follows the reply of each call inside."""
    return holding_value(_remark, text)


def note(request: Request, response: Response) -> None:
    if (exchanges := _exchanges.get()) is not None:
        prompt = "\n\n".join(filter(None, [request.system, *(message.text for message in request.messages)]))
        reply = "\n".join(filter(None, [_reply_text(request, response), _remark.get()]))
        exchanges.add((prompt, reply))


def _reply_text(request: Request, response: Response) -> str:
    """What the model wrote or, if it was scored, each label's probability after each forced beginning."""
    asked, logprobs = request.config.extensions or {}, (response.provider_data or {}).get("logprobs")
    if "leads" not in asked or not logprobs:
        return response.text or ""
    rows = (
        ", ".join(f"{label} {math.exp(each):.2f}" for label, each in zip(asked["labels"], row, strict=False))
        for row in logprobs
    )
    return "\n".join(f"{prefix} [{row}]".strip() for prefix, row in zip(asked["leads"], rows, strict=True))
