"""What `speed.py` times. Each contender loads its model and warms up before its clock starts."""

import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import dspy
import torch
import transformers
from pipelines import answer

import rexgot
from rexgot.eval.metrics import Outcome, score
from rexgot.lm import calls
from rexgot.lm.local import hardware, kernels
from rexgot.lm.local.batcher import Batcher
from rexgot.lm.local.jobs import GenerateJob
from rexgot.lm.local.packed import FEW_QUERIES
from rexgot.programs import version1
from rexgot.threads import stream

_WARM_UP = "Is the sky blue on a clear day?"


class Request(NamedTuple):
    prompt: str
    prefixes: Sequence[str]
    labels: Sequence[str]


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
    """Programs give their seconds per question, and engines those of all the requests."""

    seconds: float
    accuracy: str = ""
    gigabytes: float = 0.0
    python_seconds: float = 0.0
    requests: list[Request] = field(default_factory=list)


def _timed(work: Callable[[], object]) -> Measurement:
    started = time.perf_counter()
    work()
    return Measurement(time.perf_counter() - started)


def _evaluate(task: Task, lm: Any, program: Any) -> Measurement:
    with dspy.context(lm=lm):
        calls.write(program.steps[0].lm_for(program.settings), calls.plain_prompt(_WARM_UP), {"max_tokens": 2})
        summary = rexgot.evaluate(program, task.questions()).summary
    scores = "none" if summary.f1 is None else _scores(summary)
    return Measurement(summary.seconds / task.sample, scores + f", {summary.failed} failed" * bool(summary.failed))


def _scores(scores: Any) -> str:
    return f"{scores.f1:.1f} / {scores.em:.1f} / {scores.micro_f1:.1f}"


def program(task: Task, name: str = "rexgot", **settings: Any) -> Measurement:
    """A fine-tuned program runs on its own model."""
    loaded = rexgot.load_program(name, **settings)
    weights = loaded.settings.weights
    return _evaluate(task, task._replace(lm=weights.base if weights else task.lm).load(), loaded)


def pipeline(task: Task, model: str) -> Measurement:
    peer, questions = (
        transformers.pipeline("zero-shot-classification", model=model, dtype=torch.float32),
        task.questions(),
    )
    answer(peer, questions[0])
    started = time.perf_counter()
    scores = score([Outcome(each.gold, answer(peer, each), len(each.options)) for each in questions])
    return Measurement((time.perf_counter() - started) / task.sample, _scores(scores))


def default(task: Task) -> Measurement:
    """Python's share is the time of a second run, in which each batch job's result is already known."""
    lm, requests, results = task.load(), [], {}
    score_job, batcher = lm.engine.vocabulary.score_job, lm.engine.load()
    run = batcher.run

    def noting_request(*request: Any) -> Any:
        requests.append(Request(*request))
        return score_job(*request)

    lm.engine.vocabulary.score_job = noting_request
    batcher.run = lambda job: results.setdefault(job, run(job))
    measurement = _evaluate(task, lm, rexgot.ReXGoT())
    measurement.requests = list(requests)
    batcher.run = results.__getitem__
    measurement.python_seconds = _evaluate(task, lm, rexgot.ReXGoT()).seconds
    return measurement


class _OneAtATime(Batcher):
    """Stands where the engine's batcher does, and calls `generate` for each request."""

    def __init__(self, model: Any) -> None:
        self._model, self._turn = model, threading.Lock()

    def run(self, job: Any) -> list[int]:
        assert isinstance(job, GenerateJob)
        sampling = {"do_sample": True, "temperature": job.temperature} if job.temperature else {}
        with self._turn:
            torch.manual_seed(job.seed)
            tokens = self._model.generate(torch.tensor([job.prompt]), max_new_tokens=job.max_tokens, **sampling)
        return list(tokens[0, 1:].tolist())


