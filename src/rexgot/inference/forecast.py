"""What a cell will cost, worked out from its real prompts without calling a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import dspy

from rexgot.errors import QuestionError
from rexgot.inference.rehearsal import Call, rehearse
from rexgot.lm.adapter import DefaultAdapter, PlainAdapter
from rexgot.lm.backends import backend_of, text_of
from rexgot.lm.config import ModelSpec
from rexgot.lm.load import unloaded_lm
from rexgot.lm.remote.providers import prices
from rexgot.programs.asking.scorers import Scorer
from rexgot.programs.own import OwnModule
from rexgot.programs.program import Program
from rexgot.programs.reasoning import Scored
from rexgot.question import Question

_CHARACTERS_PER_TOKEN = 3.5
_API_REPLY_TOKENS, _LOCAL_REPLY_TOKENS = 40, 20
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


def forecast_of(program: Program, lm: str, spec: ModelSpec, questions: Sequence[Question], runs: int = 1) -> Forecast:
    """A question without a gold answer is taken to have its first option right."""
    program = program.with_settings(weights=None)
    program.origin = None
    inspected = [
        each.model_copy(update={"answer": [0]}) if each.answer is None else each
        for each in questions[:: max(1, len(questions) // _QUESTIONS_INSPECTED)]
    ]
    with dspy.context(lm=unloaded_lm(lm, spec, _tokens)):
        reply = _API_REPLY_TOKENS if spec.is_api else _LOCAL_REPLY_TOKENS
        work = [_work(variant, question, reply) for variant in _variants(program) for question in inspected]
    calls, sent, received = (fmean(each) * len(questions) * runs for each in zip(*work, strict=True))
    if spec.is_api:
        seconds = calls * _API_SECONDS_PER_CALL / spec.concurrency
    else:
        speed = _TOKENS_PER_SECOND.get(spec.model.rpartition("-")[2], _TOKENS_PER_SECOND["large"])
        seconds = (sent + _WRITING_SLOWDOWN * received) / speed
    price = prices(spec)
    return Forecast(
        round(calls), round(sent + received), seconds, price and sent * price.input + received * price.output
    )


def _variants(program: Program) -> list[Program]:
    """About half of the questions are settled by step I. The others take every step, and written ones a second path."""
    if isinstance(program, OwnModule) or program.settings.paths or not isinstance(program.reasoning(), Scored):
        return [program]
    settings = program.resolved_settings()
    most = min(settings.paths or 1, 2) if settings.effort == "default" else settings.paths
    settled = program.with_settings(paths=1, doubt=None if settings.doubt is None else 0.0)
    return [settled] * (settings.effort != "high") + [program.with_settings(paths=most, exclusion=0.0)]


def _work(program: Program, question: Question, reply: int) -> tuple[float, float, float]:
    """Calls, tokens sent and tokens received for one question, if a written reply takes `reply` tokens."""
    try:
        calls = rehearse(program, question, reason="so " * round(reply * _CHARACTERS_PER_TOKEN / 3))
    except QuestionError:
        return 0, 0, 0
    scored = [call for call in calls if isinstance(call.adapter, Scorer)]
    written = [call for call in calls if not isinstance(call.adapter, Scorer) or call.adapter.template.rationale]
    # Identical scoring requests are sent once, but those after a written reason differ.
    reasoned = [call for call in scored if call.adapter.template.rationale]
    shared = {_prompt(call) for call in scored if not call.adapter.template.rationale}
    prompts = [*shared, *map(_prompt, reasoned + written)]
    return len(prompts), sum(map(_tokens, prompts)) + reply * len(reasoned), reply * len(written)


def _prompt(call: Call) -> str:
    adapter, backend = call.adapter, backend_of(call.lm)
    if isinstance(adapter, Scorer):
        choice = adapter.choice(call.signature, call.demos, call.inputs)
        return " ".join([text_of(choice.prompt), *choice.parts])
    adapter = PlainAdapter(backend) if isinstance(adapter, DefaultAdapter) and not backend.follows_formats else adapter
    return text_of(adapter.format(call.signature, call.demos, call.inputs))


def _tokens(text: str) -> float:
    return len(text) / _CHARACTERS_PER_TOKEN
