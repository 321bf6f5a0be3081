"""Counting calls, tokens and cost, and stopping at a budget."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pydantic import BaseModel

from rexgot.errors import BudgetError, InputError


class Usage(BaseModel):
    """`calls` and the tokens are what a program asked for; `fresh_*` and `cost` leave out cache hits."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    fresh_calls: int = 0
    fresh_tokens: int = 0
    cost: float = 0.0
    unpriced_calls: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: value + getattr(other, name) for name, value in self})


class Meter:
    """Adds up what happens inside `with meter.running()`, in every thread that inherits the context."""

    def __init__(self, max_calls: int | None = None, max_cost: float | None = None) -> None:
        self.usage = Usage()
        self.warnings: set[str] = set()
        self.models: set[str] = set()
        self._max_calls, self._max_cost = max_calls, max_cost
        self._started = 0

    @contextmanager
    def running(self) -> Iterator["Meter"]:
        token = _meters.set((*_meters.get(), self))
        try:
            yield self
        finally:
            _meters.reset(token)

    def _admit(self) -> None:
        self._check()
        self._started += 1

    def _check(self) -> None:
        if self._max_calls is not None and self._started >= self._max_calls:
            raise BudgetError(f"stopped at --max-calls {self._max_calls}; raise it to answer more")
        if self._max_cost is not None and self.usage.unpriced_calls:
            raise BudgetError("--max-cost needs a server that counts tokens; use --max-calls")
        if self._max_cost is not None and self.usage.cost >= self._max_cost:
            raise BudgetError(f"stopped at --max-cost {self._max_cost}; raise it to answer more")


_meters: ContextVar[tuple[Meter, ...]] = ContextVar("rexgot_meters", default=())
_lock = threading.Lock()


def admit_call() -> None:
    """Called by an engine before it does work that no cache could supply."""
    with _lock:
        for meter in _meters.get():
            meter._admit()


def check_budget() -> None:
    """Raise if no further call would be admitted."""
    for meter in _meters.get():
        meter._check()


def refuse_cost_cap(model: str) -> None:
    """Called before `model`, whose price is unknown, is sent anything. Raises if the cost is capped."""
    if any(meter._max_cost is not None for meter in _meters.get()):
        raise InputError(
            f"--max-cost needs the price of {model}; set its input_price in rexgot.toml, or use --max-calls"
        )


def charge(usage: Usage) -> None:
    """Count work that another process did, and stop if it used the budget up."""
    record(usage)
    with _lock:
        for meter in _meters.get():
            meter._started += usage.fresh_calls
            if usage.fresh_calls:
                meter._check()


def record(usage: Usage, model: str | None = None) -> None:
    with _lock:
        for meter in _meters.get():
            meter.usage += usage
            meter.models.update([model] if model else [])


def warn(message: str) -> None:
    """Attach a warning to the question being answered."""
    with _lock:
        for meter in _meters.get():
            meter.warnings.add(message)
