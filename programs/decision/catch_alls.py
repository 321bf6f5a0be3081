"""Options that follow from the others, such as `Other` and `All of the above`. No model is asked about them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

from rexgot.option import Option, key_of, name_of, parent_of
from rexgot.programs.decision.priors import Select

_FALLBACKS = {"other", "others", "none of the above", "none of these"}
_ALL = {"all of the above", "all of these"}


class CatchAlls(NamedTuple):
    """A question's options by index: the `ordinary` ones, and those that stand for `none` or for `all` of them."""

    ordinary: list[int]
    none: list[int]
    all: list[int]

    @classmethod
    def of(cls, options: Sequence[str]) -> Self:
        """If there is nothing else, such options are ordinary too."""
        names = set(map(name_of, options))
        # Under a parent, `Other` means another kind of that parent, which only the model can tell.
        free = [index for index, option in enumerate(options) if parent_of(option) not in names]
        none = [index for index in free if _is_fallback(options[index])]
        every = [index for index in free if index not in none and _is_named(options[index], _ALL)]
        ordinary = [index for index in range(len(options)) if index not in (*none, *every)]
        return cls(ordinary, none, every) if ordinary else cls(list(range(len(options))), [], [])

    @property
    def are_absent(self) -> bool:
        return not (self.none or self.all)

    def narrowed(self, select: Select) -> Select:
        """How many of the ordinary options may be right. A catch-all counts as one."""
        if not select.allows(1):
            return select
        sizes = [0] if self.none else []
        sizes += [len(self.ordinary)] if self.all else []
        return select._replace(also=tuple(sizes))

    def completed(self, chosen: Sequence[int], select: Select) -> list[int]:
        """The answer, given the ordinary options that were chosen."""
        if not chosen:
            return list(self.none)
        if not self.all or len(chosen) < len(self.ordinary):
            return list(chosen)
        whole = sorted([*chosen, *self.all])
        if select.allows(len(whole)):
            return whole
        return list(self.all) if select.allows(1) else list(chosen)

    def places_in(self, answer: Collection[int]) -> list[int]:
        """The places, among the ordinary options, of those that an answer says are right."""
        says_all = any(index in answer for index in self.all)
        return [place for place, index in enumerate(self.ordinary) if says_all or index in answer]


def _is_fallback(option: str) -> bool:
    if isinstance(option, Option) and option.fallback is not None:
        return option.fallback
    return _is_named(option, _FALLBACKS)


def _is_named(option: str, keys: Collection[str]) -> bool:
    return key_of(option) in keys or key_of(str(option)) in keys
