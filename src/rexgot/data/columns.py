"""Finding a row's columns, and refusing those that could be misread."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from rexgot.data import cells
from rexgot.data.layout import Columns, Layout, is_answer_column, named, option_label, plain_name, resembling
from rexgot.errors import InputError


def with_nested(row: Mapping[str, Any], layout: Layout) -> dict[str, Any]:
    """The row, with each nested field that is asked for under its dotted name, such as `question.stem`."""
    flat = dict(row)
    for name in named("question", row):
        if isinstance(row[name], Mapping):
            flat |= {f"{name}.{key}": value for key, value in flat.pop(name).items()}
    for name in (name for names in layout.columns.values() for name in names if name not in flat):
        value: Any = row
        for key in name.split("."):
            value = value.get(key) if isinstance(value, Mapping) else None
        if value is not None:
            flat[name] = value
    return flat


def checked_columns(place: str, row: Mapping[str, Any], layout: Layout) -> Columns:
    columns = layout.find(list(row))
    for part, wanted in layout.columns.items():
        replaced = part in ("question", "options") and getattr(layout, part)
        if not replaced and len(columns.get(part, ())) < len(wanted):
            names_here = ", ".join(row)[:200]
            raise InputError(f"{place}: {part}: there is no column {' or '.join(wanted)}; use one of {names_here}")
    for part, names in columns.items():
        spread = {"options": option_label(names[0]) not in (None, "s"), "answer": is_answer_column(names[0])}
        if len(names) > 1 and not (part in spread and (part in layout.columns or spread[part])):
            raise InputError(f"{place}: two fields both give the {part}; pass --column {part}={names[0]} or remove one")
    unused = tuple(name for name in row if not any(name in names for names in columns.values()))
    options = tuple(columns.get("options", ()))
    if len(options) > 1 and "options" not in layout.columns and (problem := _missing_option(options, unused)):
        raise InputError(f"{place}: {problem}; correct the header, or pass --column options=NAME for each option")
    if "dialogue" in columns and "dialogue" not in layout.columns:
        _check_dialogue(place, row, columns["dialogue"][0], unused)
    return columns


@lru_cache(maxsize=64)
def _missing_option(options: tuple[str, ...], unused: tuple[str, ...]) -> str | None:
    """An option that is dropped would give its letter to the next."""
    labels = [option_label(name) or "" for name in options]
    places = [int(label) if label.isdigit() else ord(label) - ord("a") for label in labels if label]
    stem = plain_name(options[-1]).removesuffix(labels[-1])
    for name in filter(_ends_with_label, unused if stem else ()):
        if resembling([stem + plain_name(name)[-1:]], [name]):
            return f"the column {name!r} looks like an option"
    skipped = not stem and chr(ord(labels[-1]) + 2) in map(plain_name, unused)
    if skipped or (len(places) == len(labels) and places != list(range(min(places[0], 1), places[-1] + 1))):
        return f"the option columns {', '.join(options)[:120]} skip one"
    return None


def _ends_with_label(name: str) -> bool:
    last = name.strip().replace("_", " ").rpartition(" ")[2]
    return len(last) == 1 or last[-1:].isdigit() or (last[-1:].isupper() and not last.isupper())


def _check_dialogue(place: str, row: Mapping[str, Any], chosen: str, unused: Sequence[str]) -> None:
    """A count or a heading may have a dialogue's name, beside the real one."""
    others, value = named("dialogue", unused), row[chosen]
    if not others or not isinstance(value, str | int | float) or len(cells.lines(str(value))) > 1:
        return
    short = len(str(value).split()) < 4 and ":" not in str(value)
    for other in others:
        if len(str(row[other] or "")) > len(str(value)) and (short or "\n" in str(row[other]).strip()):
            raise InputError(f"{place}: {chosen} and {other} could both be the dialogue; pass --column dialogue=NAME")


def tag_columns(row: Mapping[str, Any], options: Sequence[str], columns: Columns) -> list[str]:
    """The columns that are named after the options, in their order. Raises `ValueError` if only some are."""
    used = {name for names in columns.values() for name in names}
    free = {plain_name(name): name for name in row if name not in used}
    found = [free[plain] for plain in map(plain_name, options) if plain in free]
    if len(found) < len(options) <= 2 * len(found) and len(found) > 1:
        missing = next(option for option in options if plain_name(option) not in free)
        raise ValueError(f"other options have a column, but not {missing[:60]!r}; add it, or pass --column answer=NAME")
    return found if len(found) == len(options) else []
