"""The threads that answer the questions of all requests, and the bounded queue before them."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context

from rexgot.inference.records import Record, answer_all
from rexgot.lm.model import questions_at_once
from rexgot.programs.program import Program
from rexgot.question import Question


class QueueFullError(Exception):
    """A request's questions do not fit beside those that wait."""


class Workers:
    """Answers as many questions at once as `predict` does, so that a local model batches them in the same way.

    They run in the `dspy.context` in which this was made. `capacity` counts those waiting and those being answered.
    """

    def __init__(self, program: Program, capacity: int, explain: bool = False) -> None:
        program.prepare()
        self.capacity = capacity
        self.lm = program.main_lm()
        self._program = program
        self._explain = explain
        self._context = copy_context()
        self._pool = ThreadPoolExecutor(questions_at_once(self.lm), "rexgot-server")
        self._taken = 0
        self._lock = threading.Lock()

    def submit(self, questions: Sequence[Question]) -> list[Future[Record]]:
        """Queue all of the questions, or none. One that is cancelled before its turn is never asked."""
        with self._lock:
            if self._taken + len(questions) > self.capacity:
                raise QueueFullError
            self._taken += len(questions)
        futures = [self._pool.submit(self._context.copy().run, self._answer, each) for each in enumerate(questions)]
        for future in futures:
            future.add_done_callback(self._release)
        return futures

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _answer(self, numbered: tuple[int, Question]) -> Record:
        (record,) = answer_all(self._program, [numbered], explain=self._explain)
        return record

    def _release(self, _: Future[Record]) -> None:
        with self._lock:
            self._taken -= 1
