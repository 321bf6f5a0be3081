"""An option with a name, a description and a parent."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, Self

# In words.
_LONGEST_TAG = 6


class Option(str):
    """The text that a model reads, with the name that people see and that all learning is kept by.

    It is a string, so it goes wherever one does. A plain string is an option that is its own name.

        Option("late_delivery", "A delivery is late.")
        Option("late_delivery")  # read as "late delivery"
        Option("late_delivery", parent="delivery")  # implies the option of that name
        Option("unsorted", fallback=True)  # chosen when no other is, as one called Other is by default
    """

    name: str
    description: str
    parent: str | None
    fallback: bool | None

    def __new__(cls, name: str, description: str = "", parent: str | None = None, fallback: bool | None = None) -> Self:
        words = " ".join(re.sub(r"_+|(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).split())
        option = super().__new__(cls, description if description.strip() else words or name)
        option.name = name
        option.description = description
        option.parent = parent
        option.fallback = fallback
        return option

    def __getnewargs__(self) -> Any:
        return self.name, self.description, self.parent, self.fallback


def name_of(option: str) -> str:
    return option.name if isinstance(option, Option) else option


def key_of(option: str) -> str:
    """Equal for names that differ only in letter case, spacing, underscores, hyphens or a closing full stop."""
    name = unicodedata.normalize("NFC", name_of(option))
    return " ".join(re.sub(r"_|(?<=\w)-(?=\w)", " ", name.casefold()).split()).rstrip(". ") or name


def find(option: str, names: Iterable[str]) -> str | None:
    """The one of `names` that names the option: exactly, or else as the only one with its key."""
    names, key = list(names), key_of(option)
    alike = [name for name in names if name_of(name) == name_of(option)]
    alike = alike[:1] or [name for name in names if key_of(name) == key]
    return alike[0] if len(alike) == 1 else None


def parent_of(option: str) -> str | None:
    return option.parent if isinstance(option, Option) else None


def with_parents(options: Sequence[str], answer: Iterable[int]) -> list[int]:
    """The chosen indexes and those of their ancestors among `options`, in order."""
    chosen = set(answer)
    places = {name_of(option): index for index, option in enumerate(options)}
    for index in list(chosen):
        while (parent := places.get(parent_of(options[index]) or "")) is not None and parent not in chosen:
            chosen.add(index := parent)
    return sorted(chosen)


def matching(options: Sequence[str], others: Sequence[str]) -> list[int | None]:
    """For each option, the place of the same one among `others`: by name, or else by the text that a model reads."""
    names = {name_of(other): place for place, other in enumerate(others)}
    alike: dict[str, set[int]] = {}
    for place, other in enumerate(others):
        for spelling in _spellings(other):
            alike.setdefault(spelling, set()).add(place)

    def place_of(option: str) -> int | None:
        only = (min(places) for spelling in _spellings(option) if len(places := alike.get(spelling, ())) == 1)
        return names.get(name_of(option), next(only, None))

    return [place_of(option) for option in options]


def judged_tags(options: list[str], answer: list[int], tags: list[str]) -> tuple[list[str], list[int]]:
    """Those of `tags` that are among a row's options, and the right ones with their parents. No tags keep all."""
    if tags and options is not tags:
        places = matching(options, tags)
        kept = sorted({place for place in places if place is not None})
        answer = [index for index, place in enumerate(kept) if place in {places[each] for each in answer}]
        options = [tags[place] for place in kept]
    return options, with_parents(options, answer)


def _spellings(option: str) -> list[str]:
    return [key_of(text).replace(" ", "") for text in (name_of(option), str(option))]


def in_plain_case(option: str) -> str:
    """The option as ordinary writing has it, however its author used capitals.

    A short tag is all in lower case, but for lone letters, which may be speakers. A sentence in capitals, or with a
    capital on every word, keeps only its first.
    """
    words = option.replace("_", " ").split()
    if len(words) <= _LONGEST_TAG and not option.rstrip().endswith((".", "?", "!")):
        return " ".join(word if len(word) == 1 else word.lower() for word in words)
    if option.isupper() or (len(words) > 2 and all(not word[0].islower() for word in words)):
        return " ".join(words).capitalize()
    return option[:1].upper() + option[1:]
