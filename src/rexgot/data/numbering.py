"""Whether a file counts from 0 or from 1, or does not count at all."""

from collections.abc import Sequence
from dataclasses import dataclass

from rexgot.data.answers import Gold
from rexgot.errors import InputError


@dataclass
class Numbering:
    """Gathers the evidence: a 0 can only count from 0, and a number as large as the count only from 1."""

    part: str
    flag: str
    first: str | None = None
    from_zero: str | None = None
    from_one: str | None = None

    def see(self, place: str, numbers: Sequence[int], count: int) -> None:
        self.first = self.first or place
        self.from_zero = self.from_zero or (place if 0 in numbers else None)
        self.from_one = self.from_one or (place if count in numbers else None)

    def base(self, hint: int | None = None) -> int:
        fix = f"pass {self.flag} 0 or {self.flag} 1"
        if self.from_zero and self.from_one:
            raise InputError(f"{self.from_one}: {self.part} counts from 1, but from 0 at {self.from_zero}; {fix}")
        if self.first and not (self.from_zero or self.from_one or hint is not None):
            raise InputError(f"{self.first}: {self.part}: cannot tell whether numbers count from 0 or 1; {fix}")
        return 0 if self.from_zero else 1 if self.from_one else hint or 0


@dataclass
class MaskEvidence:
    """Of two options, `[0, 1]` may be both or the second. `[0, 0]`, `[1, 1]` and `[1, 0]` hardly list numbers."""

    mask: str | None = None
    other: str | None = None
    repeated: bool = False

    def see(self, place: str, gold: Gold) -> None:
        if not gold.maskable or min(gold.values) < 0:
            self.other = self.other or place
        elif gold.values != [0, 1]:
            self.mask, self.repeated = self.mask or place, self.repeated or len(set(gold.values)) == 1

    def are_masks(self) -> bool:
        if self.repeated and self.other:
            fix = "pass --answers-as mask or --answers-as numbers"
            raise InputError(f"{self.mask}: answer looks like a 0 or 1 for each option, but not at {self.other}; {fix}")
        return bool(self.mask and not self.other)


def to_indexes(numbers: Sequence[int], base: int, count: int, thing: str, flag: str) -> list[int]:
    for number in numbers:
        if not base <= number < count + base:
            raise ValueError(f"{number} is not {thing}; count from {base} to {count + base - 1}, or see {flag}")
    return [number - base for number in numbers]
