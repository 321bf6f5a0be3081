"""The words that are said in a WebVTT or SRT file, each once."""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from rexgot.data.messages import SPEAKER

TIMING = re.compile(r"\d+(?::\s?\d+){1,3}(?:[.,]\d+)?\s*[-–—]+\s?>\s*\d+:\s?\d+")
_NOT_SAID = re.compile(r"WEBVTT\b|NOTE(?:\s|$)|STYLE$|REGION$")
_VOICE = re.compile(r"<v(?:\.[.\w-]*)?\s+([^<>]+)>")
# Only these are markup, so that `<5 pounds` and `<ann@example.com>` stay.
_MARKUP = re.compile(
    r"</?(?:b|i|u|s|c|v|em|strong|font|span|lang|ruby|rt)(?:\.[.\w-]*)?\s*>"
    r"|<(?:font|span)\s[^<>=]*=[^<>]*>|<lang\s[\w-]+>|<\d[\d:]*\.\d+>|\{\\[^{}]*\}",
    re.I,
)
_LINE_BREAK = re.compile(r"<br\s*/?>|\\N", re.I)
_ENTITY = re.compile(r"&#?\w+;")
# No caption shows more.
_MOST_WORDS_REPEATED = 200

Cue = list[str]
"""A cue's lines."""


def is_subtitles(lines: Sequence[str]) -> bool:
    """Whether a text starts as WebVTT or SRT does."""
    first, second, *_ = [*filter(None, lines[:20]), "", ""]
    return first.startswith("WEBVTT") or (first.isdigit() and bool(TIMING.match(second)))


def read_cues(lines: Sequence[str]) -> list[Cue]:
    """The cues that have text. Text between two timings belongs to the first, whatever blank lines part it."""
    cues: list[Cue] = [[]]
    is_vtt = next(filter(None, lines), "").startswith("WEBVTT")
    said = list(_without_notes(lines) if is_vtt else lines)
    for place, line in enumerate(said):
        if TIMING.match(line):
            cues.append([])
        elif line and not _names_the_next_cue(said, place, is_vtt, next_number=len(cues)):
            cues[-1].append(line)
    return _unrolled([cue for cue in map(_plain, cues) if cue])


def _without_notes(lines: Sequence[str]) -> Iterator[str]:
    """Without WebVTT's header, comments and styles, each of which runs to a blank line or a timing."""
    in_note = False
    for before, line in pairwise(["", *lines]):
        if not line or TIMING.match(line):
            in_note = False
        elif not before and _NOT_SAID.match(line):
            in_note = True
        yield "" if in_note else line


def _names_the_next_cue(lines: Sequence[str], place: int, is_vtt: bool, next_number: int) -> bool:
    line = lines[place]
    starts_a_block = place == 0 or not lines[place - 1]
    after, then, *_ = [*lines[place + 1 : place + 3], "", ""]
    if TIMING.match(after):
        return line.isdigit() or (is_vtt and starts_a_block)
    # Some files have a blank line after every line.
    return starts_a_block and line == str(next_number) and not after and bool(TIMING.match(then))


def _plain(cue: Cue) -> Cue:
    """Without markup. Where there are voice tags, such as `<v Ann>`, they alone start a line."""
    text = _LINE_BREAK.sub("\n", "\n".join(cue))
    if _VOICE.search(text):
        text = _VOICE.sub(r"\n\1: ", text.replace("\n", " "))
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), _MARKUP.sub("", text))
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def _unrolled(cues: Sequence[Cue]) -> list[Cue]:
    """Rolling captions show the end of each cue again in the next. A cue that only adds words goes on in its place."""
    repeats = [_repeated_words(before, cue) for before, cue in pairwise(cues)]
    if not _are_rolling(cues[1:], repeats):
        return list(cues)
    unrolled = [list(cues[0])]
    for cue, count in zip(cues[1:], repeats, strict=True):
        rest_of_line, new_lines = _after_words(cue, count)
        if rest_of_line:
            unrolled[-1][-1] += f" {rest_of_line}"
        if new_lines:
            unrolled.append(new_lines)
    return unrolled


def _are_rolling(cues: Sequence[Cue], repeats: Sequence[int]) -> bool:
    """People repeat themselves too, but seldom several words with which they then go on."""
    repeating = sum(map(bool, repeats))
    going_on = [count for cue, count in zip(cues, repeats, strict=True) if 0 < count < len(_words(cue))]
    return sum(going_on) > 1 and 3 * repeating >= len(cues)


def _repeated_words(before: Cue, cue: Cue) -> int:
    """How many words the cue starts with that the one before ends in. Its speaker's name may come again too."""
    old, new = _words(before), _words(cue)
    speaker = SPEAKER.match(cue[0])
    name = speaker[0].split() if speaker and before[-1].startswith(speaker[0]) else []
    for count in range(min(len(old), len(new), _MOST_WORDS_REPEATED), 0, -1):
        # A single word may be chance, unless it is a whole line.
        if count == 1 and len(before[-1].split()) > len(name) + 1:
            break
        if old[-count:] == new[:count]:
            return count
        if old[-count:] == new[len(name) : len(name) + count]:
            return len(name) + count
    return 0


def _words(cue: Cue) -> list[str]:
    return " ".join(cue).split()


def _after_words(cue: Cue, count: int) -> tuple[str, Cue]:
    """What follows the cue's first `count` words: the rest of their line, and the further lines."""
    for place, line in enumerate(cue):
        words = line.split()
        if count == 0:
            return "", cue[place:]
        if count < len(words):
            return " ".join(words[count:]), cue[place + 1 :]
        count -= len(words)
    return "", []
