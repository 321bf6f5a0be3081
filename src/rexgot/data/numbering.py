"""Whether a file's numbers count from 0 or from 1, or are a 0 or 1 for each option."""

from collections.abc import Sequence

from rexgot.data.answers import Gold
from rexgot.data.cells import plain_name
from rexgot.data.columns import option_label
from rexgot.data.layout import Layout
from rexgot.data.rows import Draft
from rexgot.errors import InputError

# In so many rows, lists that count from 0 are expected to show a 0.
_ROWS_TO_SHOW_A_ZERO = 20


class Numbering:
    """Gathers what rows show about their numbers, and fills in what a layout leaves open.

    Args:
        stored: The rows come from a file or a named data set, and not from Python.
    """

    def __init__(self, layout: Layout, stored: bool) -> None:
        self._layout = layout
        self._stored = stored
        self._answers = _Base("answer", "--answer-base")
        self._turns = _Base("target", "--turn-base")
        # The first place of each answer that could be a mask of two options, and of any other answer.
        self._pair_places: dict[tuple[int, ...], str] = {}
        self._other_place: str | None = None
        self._integer_lists = 0
        self._answer_column = ""
        self._first_option_number: int | None = None

    def see(self, draft: Draft) -> None:
        if draft.gold:
            self._see_answer(draft, draft.gold)
        if draft.turn is not None and draft.turn >= 0:
            self._turns.see([draft.turn], len(draft.messages), draft.place)

    def settled(self) -> Layout:
        """The layout with its numbering filled in. Refuses if the rows so far disagree, or leave a doubt."""
        layout = self._layout
        found: dict[str, object] = {}
        if not layout.answers_as and self._answers_are_masks():
            found["answers_as"] = "mask"
        elif layout.answer_base is None and self._answers.seen and not self._answers_are_indexes():
            found["answer_base"] = self._answers.decide(default=self._first_option_number)
        if layout.turn_base is None and self._turns.seen:
            found["turn_base"] = self._turns.decide()
        return layout.model_copy(update=found)

    def _see_answer(self, draft: Draft, gold: Gold) -> None:
        if gold.numbered and len(gold.values) == len(draft.options) == 2 and set(gold.values) <= {0, 1}:
            self._pair_places.setdefault(tuple(gold.values), draft.place)
        elif self._other_place is None:
            self._other_place = draft.place
        if not gold.numbered:
            return
        self._answers.see(gold.values, len(draft.options), draft.place)
        self._answer_column = plain_name(draft.columns["answer"][0])
        if gold.listed:
            self._integer_lists += 1
        first_label = option_label(draft.columns.get("options", [""])[0])
        self._first_option_number = int(first_label) if first_label in ("0", "1") else None

    def _answers_are_masks(self) -> bool:
        """Of two options, `[0, 1]` may be both or the second. `[0, 0]`, `[1, 1]` and `[1, 0]` hardly list numbers."""
        if self._other_place is None:
            return any(pair != (0, 1) for pair in self._pair_places)
        mask_place = self._pair_places.get((0, 0)) or self._pair_places.get((1, 1))
        if mask_place:
            problem = f"answer looks like a 0 or 1 for each option, but not at {self._other_place}"
            raise InputError(f"{mask_place}: {problem}; pass --answers-as mask or --answers-as numbers")
        return False

    def _answers_are_indexes(self) -> bool:
        """A true list of integers is Python's, CICERO's and our own format, which count from 0."""
        if not self._integer_lists:
            return False
        if not self._stored or self._answer_column == "correctanswers":
            return True
        return self._answer_column == "answer" and self._integer_lists < _ROWS_TO_SHOW_A_ZERO


class _Base:
    """Whether one part's numbers count from 0 or from 1."""

    def __init__(self, part: str, flag: str) -> None:
        self._part = part
        self._fix = f"pass {flag} 0 or {flag} 1"
        self._first_place: str | None = None
        self._place_showing: dict[int, str] = {}

    @property
    def seen(self) -> bool:
        return self._first_place is not None

    def see(self, numbers: Sequence[int], count: int, place: str) -> None:
        """A 0 can only count from 0, and a number as large as the count only from 1."""
        self._first_place = self._first_place or place
        if 0 in numbers:
            self._place_showing.setdefault(0, place)
        if count in numbers:
            self._place_showing.setdefault(1, place)

    def decide(self, default: int | None = None) -> int:
        shown = self._place_showing
        if len(shown) > 1:
            raise InputError(f"{shown[1]}: {self._part} counts from 1, but from 0 at {shown[0]}; {self._fix}")
        base = next(iter(shown), default)
        if base is None:
            problem = "cannot tell whether numbers count from 0 or 1"
            raise InputError(f"{self._first_place}: {self._part}: {problem}; {self._fix}")
        return base
