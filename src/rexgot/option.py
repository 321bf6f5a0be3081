"""An option with a name and a description."""

import re
from collections.abc import Iterable
from typing import Any, Self


class Option(str):
    """The text that a model reads, with the name that people see and that all learning is kept by.

    It is a string, so it goes wherever one does. A plain string is an option that is its own name.

        Option("late_delivery", "A delivery is late.")
        Option("late_delivery")  # read as "late delivery"
    """

    name: str
    description: str

    def __new__(cls, name: str, description: str = "") -> Self:
        words = " ".join(re.sub(r"_+|(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).split())
        option = super().__new__(cls, description if description.strip() else words or name)
        option.name, option.description = name, description
        return option

    def __getnewargs__(self) -> Any:
        return self.name, self.description


def name_of(option: str) -> str:
    return option.name if isinstance(option, Option) else option


def key_of(option: str) -> str:
    """Equal for names that differ only in letter case, spacing, underscores, hyphens or a closing full stop."""
    name = name_of(option)
    return " ".join(re.sub(r"_|(?<=\w)-(?=\w)", " ", name.casefold()).split()).rstrip(". ") or name


def find(option: str, names: Iterable[str]) -> str | None:
    """The one of `names` that names the option: exactly, or else as the only one with its key."""
    names, key = list(names), key_of(option)
    alike = [name for name in names if name_of(name) == name_of(option)]
    alike = alike[:1] or [name for name in names if key_of(name) == key]
    return alike[0] if len(alike) == 1 else None
