"""Callers take turns at a model. Each test goes by the order of events."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rexgot.lm.callers import Caller, CallerLeftError, Slots
from rexgot.lm.local.batcher import Batcher
from rexgot.lm.local.jobs import ScoreJob

SHORT = 999


class HeldRunner:
    """Holds its first batch until it is released, and notes each batch by its jobs' numbers."""

    def __init__(self):
        self.batches = []
        self.entered = threading.Event()
        self.released = threading.Event()

    def score(self, jobs):
        self.entered.set()
        self.released.wait(60)
        self.batches.append([job.prompt[0] for job in jobs])
        return self.batches[-1]


def run(batcher, caller, number):
    with caller.calling():
        return batcher.run(ScoreJob((number,) * 9, ((),), ((1,), (2,))))


def wait_for(condition):
    for _ in range(6000):
        if condition():
            return
        threading.Event().wait(0.01)
    raise TimeoutError


def test_a_new_callers_job_runs_next_and_by_itself_beside_one_that_has_had_many():
    runner, large = HeldRunner(), Caller()
    batcher = Batcher(runner, batch_tokens=30)
    large.tokens = 1000
    with ThreadPoolExecutor(21) as pool:
        pool.submit(run, batcher, large, 0)
        runner.entered.wait(60)
        for number in range(1, 20):
            pool.submit(run, batcher, large, number)
        wait_for(lambda: len(batcher._results) == 20)
        pool.submit(run, batcher, Caller(), SHORT)
        wait_for(lambda: len(batcher._results) == 21)
        runner.released.set()
    assert runner.batches[:2] == [[0], [SHORT]] and sum(map(len, runner.batches)) == 21


def test_the_jobs_of_a_caller_that_left_never_run_unless_another_wants_them():
    runner, leaving, staying = HeldRunner(), Caller(), Caller()
    batcher = Batcher(runner, batch_tokens=30)
    with ThreadPoolExecutor(4) as pool:
        pool.submit(run, batcher, staying, 0)
        runner.entered.wait(60)
        unwanted, _, wanted = (pool.submit(run, batcher, *each) for each in [(leaving, 1), (leaving, 2), (staying, 2)])
        wait_for(lambda: sum(len(order.callers) for order in list(batcher._results.values())) == 4)
        leaving.has_left = True
        runner.released.set()
    assert (wanted.result(), runner.batches) == (2, [[0], [2]])
    with pytest.raises(CallerLeftError):
        unwanted.result()


def test_an_apis_slots_alternate_between_callers():
    slots, large, served = Slots(1), Caller(), []

    def call(caller, name):
        with caller.calling(), slots.holding():
            served.append(name)

    with ThreadPoolExecutor(11) as pool, slots.holding():
        for _ in range(10):
            pool.submit(call, large, "large")
        wait_for(lambda: len(slots._waiting) == 10)
        pool.submit(call, Caller(), "short")
        wait_for(lambda: len(slots._waiting) == 11)
    assert served == ["large", "short", *["large"] * 9]
