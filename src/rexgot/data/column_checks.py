"""Refusing columns that could be misread."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from rexgot.data.cells import plain_name, unpacked
from rexgot.data.columns import NAMED_PARTS, Columns, Part, answer_stem, find, named, option_label, resembling, unused
from rexgot.errors import InputError

# As in `Option B`, `option2` or `optionB`.
_ENDS_IN_A_LABEL = re.compile(r"([\W_].|\d|[a-z][A-Z])\s*$")


def checked_columns(place: str, row: Mapping[str, Any], chosen: Columns, has_options: bool) -> Columns:
    """The columns that hold each part, if there is no doubt about them."""
    columns = find(row, chosen, has_options)
    for part in NAMED_PARTS:
        _check_count(place, row, part, columns.get(part, []), chosen)
    free = tuple(unused(row, columns))
    options = tuple(columns.get("options", ()))
    if len(options) > 1 and "options" not in chosen and not has_options:
        problem = _missing_option(options, free)
        if problem:
            raise InputError(f"{place}: {problem}; correct the header, or pass --column options=NAME for each option")
    if "dialogue" in columns and "dialogue" not in chosen:
        _check_dialogue(place, row, columns["dialogue"][0], free)
    return columns


def _check_count(place: str, row: Mapping[str, Any], part: Part, names: Sequence[str], chosen: Columns) -> None:
    """A part has the columns that the user chose, or else one, or a series such as `Option A`, `Option B`."""
    if len(names) < len(chosen.get(part, ())):
        wanted = " or ".join(chosen[part])
        raise InputError(f"{place}: {part}: there is no column {wanted}; use one of {', '.join(row)[:200]}")
    expected = len(chosen[part]) if part in chosen else 1
    if len(names) > expected and not _ends_a_series(part, names[-1]):
        raise InputError(f"{place}: two fields both give the {part}; pass --column {part}={names[0]} or remove one")


def _ends_a_series(part: Part, name: str) -> bool:
    if part == "options":
        # The `s` of `options` is a plural.
        return option_label(name) not in (None, "s")
    return part == "answer" and answer_stem(name) is not None


def _check_dialogue(place: str, row: Mapping[str, Any], name: str, free: Sequence[str]) -> None:
    """Of two columns that could be the dialogue, the first must be called so, or be the only one with turns."""
    rivals = named("dialogue", free)
    if not rivals:
        return
    name_has_turns = _has_turns(row[name])
    rival_has_turns = _has_turns(row[rivals[0]])
    if plain_name(name).startswith("dialog") or (name_has_turns and not rival_has_turns):
        return
    raise InputError(f"{place}: {name} and {rivals[0]} could both be the dialogue; pass --column dialogue=NAME")


def _has_turns(cell: Any) -> bool:
    return isinstance(unpacked(cell), list) or "\n" in str(cell).strip()


@lru_cache(maxsize=64)
def _missing_option(options: tuple[str, ...], free: tuple[str, ...]) -> str | None:
    """What suggests that an option's column was overlooked. A dropped option would give its letter to the next."""
    labels = [option_label(name) or "" for name in options]
    stem = plain_name(options[-1]).removesuffix(labels[-1])
    if stem:
        for name in free:
            if _ENDS_IN_A_LABEL.search(name) and resembling([stem + plain_name(name)[-1:]], [name]):
                return f"the column {name!r} looks like an option"
    # Bare letters are taken up to the first gap, so a `D` after `A` and `B` is among the free columns.
    goes_on = not stem and chr(ord(labels[-1]) + 2) in map(plain_name, free)
    if goes_on or _has_a_gap(labels):
        return f"the option columns {', '.join(options)[:120]} skip one"
    return None


def _has_a_gap(labels: Sequence[str]) -> bool:
    if not all(labels):
        return False
    places = [int(label) if label.isdigit() else ord(label) - ord("a") for label in labels]
    first = min(places[0], 1)
    return places != list(range(first, places[-1] + 1))
