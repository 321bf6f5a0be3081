"""Whether a file's numbers count from 0 or from 1, or are a 0 or 1 for each option."""

from collections.abc import Iterable, Sequence

from rexgot.data.cells import plain_name
from rexgot.data.columns import option_label
from rexgot.data.layout import Layout
from rexgot.data.rows import Draft
from rexgot.errors import InputError

# In so many rows, lists that count from 0 are expected to show a 0.
_ROWS_TO_SHOW_A_ZERO = 20


def settled(layout: Layout, drafts: Iterable[Draft], stored: bool) -> Layout:
    """The layout, with what it left open filled in. The whole file decides, so a limit cannot change a row."""
    answers: dict[int | None, str] = {}
    turns: dict[int | None, str] = {}
    pairs: dict[tuple[int, ...], str] = {}
    lists, name, first_column = 0, "", None
    for draft in drafts:
        if gold := draft.gold:
            is_pair = gold.numbered and len(gold.values) == len(draft.options) == 2 and set(gold.values) <= {0, 1}
            pairs.setdefault(tuple(gold.values) if is_pair else (), draft.place)
        if gold and gold.numbered:
            answers = _shown(gold.values, len(draft.options), draft.place) | answers
            first_column = {"0": 0, "1": 1}.get(option_label(draft.columns.get("options", [""])[0]) or "")
            lists, name = lists + gold.listed, plain_name(draft.columns["answer"][0])
        if draft.turn is not None and draft.turn >= 0:
            turns = _shown([draft.turn], len(draft.messages), draft.place) | turns
    found: dict[str, object] = {}
    # Of two options, `[0, 1]` may be both or the second. `[0, 0]`, `[1, 1]` and `[1, 0]` hardly list numbers.
    if not layout.answers_as and () not in pairs and pairs.keys() - {(0, 1)}:
        found["answers_as"] = "mask"
    elif not layout.answers_as and (mask := pairs.get((0, 0)) or pairs.get((1, 1))):
        fix = "pass --answers-as mask or --answers-as numbers"
        raise InputError(f"{mask}: answer looks like a 0 or 1 for each option, but not at {pairs[()]}; {fix}")
    # A true list of integers is Python's, CICERO's and our own format, which count from 0.
    ours = lists and (not stored or name == "correctanswers" or (name == "answer" and lists < _ROWS_TO_SHOW_A_ZERO))
    if layout.answer_base is None and answers and not found and not ours:
        found["answer_base"] = _base(answers, "answer", "--answer-base", first_column)
    if layout.turn_base is None and turns:
        found["turn_base"] = _base(turns, "target", "--turn-base", None)
    return layout.model_copy(update=found)


def _shown(numbers: Sequence[int], count: int, place: str) -> dict[int | None, str]:
    """A 0 can only count from 0, and a number as large as the count only from 1. None stands for no sign."""
    return {base if base * count in numbers else None: place for base in (0, 1)}


def _base(shown: dict[int | None, str], part: str, flag: str, hint: int | None) -> int:
    fix = f"pass {flag} 0 or {flag} 1"
    if 0 in shown and 1 in shown:
        raise InputError(f"{shown[1]}: {part} counts from 1, but from 0 at {shown[0]}; {fix}")
    if (base := 0 if 0 in shown else 1 if 1 in shown else hint) is None:
        raise InputError(f"{shown[None]}: {part}: cannot tell whether numbers count from 0 or 1; {fix}")
    return base
