"""Answering questions on Ray Data, with one model per worker."""

import logging
import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import dspy

from rexgot import errors
from rexgot.errors import InputError, ModelError, RexgotError, first_line
from rexgot.eval.records import Record, answer_all
from rexgot.lm import usage
from rexgot.lm.config import ModelSpec
from rexgot.lm.model import NamedLM, build_lm, current_lm, describe
from rexgot.programs.program import Program
from rexgot.question import Question

LOCAL = "local"
_BATCH_QUESTIONS = 16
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
    def __init__(self, model: _Model, program: Program, explain: bool) -> None:
        self._model, self._program, self._explain = model, program, explain
        self._lm: NamedLM | None = None

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[str]]:
        """An expected error comes back as a row, which Ray would otherwise wrap in its own traceback."""
        pairs = zip(batch["index"].tolist(), map(Question.model_validate_json, batch["question"]), strict=True)
        rows = []
        try:
            self._lm = self._lm or self._model.load()
            with dspy.context(lm=self._lm):
                for record in answer_all(self._program, pairs, explain=self._explain, ordered=False):
                    rows.append(("", record.model_dump_json()))
        except RexgotError as error:
            rows.append((type(error).__name__, str(error)))
        return {"error": [error for error, _ in rows], "text": [text for _, text in rows]}


def _describe(model: _Model) -> dict[str, Any] | RexgotError:
    try:
        return describe(model.load())
    except RexgotError as error:
        return error


class Cluster:
    """A connection to Ray. `local` starts an instance on loopback, with usage statistics off.

    By default there is a worker per GPU or, without any, per four cores and at least two.
    """

    def __init__(self, address: str = LOCAL, workers: int | None = None) -> None:
        self._ray = _connect(address)
        self._workers = workers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ray.shutdown()

    def describe_lm(self) -> dict[str, Any]:
        """The current model as the workers load it, whose hardware may not be the driver's."""
        model, _, resources = self._plan()
        described = self._ray.get(self._ray.remote(_describe).options(**resources).remote(model))
        if isinstance(described, RexgotError):
            raise described
        return described

    def answer_all(
        self,
        program: Program,
        questions: Iterable[tuple[int, Question]],
        *,
        explain: bool = False,
        ordered: bool = True,
    ) -> Iterator[Record]:
        """As `records.answer_all`. A dead worker is replaced, and its batch answered again."""
        items = [{"index": index, "question": question.model_dump_json()} for index, question in questions]
        if any(predictor.lm for predictor in program.predictors()):
            raise InputError("Ray runs every step on the current model; leave out --ray, or give no step its own")
        model, workers, resources = self._plan()
        data = self._ray.data
        data.DataContext.get_current().execution_options.preserve_order = ordered
        answers = data.from_items(items, override_num_blocks=-(-len(items) // _BATCH_QUESTIONS)).map_batches(
            _Worker,
            fn_constructor_args=(model, program, explain),
            batch_size=None,
            compute=data.ActorPoolStrategy(size=workers),
            # Ray's default retries for ever, even a batch that kills each worker.
            max_task_retries=_DEATHS_PER_BATCH,
            **resources,
        )
        try:
            for batch in answers.iter_batches(batch_size=None, prefetch_batches=0):
                yield from _records(batch, workers)
        except self._ray.exceptions.RayError as error:
            raise ModelError(f"a Ray worker keeps failing ({first_line(error)}); try fewer --ray-workers") from None

    def _plan(self) -> tuple[_Model, int, dict[str, float]]:
        lm = current_lm()
        if not isinstance(lm, NamedLM):
            raise InputError("Ray needs a model from rexgot.load_lm, which each worker can load for itself")
        spec, total = lm.spec, self._ray.cluster_resources()
        cores = int(total.get("CPU", 1))
        gpus = 0 if spec.is_api or spec.device == "cpu" else int(total.get("GPU", 0))
        workers = min(self._workers or gpus or max(2, cores // _CORES_PER_WORKER), gpus or cores)
        if spec.is_api:
            # The bound on concurrency is the whole cluster's.
            workers = min(workers, spec.concurrency)
            spec = spec.model_copy(update={"concurrency": spec.concurrency // workers})
        each = 1 if gpus or spec.is_api else min(cores // workers, _CORES_PER_WORKER)
        return _Model(lm.name, spec, lm.cache), workers, {"num_cpus": each, "num_gpus": min(gpus, 1)}


def _records(batch: dict[str, Any], workers: int) -> Iterator[Record]:
    rows = list(zip(batch["error"], batch["text"], strict=True))
    records = sorted(
        (Record.model_validate_json(text) for error, text in rows if not error), key=lambda each: each.index
    )
    for record in records:
        record.seconds /= workers
        yield record
    for error, text in rows:
        if error:
            raise getattr(errors, error, ModelError)(text)
    usage.charge(sum((record.usage for record in records), usage.Usage()))


def _connect(address: str) -> Any:
    if address == LOCAL:
        # Read when Ray is imported. Despite its name, the second keeps Ray on loopback on every system.
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    # Otherwise Ray's core logs a note on how Ray Data starts its actors.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    try:
        import ray
        import ray.data
    except ImportError:
        raise InputError("--ray needs the ray extra; in the rexgot folder, run pip install '.[ray]'") from None
    if not ray.is_initialized():
        try:
            own = {"include_dashboard": False} if address == LOCAL else {}
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise InputError(f"cannot reach Ray at {address} ({first_line(error)}); check the address") from None
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    return ray
