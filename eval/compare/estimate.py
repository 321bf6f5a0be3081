"""What a cell will cost, worked out from its prompts without calling a model."""

from dataclasses import dataclass
from statistics import fmean
from string import Formatter

from rexgot.eval.compare.experiment import Cell
from rexgot.lm.api import prices
from rexgot.programs.baselines.rounds import Rounds
from rexgot.programs.program import Program
from rexgot.programs.prompting.wording import Wording
from rexgot.programs.settings import StepSettings
from rexgot.question import Question

_CHARACTERS_PER_TOKEN = 3.5
_REPLY_TOKENS = 40
_QUESTIONS_INSPECTED = 200
_API_SECONDS_PER_CALL = 2.0
# Input tokens a second on 2 middling CPU cores. Processors differ by a factor of two either way.
_TOKENS_PER_SECOND = {"small": 4700, "base": 1300, "large": 400, "xl": 110, "xxl": 28}
_WRITING_SLOWDOWN = 5


@dataclass(frozen=True)
class Forecast:
    """For an empty cache, and every path and round drawn. `cost` is None if the price is unknown."""

    calls: int
    tokens: int
    seconds: float
    cost: float | None


def forecast(cell: Cell) -> Forecast:
    local = not cell.spec.is_api
    program = next(iter(cell.programs.values()))
    inspected = cell.questions[:: max(1, len(cell.questions) // _QUESTIONS_INSPECTED)]
    calls, sent, received = (
        fmean(column) * len(cell.questions) * len(cell.programs)
        for column in zip(*(_work(program, question, local) for question in inspected), strict=True)
    )
    if local:
        speed = _TOKENS_PER_SECOND.get(cell.spec.model.rpartition("-")[2], _TOKENS_PER_SECOND["large"])
        seconds = (sent + _WRITING_SLOWDOWN * received) / speed
    else:
        seconds = calls * _API_SECONDS_PER_CALL / cell.spec.concurrency
    price = prices(cell.spec)
    return Forecast(round(calls), round(sent + received), seconds, price and sent * price[0] + received * price[1])


def _work(program: Program, question: Question, local: bool) -> tuple[float, float, float]:
    """Calls, tokens sent and tokens received for one question."""
    settings = program.resolved_settings(local)
    scored, options = settings.reasoning == "scored", len(question.options)
    calls = sent = received = 0.0
    for step in program.steps:
        own = settings.steps.get(step.name, StepSettings())
        for turn in range((settings.paths or 1) * own.samples):
            wording, _ = step.wording_for(turn, own, scored)
            each_option = wording.asks_each_option(scored and local)
            repeats = options if each_option or isinstance(program, Rounds) else 1 + bool(wording.thinking)
            calls += repeats
            sent += repeats * _prompt_tokens(wording, question) * (1 + len(step.predict.demos))
            received += _REPLY_TOKENS * (bool(wording.thinking) if scored else repeats)
    return calls, sent, received


def _prompt_tokens(wording: Wording, question: Question) -> float:
    values = wording.values(question.inputs(), None)
    values["option"] = question.options[0]
    parts = Formatter().parse(wording.template + wording.lead * len(question.options))
    return sum(len(text) + len(values.get(name or "", "")) for text, name, _, _ in parts) / _CHARACTERS_PER_TOKEN
