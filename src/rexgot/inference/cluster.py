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
from rexgot.inference.records import Record, answer_all, models_of
from rexgot.lm import usage
from rexgot.lm.config import ModelSpec
from rexgot.lm.load import build_lm
from rexgot.lm.model import NamedLM, check_priced, current_lm, describe, questions_at_once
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
    """Answers batches on one model. An expected error is returned, since Ray would wrap it in its own traceback."""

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
        self._ray, self._started_here = _connect(address)
        self._workers = workers
        self._model: _Model | None = None
        self._actors: list[Any] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._dismiss()
        if self._started_here:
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
        for lm in models_of(program):
            check_priced(lm)
        _, at_once = self._describe()
        batch_size = max(_FEWEST_IN_A_BATCH, at_once)
        remaining = iter(questions)
        shared_program = self._ray.put(program)
        idle = deque(self._actors * _BATCHES_PER_WORKER)
        running: dict[Any, Any] = {}
        while True:
            while idle:
                batch = list(islice(remaining, batch_size))
                if not batch:
                    break
                actor = idle.popleft()
                running[actor.answer.remote(shared_program, batch, explain)] = actor
            if not running:
                return
            done = self._next_task(list(running), ordered)
            idle.append(running.pop(done))
            yield from _records(self._get(done), len(self._actors))

    def _next_task(self, tasks: list[Any], ordered: bool) -> Any:
        """The oldest task if the order matters, and otherwise the first to finish."""
        if ordered:
            return tasks[0]
        finished, _ = self._ray.wait(tasks)
        return finished[0]

    def _describe(self) -> tuple[dict[str, Any], int]:
        model, workers, resources = self._plan()
        if model != self._model:
            self._dismiss()
            worker = self._ray.remote(_Worker).options(max_restarts=-1, max_task_retries=_DEATHS_PER_BATCH, **resources)
            self._actors = [worker.remote(model) for _ in range(workers)]
            self._model = model
        described = self._get(self._actors[0].describe.remote())
        if isinstance(described, RexgotError):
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
        spec = lm.spec
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        workers, resources = plan_workers(nodes, spec, self._workers)
        if spec.is_api:
            # The bound on concurrency is the whole cluster's.
            spec = spec.model_copy(update={"concurrency": spec.concurrency // workers})
        return _Model(lm.name, spec, lm.cache), workers, resources


def plan_workers(
    nodes: Sequence[Mapping[str, float]], spec: ModelSpec, wanted: int | None = None
) -> tuple[int, dict[str, int]]:
    """How many workers to start, and what each asks of Ray. A worker must fit on one node."""
    # A GPU is of use only with a core beside it.
    gpus = sum(int(min(node.get("GPU", 0), node.get("CPU", 0))) for node in nodes)
    if gpus and not spec.is_api and spec.device != "cpu":
        return min(wanted or gpus, gpus), {"num_cpus": 1, "num_gpus": 1}
    cores = _cores_by_node(nodes)
    workers = min(wanted or _usual_workers(cores), sum(cores))
    if spec.is_api:
        return min(workers, spec.concurrency), {"num_cpus": 1, "num_gpus": 0}
    return workers, {"num_cpus": _cores_per_worker(cores, workers), "num_gpus": 0}


def _cores_by_node(nodes: Sequence[Mapping[str, float]]) -> list[int]:
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
    # A cluster that scales up from nothing is asked for one core.
    return cores or [1]


def _usual_workers(cores: Sequence[int]) -> int:
    """One for every four cores, with at least one on each node and two in all."""
    by_node = [max(1, on_node // _CORES_PER_WORKER) for on_node in cores]
    return max(2, sum(by_node))


def _cores_per_worker(cores: Sequence[int], workers: int) -> int:
    """The most cores, up to four, that each worker can have on a single node."""
    for size in range(_CORES_PER_WORKER, 1, -1):
        if sum(on_node // size for on_node in cores) >= workers:
            return size
    return 1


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
        local_settings = {"include_dashboard": False} if address == LOCAL else {}
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **local_settings)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot reach Ray at {address} ({first_line(error)}); check the address") from None
    return ray, True