def paper_pattern(task: Task) -> Measurement:
    """Our written prompts on 3 paths: one float32 `generate()` at a time, up to 48 new tokens."""
    lm = task.load(precision="float32", device="cpu")
    plain = _OneAtATime(lm.engine.checkpoint.load_model(torch.float32, "cpu"))
    lm.engine.load = lambda: plain
    # These templates write every verdict, as the paper does.
    return _evaluate(task, lm, version1.as_released(rexgot.ReXGoT(reasoning="written", paths=3)))


def engine(task: Task, requests: Sequence[Request]) -> Measurement:
    local = task.load().engine

    def send(request: Request) -> object:
        return local.load().run(local.vocabulary.score_job(*request))

    send(Request(_WARM_UP, [""], ["yes", "no"]))
    return _timed(lambda: list(stream(send, requests, workers=16)))


def lm_eval_harness(task: Task, requests: Sequence[Request]) -> Measurement:
    """It takes a request per label, in the fastest float precision of this processor."""
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    source, dtype = task.load().spec.model, hardware.float_precision("cpu")
    model = HFLM(source, backend="seq2seq", device="cpu", dtype=dtype, batch_size=4, max_length=2048)
    pairs = [
        (each.prompt, f"{prefix} {label}".strip())
        for each in requests
        for prefix in each.prefixes
        for label in each.labels
    ]
    instances = [Instance("loglikelihood", {}, pair, index) for index, pair in enumerate([(_WARM_UP, "yes"), *pairs])]
    model.loglikelihood(instances[:1], disable_tqdm=True)
    return _timed(lambda: model.loglikelihood(instances[1:], disable_tqdm=True))


def ctranslate2_int8(task: Task, requests: Sequence[Request]) -> Measurement:
    """One pass per prefix, for its first label only: the least that the requests could cost there."""
    import ctranslate2

    source = task.load().spec.model
    tokenizer, (workers, threads) = transformers.AutoTokenizer.from_pretrained(source), hardware.cpu_workers()
    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(source).convert(folder, quantization="int8", force=True)
        model = ctranslate2.Translator(folder, compute_type="int8", inter_threads=workers, intra_threads=threads)

    def send(requests: Sequence[Request]) -> object:
        sources = [[*tokenizer.tokenize(each.prompt), "</s>"] for each in requests for _ in each.prefixes]
        targets = [
            tokenizer.tokenize(f"{prefix} {each.labels[0]}".strip()) for each in requests for prefix in each.prefixes
        ]
        return model.score_batch(sources, targets, max_batch_size=1024, batch_type="tokens", max_input_length=0)

    send([Request(_WARM_UP, [""], ["yes"])])
    return _timed(lambda: send(requests))


def arithmetic_limit(task: Task, requests: Sequence[Request]) -> Measurement:
    """The requests' multiply-adds, at the best rate that all cores reach on one large product at our precision."""
    local = task.load().engine
    config, (workers, threads) = local.checkpoint.config, hardware.cpu_workers()
    inner = config.num_heads * config.d_kv
    projection, feed_forward = config.d_model * inner, 3 * config.d_model * config.d_ff
    products = 0
    for job in {local.vocabulary.score_job(*request) for request in requests}:
        read = len(job.prompt)
        forced = job.size - read
        cross = (
            2
            * read
            * (projection + forced * inner if forced > FEW_QUERIES else forced * config.num_heads * config.d_model)
        )
        products += config.num_layers * read * (4 * projection + feed_forward + 2 * read * inner)
        products += config.num_decoder_layers * (forced * (6 * projection + feed_forward) + cross)
    weight, rows = torch.randn(2 * config.d_ff, config.d_model), torch.randn(1024, config.d_model).to(local.dtype)
    kernel = kernels.for_weight(weight, local.precision, local.dtype)
    if isinstance(kernel, kernels.Int8Linear):
        # Quantising is our overhead, and no part of the limit.
        kernel, rows = partial(kernel.multiply, dtype=local.dtype), torch.randint(256, rows.shape, dtype=torch.uint8)
    with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads,)) as pool:
        best = min(_timed(lambda: list(pool.map(kernel, [rows] * 8 * workers))).seconds for _ in range(5))
    return Measurement(products / (8 * workers * len(rows) * weight.numel() / best))
