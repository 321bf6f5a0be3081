"""An answer that is given as a column per option. Raises `ValueError`."""

from collections.abc import Mapping, Sequence
from typing import Any

from rexgot.data.answers import Gold
from rexgot.data.cells import is_mark, mark, plain_name
from rexgot.data.columns import resembling
from rexgot.option import matching, name_of


def tick_columns(
    cells: Mapping[str, Any], options: Sequence[str], tags: Sequence[str], checked: bool
) -> dict[str, str]:
    """The option of each column that is named after one. A ticked tag counts even if the row does not offer it."""
    names = list(cells)
    added = [tag for tag, own in zip(tags, matching(tags, options), strict=True) if own is None]
    candidates = [*options, *added]
    places = matching(candidates, names)
    ticks = {names[place]: option for option, place in zip(candidates, places, strict=True) if place is not None}
    missing = [option for option, place in zip(options, places, strict=False) if place is None]
    # One column with an option's name may be chance.
    if len(ticks) < 2 and missing and not checked:
        return {}
    _refuse_mistyped(missing, cells, ticks)
    return _without_unticked(added, cells, ticks)


def _refuse_mistyped(missing: Sequence[str], cells: Mapping[str, Any], ticks: Mapping[str, str]) -> None:
    others = [name for name, cell in cells.items() if name not in ticks and is_mark(cell)]
    for option in missing:
        if name := resembling([plain_name(name_of(option))], others, likeness=0.75):
            raise ValueError(f"other options have a column, but not {name_of(option)[:60]!r}; rename {name}")


def _without_unticked(added: Sequence[str], cells: Mapping[str, Any], ticks: Mapping[str, str]) -> dict[str, str]:
    return {name: option for name, option in ticks.items() if option not in added or mark(cells[name])}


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
    chosen = [_ticked_option(row[name], place, options) for name, place in zip(names, places, strict=True)]
    return Gold([place for place in chosen if place is not None])


def _ticked_option(cell: Any, place: int | None, options: Sequence[str]) -> int | None:
    if not is_mark(cell):
        (quoted,) = matching([str(cell)], options)
        if quoted is not None:
            return quoted
    return place if mark(cell) else None
