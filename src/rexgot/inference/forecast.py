"""What a run will cost, worked out from its real requests without calling a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, Literal, NamedTuple, get_args, get_origin

import dspy

from rexgot.errors import QuestionError
from rexgot.lm.adapter import DefaultAdapter, Fields, PlainAdapter, Signature, fitting_prompt
from rexgot.lm.backends import backend_of, text_of
from rexgot.lm.config import ModelSpec
from rexgot.lm.outline import CHARACTERS_PER_TOKEN, estimate_tokens, outline_of
from rexgot.lm.remote.providers import prices
from rexgot.programs.asking.demonstrations import Demo, reasoning_steps, showing
from rexgot.programs.asking.requests import Request
from rexgot.programs.asking.scorers import Scorer
from rexgot.programs.asking.stand_in import StandIn
from rexgot.programs.asking.writers import ProseAdapter, TypedAdapter
from rexgot.programs.lesson import what_shots_teach
from rexgot.programs.own import OwnModule
from rexgot.programs.program import Program
from rexgot.question import Question, as_questions, shared_options

_API_REPLY_TOKENS = 40
_LOCAL_REPLY_TOKENS = 20
_QUESTIONS_INSPECTED = 25
_API_SECONDS_PER_CALL = 2.0
# Input tokens a second on 2 middling CPU cores. Processors differ by a factor of two either way.
_TOKENS_PER_SECOND = {"small": 4700, "base": 1300, "large": 400, "xl": 110, "xxl": 28}
_WRITING_SLOWDOWN = 5
# About these shares of the questions are settled by step I.
_SETTLED_ON_TAGS, _SETTLED_ELSEWHERE = 0.5, 0.2


@dataclass(frozen=True)
class Forecast:
    """For an empty cache, and a model that is right. `cost` is None if the price is unknown."""

    calls: int
    tokens: int
    seconds: float
    cost: float | None


class _Work(NamedTuple):
    calls: float = 0
    tokens_sent: float = 0
    tokens_received: float = 0


def forecast_of(program: Program, lm: str, spec: ModelSpec, questions: Sequence[Question], runs: int = 1) -> Forecast:
    """A question without a gold answer is taken to have its first option right."""
    inspected = [
        each.model_copy(update={"answer": [0]}) if each.answer is None else each
        for each in questions[:: max(1, len(questions) // _QUESTIONS_INSPECTED)]
    ]
    reply_tokens = _API_REPLY_TOKENS if spec.is_api else _LOCAL_REPLY_TOKENS
    with dspy.context(lm=outline_of(lm, spec)):
        program = program.with_settings(weights=None)
        reasoned, learning = _reasoned_shots(program, reply_tokens)
        with showing(reasoned):
            variants = _variants(program, on_tags=bool(shared_options(inspected)))
            work = [_work(variant, question, reply_tokens) for variant, _ in variants for question in inspected]
    shares = [share for _, share in variants for _ in inspected]
    answering = (fmean(each, shares) * len(questions) for each in zip(*work, strict=True))
    calls, sent, received = (runs * sum(parts) for parts in zip(answering, *learning, strict=True))
    if spec.is_api:
        seconds = calls * _API_SECONDS_PER_CALL / spec.concurrency
    else:
        speed = _TOKENS_PER_SECOND.get(spec.model.rpartition("-")[2], _TOKENS_PER_SECOND["large"])
        seconds = (sent + _WRITING_SLOWDOWN * received) / speed
    price = prices(spec)
    cost = sent * price.input + received * price.output if price else None
    return Forecast(round(calls), round(sent + received), seconds, cost)


def _reasoned_shots(program: Program, reply_tokens: int) -> tuple[dict[str, list[Demo]], list[_Work]]:
    """Demonstrations as long as those that the model will write on the shots, and the work of writing each."""
    names = [step.name for step in reasoning_steps(program)]
    if not names or "prompt" not in what_shots_teach(program):
        return {}, []
    shots = list(as_questions(program.steps[-1].predictor.demos))
    writer = program.with_settings(effort="low")
    for predictor in writer.predictors():
        predictor.demos = []
    reasoned: dict[str, list[Demo]] = {name: [] for name in names}
    for shot in shots:
        stand_in, _ = _stood_in(writer, shot, reply_tokens)
        last_requests = {request.source.step: request for request in stand_in.requests}
        for name in reasoned.keys() & last_requests:
            reasoned[name].append(last_requests[name].as_demo(stand_in.reply_to(last_requests[name])))
    return reasoned, [_work(writer, shot, reply_tokens) for shot in shots]


def _variants(program: Program, on_tags: bool) -> list[tuple[Program, float]]:
    """How questions are answered, each way with its share: by step I alone, or by every step and a second path."""
    if isinstance(program, OwnModule) or program.settings.paths or not program.asker().reads_logits:
        return [(program, 1.0)]
    settings = program.resolved_settings()
    paths = min(settings.paths or 1, 2) if settings.effort == "default" else settings.paths
    contested = program.with_settings(paths=paths, exclusion=0.0)
    if settings.effort == "high":
        return [(contested, 1.0)]
    settled = program.with_settings(paths=1, doubt=None if settings.doubt is None else 0.0)
    share = _SETTLED_ON_TAGS if on_tags else _SETTLED_ELSEWHERE
    return [(settled, share), (contested, 1 - share)]


def _stood_in(program: Program, question: Question, reply_tokens: int) -> tuple[StandIn, list[str]]:
    """What took the steps' requests, and the prompts of any plain predictors. A question that fails has neither."""
    reason = "so " * round(reply_tokens * CHARACTERS_PER_TOKEN / 3)
    stand_in = StandIn(question, reason)
    own_predictors = _NotingAdapter(reason)
    try:
        with dspy.context(adapter=own_predictors):
            stand_in.requests_of(program)
    except QuestionError:
        return StandIn(question), []
    return stand_in, own_predictors.prompts


