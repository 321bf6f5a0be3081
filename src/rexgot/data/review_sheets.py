"""Reading a review sheet after a person has edited it. An edit that has two readings is refused."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from rexgot.data.cells import is_blank, is_mark, is_tick, mark, plain_name
from rexgot.data.columns import carried_over, named, unused
from rexgot.data.layout import Layout
from rexgot.data.limits import Row
from rexgot.data.logs import ROWS_INSPECTED, Rows
from rexgot.data.long_cells import with_whole_cell
from rexgot.data.rows import Draft, reading
from rexgot.data.ticks import named_after_options, refuse_repeated_columns, without_a_column
from rexgot.errors import InputError

_NOTES = {"modelsanswer", "confidence", "row", "warnings", "choicesoffered"}
_OURS = {*_NOTES, "checked", "question", "options", "target"}


def as_reviewed(rows: Rows, layout: Layout, with_answers: bool) -> Rows:
    """`rows` as they are, unless they are a review sheet's. Then each is made whole, and their columns are checked."""
    start = _names(islice(rows(), ROWS_INSPECTED))
    if not _checked_columns(start) and not _has_our_notes(start):
        return rows
    blank_row = dict.fromkeys(_names(rows()))
    shared = _shared_cells(rows)

    def whole_rows() -> Iterator[Row]:
        for place, row in rows():
            if isinstance(row, dict):
                # A row that a person added has no question and no options of its own.
                filled = {name: cell for name, cell in shared.items() if is_blank(row.get(name))}
                row = with_whole_cell(blank_row | row | filled, "dialogue")
            yield place, row

    if with_answers:
        _check_columns(list(_tabular(whole_rows())), layout)
    return whole_rows


def _tabular(rows: Iterable[Row]) -> Iterator[Row]:
    return ((place, row) for place, row in rows if isinstance(row, dict))


def _names(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(name for _, row in _tabular(rows) for name in row))


def _checked_columns(names: Iterable[str]) -> list[str]:
    return [name for name in names if plain_name(name) == "checked"]


def _has_our_notes(names: Iterable[str]) -> bool:
    """Whether enough is left of the columns that a review sheet is written with."""
    plain = set(map(plain_name, names))
    notes = _NOTES & plain
    if "modelsanswer" in notes:
        return len(notes) > 1 or ("options" in plain and not named("answer", plain))
    # The table that `predict` writes has some of them too, beside `review`.
    return len(notes) > 2 and "review" not in plain


def _shared_cells(rows: Rows) -> dict[str, Any]:
    """The question and the options, each if all the rows that have it agree."""
    values: dict[str, dict[str, Any]] = {"question": {}, "options": {}}
    for _, row in _tabular(rows()):
        for name, distinct in values.items():
            if len(distinct) < 2 and not is_blank(row.get(name)):
                distinct[str(row[name])] = row[name]
    return {name: distinct.popitem()[1] for name, distinct in values.items() if len(distinct) == 1}


def _check_columns(rows: Sequence[Row], layout: Layout) -> None:
    place, first = rows[0]
    checked = _checked_columns(first)
    has_chosen_answer = bool(layout.columns.get("answer"))
    is_other_table = has_chosen_answer and "row" not in first
    if not checked and not is_other_table:
        fix = "call the column that marks the corrected rows checked, or add one with an x in each of them"
        raise InputError(f"{place}: this review sheet has no column checked; {fix}")
    if len(checked) > 1:
        raise InputError(f"{place}: checked has two columns; put its ticks in one, and delete the other")
    if has_chosen_answer:
        return
    # Rows that were pasted from another sheet may offer other tags.
    by_options: dict[str, list[Row]] = {}
    for place, row in rows:
        by_options.setdefault(str(row.get("options")), []).append((place, row))
    for alike in by_options.values():
        _check_tick_columns(alike, layout)


def _check_tick_columns(rows: Sequence[Row], layout: Layout) -> None:
    """Refuses a tag that has two columns, and ticks that belong to no tag."""
    place, first = rows[0]
    try:
        draft = Draft(place, first, layout, with_answer=False)
    except InputError:
        # It is reported when the row is read.
        return
    free = [name for name in unused(first, draft.columns) if plain_name(name) not in _OURS]
    ticks = named_after_options(free, draft.options, draft.tags)
    answers = named("answer", free)
    if not draft.options or (answers and not ticks):
        return
    with reading(place, "answer"):
        refuse_repeated_columns(ticks)
    missing = without_a_column(draft.options, ticks)
    theirs = _users_columns(list(first), ticks)
    for name in free:
        if name not in ticks and name not in answers:
            _refuse_stray_ticks(name, {place: row.get(name) for place, row in rows}, missing, name in theirs)


def _users_columns(names: Sequence[str], ticks: Iterable[str]) -> Sequence[str]:
    """Those that no reviewer added or renamed, as far as their place tells."""
    if not _has_our_notes(names):
        return names
    theirs = carried_over(names)
    is_rearranged = bool(theirs) and any(names.index(name) > names.index(theirs[0]) for name in ticks)
    return [] if is_rearranged else theirs


def _refuse_stray_ticks(name: str, cells: Mapping[str, Any], missing: Sequence[str], is_users: bool) -> None:
    """Refuses a column that is named after no tag, but may be a renamed one's or a new one's."""
    only_marks = not is_users and all(map(is_mark, cells.values()))
    # A remark such as `checked` is about the row, and ticks no tag.
    ticks = (place for place, cell in cells.items() if is_tick(cell) or (only_marks and _is_a_plain_yes(cell)))
    first_tick = next(ticks, None)
    if missing and (first_tick or only_marks):
        problem = f"the tag {missing[0][:60]!r} has no column, and {name[:60]!r} is no tag"
        raise InputError(f"{first_tick or next(iter(cells))}: {problem}; give the column its tag's name, or delete it")
    if first_tick and not is_users:
        fix = "pass --tags with a sheet that has it, or delete the column"
        raise InputError(f"{first_tick}: {name[:60]!r} is ticked, but is no tag; {fix}")


def _is_a_plain_yes(cell: Any) -> bool:
    return is_mark(cell) and mark(cell) and str(cell).strip().casefold() not in ("checked", "done")
