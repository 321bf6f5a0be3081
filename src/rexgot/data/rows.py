"""The question in a row."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rexgot.data import cells
from rexgot.data.answers import LOOKS_LIKE_A_MASK, Gold, read_gold
from rexgot.data.column_checks import checked_columns
from rexgot.data.columns import Columns, Part, carried_over, mistyped, named, surely, unused
from rexgot.data.layout import Layout
from rexgot.data.long_cells import is_cut
from rexgot.data.messages import column_messages, without_speaker
from rexgot.data.options import Offered, read_options
from rexgot.data.replies import replies_in
from rexgot.data.ticks import read_ticks, tick_columns
from rexgot.errors import InputError
from rexgot.option import judged_tags, matching, name_of
from rexgot.question import Question, Task

_OTHER_FLAGS = {"question": " or --question", "options": ", --option or --tags"}


@contextmanager
def reading(place: str, part: str) -> Iterator[None]:
    """Turns a `ValueError` into an `InputError` that says where it arose."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{place}: {part}: {error}") from None


class Draft:
    """A row's parts, with its numbers as they are written.

    Attributes:
        columns: The columns that were used, by part.
        tags: The options that the user or a program gives, if any.
        options: Those that `gold` counts in: the row's own, those that have a tick column, or else the tags.
        turn: The target, if it is a turn's number.
        checked: The tick in a `checked` column; None if there is no such column.
        has_ticks: Whether the answer is read from a column per option.
    """

    def __init__(self, place: str, row: dict[str, Any] | InputError, layout: Layout, with_answer: bool) -> None:
        if isinstance(row, InputError):
            raise row
        self.place = place
        self.row = row
        self._layout = layout
        with reading(place, "dialogue"):
            self.columns = checked_columns(place, row, layout.columns, has_options=bool(layout.options))
            self.messages = self._messages()
        task = self._program_task()
        self.asked = self._question_text(task)
        self.tags = self._tags(task)
        self._has_foreign_options = False
        with reading(place, "options"):
            own = self._own_options()
        # Several answer columns that the user names can stand for the options.
        self._chosen_answer_columns = self.columns["answer"] if len(layout.columns.get("answer", ())) > 1 else []
        self.options = own.options or self.tags or self._chosen_answer_columns
        self.target = self._text("target")
        self.turn = self._turn_number()
        self.checked: bool | None = None
        self.has_ticks = False
        self.gold: Gold | None = None
        if with_answer:
            self._read_answer(own)
        else:
            self.columns.pop("answer", None)

    def question(self) -> Question:
        """The checked question, with numbers counted as the layout says."""
        dialogue = [turn for turn in self.messages if turn is not None]
        options = self.tags or self.options
        self._require("dialogue", dialogue)
        self._require("question", [self.asked])
        self._require("options", options)
        fields: dict[str, Any] = {
            "dialogue": dialogue,
            "question": self.asked,
            "options": options,
            "target": self._target_text(),
            "id": self._text("id") or None,
        }
        if self.gold:
            fields["options"], fields["answer"] = judged_tags(self.options, self._right_indexes(self.gold), self.tags)
        return Question.checked(self.place, **fields)

    def _require(self, part: Part, texts: Sequence[str]) -> None:
        if any(texts):
            return
        if part in self.columns:
            raise InputError(f"{self.place}: {part} is missing; fill it in")
        flags = f"--column {part}={mistyped(part, self.row) or 'NAME'}{_OTHER_FLAGS.get(part, '')}"
        raise InputError(f"{self.place}: {part} is missing; add it, or pass {flags}")

    def _text(self, part: Part) -> str:
        if part not in self.columns:
            return ""
        with reading(self.place, part):
            return cells.as_text(self.row[self.columns[part][0]]).strip()

    def _messages(self) -> list[str | None]:
        names = self.columns.get("dialogue", ())
        if names and "dialogue" not in self._layout.columns and "dialogue" not in map(cells.plain_name, names):
            for replies in replies_in({name: self.row[name] for name in unused(self.row, self.columns)}):
                fix = f"pass --column dialogue={names[0]} and, to read them too, --column dialogue={replies}"
                raise ValueError(f"{replies} holds further messages; {fix}")
        return [turn for name in names for turn in column_messages(self.row, name, self._layout.columns)]

    # The question and the options

    def _question_column(self) -> str:
        return self.columns.get("question", [""])[0]

    def _program_task(self) -> Task | None:
        """The program's question and options, unless the row is a whole question."""
        is_whole = surely("question", self._question_column()) and "options" in self.columns
        return None if is_whole else self._layout.task

    def _question_text(self, task: Task | None) -> str:
        """That of `--question`, of a column that the user chose, of the program, or else of the row."""
        if self._layout.question:
            self.columns.pop("question", None)
            return self._layout.question
        own = self._text("question")
        if not task or self._layout.columns.get("question") or own == task.question:
            return own
        name = self._question_column()
        if own and surely("question", name):
            fix = f"pass --column question={name} for the first, or --column question= for the second"
            raise InputError(f"{self.place}: the column {name} and the program each give a question; {fix}")
        self.columns.pop("question", None)
        return task.question

    def _tags(self, task: Task | None) -> list[str]:
        if self._layout.options:
            return self._layout.options
        if task and not self._layout.columns.get("options"):
            return task.options
        return []

    def _own_options(self) -> Offered:
        """The row's options. Beside tags, they count only if they share one with them."""
        values = {name: self.row[name] for name in self.columns.get("options", ())}
        if all(map(cells.is_blank, values.values())):
            if self.tags:
                self.columns.pop("options", None)
            return Offered([])
        if not self.tags:
            return read_options(values, chosen="options" in self._layout.columns)
        own = self._options_shared_with_tags(values)
        if own:
            return own
        name = next(iter(values))
        if not self._layout.options and surely("options", name):
            fix = f"pass --column options={name} for the first, or --column options= for the second"
            raise ValueError(f"the column {name} and the program each give options; {fix}")
        self._has_foreign_options = True
        del self.columns["options"]
        return Offered([])

    def _options_shared_with_tags(self, values: Mapping[str, Any]) -> Offered | None:
        try:
            own = read_options(values, chosen="options" in self._layout.columns)
        except ValueError:
            return None
        shares_one = any(place is not None for place in matching(own.options, self.tags))
        return own if shares_one else None

    # The target

    def _turn_number(self) -> int | None:
        if not re.fullmatch(r"-?[0-9]{1,5}(\.0)?", self.target):
            return None
        # A number that someone says is text.
        if any(without_speaker(turn) == self.target for turn in self.messages if turn):
            return None
        return int(float(self.target))

    def _target_text(self) -> str:
        if self.turn is None:
            return self.target
        base = self._layout.turn_base or 0
        number = self.turn if self.turn >= 0 else len(self.messages) + self.turn + base
        with reading(self.place, "target"):
            turn = self.messages[_index(number, base, len(self.messages), "a turn", "--turn-base")]
            if turn is None:
                raise ValueError(f"message {self.turn} has no text; choose another, or see --turn-base")
        return without_speaker(turn)

    # The answer

    def _read_answer(self, own: Offered) -> None:
        name = next((name for name in self.row if cells.plain_name(name) == "checked"), None)
        if name:
            with reading(self.place, "checked"):
                self.checked = cells.mark(self.row[name])
        if self.options and self.checked is not False:
            with reading(self.place, "answer"):
                self.gold = self._gold(own)
        if self.gold:
            self._refuse_cut_text()

    def _refuse_cut_text(self) -> None:
        for name in (name for names in self.columns.values() for name in names):
            if is_cut(self.row[name], was_edited=bool(self.checked)):
                fix = "clear checked in this row, or delete the row" if self.checked else "delete the row"
                raise InputError(f"{self.place}: {name} was cut to fit a spreadsheet's cell, so it is no label; {fix}")

    def _gold(self, own: Offered) -> Gold | None:
        """From the options' own flags, a tick column per option, or the answer's columns."""
        if "answer" not in self.columns and own.flags:
            return Gold([index for index, right in enumerate(own.flags) if right])
        ticks = self._tick_columns()
        if ticks:
            self._refuse_answer_against(ticks, own)
        # Beside ticks that agree with it, a written answer also judges the options that have no column.
        if ticks and (self.checked or not self._filled(self.columns.get("answer", ()))):
            self.has_ticks = True
            self.options = list(ticks.values())
            self.columns["answer"] = list(ticks)
        elif "answer" not in self.columns:
            return None
        else:
            self._refuse_rival_answer()
        names = self.columns["answer"]
        filled = self._filled(names)
        if not filled:
            return Gold([]) if self._layout.blank_as_none or self.checked else None
        if self.has_ticks or self._are_ticks(filled):
            return read_ticks(self.row, names, self.options, in_order=self.has_ticks)
        return self._written_gold(filled, own.ids)

    def _filled(self, names: Iterable[str]) -> list[Any]:
        return [self.row[name] for name in names if not cells.is_blank(self.row[name])]

    def _free_columns(self) -> list[str]:
        """Those that hold no other part than the answer."""
        other_parts: Columns = {part: names for part, names in self.columns.items() if part != "answer"}
        return unused(self.row, other_parts)

    def _tick_columns(self) -> dict[str, str]:
        if self._layout.columns.get("answer"):
            return {}
        free = {name: self.row[name] for name in self._free_columns()}
        if self.checked or "answer" not in self.columns:
            return tick_columns(free, self.options, self.tags, checked=bool(self.checked))
        # Beside a column for the answer, one that is named after an option may hold anything.
        marks = {name: cell for name, cell in free.items() if cells.is_mark(cell)}
        if not any(map(cells.mark, marks.values())):
            return {}
        ticks = tick_columns(marks, self.options, self.tags, checked=False)
        return ticks if any(cells.mark(marks[name]) for name in ticks) else {}

    def _written_answers(self) -> list[str]:
        """The filled columns that are named like an answer."""
        names = dict.fromkeys([*self.columns.get("answer", ()), *named("answer", self._free_columns())])
        # Beside a confidence, `tags` is what `predict` wrote, except in a review sheet.
        if "confidence" in self.row and "model's answer" not in self.row:
            names.pop("tags", None)
        theirs = [name for name in carried_over(list(self.row)) if self.checked and not surely("answer", name)]
        return [name for name in names if name not in theirs and not cells.is_blank(self.row[name])]

    def _refuse_answer_against(self, ticks: Mapping[str, str], own: Offered) -> None:
        """Refuses a written answer that says something else than the ticks."""
        written = [name for name in self._written_answers() if name not in ticks]
        if not written or "answer" in self._layout.columns:
            return
        options = list(ticks.values())
        ticked = [options[index] for index in read_ticks(self.row, list(ticks), options, in_order=True).values]
        if not self._says(self._filled(written), ticked, options, own):
            shown = ", ".join(map(name_of, ticked))[:120] or "none"
            fix = f"make them agree, pass --column answer= for the ticks, or --column 'answer={written[0]}'"
            raise ValueError(f"the column {written[0]} and the ticks ({shown}) differ; {fix}")

    def _says(self, written: Sequence[Any], ticked: Sequence[str], judged: Sequence[str], own: Offered) -> bool:
        """Whether the written answers can be read to choose the `ticked` among the `judged` options."""
        try:
            golds = [read_gold(cell, self.options, self._layout.answers_as, own.ids) for cell in written]
        except ValueError:
            return False
        names = dict(enumerate(map(name_of, self.options)))
        for base in (0, 1):
            said = {names.get(value - base * gold.numbered) for gold in golds for value in gold.values}
            if said & set(map(name_of, judged)) == set(map(name_of, ticked)):
                return True
        return False

    def _refuse_rival_answer(self) -> None:
        names = self.columns["answer"]
        is_sure = surely("answer", names[0]) and not self.checked
        if len(names) > 1 or is_sure or "answer" in self._layout.columns:
            return
        for rival in self._written_answers():
            if rival != names[0]:
                raise ValueError(f"{names[0]} and {rival} could both be the answer; pass --column answer=NAME")

    def _are_ticks(self, filled: Sequence[Any]) -> bool:
        if not self._chosen_answer_columns or self._layout.answers_as:
            return False
        return any(map(cells.is_mark, filled))

    def _written_gold(self, filled: Sequence[Any], ids: Sequence[str]) -> Gold:
        # Letters and numbers would count in the row's own options, which are not these.
        form = self._layout.answers_as or ("texts" if self._has_foreign_options else None)
        if len(self.columns["answer"]) == 1:
            return read_gold(filled[0], self.options, form, ids)
        gold = read_gold([cells.as_text(each) for each in filled], self.options, form, ids)
        if gold.numbered and set(gold.values) <= {0, 1} and len(filled) == len(self.options):
            raise ValueError(LOOKS_LIKE_A_MASK)
        return gold

    def _right_indexes(self, gold: Gold) -> list[int]:
        base = (self._layout.answer_base or 0) if gold.numbered else 0
        with reading(self.place, "answer"):
            return [_index(number, base, len(self.options), "an option", "--answer-base") for number in gold.values]


def _index(number: int, base: int, count: int, thing: str, flag: str) -> int:
    if not base <= number < count + base:
        raise ValueError(f"{number} is not {thing}; count from {base} to {count + base - 1}, or see {flag}")
    return number - base
