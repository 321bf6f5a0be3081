"""Answering questions, one record each."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import dspy
from dspy.utils.exceptions import LMAuthError, LMBillingError, LMConfigurationError, LMError, LMUnsupportedModelError
from pydantic import BaseModel

from rexgot.errors import ModelError, QuestionError
from rexgot.eval.metrics import Outcome
from rexgot.lm.model import current_lm, questions_at_once
from rexgot.lm.usage import Meter, Usage
from rexgot.programs.graph import Graph
from rexgot.programs.program import NoVoteError, Program
from rexgot.question import Question
from rexgot.threads import stream


class Record(BaseModel):
    """One line of `predictions.jsonl`. A failed question has an `error` and no answer.

    Attributes:
        index: The question's place in the data, from 0.
        unparsed: Paths that cast no vote.
        seconds: The run's time since the record before, so that the records add up to the whole.
    """

    index: int
    id: str | None = None
    answer: list[int] | None = None
    probabilities: list[float] | None = None
    error: str | None = None
    unparsed: int = 0
    warnings: list[str] = []
    seconds: float = 0.0
    usage: Usage = Usage()
    graph: Graph | None = None


def answer_one(program: Program, index: int, question: Question, explain: bool = False) -> Record:
    fields: dict[str, Any]
    # A history or trace of every call would grow with the data.
    with Meter().running() as meter, dspy.context(disable_history=True, trace=None):
        try:
            result = program(**question.inputs(), explain=explain)
            fields = {**result.toDict(), "graph": result.graph, "unparsed": result.graph.unparsed}
        except QuestionError as error:
            fields = {"error": str(error), "unparsed": error.unparsed if isinstance(error, NoVoteError) else 0}
        except (LMAuthError, LMBillingError, LMConfigurationError, LMUnsupportedModelError) as error:
            # Only a plain dspy.LM raises these. Its message may quote the key, so it is not passed on.
            raise ModelError(f"{error.model}: {type(error).__name__}; check the model's name, key and quota") from None
        except LMError as error:
            fields = {"error": f"{error.model}: {type(error).__name__}"}
    return Record(index=index, id=question.id, usage=meter.usage, **fields)


def answer_all(
    program: Program, questions: Iterable[tuple[int, Question]], *, explain: bool = False, ordered: bool = True
) -> Iterator[Record]:
    """Answer numbered questions concurrently, with the model of the current `dspy.context`."""
    program.load_weights()
    workers, clock = questions_at_once(current_lm()), time.perf_counter()
    for record in stream(lambda numbered: answer_one(program, *numbered, explain), questions, workers, ordered):
        previous, clock = clock, time.perf_counter()
        record.seconds = clock - previous
        yield record


def answered(questions: Iterable[Question], records: Iterable[Record]) -> list[tuple[Question, Record]]:
    return [pair for pair in zip(questions, records, strict=True) if pair[1].answer is not None]


def outcome(question: Question, record: Record) -> Outcome:
    assert record.answer is not None, "a failed question has no outcome"
    return Outcome(question.gold, record.answer, len(question.options))
