"""Pairing answers with questions by what was asked, and never by their place."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from typing import Generic, TypeVar

from rexgot.inference.records import Record
from rexgot.option import key_of
from rexgot.question import Question, digest

Value = TypeVar("Value")


def question_key(question: Question, any_order: bool = False) -> str:
    """Equal for the same question about the same text with the same options by name, whatever the id or the gold."""
    names = [key_of(option) for option in question.options]
    return digest([question.dialogue_key, question.target, question.question, sorted(names) if any_order else names])


class ByKey(Generic[Value]):
    """Hands out the values of a key in their order, and the last one again once they run out."""

    def __init__(self, pairs: Iterable[tuple[Hashable, Value]]) -> None:
        self._values = defaultdict[Hashable, deque[Value]](deque)
        for key, value in pairs:
            self._values[key].append(value)

    def take(self, key: Hashable) -> Value | None:
        values = self._values.get(key)
        if not values:
            return None
        return values.popleft() if len(values) > 1 else values[0]


def records_for(
    questions: Sequence[Question], asked: Sequence[Question], records: Sequence[Record]
) -> list[Record | None]:
    """For each of `questions`, the record of the same one among `asked`, in its own order of options; or None."""
    pairs = zip(asked, records, strict=True)
    answered = ByKey((question_key(question, any_order=True), (question, record)) for question, record in pairs)
    found = []
    for question in questions:
        match = answered.take(question_key(question, any_order=True))
        found.append(_in_order_of(question, *match) if match else None)
    return found


def _in_order_of(question: Question, asked: Question, record: Record) -> Record:
    """The record of `asked`, renumbered for the order in which `question` has the same options."""
    places = ByKey((key_of(option), place) for place, option in enumerate(asked.options))
    order = [places.take(key_of(option)) or 0 for option in question.options]
    if record.answer is None or order == sorted(order):
        return record
    answer = [index for index, place in enumerate(order) if place in record.answer]
    probabilities = record.probabilities and [record.probabilities[place] for place in order]
    return record.model_copy(update={"answer": answer, "probabilities": probabilities, "graph": None})
