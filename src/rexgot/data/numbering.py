"""Whether a file's numbers count from 0 or from 1, or are a 0 or 1 for each option."""

from collections.abc import Sequence

from rexgot.data.cells import plain_name
from rexgot.data.columns import option_label
from rexgot.data.layout import Layout
from rexgot.data.rows import Draft
from rexgot.errors import InputError

# In so many rows, lists that count from 0 are expected to show a 0.
_ROWS_TO_SHOW_A_ZERO = 20


class Numbering:
    """Gathers what a file's rows show, each with the first row that shows it. The whole file decides."""

    def __init__(self, stored: bool) -> None:
        self._shown: dict[str, str] = {}
        self._stored, self._lists = stored, 0

    def see(self, draft: Draft) -> None:
        signs, gold = [], draft.gold
        if gold and gold.numbered:
            self._lists += gold.listed
            first_column = option_label(draft.columns.get("options", [""])[0])
            signs += [*_signs("answer", gold.values, len(draft.options)), f"answer column {first_column}"]
            signs.append(f"named {plain_name(draft.columns['answer'][0])}")
        # Of two options, `[0, 1]` may be both or the second. `[0, 0]`, `[1, 1]` and `[1, 0]` hardly list numbers.
        if gold and not (gold.numbered and len(gold.values) == len(draft.options) == 2 and set(gold.values) <= {0, 1}):
            signs.append("no mask")
        elif gold and gold.values != [0, 1]:
            signs += ["mask"] if gold.values == [1, 0] else ["mask", "only a mask"]
        if draft.turn is not None and draft.turn >= 0:
            signs += _signs("target", [draft.turn], len(draft.messages))
        self._shown = dict.fromkeys(signs, draft.place) | self._shown

    def settle(self, layout: Layout) -> Layout:
        """The layout, with what it left open filled in."""
        shown, answer_base = self._shown, layout.answer_base
        if not layout.answers_as and "only a mask" in shown and "no mask" in shown:
            problem = f"answer looks like a 0 or 1 for each option, but not at {shown['no mask']}"
            raise InputError(f"{shown['only a mask']}: {problem}; pass --answers-as mask or --answers-as numbers")
        masks = not layout.answers_as and "mask" in shown and "no mask" not in shown
        # A true list of integers is Python's, CICERO's and our own format, which count from 0.
        short = "named answer" in shown and self._lists < _ROWS_TO_SHOW_A_ZERO
        ours = self._lists and (not self._stored or "named correctanswers" in shown or short)
        settled = {
            "answers_as": "mask" if masks else layout.answers_as,
            "answer_base": self._base("answer", "--answer-base", answer_base or 0 if masks or ours else answer_base),
            "turn_base": self._base("target", "--turn-base", layout.turn_base),
        }
        return layout.model_copy(update=settled)

    def _base(self, part: str, flag: str, given: int | None) -> int:
        if given is not None or part not in self._shown:
            return given or 0
        zero, one = (self._shown.get(f"{part} from {base}") for base in (0, 1))
        fix = f"pass {flag} 0 or {flag} 1"
        if zero and one:
            raise InputError(f"{one}: {part} counts from 1, but from 0 at {zero}; {fix}")
        for sign in (f"{part} from 0", f"{part} from 1", f"{part} column 0", f"{part} column 1"):
            if sign in self._shown:
                return int(sign[-1])
        raise InputError(f"{self._shown[part]}: {part}: cannot tell whether numbers count from 0 or 1; {fix}")


def _signs(part: str, numbers: Sequence[int], count: int) -> list[str]:
    """A 0 can only count from 0, and a number as large as the count only from 1."""
    return [part, *(f"{part} from {base}" for base in (0, 1) if base * count in numbers)]
