"""One dialogue from WebVTT, SRT or a plain transcript."""

import html
import re
from collections.abc import Iterator
from itertools import takewhile

from rexgot.data import limits
from rexgot.data.layout import Layout
from rexgot.data.messages import SPEAKER
from rexgot.data.sheet_rows import delimited_header, delimited_rows
from rexgot.data.text_files import TextFile
from rexgot.errors import InputError, first_line
from rexgot.question import MAX_TURNS

_CLOCK = r"\d\d?[:.]\d\d(?::\d\d)?(?:[.,]\d+)?(?:\s?[ap]\.?m\.?)?"
_TIME = rf"(?:\d{{1,4}}[/.-]\d\d?[/.-]\d{{1,4}},?[ T]+)?{_CLOCK}"
# `[09:01] A: Hi`, `02/03/2026, 09:01 - A: Hi` or `09:01 A: Hi`.
_STAMP = re.compile(rf"\u200e?(?:[\[(]{_TIME}[\])]|{_TIME}(?:\s+[-–](?=\s)|(?=\s+{SPEAKER.pattern})))\s*", re.I)
# `A (09:01): Hi`, or `A  09:01` or `A:` on a line above its text.
_NAME_FIRST = re.compile(rf"^([^:]{{1,30}}?)(?:\s+[\[(]{_TIME}[\])](?::\s*|$)|\s\s+{_CLOCK}$|:$)", re.I)


def subtitle_rows(form: str, file: TextFile, _: Layout) -> Iterator[limits.Row]:
    import webvtt

    if sum("-->" in line for line in _lines(file)) > MAX_TURNS:
        raise InputError(f"{file.name}: has over {MAX_TURNS:,} cues; split it")
    try:
        cues = webvtt.from_buffer(_lines(file), format=form).captions
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError) as error:
        raise InputError(f"{file.name}: is not valid {form} ({first_line(error)}); export it again") from None
    for cue in (cue for cue in cues if "<v" in cue.raw_text):
        cue.text = re.sub(r"<v[.\w-]*\s+([^<>]+)>", r"\n\1: ", " ".join(cue.lines)).strip()
    yield file.name, {"dialogue": [turn for cue in cues for turn in _turns(html.unescape(cue.text).splitlines())]}


def transcript_rows(file: TextFile, layout: Layout) -> Iterator[limits.Row]:
    """A `.txt` file may also be a table, whose header has no turn or date, or a list with an entry a line."""
    _, header = delimited_header(file, layout)
    if header and header[1][1:] and not any(re.search(r"^\d+\W|: ", cell) for cell in header[1]):
        yield from delimited_rows(file, layout)
        return
    lines = [(number, line) for number, line in enumerate(_lines(file), start=1) if line]
    lines = lines[1:] if lines and layout.is_header([lines[0][1]]) else lines
    turns = _turns(texts := [line for _, line in lines])
    # A list of messages has the odd colon too, but not in its first line, in most lines, or twice after one name.
    names = [match[1] for match in map(SPEAKER.match, turns) if match]
    opens = any(map(_STAMP.match, texts[:5])) or any(map(SPEAKER.match, turns[:1]))
    spoken = opens or 2 * len(names) > len(lines) or len(set(names)) < len(names)
    if layout.rows == "questions":
        yield from ((f"{file.name}, line {number}", {"text": line}) for number, line in lines)
    elif layout.rows == "turns" or len(lines) == 1 or spoken:
        yield file.name, {"dialogue": turns if spoken or names[1:] else texts}
    elif lines:
        raise InputError(f"{file.name}: each line could be a dialogue or a turn; pass --rows questions or --rows turns")


def _lines(file: TextFile) -> list[str]:
    with file.open() as stream:
        if len(text := stream.read(limits.ROW_CHARACTERS + 1)) > limits.ROW_CHARACTERS:
            raise limits.row_too_long(file.name)
    return [line.replace("\xa0", " ").strip() for line in text.split("\n")]


def _turns(lines: list[str]) -> list[str]:
    """A turn begins at a time or, in a text without times, at a speaker. It stops just past the limit."""
    start, turns = _STAMP if any(map(_STAMP.match, lines[:5])) else SPEAKER, list[list[str]]()
    texts = (_NAME_FIRST.sub(r"\1: ", line.strip()) for line in lines if line.strip())
    for text in takewhile(lambda _: len(turns) <= MAX_TURNS, texts):
        if start.match(text) or not turns:
            turns.append([])
        turns[-1].append((text[stamp.end() :] if (stamp := _STAMP.match(text)) else text).strip())
    return [" ".join(turn).strip() for turn in turns]
