"""Answering questions on Ray, with one model per worker."""

import logging
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import dspy

from rexgot.errors import InputError, ModelError, RexgotError, first_line
from rexgot.inference.records import Record, answer_all
from rexgot.lm import usage
from rexgot.lm.config import ModelSpec
from rexgot.lm.load import build_lm
from rexgot.lm.model import NamedLM, current_lm, describe, questions_at_once
from rexgot.programs.program import Program
from rexgot.question import Question

LOCAL = "local"
_FEWEST_IN_A_BATCH = 16
_BATCHES_PER_WORKER = 2
_CORES_PER_WORKER = 4
_DEATHS_PER_BATCH = 3


@dataclass(frozen=True)
class _Model:
    """All that a worker needs to load the model. It reads an API key from its own environment."""

    name: str
    spec: ModelSpec
    cache: bool

    def load(self) -> NamedLM:
        return build_lm(self.name, self.spec, self.cache)


class _Worker:
    """An expected error is returned, since Ray would wrap a raised one in its own traceback."""

    def __init__(self, model: _Model) -> None:
        self._model = model
        self._lm: NamedLM | None = None

    def describe(self) -> tuple[dict[str, Any], int] | RexgotError:
        """The model, and how many questions it takes at once."""
        try:
            self._lm = self._lm or self._model.load()
        except RexgotError as error:
            return error
        return describe(self._lm), questions_at_once(self._lm)

    def answer(self, program: Program, batch: Sequence[tuple[int, Question]], explain: bool) -> list[Any]:
        answers: list[Record | RexgotError] = []
        try:
            self._lm = self._lm or self._model.load()
            with dspy.context(lm=self._lm):
                answers.extend(answer_all(program, batch, explain=explain, ordered=False))
        except RexgotError as error:
            answers.append(error)
        return answers


class Cluster:
    """A connection to Ray. `local` starts an instance on loopback, with usage statistics off.

    By default there is a worker per GPU or, without any, per four cores, with one on each node and at least two.
    Workers keep their model until another is asked for. A Ray that the caller started is left running.
    """

    def __init__(self, address: str = LOCAL, workers: int | None = None) -> None:
        self._ray, self._ours = _connect(address)
        self._workers = workers
        self._model: _Model | None = None
        self._actors: list[Any] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._dismiss()
        if self._ours:
            self._ray.shutdown()

    def describe_lm(self) -> dict[str, Any]:
        """The current model as the workers load it, whose hardware may not be the driver's."""
        return self._describe()[0]

    def answer_all(
        self,
        program: Program,
        questions: Iterable[tuple[int, Question]],
        *,
        explain: bool = False,
        ordered: bool = True,
    ) -> Iterator[Record]:
        """As `records.answer_all`. It reads a few batches ahead, and a dead worker's batch is asked again."""
        if any(predictor.lm for predictor in program.predictors()):
            raise InputError("Ray runs every step on the current model; leave out --ray, or give no step its own")
        size, remaining = max(_FEWEST_IN_A_BATCH, self._describe()[1]), iter(questions)
        shared, idle = self._ray.put(program), deque(self._actors * _BATCHES_PER_WORKER)
        running: dict[Any, Any] = {}
        while True:
            while idle and (batch := list(islice(remaining, size))):
                actor = idle.popleft()
                running[actor.answer.remote(shared, batch, explain)] = actor
            if not running:
                return
            done = next(iter(running)) if ordered else self._ray.wait(list(running))[0][0]
            idle.append(running.pop(done))
            yield from _records(self._get(done), len(self._actors))

    def _describe(self) -> tuple[dict[str, Any], int]:
        model, workers, resources = self._plan()
        if model != self._model:
            self._dismiss()
            worker = self._ray.remote(_Worker).options(max_restarts=-1, max_task_retries=_DEATHS_PER_BATCH, **resources)
            self._model, self._actors = model, [worker.remote(model) for _ in range(workers)]
        if isinstance(described := self._get(self._actors[0].describe.remote()), RexgotError):
            raise described
        return described

    def _get(self, result: Any) -> Any:
        try:
            return self._ray.get(result)
        except self._ray.exceptions.RayError as error:
            raise ModelError(f"a Ray worker keeps failing ({first_line(error)}); try fewer --ray-workers") from None

    def _dismiss(self) -> None:
        while self._actors:
            self._ray.kill(self._actors.pop())

    def _plan(self) -> tuple[_Model, int, dict[str, int]]:
        lm = current_lm()
        if not isinstance(lm, NamedLM):
            raise InputError("Ray needs a model from rexgot.load_lm, which each worker can load for itself")
        spec, nodes = lm.spec, [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        workers, resources = plan_workers(nodes, spec, self._workers)
        if spec.is_api:
            # The bound on concurrency is the whole cluster's.
            spec = spec.model_copy(update={"concurrency": spec.concurrency // workers})
        return _Model(lm.name, spec, lm.cache), workers, resources


def plan_workers(
    nodes: Sequence[Mapping[str, float]], spec: ModelSpec, wanted: int | None = None
) -> tuple[int, dict[str, int]]:
    """How many workers to start, and what each asks of Ray. A worker must fit on one node."""
    # A cluster that scales up from nothing is asked for one core.
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1] or [1]
    gpus = sum(int(min(node.get("GPU", 0), node.get("CPU", 0))) for node in nodes)
    if gpus and not spec.is_api and spec.device != "cpu":
        return min(wanted or gpus, gpus), {"num_cpus": 1, "num_gpus": 1}
    usual = max(2, sum(max(1, each // _CORES_PER_WORKER) for each in cores))
    workers = min(wanted or usual, sum(cores))
    if spec.is_api:
        return min(workers, spec.concurrency), {"num_cpus": 1, "num_gpus": 0}
    fitting = (size for size in range(1, _CORES_PER_WORKER + 1) if sum(each // size for each in cores) >= workers)
    return workers, {"num_cpus": max(fitting), "num_gpus": 0}


def _records(answers: Sequence[Record | RexgotError], workers: int) -> Iterator[Record]:
    records = sorted((each for each in answers if isinstance(each, Record)), key=lambda each: each.index)
    for record in records:
        record.seconds /= workers
        yield record
    if isinstance(answers[-1], RexgotError):
        raise answers[-1]
    usage.charge(sum((record.usage for record in records), usage.Usage()))


def _connect(address: str) -> tuple[Any, bool]:
    """Ray, and whether it was started here."""
    if address == LOCAL:
        # Read when Ray is imported. Despite its name, the second keeps Ray on loopback on every system.
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs the ray extra; in the rexgot folder, run pip install '.[ray]'") from None
    if ray.is_initialized():
        return ray, False
    try:
        own = {"include_dashboard": False} if address == LOCAL else {}
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot reach Ray at {address} ({first_line(error)}); check the address") from None
    return ray, True
