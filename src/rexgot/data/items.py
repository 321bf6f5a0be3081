"""One row as an item: its question, and what else it holds."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from rexgot.data.cells import at, plain_name
from rexgot.data.columns import Columns, mistyped, surely, unused
from rexgot.data.layout import Layout
from rexgot.data.limits import Row, check_row
from rexgot.data.rows import Draft, reading
from rexgot.errors import InputError
from rexgot.question import Question, mended


class Item(NamedTuple):
    """A question, its row, and the row's fields that are no part of it. A blank row has an `error` instead."""

    question: Question | None
    row: dict[str, Any]
    extra: dict[str, Any]
    columns: Columns
    error: str | None = None
    checked: bool | None = None
    has_tags: bool = False

    @classmethod
    def of_question(cls, question: Question) -> "Item":
        return cls(question, row={}, extra={}, columns={})

    @classmethod
    def of_draft(cls, draft: Draft, keep_blank: bool) -> "Item":
        """A row with a blank dialogue is refused, unless `keep_blank`."""
        extra = {name: draft.row[name] for name in unused(draft.row, draft.columns)}
        if keep_blank and "dialogue" in draft.columns and not any(draft.messages):
            return cls(None, draft.row, extra, draft.columns, error=f"{draft.place}: dialogue is missing; fill it in")
        has_tags = draft.has_ticks or bool(draft.tags)
        return cls(draft.question(), draft.row, extra, draft.columns, checked=draft.checked, has_tags=has_tags)


def refuse_overlooked_target(item: Item, layout: Layout) -> None:
    """Refuses an item with no target if a spare column is named like one, or its question speaks of one."""
    if not item.question or "target" in item.columns or "target" in layout.columns:
        return
    suspects = mistyped("target", item.extra)
    if not suspects and item.question.kind != "other" and "target" in item.question.question.lower():
        suspects = " or ".join(item.extra)[:80]
    if suspects:
        raise InputError(f"{suspects} could hold the target; pass --column target=NAME, or --column target=")


def flattened(rows: Iterable[Row], layout: Layout) -> Iterator[Row]:
    """Each row as a dict with its nested fields under dotted names. One that breaks a limit becomes its error."""
    for place, row in rows:
        try:
            if not isinstance(row, Question | InputError):
                check_row(place, row)
                with reading(place, "a nested field"):
                    row = _with_nested(row, layout.columns)
        except InputError as error:
            row = error
        yield place, row


def _with_nested(row: Mapping[Any, Any], chosen: Columns) -> dict[str, Any]:
    """The row, with each nested field that is asked for under its dotted name, such as `question.stem`."""
    flat: dict[str, Any] = {
        mended(str(name)): mended(value) if isinstance(value, str) else value for name, value in row.items()
    }
    for name in list(flat):
        if surely("question", name) and isinstance(flat[name], Mapping):
            fields = flat.pop(name)
            flat |= {f"{name}.{key}": value for key, value in fields.items()}
    present = set(map(plain_name, flat))
    wanted = [name for names in chosen.values() for name in names]
    for name in wanted:
        outermost = name.partition(".")[0]
        if plain_name(name) not in present and plain_name(outermost) in present:
            flat[name] = at(row, name)
    return flat
