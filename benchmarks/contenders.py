"""What `speed.py` times. Each contender loads its model and answers one question before its clock starts."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import dspy
import peer
import torch
from libraries import LIBRARIES

import rexgot
from rexgot.eval.metrics import score
from rexgot.lm.backends import backend_of
from rexgot.lm.local import hardware, kernels
from rexgot.lm.local.batcher import Batcher
from rexgot.lm.local.jobs import Job, OptionsJob, ScoreJob
from rexgot.lm.model import with_weights
from rexgot.programs.asking.profile import Profiles, merged, shipped
from rexgot.threads import stream


class Task(NamedTuple):
    data: str
    sample: int
    lm: str

    def questions(self) -> list[rexgot.Question]:
        return rexgot.load_data(self.data, sample=self.sample)

    def load(self, **settings: Any) -> Any:
        return rexgot.load_lm(self.lm, cache=False, **settings)


@dataclass
class Measurement:
    """Programs give their seconds per question, and engines those of all the jobs."""

    seconds: float
    accuracy: str = ""
    gigabytes: float = 0.0
    python_seconds: float = 0.0
    answers: list[list[int] | None] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)


def _timed(work: Callable[[], object]) -> Measurement:
    started = time.perf_counter()
    work()
    return Measurement(time.perf_counter() - started)


def _evaluate(task: Task, lm: Any, program: Any) -> Measurement:
    questions = task.questions()
    with dspy.context(lm=lm):
        rexgot.evaluate(program, questions[:1])
        run = rexgot.evaluate(program, questions)
    summary = run.summary
    scores = "none" if summary.f1 is None else _scores(summary)
    scores += f", {summary.failed} failed" * bool(summary.failed)
    return Measurement(summary.seconds / task.sample, scores, answers=[record.answer for record in run.records])


def _scores(scores: Any) -> str:
    return f"{scores.f1:.1f} / {scores.em:.1f} / {scores.micro_f1:.1f}"


def program(task: Task, name: str = "rexgot", **settings: Any) -> Measurement:
    """A fine-tuned program runs on its own model."""
    loaded = rexgot.load_program(name, **settings)
    weights = loaded.settings.weights
    return _evaluate(task, task._replace(lm=weights.base if weights else task.lm).load(), loaded)


def pipeline(task: Task, precision: str) -> Measurement:
    """`precision` is a stock one, or the name of a library that runs the model in 8 bits."""
    model = peer.load_int8(precision) if precision in LIBRARIES else peer.load(precision)
    questions = task.questions()
    peer.outcomes(model, questions[:1])
    started = time.perf_counter()
    scores = score(peer.outcomes(model, questions))
    return Measurement((time.perf_counter() - started) / task.sample, _scores(scores))


def _batcher(lm: Any) -> Batcher:
    """That of the weights which the default program runs on."""
    weights = shipped().of(backend_of(lm).profile_keys).adapter_weights
    return (with_weights(lm, weights) if weights else lm).engine.load()


def default(task: Task) -> Measurement:
    """Python's share is the time of a second run, in which each job's result is already known."""
    lm, results = task.load(), {}
    batcher = _batcher(lm)
    run = batcher.run
    batcher.run = lambda job: results.setdefault(job, run(job))
    measurement = _evaluate(task, lm, rexgot.ReXGoT())
    measurement.jobs = list(results)
    batcher.run = results.__getitem__
    measurement.python_seconds = _evaluate(task, lm, rexgot.ReXGoT()).seconds
    return measurement


class _OneAtATime(Batcher):
    """Stands where the engine's batcher does, and calls `generate` for each request."""

    def __init__(self, model: Any) -> None:
        self._model, self._turn = model, threading.Lock()

    @torch.inference_mode()
    def run(self, job: Any) -> Any:
        if isinstance(job, ScoreJob):
            return self._likeliest(job)
        sampling = {"do_sample": True, "temperature": job.temperature} if job.temperature else {}
        with self._turn:
            torch.manual_seed(job.seed)
            tokens = self._model.generate(torch.tensor([job.prompt]), max_new_tokens=job.max_tokens, **sampling)
        return list(tokens[0, 1:].tolist())

    def _likeliest(self, job: ScoreJob) -> torch.Tensor:
        """A reply that gave no verdict is asked for one, which takes a single encoding."""
        start = self._model.config.decoder_start_token_id
        with self._turn:
            encoded = self._model.get_encoder()(torch.tensor([job.prompt]))
            rows = (torch.tensor([[start, *row]]) for row in job.rows)
            return job.read([self._model(encoder_outputs=encoded, decoder_input_ids=row).logits[0] for row in rows])


def paper_pattern(task: Task) -> Measurement:
    """Our written prompts on 3 paths: one float32 `generate()` at a time, up to 48 new tokens."""
    lm = task.load(precision="float32", device="cpu")
    plain = _OneAtATime(lm.engine.checkpoint.load_model(torch.float32, "cpu"))
    lm.engine.load = lambda: plain
    # Without the templates that read a verdict from the logits, every verdict is written, as in the paper.
    program = rexgot.ReXGoT(reasoning="written", paths=3)
    for step in program.steps:
        in_prose = {"seq2seq": {"steps": {step.name: {"rationale_then_score": None, "score_then_reason": None}}}}
        step.profiles = Profiles(merged(step.profiles.layers, in_prose))
    return _evaluate(task, lm, program)


def engine(task: Task, jobs: Sequence[Job]) -> Measurement:
    run = _batcher(task.load()).run
    run(jobs[0])
    return _timed(lambda: list(stream(run, jobs, workers=16)))


def multiply_adds(config: Any, job: Any) -> int:
    """Those that a job cannot do without, if cross-attention's keys and values are folded into its few queries."""
    inner, start = config.num_heads * config.d_kv, len(job.prompt)
    projection, feed_forward = config.d_model * inner, 3 * config.d_model * config.d_ff
    endings = [len(each) for each in job.options] if isinstance(job, OptionsJob) else []
    read, attended = start + sum(endings), start**2 + sum(each * (start + each) for each in endings)
    keys = [start + each for each in endings] or [start] * (job.size - start)
    encoder = read * (4 * projection + feed_forward) + 2 * attended * inner
    decoder = len(keys) * (6 * projection + feed_forward) + 2 * sum(keys) * config.num_heads * config.d_model
    return config.num_layers * encoder + config.num_decoder_layers * decoder


def arithmetic_limit(task: Task, jobs: Sequence[Job]) -> Measurement:
    """The jobs' multiply-adds, at the best rate that all cores reach on one large product at our precision."""
    local = task.load().engine
    config, (workers, threads) = local.checkpoint.config, hardware.cpu_workers()
    products = sum(multiply_adds(config, job) for job in jobs)
    weight, rows = torch.randn(2 * config.d_ff, config.d_model), torch.randn(1024, config.d_model).to(local.dtype)
    kernel = kernels.for_weight(weight, local.precision, local.dtype)
    if isinstance(kernel, kernels.Int8Linear):
        kernel = kernels.for_workers()(*kernels.quantise(weight))
        # Quantising is our overhead, and no part of the limit.
        kernel, rows = partial(kernel.multiply, dtype=local.dtype), torch.randint(256, rows.shape, dtype=torch.uint8)
    with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads,)) as pool:
        best = min(_timed(lambda: list(pool.map(kernel, [rows] * 8 * workers))).seconds for _ in range(5))
    return Measurement(products / (8 * workers * len(rows) * weight.numel() / best))
