"""Counting every call of any `dspy.LM`."""

from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import dspy
from dspy.lm15 import Request, Response
from dspy.utils.callback import BaseCallback

from rexgot.lm import transcript, usage
from rexgot.threads import holding_value

Memo = dict[str, Response]
memo: ContextVar[Memo | None] = ContextVar("rexgot_memo", default=None)


def remembering(replies: Memo) -> AbstractContextManager[None]:
    """Answer repeated requests from `replies`, whether or not the model's cache is on."""
    return holding_value(memo, replies)


def record(name: str, request: Any, response: Any) -> None:
    """Count one call of the model `name`."""
    if not isinstance(response, Response):
        usage.record(usage.Usage(calls=1), name)
        return
    if (replies := memo.get()) is not None:
        replies[repr(request)] = response
    if isinstance(request, Request):
        transcript.note(request, response)
    spent = response.usage
    usage.record(
        usage.Usage(calls=1, input_tokens=spent.input_tokens or 0, output_tokens=spent.output_tokens or 0), name
    )


class _PlainModels(BaseCallback):
    """Counts the calls of models that do not count their own."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[str, Any]] = {}

    def on_lm_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        if not getattr(instance, "counts_itself", False):
            self._open[call_id] = instance.model, inputs.get("prompt")

    def on_lm_end(self, call_id: str, outputs: Any, exception: Exception | None = None) -> None:
        if (call := self._open.pop(call_id, None)) and exception is None:
            record(*call, outputs)


_PLAIN_MODELS = _PlainModels()


def counting_plain_models() -> Any:
    """A context in which a plain `dspy.LM` is counted too."""
    others = [callback for callback in dspy.settings.callbacks if callback is not _PLAIN_MODELS]
    return dspy.context(callbacks=[*others, _PLAIN_MODELS])
