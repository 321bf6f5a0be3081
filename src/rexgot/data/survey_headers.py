"""The further header rows that survey tools put under the first: the questions' wording, and ids."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, time
from typing import Any

from rexgot.data.cells import is_blank, is_mark, plain_name
from rexgot.data.limits import Row
from rexgot.errors import InputError

_IMPORT_ID = re.compile(r'\s*\{\s*"ImportId"')
_FREE_TEXT = "openendedresponse"
_CODED_NAME = re.compile(r"(q|qid|v|question)\d+[a-z]*\d*")
_NUMBER_OR_TIME = re.compile(r"[-+]?\d[\d\s.,:/+TZ-]*(?:[ap]m)?|true|false", re.I)
_MISSING = ("na", "nan", "null", "none", "unknown", "notapplicable", "notgiven", "noanswer", "tbc", "tbd")


def extra_headers(start: Sequence[Row]) -> int:
    """How many of a table's first rows are headers, and no responses."""
    rows = [row for _, row in start if isinstance(row, dict)]
    if not rows or len(rows) < len(start):
        return 0
    for count, row in enumerate(rows[:2], start=1):
        if any(isinstance(cell, str) and _IMPORT_ID.match(cell) for cell in row.values()):
            return count
    return int(_is_a_header(start[0][0], rows[0], rows[1:]))


def _is_a_header(place: str, row: Mapping[str, Any], below: Sequence[Mapping[str, Any]]) -> bool:
    """A header has no number or time, and words that no respondent would write. Weaker signs are refused."""
    filled = {name: cell.strip() for name, cell in row.items() if isinstance(cell, str) and cell.strip()}
    if any(_is_number_or_time(cell) for cell in row.values() if not is_blank(cell)):
        return False
    if any(plain_name(cell[:40]) == _FREE_TEXT for cell in filled.values()):
        return True
    echoes = {name for name, cell in filled.items() if _echoes(name, cell, below)}
    misfits = {name for name, cell in filled.items() if _is_misfit(name, cell, below)}
    questions = {name for name, cell in filled.items() if cell.endswith(("?", ":"))}
    coded = {name for name in filled if _CODED_NAME.fullmatch(plain_name(str(name)))}
    signs = echoes | misfits
    if misfits & questions or (echoes and (len(signs) > 1 or coded & questions)):
        return True
    if len(signs) > 1 or (signs and (questions or coded)):
        name = min(signs, key=str)
        problem = f"could be a second header, since {name} holds {filled[name][:40]!r}"
        raise InputError(f"{place}: {problem}; delete the row if it is, or else move it below another")
    return False


def _echoes(name: str, cell: str, below: Sequence[Mapping[str, Any]]) -> bool:
    """As `Start Date` does under `StartDate`. A form's tick may do so too, but then the column has no other text."""
    if plain_name(cell[:100]) != plain_name(str(name)):
        return False
    return any(row.get(name) != cell and not is_mark(row.get(name)) for row in below)


def _is_misfit(name: str, cell: str, below: Sequence[Mapping[str, Any]]) -> bool:
    """Whether the cell holds words, in a column of numbers or times."""
    is_a_code = re.fullmatch(r"\S*\d\S*", cell)
    if is_a_code or is_mark(cell) or plain_name(cell[:40]) in _MISSING or not re.search(r"[^\W\d_]{2}", cell):
        return False
    values = [row[name] for row in below if not is_blank(row.get(name))]
    # A form may write 0 for no tick, and the option's text for one.
    return any(str(value) != "0" for value in values) and all(map(_is_number_or_time, values))


def _is_number_or_time(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(_NUMBER_OR_TIME.fullmatch(cell.strip()))
    return isinstance(cell, int | float | date | time)
