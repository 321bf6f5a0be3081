"""Reading an iterator's rows one at a time, to the same questions as a list of them."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from rexgot.data.items import Item, flattened, refuse_overlooked_target
from rexgot.data.layout import Layout
from rexgot.data.limits import Row
from rexgot.data.loading import Data
from rexgot.data.logs import ROWS_INSPECTED, LogSigns, Repeats
from rexgot.data.numbering import Numbering
from rexgot.data.rows import Draft
from rexgot.data.sources import numbered_rows
from rexgot.data.survey_headers import extra_headers
from rexgot.data.tags import with_tags
from rexgot.errors import InputError
from rexgot.question import Question

_SAY_WHAT_ROWS_ARE = "pass rows='questions' or rows='turns'"
# Rows with an id and a speaker are turns if any id repeats, which only reading them all can tell.
_ROWS_HELD_IN_DOUBT = 10_000


def stream_items(source: Iterator[Any], layout: Layout) -> Iterator[Item]:
    """An item for each row, blank ones too, without gold answers.

    The first rows settle, once, what a list settles from all of its rows. What they leave open is refused, and so is
    a later row that contradicts them. A log with a row per turn is read whole, since its dialogues may interleave.
    """
    tagged = with_tags(layout)
    ahead = list(islice(source, ROWS_INSPECTED + 1))
    first_rows = list(numbered_rows("the data", ahead))
    headers = extra_headers(first_rows[:ROWS_INSPECTED])
    start = list(flattened(first_rows[headers:], tagged))
    signs = LogSigns(lambda: iter(start), tagged)
    wanted = _ROWS_HELD_IN_DOUBT if signs.id_column and signs.speaker_column else ROWS_INSPECTED
    ahead += islice(source, wanted + 1 - len(ahead))
    source = chain(ahead, source)
    if len(ahead) <= wanted or signs.log_columns():
        yield from Data(source, layout, with_answers=False, keep_blank=True)
        return
    responses = islice(numbered_rows("the data", source), headers, None)
    rows = _while_not_turns(flattened(responses, tagged), signs)
    for index, item in enumerate(_items(rows, start, tagged)):
        if index == 0:
            refuse_overlooked_target(item, tagged)
        yield item


def _while_not_turns(rows: Iterator[Row], signs: LogSigns) -> Iterator[Row]:
    """The rows, up to one that shows that they may be turns after all."""
    watched = [Repeats(name, signs.text_column) for name in signs.possible_ids()]
    if watched and signs.id_column and signs.speaker_column:
        # One repeat would make turns of the rows that are answered by then, so it cannot be waited for.
        columns = f"{signs.id_column} and {signs.speaker_column}"
        raise InputError(f"the data: an iterator's rows with {columns} may be dialogues or turns; {_SAY_WHAT_ROWS_ARE}")
    for place, row in rows:
        for repeats in watched:
            if repeats.found_in(row):
                raise InputError(f"{place}: {repeats.column} repeats, so the rows may be turns; {_SAY_WHAT_ROWS_ARE}")
        yield place, row


def _items(rows: Iterator[Row], start: list[Row], layout: Layout) -> Iterator[Item]:
    numbering = Numbering(layout, stored=False)
    for place, row in start:
        if not isinstance(row, Question):
            numbering.see(Draft(place, row, layout, with_answer=False))
    for place, row in rows:
        if isinstance(row, Question):
            yield Item.of_question(row)
        else:
            numbering.see(Draft(place, row, layout, with_answer=False))
            draft = Draft(place, row, numbering.settled(), with_answer=False)
            yield Item.of_draft(draft, keep_blank=True)
