"""Gathers the requests of many threads into batches."""

import atexit
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

import torch

from rexgot.errors import ModelError
from rexgot.lm.callers import Caller, CallerLeftError, current_caller
from rexgot.lm.local.hardware import is_out_of_memory
from rexgot.lm.local.jobs import GenerateJob, Job, ScoreJob, run_jobs
from rexgot.threads import renew_after_fork

# Decoding reads every weight once a token, so it gains from wider batches than scoring does.
_GENERATION_WIDENING = 4
# A caller that has had this many batches more than another gets no place in that one's batch, which stays quick.
_BATCHES_AHEAD = 2
_IDLE_SECONDS = 5.0
_WORKER_NAME = "rexgot-batcher"

_batchers: WeakSet["Batcher"] = WeakSet()


@dataclass(eq=False)
class _Order:
    """A job, and the callers that wait for its result."""

    job: Any
    callers: list[Caller] = field(default_factory=list)
    result: Future[Any] = field(default_factory=Future)

    @property
    def present(self) -> list[Caller]:
        return [caller for caller in self.callers if not caller.has_left]


class Batcher:
    """Runs jobs in batches of similar length, within a token budget. Identical jobs in flight run once.

    Callers take turns, so a few jobs never wait for many. Workers start on demand and end when idle, so that a model
    which is no longer used can be freed.
    """

    def __init__(self, runner: Any, batch_tokens: int, workers: int = 1, threads: int | None = None) -> None:
        self._runner = runner
        self._batch_tokens = batch_tokens
        self._most_workers = workers
        self._threads = threads
        self._dismissed = False
        self._forked_while_busy = False
        self._results: dict[Job, _Order] = {}
        self.renew()
        renew_after_fork(self)
        _batchers.add(self)

    def renew(self) -> None:
        """Start with no worker and no job, as a forked child must."""
        # A worker that was inside the model may have held locks, which nothing in the child would release.
        self._forked_while_busy |= bool(self._results)
        self._workers = 0
        self._waiting: list[_Order] = []
        self._results = {}
        self._changed = threading.Condition()

    def run(self, job: Job) -> Any:
        if self._forked_while_busy:
            raise ModelError("this process was forked while the model was answering; use the start method `spawn`")
        with self._changed:
            order = self._results.get(job)
            if order is None:
                order = self._results[job] = _Order(job)
                self._waiting.append(order)
                self._changed.notify()
                if self._workers < self._most_workers:
                    self._workers += 1
                    threading.Thread(target=self._work, name=_WORKER_NAME, daemon=True).start()
            order.callers.append(current_caller())
        return order.result.result()

    def dismiss(self) -> None:
        """From now on, workers end as soon as no job waits."""
        with self._changed:
            self._dismissed = True
            self._changed.notify_all()

    def _work(self) -> None:
        if self._threads:
            torch.set_num_threads(self._threads)
        while self._has_work():
            if batch := self._next_batch():
                self._run_batch(batch)

    def _has_work(self) -> bool:
        """Wait a while for a job. A worker that finds none is counted out."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._dismissed, timeout=_IDLE_SECONDS)
            if not self._waiting:
                self._workers -= 1
            return bool(self._waiting)

    def _next_batch(self) -> list[_Order]:
        """The oldest job of the caller whose turn it is, and others like it. Empty if none is left."""
        with self._changed:
            present = {order: order.present for order in self._waiting}
            for order in self._waiting:
                if not present[order]:
                    del self._results[order.job]
                    del present[order]
                    order.result.set_exception(CallerLeftError())
            batch = self._fill_batch(present) if present else []
            taken = set(batch)
            self._waiting = [order for order in present if order not in taken]
            for order in batch:
                for caller in present[order]:
                    caller.tokens += order.job.size
                    caller.go_to_the_back()
            return batch

    def _fill_batch(self, waiting: dict[_Order, list[Caller]]) -> list[_Order]:
        """As many of these jobs as the token budget holds, and at least one."""
        first = min((caller for callers in waiting.values() for caller in callers), key=lambda caller: caller.turn)
        oldest = next(order.job for order, callers in waiting.items() if first in callers)
        most_tokens = first.tokens + _BATCHES_AHEAD * self._batch_tokens
        alike = [
            order
            for order, callers in waiting.items()
            if type(order.job) is type(oldest) and any(caller.tokens <= most_tokens for caller in callers)
        ]
        alike.sort(key=lambda order: (first not in waiting[order], *_distance(order.job, oldest)))
        room = self._batch_tokens
        if isinstance(oldest, GenerateJob):
            room *= _GENERATION_WIDENING
        batch: list[_Order] = []
        for order in alike:
            room -= order.job.size
            if batch and room < 0:
                break
            batch.append(order)
        return batch

    def _run_batch(self, batch: Sequence[_Order]) -> None:
        jobs = [order.job for order in batch]
        outcomes: Sequence[Any]
        try:
            with torch.inference_mode():
                outcomes = run_jobs(self._runner, jobs)
        except Exception as error:
            if is_out_of_memory(error):
                self._batch_tokens = max(1, min(self._batch_tokens, sum(job.size for job in jobs)) // 2)
            # The traceback would keep the failed batch's tensors alive.
            outcomes = [error.with_traceback(None)]
        if len(outcomes) < len(batch):
            # Halving frees memory, and keeps one bad job from failing the others.
            self._run_batch(batch[: len(batch) // 2])
            self._run_batch(batch[len(batch) // 2 :])
            return
        for order, outcome in zip(batch, outcomes, strict=True):
            self._deliver(order, outcome)

    def _deliver(self, order: _Order, outcome: Any) -> None:
        with self._changed:
            del self._results[order.job]
            # Whoever came while this batch ran goes first.
            for caller in order.callers:
                caller.go_to_the_back()
        if isinstance(outcome, Exception):
            order.result.set_exception(outcome)
        else:
            order.result.set_result(outcome)


def _distance(job: Any, oldest: Job) -> tuple[int, ...]:
    """Jobs with the same prompt come first, since it is encoded once, and then those nearest in length."""
    if isinstance(oldest, ScoreJob | GenerateJob):
        return job.prompt != oldest.prompt, abs(len(job.prompt) - len(oldest.prompt))
    return ()


@atexit.register
def _end_workers() -> None:
    """Python kills daemon threads as it exits, and one killed inside torch aborts the process."""
    for batcher in list(_batchers):
        batcher.dismiss()
    for thread in threading.enumerate():
        if thread.name == _WORKER_NAME and thread.is_alive():
            thread.join()
