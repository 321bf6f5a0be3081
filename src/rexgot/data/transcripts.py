"""One dialogue from WebVTT, SRT or a plain transcript."""

import re
from collections.abc import Iterator
from itertools import groupby

from rexgot.data import limits
from rexgot.data.delimited import delimited_header, delimited_rows
from rexgot.data.headings import CLOCK, TIME, headed_turns, named_blocks
from rexgot.data.layout import Layout
from rexgot.data.messages import SPEAKER
from rexgot.data.subtitles import TIMING, is_subtitles, read_cues
from rexgot.data.text_files import TextFile
from rexgot.errors import InputError
from rexgot.question import MAX_TURNS

# `[09:01] A: Hi`, `02/03/2026, 09:01 - A: Hi` or `09:01 A: Hi`.
_STAMP = re.compile(rf"\u200e?(?:[\[(]{TIME}[\])]|{TIME}(?:\s+[-–](?=\s)|(?=\s+{SPEAKER.pattern})))\s*", re.I)
# `A (09:01): Hi`, or `A  09:01` or `A:` on a line above its text.
_NAME_FIRST = re.compile(rf"^([^:]{{1,30}}?)(?:\s+[\[(]{TIME}[\])](?::\s*|$)|\s\s+{CLOCK}$|:$)", re.I)
# What stands before a colon in a message, and is nobody's name.
_TOPIC = re.compile(
    r"\d{3}|#|^(?:re|fwd?|order|ticket|case|invoice|ref|subject|note|ps|update|urgent|help|error|issue|problem|bug"
    r"|complaint|feedback|request|refund|reminder|fyi)\b",
    re.I,
)
_NAME_WORDS = 3


def subtitle_rows(file: TextFile, _: Layout) -> Iterator[limits.Row]:
    lines = _lines(file)
    timings = sum(bool(TIMING.match(line)) for line in lines)
    if not timings:
        fix = "export it again, or pass --format txt"
        raise InputError(f"{file.name}: has no timing such as 00:00:01,000 --> 00:00:02,000; {fix}")
    if timings > MAX_TURNS:
        raise InputError(f"{file.name}: has over {MAX_TURNS:,} cues; split it")
    yield file.name, {"dialogue": [turn for cue in read_cues(lines) for turn in _turns(cue, SPEAKER)]}


def transcript_rows(file: TextFile, layout: Layout) -> Iterator[limits.Row]:
    """The rows of a `.txt` file, which may be one dialogue, a table, or a list with an entry a line."""
    if _is_a_table(file, layout):
        yield from delimited_rows(file, layout)
        return
    lines = _without_heading(_lines(file), layout)
    if layout.rows == "questions":
        yield from ((f"{file.name}, line {number}", {"text": line}) for number, line in enumerate(lines, 1) if line)
    elif is_subtitles(lines):
        yield from subtitle_rows(file, layout)
    elif turns := _dialogue(lines, is_declared=layout.rows == "turns"):
        yield file.name, {"dialogue": turns}
    elif any(lines):
        raise InputError(f"{file.name}: each line could be a dialogue or a turn; pass --rows questions or --rows turns")


def _dialogue(lines: list[str], is_declared: bool) -> list[str]:
    """The turns; none if the lines could be separate messages, unless they are declared to be a dialogue."""
    if headed := headed_turns(lines):
        return headed
    texts = [line for line in lines if line]
    has_times = _has_times(texts)
    turns = _turns(texts, _STAMP if has_times else SPEAKER)
    if has_times or len(turns) > MAX_TURNS or _is_spoken(texts, turns):
        return turns
    if not is_declared and len(texts) > 1:
        return []
    return named_blocks(lines) or (turns if len(_speakers(turns)) > 1 else texts)


def _is_a_table(file: TextFile, layout: Layout) -> bool:
    """A table's header has several cells, none of which looks like a turn or a date."""
    _, header = delimited_header(file, layout)
    if not header or len(header.cells) < 2:
        return False
    return not any(re.search(r"^\d+\W|: ", cell) for cell in header.cells)


def _without_heading(lines: list[str], layout: Layout) -> list[str]:
    """The lines, with a blank one in place of a heading such as `Transcript`."""
    first = next((place for place, line in enumerate(lines) if line), None)
    if first is None or not layout.is_header([lines[first]]):
        return lines
    return [*lines[:first], "", *lines[first + 1 :]]


def _is_spoken(lines: list[str], turns: list[str]) -> bool:
    """A list of messages has colons too, but not after a name in most lines, or after names that take turns."""
    speakers = _speakers(turns)
    in_order = [speaker for speaker, _ in groupby(speakers)]
    take_turns = len(set(in_order)) < len(in_order)
    headings = sum(bool(_NAME_FIRST.match(line)) for line in lines)
    in_most_lines = len(speakers) > len(lines) / 2 or len(speakers) == headings > 1
    if take_turns and in_most_lines:
        # Those who take turns may be numbered, as `Agent 1042` is.
        speakers = [re.sub(r"[\d#]", "", speaker) for speaker in speakers]
    topics = [speaker for speaker in speakers if _TOPIC.search(speaker) or len(speaker.split()) > _NAME_WORDS]
    return (take_turns or in_most_lines) and 2 * len(topics) < len(speakers)


def _speakers(turns: list[str]) -> list[str]:
    return [match[1] for match in map(SPEAKER.match, turns) if match]


def _has_times(lines: list[str]) -> bool:
    """One message of a list may start with a time too, but no speaker follows it."""
    stamps = [stamp for stamp in map(_STAMP.match, lines[:5]) if stamp]
    if any(SPEAKER.match(stamp.string, stamp.end()) for stamp in stamps):
        return True
    return bool(stamps) and sum(bool(_STAMP.match(line)) for line in lines) > 1


def _lines(file: TextFile) -> list[str]:
    lines = []
    size = 0
    for line in file.lines(limits.ROW_CHARACTERS):
        size += len(line)
        if size > limits.ROW_CHARACTERS:
            raise limits.row_too_long(file.name)
        lines.append(line.replace("\xa0", " ").strip())
    return lines


def _turns(lines: list[str], beginning: re.Pattern[str]) -> list[str]:
    """A turn starts at each `beginning`, which is a time or a speaker. It stops just past the limit."""
    turns: list[list[str]] = []
    for line in lines:
        text = _NAME_FIRST.sub(r"\1: ", line)
        if beginning.match(text) or not turns:
            turns.append([])
        if stamp := _STAMP.match(text):
            text = text[stamp.end() :]
        turns[-1].append(text.strip())
        if len(turns) > MAX_TURNS:
            break
    return [" ".join(turn).strip() for turn in turns]
