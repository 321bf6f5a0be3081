"""The errors that rexgot raises on purpose. Each message is one line that names the cause and the fix."""

import os
from typing import Any

from pydantic import ValidationError


class RexgotError(Exception):
    """Base of every expected error."""

    def __reduce__(self) -> tuple[Any, ...]:
        # A subclass may build its message from other arguments, and a process pool hangs on an unreadable error.
        return _rebuilt, (type(self), self.args), vars(self)


def _rebuilt(kind: type[RexgotError], arguments: tuple[Any, ...]) -> RexgotError:
    return kind.__new__(kind, *arguments)


class InputError(RexgotError):
    """Bad data, settings or stored files. Nothing can run until it is fixed."""


class ModelError(RexgotError):
    """The model cannot be used at all: unknown, not authorised or out of quota."""


class QuestionError(RexgotError):
    """One question got no answer. A run counts it as failed and goes on."""


class BudgetError(RexgotError):
    """The allowed calls or cost are used up."""


class RexgotWarning(UserWarning):
    """The work goes on, but its result may mislead."""


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__


def damaged_cache(error: Exception) -> InputError:
    folder = os.environ.get("DSPY_CACHEDIR") or "~/.dspy_cache"
    return InputError(f"{folder}: the reply cache cannot be used ({first_line(error)}); delete it, or pass --no-cache")


def describe_invalid(error: ValidationError) -> str:
    """The first problem that pydantic found, as `field: problem`."""
    problem = error.errors()[0]
    place = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        message = "unknown key; remove it or correct its spelling"
    return f"{place}: {message}" if place else message
