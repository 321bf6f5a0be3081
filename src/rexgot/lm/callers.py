"""Callers that share a model take turns at it, and the work of one that has left stops."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count

from rexgot.errors import RexgotError

_turns = count()


class CallerLeftError(RexgotError):
    """Nobody waits for this work any more."""

    def __init__(self) -> None:
        super().__init__("the work was stopped, since nobody waits for its answer")


class Caller:
    """One for whom questions are answered, such as a request to the server.

    Attributes:
        turn: Its place in the line. The lowest is served next.
        tokens: What local models have read for it so far.
    """

    def __init__(self) -> None:
        self.turn = next(_turns)
        self.tokens = 0
        self.has_left = False

    @contextmanager
    def calling(self) -> Iterator[None]:
        """The calls inside are this caller's, in every thread that inherits the context."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def go_to_the_back(self) -> None:
        self.turn = next(_turns)

    def check_present(self) -> None:
        if self.has_left:
            raise CallerLeftError


_THE_PROCESS = Caller()
_current: ContextVar[Caller] = ContextVar("rexgot_caller", default=_THE_PROCESS)


def current_caller() -> Caller:
    """Outside a server, all calls have the same one."""
    return _current.get()


class Slots:
    """A semaphore that gives a free slot to the caller whose turn it is, however many calls another has waiting."""

    def __init__(self, slots: int) -> None:
        self._free = slots
        self._waiting: list[tuple[Caller, threading.Event]] = []
        self._lock = threading.Lock()

    @contextmanager
    def holding(self) -> Iterator[None]:
        granted = threading.Event()
        waiter = current_caller(), granted
        try:
            with self._lock:
                self._waiting.append(waiter)
                self._grant()
            granted.wait()
            yield
        finally:
            with self._lock:
                if granted.is_set():
                    self._free += 1
                    self._grant()
                else:
                    self._waiting.remove(waiter)

    def _grant(self) -> None:
        if self._free and self._waiting:
            caller, granted = min(self._waiting, key=lambda waiter: waiter[0].turn)
            self._waiting.remove((caller, granted))
            self._free -= 1
            caller.go_to_the_back()
            granted.set()
