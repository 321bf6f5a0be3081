"""Concurrency that carries `dspy.context` and the usage meters along."""

import asyncio
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from itertools import islice
from typing import Any, TypeVar
from weakref import WeakSet

Value = TypeVar("Value")
Item = TypeVar("Item")
Result = TypeVar("Result")

_LOOKAHEAD = 4
# Fans nest, so that 200 options would otherwise start thousands of threads.
_WIDEST_FAN = 12

_renewed_after_fork: WeakSet[Any] = WeakSet()


def after_fork(renew: Callable[[], object]) -> None:
    """Call `renew` in each forked child, which inherits its parent's locks and connections but not its threads."""
    # Windows cannot fork.
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=renew)


def renew_after_fork(owner: Any) -> None:
    """Call `owner.renew()` in each forked child, for as long as `owner` lives."""
    _renewed_after_fork.add(owner)


def _renew_all() -> None:
    for owner in list(_renewed_after_fork):
        owner.renew()


after_fork(_renew_all)


class BlockingForward:
    """Gives a `dspy.Module` its `acall`, by running `forward` in a thread."""

    forward: Callable[..., Any]

    async def aforward(self, *arguments: Any, **named: Any) -> Any:
        return await asyncio.to_thread(type(self).forward, self, *arguments, **named)


@contextmanager
def holding_value(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    """Inside, the context variable has this value."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def fan_out(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `function` to a few items at once, and return the results in order."""
    if len(items) <= 1:
        return [function(item) for item in items]
    return list(stream(function, items, workers=min(len(items), _WIDEST_FAN)))


def stream(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, ordered: bool = True
) -> Iterator[Result]:
    """Yield results in order, or as they finish, reading only a few items ahead."""
    remaining = iter(items)
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        while True:
            for item in islice(remaining, workers * _LOOKAHEAD - len(pending)):
                pending.append(pool.submit(copy_context().run, function, item))
            if not pending:
                return
            if ordered:
                yield pending.popleft().result()
                continue
            # Successes first, so that an error does not discard finished work.
            for future in sorted(wait(pending, return_when=FIRST_COMPLETED).done, key=_failed):
                pending.remove(future)
                yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _failed(future: Future[Result]) -> bool:
    return future.exception() is not None