def _work(program: Program, question: Question, reply_tokens: int) -> _Work:
    stand_in, of_own_predictors = _stood_in(program, question, reply_tokens)
    requests = stand_in.requests
    scored = [request for request in requests if isinstance(request.adapter, Scorer)]
    # Identical scoring requests are sent once, but those after a written reason differ.
    shared = {_prompt(request) for request in scored if not request.adapter.template.rationale_text}
    after_reason = [_prompt(request) for request in scored if request.adapter.template.rationale_text]
    in_prose = [_prompt(request) for request in requests if not isinstance(request.adapter, Scorer)]
    written = [*in_prose, *after_reason, *of_own_predictors]
    prompts = [*shared, *after_reason, *written]
    sent = sum(map(estimate_tokens, prompts)) + reply_tokens * len(after_reason)
    # A line about one option is taken to be half as long as a reply.
    lines = sum(len(request.judged) for request in requests if request.wants_lines)
    return _Work(len(prompts), sent, reply_tokens * (len(written) + lines / 2))


def _prompt(request: Request) -> str:
    asked = (request.signature, request.demos, request.inputs)
    if isinstance(request.adapter, Scorer):
        choice = request.adapter.choice(*asked)
        return " ".join([text_of(choice.prompt), *choice.parts])
    if isinstance(request.adapter, ProseAdapter | TypedAdapter):
        # These leave out the demonstrations that do not fit.
        return text_of(request.adapter.prompt(*asked))
    return text_of(request.adapter.format(*asked))


class _NotingAdapter(DefaultAdapter):
    """Notes the prompts of a user's plain predictors, which are no steps, and answers with any value that fits."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.prompts: list[str] = []
        self._text = text

    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: Fields, signature: Signature, demos: list[Any], inputs: Fields
    ) -> list[Fields]:
        backend = backend_of(lm)
        if backend.follows_formats:
            prompt = self.format(signature, demos, inputs)
        else:
            prompt = fitting_prompt(backend, partial(PlainAdapter(backend).format, signature, inputs=inputs), demos)
        self.prompts.append(text_of(prompt))
        return [{name: self._any_value(field.annotation) for name, field in signature.output_fields.items()}]

    def _any_value(self, annotation: Any) -> Any:
        if get_origin(annotation) is Literal:
            return get_args(annotation)[0]
        return {bool: True, int: 0, float: 0.0, list: [], dict: {}}.get(
            get_origin(annotation) or annotation, self._text
        )
