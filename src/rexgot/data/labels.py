"""Labels from several rounds of review, put together by row and by tag."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from rexgot.errors import InputError
from rexgot.option import key_of, matching, name_of, with_parents
from rexgot.question import Question, shared_options


class TagCount(NamedTuple):
    """How many rows say yes to a tag, say no, or were not judged for it."""

    yes: int
    no: int
    unknown: int


def tag_counts(questions: Sequence[Question], tags: Sequence[str] = ()) -> dict[str, TagCount]:
    """The labels of each of `tags`, or else of each tag that the questions share, by its name."""
    yes = Counter[str]()
    judged = Counter[str]()
    for question in questions:
        if question.answer is not None:
            judged.update(map(key_of, question.options))
            yes.update(key_of(question.options[index]) for index in question.answer)
    counts = {}
    for tag in tags or shared_options(questions):
        key = key_of(tag)
        counts[name_of(tag)] = TagCount(yes[key], judged[key] - yes[key], len(questions) - judged[key])
    return counts


class CheckedRows:
    """The checked rows of one sheet so far, to notice one that comes again."""

    def __init__(self) -> None:
        self._first: dict[Hashable, tuple[str, set[str]]] = {}

    def is_repeat(self, place: str, question: Question, has_tags: bool) -> bool:
        """Whether an earlier row asks the same. It is refused if that one has another answer."""
        options = None if has_tags else frozenset(question.names)
        right = {key_of(question.options[index]) for index in question.gold}
        first_place, first_right = self._first.setdefault((_asked(question), options), (place, right))
        if right != first_right:
            problem = f"repeats the dialogue of {first_place}, but differs on {min(right ^ first_right)[:60]!r}"
            raise InputError(f"{place}: {problem}; correct one of the rows, or delete it")
        return place != first_place


def merged(earlier: Sequence[Question], later: Sequence[Question], has_tags: bool) -> list[Question]:
    """The labels of two rounds. Where both judge the same tag for the same row, the later one counts.

    Options that are no tags are not mixed: a question replaces an earlier one that has some of its options.
    """
    if has_tags or shared_options([*earlier, *later]):
        before = {_asked(question): question for question in earlier}
        again = set(map(_asked, later))
        kept = [question for question in earlier if _asked(question) not in again]
        return kept + [_with_earlier_tags(question, before.get(_asked(question))) for question in later]
    judged = {(_asked(question), key_of(option)) for question in later for option in question.options}
    kept = [each for each in earlier if not any((_asked(each), key_of(option)) in judged for option in each.options)]
    return kept + list(later)


def _asked(question: Question) -> tuple[str, str, str]:
    return question.dialogue_key, " ".join(question.target.split()), " ".join(question.question.split())


def _with_earlier_tags(later: Question, earlier: Question | None) -> Question:
    """The later question, with the labels of the tags that only the earlier one was judged for."""
    if earlier is None:
        return later
    places = matching(earlier.options, later.options)
    if None not in places:
        return later
    options = [old if new is None else later.options[new] for old, new in zip(earlier.options, places, strict=True)]
    options += [option for place, option in enumerate(later.options) if place not in places]
    index_of = {name_of(option): index for index, option in enumerate(options)}
    yes = {index_of[later.names[place]] for place in later.gold}
    no = {index_of[name] for name in later.names} - yes
    # A later no to a parent is a no to its children.
    yes |= {index for index in earlier.gold if no.isdisjoint(with_parents(options, [index]))}
    return later.model_copy(update={"options": options, "answer": with_parents(options, yes)})
