"""Answering questions, one record each."""

import math
import time
from collections.abc import Iterable, Iterator
from typing import Any

import dspy
from dspy.utils.exceptions import (
    AdapterParseError,
    LMAuthError,
    LMBillingError,
    LMConfigurationError,
    LMError,
    LMUnsupportedModelError,
)
from pydantic import BaseModel

from rexgot.errors import ModelError, QuestionError, first_line
from rexgot.lm.keys import without_keys
from rexgot.lm.model import check_priced, current_lm, questions_at_once
from rexgot.lm.usage import Meter, Usage
from rexgot.programs.asking.requests import UnparsedReplyError
from rexgot.programs.graph import Graph, Path
from rexgot.programs.program import Program
from rexgot.programs.vote import NoVoteError, vote
from rexgot.question import Question
from rexgot.threads import stream


class Record(BaseModel):
    """One line of `predictions.jsonl`. A failed question has an `error` and no answer.

    Attributes:
        index: The question's place in the data, from 0.
        confidence: The probability that the whole answer is right; None if the program gives none.
        unparsed: Paths that cast no vote.
        seconds: The run's time since the record before, so that the records add up to the whole.
        models: The names of the models that were asked.
    """

    index: int
    id: str | None = None
    answer: list[int] | None = None
    probabilities: list[float] | None = None
    confidence: float | None = None
    error: str | None = None
    unparsed: int = 0
    warnings: list[str] = []
    seconds: float = 0.0
    usage: Usage = Usage()
    models: list[str] = []
    graph: Graph | None = None

    @property
    def certainty(self) -> float:
        """Orders rows for review: a failure, or an answer without a confidence, comes first."""
        return -1.0 if self.confidence is None else self.confidence


def answer_one(program: Program, index: int, question: Question, explain: bool = False) -> Record:
    fields: dict[str, Any]
    # A history or trace of every call would grow with the data.
    with Meter().running() as meter, dspy.context(disable_history=True, trace=None):
        try:
            result = program(**question.inputs(), **({"explain": True} if explain else {}))
            graph = _graph_of(result, program, question)
            fields = graph.model_dump(include={"answer", "probabilities", "confidence"}) | {
                "graph": graph,
                "unparsed": graph.unparsed,
            }
        except AdapterParseError as error:
            fields = {"error": str(UnparsedReplyError(error.lm_response)), "unparsed": 1}
        except QuestionError as error:
            fields = {"error": str(error), "unparsed": error.unparsed if isinstance(error, NoVoteError) else 0}
        except (LMAuthError, LMBillingError, LMConfigurationError, LMUnsupportedModelError) as error:
            raise ModelError(f"{_in_own_words(error, program)}; check the model's name, key and quota") from None
        except LMError as error:
            fields = {"error": _in_own_words(error, program)}
    fields |= {"warnings": sorted(meter.warnings), "models": sorted(meter.models)}
    return Record(index=index, id=question.id, usage=meter.usage, **fields)


def models_of(program: Program) -> list[dspy.BaseLM]:
    """Each model that the program may ask."""
    of_steps = [step.model() for step in program.steps]
    of_predictors = [current_lm(each) for each in program.predictors()]
    return list(dict.fromkeys([program.main_lm(), *of_steps, *of_predictors]))


def _in_own_words(error: LMError, program: Program) -> str:
    """The error of a plain `dspy.LM`, whose message may quote its key."""
    keys = [lm.kwargs.get("api_key") for lm in models_of(program)]
    words = without_keys(error.message, [key for key in keys if isinstance(key, str)])
    return f"{error.model}: {type(error).__name__}: {first_line(Exception(words or 'no message'))}"


def _graph_of(result: Any, program: Program, question: Question) -> Graph:
    """The result's graph, made to agree with its `answer`. A user's own program may change that, or give no graph."""
    answer = _checked_answer(result, program, question)
    certain = [float(index in answer) for index in range(len(question.options))]
    graph = getattr(result, "graph", None)
    if isinstance(graph, Graph) and graph.options == question.options:
        return _with_answer(graph, answer)
    probabilities = getattr(result, "probabilities", None)
    if isinstance(probabilities, list) and len(probabilities) == len(certain):
        confidence = math.prod(each if index in answer else 1 - each for index, each in enumerate(probabilities))
    else:
        probabilities = certain
        confidence = None
    return Graph(
        question=question.question,
        options=question.options,
        reasoning=program.asker().reasoning,
        paths=[Path(probabilities=probabilities, answer=answer)],
        vote=vote([certain]),
        answer=answer,
        probabilities=probabilities,
        confidence=confidence,
    )


def _checked_answer(result: Any, program: Program, question: Question) -> list[int]:
    answer = getattr(result, "answer", None)
    indexes = range(len(question.options))
    if not isinstance(answer, list | tuple | set) or any(type(each) is bool or each not in indexes for each in answer):
        raise QuestionError(f"{program.name} must return `answer`, a list of option indexes from 0, not {answer!r:.60}")
    return sorted({int(index) for index in answer})


def _with_answer(graph: Graph, answer: list[int]) -> Graph:
    """An option that the program itself added or removed is certain, and the confidence is then unknown."""
    changed = set(answer) ^ set(graph.answer)
    probabilities = list(graph.probabilities)
    for index in changed:
        probabilities[index] = float(index in answer)
    update: dict[str, Any] = {
        "answer": answer,
        "probabilities": probabilities,
        "confidence": None if changed else graph.confidence,
    }
    if graph.explanations:
        own = {index: f"The program's own code {'added' if index in answer else 'dropped'} it." for index in changed}
        update["explanations"] = [own.get(index, text) for index, text in enumerate(graph.explanations)]
    return graph.model_copy(update=update)


def answer_all(
    program: Program, questions: Iterable[tuple[int, Question]], *, explain: bool = False, ordered: bool = True
) -> Iterator[Record]:
    """Answer numbered questions concurrently."""
    for lm in models_of(program):
        check_priced(lm)
    program.prepare()
    workers, clock = questions_at_once(program.main_lm()), time.perf_counter()
    for record in stream(lambda numbered: answer_one(program, *numbered, explain), questions, workers, ordered):
        previous, clock = clock, time.perf_counter()
        record.seconds = clock - previous
        yield record


def answered(questions: Iterable[Question], records: Iterable[Record]) -> list[tuple[Question, Record]]:
    return [pair for pair in zip(questions, records, strict=True) if pair[1].answer is not None]
