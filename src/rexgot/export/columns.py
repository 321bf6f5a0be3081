"""The fields and the columns of a prediction."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from rexgot.data.loading import Item
from rexgot.data.writing import json_line
from rexgot.errors import InputError
from rexgot.export.own_columns import apart
from rexgot.inference.pairing import question_key
from rexgot.inference.records import Record
from rexgot.option import Option, name_of, parent_of, with_parents
from rexgot.programs.graph import Graph
from rexgot.question import LETTERS, Question


class Prediction(Record):
    """A record with what was asked. `question` is None for a row that has no dialogue.

    Attributes:
        tags: The names of the selected options, in the options' order; None if the question failed.
        parents: Those of the selected options, with or without a row of their own; None if no option has one.
        review: Whether it failed, has a warning of its own, or is not confident enough and was not checked yet.
        row: The row that the question was read from. `extra` has its fields that are no part of the question.
    """

    tags: list[str] | None = None
    parents: list[str] | None = Field(None, exclude_if=lambda parents: parents is None)
    review: bool = True
    question_key: str | None = None
    question: Question | None = Field(None, exclude=True, repr=False)
    row: dict[Any, Any] = Field({}, exclude=True, repr=False)
    extra: dict[Any, Any] = Field({}, exclude=True, repr=False)


@dataclass(frozen=True)
class Export:
    """What is given with each answer.

    Attributes:
        name_columns: Whether a sheet's probability columns carry the text of options that have no name of their own.
        checked: The keys of the questions whose answers a person gave the program to learn from.
    """

    graph: bool = False
    explain: bool = False
    review_below: float = 0.8
    name_columns: bool = False
    checked: frozenset[str] = frozenset()

    def needs_review(self, record: Record, question: Question | None) -> bool:
        if record.error or record.warnings:
            return True
        was_checked = question is not None and question_key(question, any_order=True) in self.checked
        return record.certainty < self.review_below and not was_checked

    def prediction(self, item: Item, record: Record, warnings: Sequence[str] = ()) -> Prediction:
        """Join a record with what was asked. `warnings` are those of the whole run, and mark no row for review."""
        question = item.question
        fields = dict(record)
        fields["warnings"] = list(dict.fromkeys([*record.warnings, *warnings]))
        tags = None
        if question and record.answer is not None:
            tags = tag_names(question.options, record.answer)
        return Prediction(
            **fields,
            tags=tags,
            parents=_parent_names(question.options, record.answer or ()) if question else None,
            review=self.needs_review(record, question),
            question_key=question and question_key(question),
            question=question,
            row=item.row,
            extra=item.extra,
        )

    def fields(self, prediction: Prediction) -> dict[str, Any]:
        """A JSON line: the prediction, then the row's extra fields."""
        left_out = {"seconds", "usage", "models"}
        if not (self.graph or self.explain):
            left_out.add("graph")
        taken = Prediction.model_fields.keys() - {"models", "question", "row", "extra"}
        if prediction.parents is None:
            taken.remove("parents")
        extra = {apart(name, taken.__contains__, prediction.extra): value for name, value in prediction.extra.items()}
        return prediction.model_dump(mode="json", exclude=left_out) | extra

    def line(self, prediction: Prediction) -> str:
        return json_line(self.fields(prediction))


def tag_names(options: Sequence[str], answer: Iterable[int]) -> list[str]:
    return [name_of(options[index]) for index in with_parents(options, answer)]


def _parent_names(options: Sequence[str], answer: Iterable[int]) -> list[str] | None:
    if not any(map(parent_of, options)):
        return None
    parents = (parent_of(options[index]) for index in with_parents(options, answer))
    return list(dict.fromkeys(filter(None, parents)))


def joined(names: Sequence[str]) -> str:
    """Several names in one cell."""
    return (" | " if any("," in name for name in names) else ", ").join(names)


def labels(options: Sequence[str]) -> list[str]:
    """What stands for each option where its text is too long: its name if it has one, or else its letter."""
    return [option.name if isinstance(option, Option) else LETTERS[index] for index, option in enumerate(options)]


class Offered:
    """What a pass over the questions shows of their options.

    Attributes:
        most: The largest number of options that a question has.
        shared: The options, if every question has the same distinct ones in any order.
        named: Whether they are also tags with names of their own.
    """

    def __init__(self, questions: Iterable[Question]) -> None:
        self.most = 0
        self.shared: list[str] = []
        names: list[str] = []
        for question in questions:
            is_first = not self.most
            if is_first and len(set(question.names)) == len(question.options):
                self.shared = question.options
                names = sorted(question.names)
            elif self.shared and sorted(question.names) != names:
                self.shared = []
            self.most = max(self.most, len(question.options))
        self.named = any(isinstance(option, Option) for option in self.shared)


class PredictionColumns:
    """The columns that a sheet or a data frame gains."""

    def __init__(self, offered: Offered, export: Export) -> None:
        if export.name_columns and not offered.shared:
            raise InputError("--name-columns needs the same, distinct options in every row; leave it out")
        self._by_name = offered.named or export.name_columns
        options = map(name_of, offered.shared) if self._by_name else LETTERS[: offered.most]
        details = [f"probability_{name}" for name in options]
        if export.explain:
            details += ["reasons", "reasons_against"]
        if any(map(parent_of, offered.shared)):
            details.append("parents")
        if offered.named:
            self.names = ["tags", "confidence", "review", "error", "warnings", *details]
        else:
            self.names = ["predicted", "predicted_text", *details, "error", "warnings", "confidence", "review", "tags"]

    def cells(self, prediction: Prediction) -> dict[str, Any]:
        cells: dict[str, Any] = {
            "error": prediction.error,
            "warnings": "\n".join(prediction.warnings) or None,
            "review": prediction.review,
        }
        if prediction.graph and prediction.question:
            cells |= self._answer_cells(prediction, prediction.question, prediction.graph)
        return {name: cells.get(name) for name in self.names}

    def _answer_cells(self, prediction: Prediction, question: Question, graph: Graph) -> dict[str, Any]:
        """The cells that only an answered question has."""
        names = question.names if self._by_name else LETTERS
        return {
            "tags": joined(prediction.tags or []),
            "predicted": ", ".join(LETTERS[index] for index in graph.answer) or "none",
            "predicted_text": " | ".join(question.names[index] for index in graph.answer),
            "confidence": prediction.confidence and round(prediction.confidence, 4),
            "parents": joined(prediction.parents or []),
            **_reason_cells(graph, question.options),
            **{f"probability_{names[index]}": round(each, 4) for index, each in enumerate(graph.probabilities)},
        }


def _reason_cells(graph: Graph, options: Sequence[str]) -> dict[str, str]:
    """A line for each selected option. Of the others, those that have the same reason share a line."""
    selected = with_parents(options, graph.answer)
    names = labels(options)
    reasons = list(enumerate(graph.explanations)) if graph.explanations else _written_reasons(graph)
    against = defaultdict[str, list[str]](list)
    for index, text in reasons:
        if index not in selected:
            against[text].append(names[index])
    return {
        "reasons": "\n".join(f"{names[index]}: {text}" for index, text in reasons if index in selected),
        "reasons_against": "\n".join(f"{joined(sharing)}: {text}" for text, sharing in against.items()),
    }


def _written_reasons(graph: Graph) -> list[tuple[int, str]]:
    """For a user's module that does not pass `explain` on: what the first path that voted wrote of each option."""
    steps = next(path.steps for path in graph.paths if path.error is None)
    return [(index, node.reason) for step in steps for index, node in enumerate(step.nodes) if node and node.reason]
