"""What a run will cost, worked out from its real requests without calling a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal, NamedTuple, get_args, get_origin

import dspy

from rexgot.errors import QuestionError
from rexgot.lm.adapter import DefaultAdapter, Fields, PlainAdapter, Signature
from rexgot.lm.backends import backend_of, text_of
from rexgot.lm.config import ModelSpec
from rexgot.lm.outline import CHARACTERS_PER_TOKEN, estimate_tokens, outline_of
from rexgot.lm.remote.providers import prices
from rexgot.programs.asking.requests import Request
from rexgot.programs.asking.scorers import Scorer
from rexgot.programs.asking.stand_in import StandIn
from rexgot.programs.own import OwnModule
from rexgot.programs.program import Program
from rexgot.question import Question

_API_REPLY_TOKENS = 40
_LOCAL_REPLY_TOKENS = 20
_QUESTIONS_INSPECTED = 25
_API_SECONDS_PER_CALL = 2.0
# Input tokens a second on 2 middling CPU cores. Processors differ by a factor of two either way.
_TOKENS_PER_SECOND = {"small": 4700, "base": 1300, "large": 400, "xl": 110, "xxl": 28}
_WRITING_SLOWDOWN = 5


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
        variants = _variants(program.with_settings(weights=None))
        work = [_work(variant, question, reply_tokens) for variant in variants for question in inspected]
    calls, sent, received = (fmean(each) * len(questions) * runs for each in zip(*work, strict=True))
    if spec.is_api:
        seconds = calls * _API_SECONDS_PER_CALL / spec.concurrency
    else:
        speed = _TOKENS_PER_SECOND.get(spec.model.rpartition("-")[2], _TOKENS_PER_SECOND["large"])
        seconds = (sent + _WRITING_SLOWDOWN * received) / speed
    price = prices(spec)
    cost = sent * price.input + received * price.output if price else None
    return Forecast(round(calls), round(sent + received), seconds, cost)


def _variants(program: Program) -> list[Program]:
    """About half of the questions are settled by step I. The others take every step, and written ones a second path."""
    if isinstance(program, OwnModule) or program.settings.paths or not program.asker().reads_logits:
        return [program]
    settings = program.resolved_settings()
    paths = min(settings.paths or 1, 2) if settings.effort == "default" else settings.paths
    contested = program.with_settings(paths=paths, exclusion=0.0)
    if settings.effort == "high":
        return [contested]
    return [program.with_settings(paths=1, doubt=None if settings.doubt is None else 0.0), contested]


def _work(program: Program, question: Question, reply_tokens: int) -> _Work:
    reason = "so " * round(reply_tokens * CHARACTERS_PER_TOKEN / 3)
    own_predictors = _NotingAdapter(reason)
    try:
        with dspy.context(adapter=own_predictors):
            requests = StandIn(question, reason).requests_of(program)
    except QuestionError:
        return _Work()
    scored = [request for request in requests if isinstance(request.adapter, Scorer)]
    # Identical scoring requests are sent once, but those after a written reason differ.
    shared = {_prompt(request) for request in scored if not request.adapter.template.rationale_text}
    after_reason = [_prompt(request) for request in scored if request.adapter.template.rationale_text]
    in_prose = [_prompt(request) for request in requests if not isinstance(request.adapter, Scorer)]
    written = [*in_prose, *after_reason, *own_predictors.prompts]
    prompts = [*shared, *after_reason, *written]
    sent = sum(map(estimate_tokens, prompts)) + reply_tokens * len(after_reason)
    return _Work(len(prompts), sent, reply_tokens * len(written))


def _prompt(request: Request) -> str:
    asked = (request.signature, request.demos, request.inputs)
    if isinstance(request.adapter, Scorer):
        choice = request.adapter.choice(*asked)
        return " ".join([text_of(choice.prompt), *choice.parts])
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
        adapter = self if backend.follows_formats else PlainAdapter(backend)
        self.prompts.append(text_of(adapter.format(signature, demos, inputs)))
        return [{name: self._any_value(field.annotation) for name, field in signature.output_fields.items()}]

    def _any_value(self, annotation: Any) -> Any:
        if get_origin(annotation) is Literal:
            return get_args(annotation)[0]
        return {bool: True, int: 0, float: 0.0, list: [], dict: {}}.get(
            get_origin(annotation) or annotation, self._text
        )
