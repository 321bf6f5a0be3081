"""The question in a row."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from rexgot.data import cells
from rexgot.data.answers import Gold, read_gold
from rexgot.data.columns import Part, checked_columns, mistyped, named, resembling, surely, unused
from rexgot.data.layout import Layout
from rexgot.data.messages import column_messages, without_speaker
from rexgot.data.options import Offered, read_options
from rexgot.errors import InputError
from rexgot.option import judged_tags, matching, name_of
from rexgot.question import Question


@contextmanager
def reading(place: str, part: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{place}: {part}: {error}") from None


class Draft:
    """A row's parts, with its numbers as they are written.

    Attributes:
        tags: The options that the user or a program gives, if any.
        options: Those that `gold` counts in: the row's own, those that have a tick column, or else the tags.
        checked: The tick in a `checked` column; None if there is no such column.
    """

    def __init__(self, place: str, row: dict[str, Any] | InputError, layout: Layout, with_answer: bool) -> None:
        if isinstance(row, InputError):
            raise row
        self.place, self.row, self._layout = place, row, layout
        with reading(place, "dialogue"):
            self.columns = checked_columns(place, row, layout.columns, bool(layout.options))
            names = self.columns.get("dialogue", ())
            self.messages = [turn for name in names for turn in column_messages(row, name, layout.columns)]
        self.asked, self.tags = self._task()
        with reading(place, "options"):
            own = self._own_options()
        self._boxes = self.columns["answer"] if layout.columns.get("answer", [])[1:] else []
        self.options = own.options or self.tags or self._boxes
        self.target = self._text("target")
        # A number that someone says is text.
        is_number = re.fullmatch(r"-?[0-9]{1,5}(\.0)?", self.target)
        said = is_number and self.target in map(without_speaker, filter(None, self.messages))
        self.turn = int(float(self.target)) if is_number and not said else None
        with reading(place, "checked"):
            name = next((name for name in row if cells.plain_name(name) == "checked" and with_answer), None)
            self.checked = cells.mark(row[name]) if name else None
        with reading(place, "answer"):
            self.gold = self._gold(own) if with_answer and self.checked is not False and self.options else None
        if not with_answer:
            self.columns.pop("answer", None)

    def _text(self, part: Part) -> str:
        with reading(self.place, part):
            return cells.as_text(self.row[self.columns[part][0]]).strip() if part in self.columns else ""

    def _task(self) -> tuple[str, list[str]]:
        """The question and the tags. A program's own give way only to flags, or to a row that is a whole question."""
        layout, task, name = self._layout, self._layout.task, self.columns.get("question", [""])[0]
        asked = layout.question or self._text("question")
        tags, is_named = layout.options or [], surely("question", name)
        if task and not (is_named and "options" in self.columns):
            tags = tags or ([] if layout.columns.get("options") else task.options)
            if not layout.question and not layout.columns.get("question"):
                if is_named and asked not in ("", task.question):
                    fix = f"pass --column question={name} for the first, or --column question= for the second"
                    raise InputError(f"{self.place}: the column {name} and the program each give a question; {fix}")
                asked = task.question
        if layout.question or (name and asked != self._text("question")):
            self.columns.pop("question", None)
        return asked, tags

    def _own_options(self) -> Offered:
        """Beside tags, a row's own options count only if they share one with them."""
        own, values = Offered([]), {name: self.row[name] for name in self.columns.get("options", ())}
        filled = not all(map(cells.is_blank, values.values()))
        with suppress(ValueError) if self.tags else nullcontext():
            own = read_options(values, "options" in self._layout.columns) if filled else own
        self._foreign = bool(self.tags) and filled and set(matching(own.options, self.tags)) <= {None}
        if self._foreign and not self._layout.options and surely("options", name := next(iter(values))):
            fix = f"pass --column options={name} for the first, or --column options= for the second"
            raise ValueError(f"the column {name} and the program each give options; {fix}")
        if self.tags and (self._foreign or not own.options):
            self.columns.pop("options", None)
        return Offered([]) if self._foreign else own

    def _gold(self, own: Offered) -> Gold | None:
        """From the answer's columns, the options' own flags or a tick column per option."""
        names, layout = self.columns.get("answer", []), self._layout
        if not names and own.flags:
            return Gold([index for index, right in enumerate(own.flags) if right])
        is_stated = names and (not self.checked or "answer" in layout.columns or surely("answer", names[0]))
        ticks = {} if is_stated else self._tick_columns()
        if ticks:
            self.options, self.columns["answer"] = list(ticks.values()), (names := list(ticks))
        elif len(names) == 1 and "answer" not in layout.columns and not surely("answer", names[0]):
            # Beside a confidence, `tags` is what `predict` wrote.
            free = [name for name in unused(self.row, self.columns) if name != "tags" or "confidence" not in self.row]
            if rivals := [name for name in named("answer", free) if not cells.is_blank(self.row[name])]:
                raise ValueError(f"{names[0]} and {rivals[0]} could both be the answer; pass --column answer=NAME")
        values = [self.row[name] for name in names]
        filled = [value for value in values if not cells.is_blank(value)]
        if not filled:
            return Gold([]) if names and (layout.blank_as_none or self.checked) else None
        if ticks or (self._boxes and any(map(cells.is_mark, filled)) and not layout.answers_as):
            return self._ticked(names, bool(ticks))
        written = values[0] if len(names) == 1 else [cells.as_text(each) for each in filled]
        # Letters and numbers would count in the row's own options, which are not these.
        gold = read_gold(written, self.options, layout.answers_as or ("texts" if self._foreign else None), own.ids)
        if len(names) > 1 and gold.numbered and set(gold.values) <= {0, 1} and len(filled) == len(self.options):
            raise ValueError("looks like a 0 or 1 for each option; if it is, pass --answers-as mask")
        return gold

    def _tick_columns(self) -> dict[str, str]:
        """The option of each column that is named after one. A ticked tag counts even if the row does not offer it."""
        free = unused(self.row, {part: names for part, names in self.columns.items() if part != "answer"})
        added = [tag for tag, own in zip(self.tags, matching(self.tags, self.options), strict=True) if own is None]
        places = list(zip([*self.options, *added], matching([*self.options, *added], free), strict=True))
        ticks = {free[place]: option for option, place in places if place is not None}
        missing = [option for option, place in places[: len(self.options)] if place is None]
        if len(ticks) < 2 and missing and not self.checked:
            return {}
        others = [name for name in free if name not in ticks and cells.is_mark(self.row[name])]
        for option in missing:
            if name := resembling([cells.plain_name(name_of(option))], others, 0.75):
                raise ValueError(f"other options have a column, but not {name_of(option)[:60]!r}; rename {name}")
        return {name: option for name, option in ticks.items() if option not in added or cells.mark(self.row[name])}

    def _ticked(self, names: Sequence[str], in_order: bool) -> Gold:
        """A cell holds a yes or no for the option of its column, or an option's own text."""
        if len(names) != len(self.options):
            raise ValueError(f"has {len(names)} columns for {len(self.options)} options; name one for each, in order")
        places, chosen = [None] if in_order else matching(names, self.options), []
        for place, name in zip(range(len(names)) if None in places else places, names, strict=True):
            (quoted,) = [None] if cells.is_mark(value := self.row[name]) else matching([str(value)], self.options)
            chosen.append(quoted if quoted is not None else place if cells.mark(value) else None)
        return Gold([place for place in chosen if place is not None])

    def question(self) -> Question:
        dialogue = [turn for turn in self.messages if turn is not None]
        texts: dict[Part, Any] = {"dialogue": dialogue, "question": self.asked, "options": self.tags or self.options}
        for part in (part for part, text in texts.items() if not any(text)):
            flag = {"question": " or --question", "options": ", --option or --tags"}.get(part, "")
            name = mistyped(part, self.row) or "NAME"
            fix = "fill it in" if part in self.columns else f"add it, or pass --column {part}={name}{flag}"
            raise InputError(f"{self.place}: {part} is missing; {fix}")
        fields = {**texts, "target": self._target(self._layout.turn_base or 0), "id": self._text("id") or None}
        if self.gold:
            with reading(self.place, "answer"):
                base = self._layout.answer_base or 0 if self.gold.numbered else 0
                right = [_index(n, base, len(self.options), "an option", "--answer-base") for n in self.gold.values]
            fields["options"], fields["answer"] = judged_tags(self.options, right, self.tags)
        return Question.checked(self.place, **fields)

    def _target(self, base: int) -> str:
        if self.turn is None:
            return self.target
        number = self.turn if self.turn >= 0 else len(self.messages) + self.turn + base
        with reading(self.place, "target"):
            if (turn := self.messages[_index(number, base, len(self.messages), "a turn", "--turn-base")]) is None:
                raise ValueError(f"message {self.turn} has no text; choose another, or see --turn-base")
        return without_speaker(turn)


def _index(number: int, base: int, count: int, thing: str, flag: str) -> int:
    if not base <= number < count + base:
        raise ValueError(f"{number} is not {thing}; count from {base} to {count + base - 1}, or see {flag}")
    return number - base
