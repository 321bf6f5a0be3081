"""Telling a log, which has a row per turn, from a table that has a row per dialogue."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from rexgot.data.cells import first_of, is_blank, plain_name
from rexgot.data.column_checks import checked_columns
from rexgot.data.columns import Columns, find
from rexgot.data.layout import Layout
from rexgot.data.limits import Row
from rexgot.data.messages import SPEAKER
from rexgot.data.replies import SPEAKER_KEYS
from rexgot.data.times import ORDER_KEYS, TIME_KEYS
from rexgot.errors import InputError
from rexgot.question import composed

Rows = Callable[[], Iterator[Row]]
"""Reads the rows from the start each time that it is called."""

ROWS_INSPECTED = 50
_CONVERSATIONS = ("dialogue", "dialog", "conversation", "chat", "thread", "session", "ticket", "call", "case")
_CONVERSATION_IDS = [f"{word}id" for word in _CONVERSATIONS]
_GROUP = re.compile(f"({'|'.join(_CONVERSATIONS)})(no|nr|number|ref|key)?")
_LIST = re.compile(r"""\[\s*["'{].*["'}]\s*\]$""", re.S)


def value_of(row: Any, name: str | None) -> str:
    """A cell as text to compare, in which 7 and 7.0 are the same."""
    return composed(str(row.get(name))).strip().removesuffix(".0") if isinstance(row, dict) else ""


class Repeats:
    """Notices when a column's value comes again with another text, as a dialogue's id does in a log."""

    def __init__(self, column: str, text_column: str) -> None:
        self.column = column
        self._text_column = text_column
        self._text_hashes: dict[str, int] = {}

    def found_in(self, row: Any) -> bool:
        if not isinstance(row, dict) or is_blank(row.get(self.column)):
            return False
        text_hash = hash(value_of(row, self._text_column))
        return self._text_hashes.setdefault(value_of(row, self.column), text_hash) != text_hash


class LogSigns:
    """What the first rows show of being turns. Only the search for a repeated id reads further.

    Attributes:
        text_column, speaker_column, id_column: Those that a log would use; empty if there is none.
    """

    def __init__(self, rows: Rows, layout: Layout) -> None:
        self._rows = rows
        self._layout = layout
        self._chosen = layout.columns
        self._start = [(place, row) for place, row in islice(rows(), ROWS_INSPECTED) if isinstance(row, dict)]
        # The first row, with every column that any of these rows has.
        self._first = {name: self._start[0][1].get(name) for _, row in self._start for name in row}
        self._spelt = {plain_name(name): name for name in reversed(self._first)}
        self._found = find(self._first, self._chosen)
        self._texts = [row.get(name) for _, row in self._start for name in self._found.get("dialogue", ())]
        self.text_column = self._found.get("dialogue", [""])[0]
        if "speaker" in self._chosen:
            self.speaker_column = self._found.get("speaker", [""])[0]
        else:
            self.speaker_column = first_of(self._spelt, SPEAKER_KEYS)
        # Beside a conversation's id, a plain `id` is the message's.
        self._conversation_id = "" if "id" in self._chosen else first_of(self._spelt, _CONVERSATION_IDS)
        self.id_column = self._conversation_id or self._found.get("id", [""])[0]

    def log_columns(self) -> Columns | None:
        """The log's columns, or None if each row is a dialogue.

        Rows are turns if an id comes with several texts that have speakers. Weaker signs of turns are refused.
        """
        if not self._may_be_turns():
            return None
        id_repeats = self._id_repeats()
        names_dialogues = id_repeats or self._conversation_id or "id" in self._chosen
        dialogue_id = self.id_column if names_dialogues else ""
        if self._layout.rows == "turns" or (id_repeats and self.speaker_column):
            return self._checked_log_columns(dialogue_id)
        in_doubt = id_repeats or (not dialogue_id and self._reads_like_talk())
        if in_doubt and not self._has_questions():
            fix = "pass --rows questions or --rows turns"
            if not self.speaker_column:
                fix += ", or --column speaker=NAME"
            raise InputError(f"{self._start[0][0]}: each row could be a dialogue or one turn; {fix}")
        return None

    def possible_ids(self) -> list[str]:
        """The columns in which a repeat in any later row would change what `log_columns` finds."""
        if not self._may_be_turns():
            return []
        if self.id_column:
            return [self.id_column] if self.speaker_column or self._conversation_id else []
        if self.speaker_column and len(self._voices()) > 1 and not self._has_questions():
            return self._group_columns()
        return []

    def _may_be_turns(self) -> bool:
        if self._layout.rows == "questions" or not self._texts or not all(map(_is_plain_text, self._texts)):
            return False
        # A review sheet has whole dialogues, whatever columns it carries.
        if "dialogue" in self._spelt and self._spelt.keys() & {"checked", "modelsanswer"}:
            return False
        # A chosen speaker column that is missing is refused row by row.
        if self._chosen.get("speaker") and "speaker" not in self._found:
            return False
        if self._layout.rows == "turns" or self.speaker_column:
            return True
        has_several_lines = any("\n" in str(text).strip() for text in self._texts)
        return not has_several_lines and not self._has_questions()

    def _has_questions(self) -> bool:
        return "question" in self._found or "answer" in self._found

    def _speaker_is_sure(self) -> bool:
        """An `author` or a `sender` may have written a whole ticket."""
        if not self.speaker_column:
            return False
        return "speaker" in self._chosen or plain_name(self.speaker_column) in ("speaker", "role")

    def _id_repeats(self) -> bool:
        if not self.id_column:
            return False
        # Merged cells, saved as CSV, leave the id on a dialogue's first turn alone.
        blanks = [is_blank(row.get(self.id_column)) for _, row in self._start]
        if self._speaker_is_sure() and any(blanks) and not all(blanks):
            return True
        is_likely = self.speaker_column or self._conversation_id or self._layout.rows == "turns"
        return self._repeats(self.id_column, self._rows() if is_likely else self._start)

    def _repeats(self, column: str, rows: Iterable[Row]) -> bool:
        repeats = Repeats(column, self.text_column)
        return any(repeats.found_in(row) for _, row in rows)

    def _reads_like_talk(self) -> bool:
        """Whether rows that have no dialogue's id still look like people taking turns."""
        if len(self._voices()) < 2:
            return False
        if not self.speaker_column:
            return "id" not in self._found
        return self._speaker_is_sure() or any(self._repeats(name, self._rows()) for name in self._group_columns())

    def _voices(self) -> set[str]:
        """The speakers, from their column or from a `Name:` before every text."""
        if self.speaker_column:
            return {value_of(row, self.speaker_column) for _, row in self._start}
        prefixes = [SPEAKER.match(str(text)) for text in self._texts]
        return {prefix[1] for prefix in prefixes if prefix} if all(prefixes) else set()

    def _group_columns(self) -> list[str]:
        """Those with a name such as `thread` or `Case no`."""
        return [name for plain, name in self._spelt.items() if _GROUP.fullmatch(plain) and name != self.text_column]

    def _checked_log_columns(self, dialogue_id: str) -> Columns:
        place = self._start[0][0]
        checked_columns(place, self._first, self._chosen, has_options=bool(self._layout.options))
        if not dialogue_id and "id" not in self._chosen:
            for name in self._first:
                if self._could_name_dialogues(name):
                    fix = f"pass --column id={name}, or --column id= if all rows are one dialogue"
                    raise InputError(f"{place}: {name} could name each turn's dialogue; {fix}")
        return self._chosen | {
            "dialogue": self._found["dialogue"],
            "id": [dialogue_id] if dialogue_id else [],
            "speaker": [self.speaker_column] if self.speaker_column else [],
        }

    def _could_name_dialogues(self, name: str) -> bool:
        is_time = plain_name(name) in (*ORDER_KEYS, *TIME_KEYS, "date", "time") or [name] == self._found.get("time")
        if is_time or name in (self.text_column, self.speaker_column):
            return False
        values = {value_of(row, name) for _, row in self._rows()}
        return len(values) > 1 and self._repeats(name, self._rows())


def _is_plain_text(cell: Any) -> bool:
    return isinstance(cell, str | int | float | None) and not _LIST.match(str(cell))
