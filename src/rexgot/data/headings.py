"""Transcripts in which the speaker and the time stand above what is said, as meeting tools write them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rexgot.data.messages import SPEAKER

CLOCK = r"\d\d?[:.]\d\d(?::\d\d)?(?:[.,]\d+)?(?:\s?[ap]\.?m\.?)?"
TIME = rf"(?:\d{{1,4}}[/.-]\d\d?[/.-]\d{{1,4}},?[ T]+)?{CLOCK}"
_DURATION = r"(?:\d{1,3} ?(?:hours?|minutes?|seconds?|hrs?|mins?|secs?|[hms]),? ?){1,3}"
_SPAN = r"\d[\d:.,]{2,12} ?-+>? ?\d{1,2}:[\d:.,]{1,12}"
_WHEN = rf"[\[(]?(?:{_SPAN}|{TIME}|{_DURATION}(?:{CLOCK})?)[\])]?"
_NAME = r"(?P<name>[^\W\d_][^\n:]{0,59}?)"
_SHAPES = [
    re.compile(f"^{shape}$", re.I | re.M)
    for shape in (
        rf"{_NAME}:?\n{_WHEN}(?:\n(?P=name) {_WHEN})?",
        rf"{_WHEN}(?:\n| +(?:[-–|] +)?){_NAME}:?",
        rf"\[?{_NAME}\]?(?:,| [-–|·•])?[ \t]+{_WHEN}:?",
    )
]
_TIME_ALONE = re.compile(f"^{_WHEN}$", re.I | re.M)
_PARTICLES = {"de", "del", "der", "den", "di", "da", "du", "la", "le", "van", "von", "bin", "al", "el"}
_NAME_WORDS = 6
_TITLE_LINES = 8


class _Reading(NamedTuple):
    title: list[str]
    turns: list[tuple[str, str]]

    def as_turns(self) -> list[str]:
        return [*self.title, *(f"{name}: {text}" for name, text in self.turns if text)]


def headed_turns(lines: Sequence[str]) -> list[str]:
    """The turns of a text in which each has a time above it, mostly with a name. Empty for any other text."""
    filled = [line for line in lines if line]
    if not any(re.search(r"\d", line) for line in filled[: _TITLE_LINES + 2]):
        return []
    text = "\n".join(filled)
    readings = [reading for shape in _SHAPES if _is_sound(reading := _read(text, shape))]
    if readings:
        # With the wrong shape, a turn's last line passes for the next speaker, which makes for many speakers.
        best = max(readings, key=lambda each: (len(each.turns), -len(dict(each.turns))))
        return best.as_turns()
    title, *said = _TIME_ALONE.split(text)
    if len(said) < 2 or title.count("\n") > _TITLE_LINES or not all(map(str.strip, said)):
        return []
    # A time may be the answer to a question.
    if title and SPEAKER.match(title.splitlines()[-1]):
        return []
    return [*title.splitlines(), *(" ".join(each.split()) for each in said)]


def named_blocks(lines: Sequence[str]) -> list[str]:
    """The turns of a text in which blank lines part them, and each starts with a name. Empty for any other text."""
    blocks = [block.split("\n") for block in re.split(r"\n\n+", "\n".join(lines).strip())]
    if len(blocks) < 2 or not all(said and _is_a_name(name) for name, *said in blocks):
        return []
    return [f"{name}: {' '.join(said)}" for name, *said in blocks]


def _read(text: str, shape: re.Pattern[str]) -> _Reading:
    headings = [match for match in shape.finditer(text) if _is_a_name(match["name"])]
    if not headings:
        return _Reading([], [])
    ends = [*(match.start() for match in headings[1:]), len(text)]
    turns = [(match["name"], _said(text[match.end() : end])) for match, end in zip(headings, ends, strict=True)]
    return _Reading(text[: headings[0].start()].splitlines(), turns)


def _said(text: str) -> str:
    """One line. A long turn has further times between its paragraphs."""
    first, _, rest = text.strip().partition("\n")
    paragraphs, _, last = rest.rpartition("\n")
    return " ".join(f"{first} {_TIME_ALONE.sub('', paragraphs)} {last}".split())


def _is_sound(reading: _Reading) -> bool:
    """Whether the headings start near the top, and nearly all have something said under them."""
    said = [text for _, text in reading.turns if text and not _TIME_ALONE.match(text)]
    return len(said) > 1 and len(said) >= 0.9 * len(reading.turns) and len(reading.title) <= _TITLE_LINES


def _is_a_name(text: str) -> bool:
    words = text.split()
    if not 0 < len(words) <= _NAME_WORDS or ":" in text or re.search(r"[?!,]$|[a-z]{2}\.$", text):
        return False
    return len(words) == 1 or all(not word[0].islower() or word in _PARTICLES for word in words)
