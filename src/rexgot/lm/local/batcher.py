"""Gathers the requests of many threads into batches."""

import atexit
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any
from weakref import WeakSet

import torch

from rexgot.lm.local.hardware import is_out_of_memory
from rexgot.lm.local.jobs import GenerateJob, Job, ScoreJob, run_jobs

# Decoding reads every weight once a token, so it gains from wider batches than scoring does.
_GENERATION_WIDENING = 4
_IDLE_SECONDS = 5.0
_WORKER_NAME = "rexgot-batcher"

_batchers: WeakSet["Batcher"] = WeakSet()


class Batcher:
    """Runs jobs in batches of similar length, within a token budget. Identical jobs in flight run once.

    Workers start on demand and end when idle, so that a model which is no longer used can be freed.
    """

    def __init__(self, runner: Any, batch_tokens: int, workers: int = 1, threads: int | None = None) -> None:
        self._runner = runner
        self._batch_tokens = batch_tokens
        self._most_workers = workers
        self._threads = threads
        self._workers = 0
        self._waiting: list[Job] = []
        self._results: dict[Job, Future[Any]] = {}
        self._changed = threading.Condition()
        self._dismissed = False
        _batchers.add(self)

    def run(self, job: Job) -> Any:
        with self._changed:
            result = self._results.get(job)
            if result is None:
                result = self._results[job] = Future()
                self._waiting.append(job)
                self._changed.notify()
                if self._workers < self._most_workers:
                    self._workers += 1
                    threading.Thread(target=self._work, name=_WORKER_NAME, daemon=True).start()
        return result.result()

    def dismiss(self) -> None:
        """From now on, workers end as soon as no job waits."""
        with self._changed:
            self._dismissed = True
            self._changed.notify_all()

    def _work(self) -> None:
        if self._threads:
            torch.set_num_threads(self._threads)
        while batch := self._next_batch():
            self._run_batch(batch)

    def _next_batch(self) -> list[Job]:
        """The oldest job, with the waiting jobs of its kind that are nearest in length."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._dismissed, timeout=_IDLE_SECONDS)
            if not self._waiting:
                self._workers -= 1
                return []
            batch = self._fill_batch(self._waiting[0])
            taken = set(map(id, batch))
            self._waiting = [job for job in self._waiting if id(job) not in taken]
            return batch

    def _fill_batch(self, oldest: Job) -> list[Job]:
        """As many waiting jobs like `oldest` as the token budget holds, and at least one."""
        alike: list[Any] = [job for job in self._waiting if type(job) is type(oldest)]
        if isinstance(oldest, ScoreJob | GenerateJob):
            # Jobs with the same prompt come first, since it is encoded once.
            alike.sort(key=lambda job: (job.prompt != oldest.prompt, abs(len(job.prompt) - len(oldest.prompt))))
        room = self._batch_tokens
        if isinstance(oldest, GenerateJob):
            room *= _GENERATION_WIDENING
        batch: list[Job] = []
        for job in alike:
            room -= job.size
            if batch and room < 0:
                break
            batch.append(job)
        return batch

    def _run_batch(self, batch: Sequence[Any]) -> None:
        outcomes: Sequence[Any]
        try:
            with torch.inference_mode():
                outcomes = run_jobs(self._runner, batch)
        except Exception as error:
            if is_out_of_memory(error):
                self._batch_tokens = max(1, min(self._batch_tokens, sum(job.size for job in batch)) // 2)
            # The traceback would keep the failed batch's tensors alive.
            outcomes = [error.with_traceback(None)]
        if len(outcomes) < len(batch):
            # Halving frees memory, and keeps one bad job from failing the others.
            self._run_batch(batch[: len(batch) // 2])
            self._run_batch(batch[len(batch) // 2 :])
            return
        for job, outcome in zip(batch, outcomes, strict=True):
            with self._changed:
                result = self._results.pop(job)
            if isinstance(outcome, Exception):
                result.set_exception(outcome)
            else:
                result.set_result(outcome)


@atexit.register
def _end_workers() -> None:
    """Python kills daemon threads as it exits, and one killed inside torch aborts the process."""
    for batcher in list(_batchers):
        batcher.dismiss()
    for thread in threading.enumerate():
        if thread.name == _WORKER_NAME and thread.is_alive():
            thread.join()
