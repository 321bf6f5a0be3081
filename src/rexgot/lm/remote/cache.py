"""Keeping an API's reply in the cache only if it held an answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dspy
from dspy.clients.execution import IGNORED_CACHE_KEYS, prepare
from dspy.utils.callback import BaseCallback

from rexgot.lm.remote.engine import ApiEngine


class _ApiCalls(BaseCallback):
    def __init__(self) -> None:
        self.calls: list[tuple[dspy.BaseLM, Any, dict[str, Any]]] = []

    def on_lm_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        if isinstance(instance.engine, ApiEngine):
            self.calls.append((instance, inputs["prompt"], inputs.get("kwargs", {}) | inputs))


@contextmanager
def forgetting_replies_on(*errors: type[Exception]) -> Iterator[None]:
    """If the block raises one of `errors`, the API replies that it got are taken out of the cache.

    Only their reader can tell an answer from a gateway's notice, such as "Service is warming up".
    """
    made = _ApiCalls()
    try:
        with dspy.context(callbacks=[*dspy.settings.callbacks, made]):
            yield
    except errors:
        for lm, request, options in made.calls:
            call = prepare(lm, request, {}, cache=options.get("cache"), rollout_id=options.get("rollout_id"))
            if call.cache:
                key = dspy.cache.cache_key(call.key(lm), IGNORED_CACHE_KEYS)
                dspy.cache.memory_cache.pop(key, None)
                dspy.cache.disk_cache.pop(key, None)
        raise
