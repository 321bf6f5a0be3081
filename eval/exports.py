"""Predictions beside the rows that they answer."""

import sys
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rexgot.data.loading import Data, Item
from rexgot.data.writing import SHEETS, check_suffix, json_line, writing
from rexgot.errors import InputError
from rexgot.eval.records import Record
from rexgot.programs.graph import Graph
from rexgot.question import LETTERS


def check_export(out: Path, source: Path, flag: str = "--out") -> None:
    check_suffix(out)
    if out.is_dir() or (out.exists() and source.exists() and out.samefile(source)):
        raise InputError(f"{out}: is {'a folder' if out.is_dir() else 'the input'}; choose another {flag}")


@dataclass(frozen=True)
class Export:
    """What is written beside each answer.

    Attributes:
        review_below: An answer is marked for review if its confidence is below this, or it has a warning.
        name_columns: Whether a sheet's probability columns are named after the options, and not their letters.
    """

    graph: bool = False
    explain: bool = False
    review_below: float = 0.8
    name_columns: bool = False

    def needs_review(self, record: Record) -> bool:
        return record.certainty < self.review_below or bool(record.warnings)


@contextmanager
def exporting(data: Data, out: Path | None, export: Export) -> Iterator[Callable[[Item, Record], object]]:
    """A JSON line adds the row's extra fields to the record. A sheet adds the prediction to the whole row."""
    left_out = {"seconds", "usage", "models"} | (set() if export.graph or export.explain else {"graph"})
    taken = Record.model_fields.keys() - {"models"} | {"review"}

    def line(item: Item, record: Record) -> dict[str, Any]:
        extra = {_apart(name, taken, item.extra): value for name, value in item.extra.items()}
        return record.model_dump(mode="json", exclude=left_out) | {"review": export.needs_review(record)} | extra

    if out is None:
        results = sys.stdout
        yield lambda item, record: print(json_line(line(item, record)), file=results, flush=True)
    elif out.suffix.lower() not in SHEETS:
        with writing(out, ()) as write:
            yield lambda item, record: write(line(item, record))
    else:
        names = _tags(data) if export.name_columns else LETTERS[: data.most_options]
        probabilities, reasons = [f"probability_{name}" for name in names], ["reasons"] * export.explain
        ours = ["predicted", "predicted_text", *probabilities, *reasons, "error", "warnings", "confidence", "review"]
        theirs = {name: _apart(name, ours, data.column_names) for name in data.column_names}
        with writing(out, [*theirs.values(), *ours]) as write:
            yield lambda item, record: write(
                _cells(item, record, export) | {theirs[name]: value for name, value in item.row.items()}
            )


def _tags(data: Data) -> list[str]:
    tags = next(iter(data)).question.options
    if len(set(tags)) < len(tags) or any(sorted(item.question.options) != sorted(tags) for item in data):
        raise InputError("--name-columns needs the same, distinct options in every row; leave it out")
    return tags


def _apart(name: str, ours: Container[str], theirs: Container[str]) -> str:
    """A user's column that has the name of one of ours becomes `input_NAME`."""
    free = name
    while free in ours or (free != name and free in theirs):
        free = f"input_{free}"
    return free


def _cells(item: Item, record: Record, export: Export) -> dict[str, Any]:
    cells: dict[str, Any] = {"error": record.error, "warnings": "\n".join(record.warnings) or None}
    if graph := record.graph:
        cells |= {
            "predicted": ", ".join(LETTERS[index] for index in graph.answer) or "none",
            "predicted_text": " | ".join(item.question.options[index] for index in graph.answer),
            "confidence": record.confidence and round(record.confidence, 4),
            "reasons": _reasons(graph),
        }
        names = item.question.options if export.name_columns else LETTERS
        cells |= {f"probability_{names[index]}": round(each, 4) for index, each in enumerate(graph.probabilities)}
    return cells | {"review": export.needs_review(record)}


def _reasons(graph: Graph) -> str:
    if graph.explanations:
        turns = [(LETTERS[index], turn) for index, text in enumerate(graph.explanations) for turn in text.splitlines()]
        return "\n".join(f"{letter}: {turn}" for letter, turn in turns)
    steps = next(path.steps for path in graph.paths if path.error is None)
    each = [
        f"{LETTERS[index]}: {node.reason}"
        for step in steps
        for index, node in enumerate(step.nodes)
        if node and node.reason
    ]
    return "\n".join([*each, *(step.reason for step in steps if step.reason)])
