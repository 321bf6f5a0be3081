"""The threads that answer the questions of all requests, and the bounded queue before them."""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context

from rexgot.errors import RexgotError
from rexgot.inference.records import Record, answer_one, models_of
from rexgot.lm import usage
from rexgot.lm.callers import Caller
from rexgot.lm.model import check_priced, check_usable, questions_at_once
from rexgot.lm.remote.engine import ApiEngine
from rexgot.programs.program import Program
from rexgot.question import Question

# How many requests may start a question while all the usual places are taken.
_SPARE_PLACES = 48
# A request with no more questions than this is short.
_SHORT = 8


class QueueFullError(RexgotError):
    """A request's questions do not fit beside those that wait."""


class StoppingError(RexgotError):
    """The server is shutting down."""

    def __init__(self) -> None:
        super().__init__("the server is stopping; send the request again")


class Order:
    """The questions of one request. `answered` gets their records, or the first error."""

    def __init__(self, questions: Sequence[Question]) -> None:
        self.caller = Caller()
        self.is_short = len(questions) <= _SHORT
        self.waiting = deque(enumerate(questions))
        self.running = 0
        self.records: list[Record] = []
        self.answered: Future[list[Record]] = Future()
        # Only the workers may end it.
        self.answered.set_running_or_notify_cancel()

    @property
    def unanswered(self) -> int:
        return len(self.waiting) + self.running


class Workers:
    """Answers as many questions at once as `predict` does, so that a local model batches them in the same way.

    A new request starts at once even so, and each free place goes to the request that holds the fewest. Questions run
    in the `dspy.context` in which this was made.

    Attributes:
        capacity: The most questions in hand, waiting or being answered.
    """

    def __init__(self, program: Program, capacity: int, most_requests: int, explain: bool = False) -> None:
        self._models = models_of(program)
        for lm in self._models:
            check_priced(lm)
        program.prepare()
        self.capacity = capacity
        self._most_requests = most_requests
        self._program = program
        self._explain = explain
        self._context = copy_context()
        self._places = questions_at_once(program.main_lm())
        self._pool = ThreadPoolExecutor(self._places + _SPARE_PLACES, "rexgot-server")
        self._orders: list[Order] = []
        self._running = 0
        self._is_closed = False
        self._changed = threading.Condition()

    def submit(self, questions: Sequence[Question]) -> Order:
        """Queue all of the questions, or none."""
        order = Order(questions)
        with self._changed:
            if self._is_closed:
                raise StoppingError
            if not self._has_room_for(order):
                raise QueueFullError("the queue is full; try again shortly")
            self._orders.append(order)
            self._end_if_answered(order)
            self._start_questions()
        return order

    def abandon(self, order: Order, error: Exception) -> None:
        """End an order that is still in hand. Its questions make no further call."""
        with self._changed:
            if order in self._orders:
                self._orders.remove(order)
                order.caller.has_left = True
                order.answered.set_exception(error)

    def close(self) -> None:
        """End all the orders in hand, and take no more."""
        with self._changed:
            self._is_closed = True
            for order in list(self._orders):
                self.abandon(order, StoppingError())
        self._pool.shutdown(wait=False)

    def wait_until_idle(self, seconds: float) -> bool:
        """False if a question is still inside a call after that time."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._running, seconds)

    def check_health(self) -> None:
        """Raise the reason why no question can be answered now, if there is one."""
        self._context.copy().run(usage.check_budget)
        for lm in self._models:
            check_usable(lm)
            if isinstance(lm.engine, ApiEngine):
                lm.engine.check_reachable()

    def _has_room_for(self, order: Order) -> bool:
        """Long lists never take the room of short requests."""
        rivals = [other for other in self._orders if other.is_short or not order.is_short]
        in_hand = sum(other.unanswered for other in rivals)
        return in_hand + order.unanswered <= self.capacity and len(self._orders) < self._most_requests

    def _start_questions(self) -> None:
        while waiting := [order for order in self._orders if order.waiting]:
            order = min(waiting, key=lambda each: (each.running, each.caller.turn))
            places = self._places if order.running else self._places + _SPARE_PLACES
            if self._running >= places:
                return
            order.running += 1
            self._running += 1
            index, question = order.waiting.popleft()
            self._pool.submit(self._context.copy().run, self._answer, order, index, question)

    def _answer(self, order: Order, index: int, question: Question) -> None:
        try:
            with order.caller.calling():
                order.records.append(answer_one(self._program, index, question, self._explain))
        except Exception as error:
            self.abandon(order, error)
        finally:
            with self._changed:
                order.running -= 1
                self._running -= 1
                self._end_if_answered(order)
                self._start_questions()
                self._changed.notify_all()

    def _end_if_answered(self, order: Order) -> None:
        if order in self._orders and not order.unanswered:
            self._orders.remove(order)
            order.answered.set_result(sorted(order.records, key=lambda record: record.index))
