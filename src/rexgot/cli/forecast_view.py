"""What `--dry-run` prints."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from rexgot.cli import options as flags
from rexgot.cli import terminal
from rexgot.errors import InputError
from rexgot.eval.compare.experiment import Cell
from rexgot.eval.tables import Table
from rexgot.inference.forecast import Forecast, forecast_of
from rexgot.lm.config import resolve
from rexgot.programs.program import Program
from rexgot.question import Question

_CAPTION = "A rough estimate, for an empty cache and paths that agree. Local times assume 2 CPU cores."
_SPENT = ("Calls", "Tokens", "Minutes", "Cost")


def show(cells: Sequence[Cell], as_json: bool) -> None:
    parts = [_forecast_of_cell(cell) for cell in cells]
    costs = [part.cost for part in parts]
    total = Forecast(
        calls=sum(part.calls for part in parts),
        tokens=sum(part.tokens for part in parts),
        seconds=sum(part.seconds for part in parts),
        cost=None if None in costs else sum(cost or 0 for cost in costs),
    )
    names = [
        {"program": cell.label, "lm": cell.lm, "shots": cell.shots, "data": cell.data, "runs": len(cell.programs)}
        for cell in cells
    ]
    if as_json:
        listed = [name | asdict(part) for name, part in zip(names, parts, strict=True)]
        print(json.dumps(asdict(total) | {"cells": listed}, indent=2))
        return
    rows = [[*map(str, name.values()), *_cells(part)] for name, part in zip(names, parts, strict=True)]
    header = ["Program", "Model", "Shots", "Data", "Runs", *_SPENT]
    terminal.show_tables([Table(_CAPTION, header, [*rows, ["Total", "", "", "", "", *_cells(total)]])])


def show_run(program: Program, model: flags.Model, questions: Sequence[Question]) -> None:
    if not questions:
        raise InputError("no row has a dialogue; fill some in, or pass --column dialogue=NAME")
    tuned_for = program.origin.lm["name"] if program.origin and program.origin.lm else None
    name, spec = resolve(model.lm or tuned_for, model.config)
    row = [program.name, name, f"{len(questions):,}", *_cells(forecast_of(program, name, spec, questions))]
    terminal.show_tables([Table(_CAPTION, ["Program", "Model", "Questions", *_SPENT], [row])])


def _forecast_of_cell(cell: Cell) -> Forecast:
    program = next(iter(cell.programs.values()))
    return forecast_of(program, cell.lm, cell.spec, cell.questions, runs=len(cell.programs))


def _cells(part: Forecast) -> list[str]:
    cost = "unknown" if part.cost is None else f"${part.cost:,.2f}"
    return [f"{part.calls:,}", f"{part.tokens:,}", f"{part.seconds / 60:,.1f}", cost]
