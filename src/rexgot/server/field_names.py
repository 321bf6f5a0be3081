"""A request's fields are known by the names that a file's columns may have. None is passed over in silence."""

from difflib import get_close_matches
from typing import Any

from rexgot.data.cells import plain_name
from rexgot.data.columns import Part, find, surely
from rexgot.errors import InputError

_PARTS: tuple[Part, ...] = ("dialogue", "target", "question", "options", "id")
_FLAGS = ("explain", "graph", "select", "paths", "reasoning", "effort", "shots", "review-below", "lm")
_FLAG_BY_NAME = {plain_name(flag): flag for flag in _FLAGS}
_LIKENESS = 0.8


def with_usual_names(place: str, row: dict[str, Any]) -> dict[str, Any]:
    """The row with `choices` as `options`, and so on. A name that has two readings is refused."""
    for name in row:
        if flag := _FLAG_BY_NAME.get(plain_name(name)):
            raise InputError(f"{place}: {name} is the same for all requests; start the server with --{flag} instead")
    found = find(row, {}, has_options=True)
    renamed = {}
    for part in _PARTS:
        if field := _field_of(place, part, found.get(part, []), row):
            renamed[field] = part
    return {renamed.get(name, name): value for name, value in row.items()}


def _field_of(place: str, part: Part, candidates: list[str], row: dict[str, Any]) -> str | None:
    """The field that holds this part, if any does."""
    sure = [name for name in candidates if surely(part, name)]
    if len(sure) > 1:
        raise InputError(f"{place}: {_listed(sure)} each give the {part}; leave all but one out")
    # Without a dialogue there is no question, so a field such as `text` can mean nothing else.
    if sure or (part == "dialogue" and len(candidates) == 1):
        return (sure or candidates)[0]
    suspects = candidates or [name for name in row if _is_mistyped(part, name)]
    if suspects and part != "id":
        raise InputError(
            f"{place}: {_listed(suspects)} may be meant as the {part}; send that as `{part}`, or rename it"
        )
    return None


def _is_mistyped(part: Part, name: str) -> bool:
    """`optons` and `questions` are, but `question_id` is not."""
    plain = plain_name(name)
    spellings = ["options", "choices"] if part == "options" else [part]
    return abs(len(plain) - len(part)) <= 1 and bool(get_close_matches(plain, spellings, cutoff=_LIKENESS))


def _listed(names: list[str]) -> str:
    return " and ".join(repr(name[:40]) for name in names[:3])
