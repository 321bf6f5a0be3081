"""Predictions beside the rows that they answer."""

import sys
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rexgot.data.loading import Data, Item
from rexgot.data.writing import SHEETS, check_suffix, json_line, writing
from rexgot.errors import InputError
from rexgot.eval.records import Record
from rexgot.programs.graph import Graph
from rexgot.question import LETTERS


def check_export(out: Path, source: Path) -> None:
    check_suffix(out)
    if out.is_dir() or (out.exists() and source.exists() and out.samefile(source)):
        raise InputError(f"{out}: is {'a folder' if out.is_dir() else 'the input'}; choose another --out")


@contextmanager
def exporting(data: Data, out: Path | None, graph: bool, explain: bool) -> Iterator[Callable[[Item, Record], object]]:
    """A JSON line adds the row's extra fields to the record. A sheet adds the prediction to the whole row."""
    left_out = {"seconds", "usage", "models"} | (set() if graph or explain else {"graph"})

    def line(item: Item, record: Record) -> dict[str, Any]:
        extra = {
            _apart(name, Record.model_fields.keys() - {"models"}, item.extra): value
            for name, value in item.extra.items()
        }
        return record.model_dump(mode="json", exclude=left_out) | extra

    if out is None:
        results = sys.stdout
        yield lambda item, record: print(json_line(line(item, record)), file=results, flush=True)
    elif out.suffix.lower() not in SHEETS:
        with writing(out, ()) as write:
            yield lambda item, record: write(line(item, record))
    else:
        probabilities = [f"probability_{letter}" for letter in LETTERS[: data.most_options]]
        ours = ["predicted", "predicted_text", *probabilities, *["reasons"] * explain, "error", "warnings"]
        theirs = {name: _apart(name, ours, data.column_names) for name in data.column_names}
        with writing(out, [*theirs.values(), *ours]) as write:
            yield lambda item, record: write(
                _cells(item, record) | {theirs[name]: value for name, value in item.row.items()}
            )


def _apart(name: str, ours: Container[str], theirs: Container[str]) -> str:
    """A user's column that has the name of one of ours becomes `input_NAME`."""
    free = name
    while free in ours or (free != name and free in theirs):
        free = f"input_{free}"
    return free


def _cells(item: Item, record: Record) -> dict[str, Any]:
    cells: dict[str, Any] = {"error": record.error, "warnings": "\n".join(record.warnings) or None}
    if graph := record.graph:
        cells |= {
            "predicted": ", ".join(LETTERS[index] for index in graph.answer) or "none",
            "predicted_text": " | ".join(item.question.options[index] for index in graph.answer),
            "reasons": _reasons(graph),
        }
        cells |= {f"probability_{LETTERS[index]}": round(each, 4) for index, each in enumerate(graph.probabilities)}
    return cells


def _reasons(graph: Graph) -> str:
    if graph.explanations:
        reasons = (f"{LETTERS[index]}: {reason}" for index, reason in enumerate(graph.explanations))
        return "\n".join(["Written after the decision.", *reasons])
    steps = next(path.steps for path in graph.paths if path.error is None)
    each = [
        f"{LETTERS[index]}: {node.reason}"
        for step in steps
        for index, node in enumerate(step.nodes)
        if node and node.reason
    ]
    return "\n".join([*each, *(step.reason for step in steps if step.reason)])
