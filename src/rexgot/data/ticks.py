"""An answer that is given as a column per option. Raises `ValueError`."""

from collections.abc import Mapping, Sequence
from typing import Any

from rexgot.data.answers import Gold
from rexgot.data.cells import is_mark, mark, plain_name
from rexgot.data.columns import resembling
from rexgot.option import matching, name_of


def named_after_options(names: Sequence[str], options: Sequence[str], tags: Sequence[str]) -> dict[str, str]:
    """The option of each column that is named after one, in the options' order.

    A tag counts even if the row does not offer it. If the row offers it under an earlier name, either name will do.
    """
    own_places = matching(tags, options)
    as_offered = [tag if place is None else options[place] for tag, place in zip(tags, own_places, strict=True)]
    found = {}
    for name, own, tag in zip(names, matching(names, options), matching(names, tags), strict=True):
        if own is not None:
            found[name] = options[own]
        elif tag is not None:
            found[name] = as_offered[tag]
    order = [name_of(option) for option in (*options, *tags)]
    return dict(sorted(found.items(), key=lambda column: order.index(name_of(column[1]))))


def without_a_column(options: Sequence[str], ticks: Mapping[str, str]) -> list[str]:
    """The names of the options that have no tick column."""
    with_one = set(map(name_of, ticks.values()))
    return [name for name in map(name_of, options) if name not in with_one]


def tick_columns(
    cells: Mapping[str, Any], options: Sequence[str], tags: Sequence[str], checked: bool
) -> dict[str, str]:
    """The option of each column that holds its ticks."""
    ticks = named_after_options(list(cells), options, tags)
    missing = without_a_column(options, ticks)
    # One column with an option's name may be chance.
    if len(ticks) < 2 and missing and not checked:
        return {}
    refuse_repeated_columns(ticks)
    # A sheet with checked rows is searched as a whole for a renamed column.
    if not checked:
        _refuse_mistyped(missing, cells, ticks)
    return ticks


def refuse_repeated_columns(ticks: Mapping[str, str]) -> None:
    seen = set()
    for tag in map(name_of, ticks.values()):
        if tag in seen:
            raise ValueError(f"{tag[:60]!r} has two columns; put its ticks in one, and delete the other")
        seen.add(tag)


def _refuse_mistyped(missing: Sequence[str], cells: Mapping[str, Any], ticks: Mapping[str, str]) -> None:
    others = [name for name, cell in cells.items() if name not in ticks and is_mark(cell)]
    for tag in missing:
        if name := resembling([plain_name(tag)], others, likeness=0.75):
            raise ValueError(f"other options have a column, but not {tag[:60]!r}; rename {name}")


def read_ticks(row: Mapping[str, Any], names: Sequence[str], options: Sequence[str], in_order: bool) -> Gold:
    """Each cell holds a yes or no for the option of its column, or an option's own text.

    Columns go with options by name, unless they are known to be `in_order` or one of them has another name.
    """
    if len(names) != len(options):
        raise ValueError(f"has {len(names)} columns for {len(options)} options; name one for each, in order")
    places: Sequence[int | None] = range(len(names))
    if not in_order:
        by_name = matching(names, options)
        if None not in by_name:
            places = by_name
    chosen = [_ticked_option(name, row[name], place, options) for name, place in zip(names, places, strict=True)]
    return Gold([place for place in chosen if place is not None])


def _ticked_option(name: str, cell: Any, place: int | None, options: Sequence[str]) -> int | None:
    if is_mark(cell):
        return place if mark(cell) else None
    (quoted,) = matching([str(cell)], options)
    if quoted is None:
        raise ValueError(f"{str(cell)[:40]!r} is no yes or no; under {name[:60]}, write x or 1, or else 0 or nothing")
    return quoted
