"""A run as a data frame."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from rexgot.export.columns import joined
from rexgot.inference.records import Record
from rexgot.option import key_of, name_of
from rexgot.question import LETTERS, Question, shared_options


def run_frame(questions: Sequence[Question], records: Sequence[Record]) -> pd.DataFrame:
    """A row for each question, with one plain value in each cell. Tags go by name, and other options by letter."""
    tags = {key_of(tag): name_of(tag) for tag in shared_options(questions)}
    rows = [_row(question, record, tags) for question, record in zip(questions, records, strict=True)]
    return pd.DataFrame(rows, index=pd.RangeIndex(len(rows), name="index"))


def _row(question: Question, record: Record, tags: dict[str, str]) -> dict[str, Any]:
    names = [tags[key_of(option)] for option in question.options] if tags else LETTERS[: len(question.options)]

    def listed(indexes: Iterable[int]) -> str:
        return joined([names[index] for index in sorted(indexes)])

    row: dict[str, Any] = {
        "id": question.id,
        "dialogue": "\n".join(question.dialogue),
        "target": question.target,
        "question": question.question,
        "gold": listed(question.gold),
        "answer": None,
        "right": record.answer == question.gold,
        "missed": None,
        "wrongly_given": None,
        "confidence": record.confidence,
        "error": record.error,
        "warnings": "\n".join(record.warnings),
        "calls": record.usage.calls,
        "tokens": record.usage.tokens,
    }
    if record.answer is not None:
        row["answer"] = listed(record.answer)
        row["missed"] = listed(set(question.gold) - set(record.answer))
        row["wrongly_given"] = listed(set(record.answer) - set(question.gold))
    for index, name in enumerate(names):
        if not tags:
            row[f"option_{name}"] = question.names[index]
        row[f"probability_{name}"] = record.probabilities[index] if record.probabilities else None
    return row
