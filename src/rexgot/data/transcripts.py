"""One dialogue from WebVTT, SRT or a plain transcript."""

import html
import re
from collections.abc import Iterator

from rexgot.data import limits
from rexgot.data.delimited import delimited_header, delimited_rows
from rexgot.data.layout import Layout
from rexgot.data.messages import SPEAKER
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
    turns = []
    for cue in cues:
        if "<v" in cue.raw_text:
            # A voice tag, `<v Ann>`, starts a turn.
            cue.text = re.sub(r"<v[.\w-]*\s+([^<>]+)>", r"\n\1: ", " ".join(cue.lines)).strip()
        turns += _turns(html.unescape(cue.text).splitlines())
    yield file.name, {"dialogue": turns}


def transcript_rows(file: TextFile, layout: Layout) -> Iterator[limits.Row]:
    """The rows of a `.txt` file, which may be one dialogue, a table, or a list with an entry a line."""
    if _is_a_table(file, layout):
        yield from delimited_rows(file, layout)
        return
    lines = _numbered_lines(file, layout)
    if layout.rows == "questions":
        for number, line in lines.items():
            yield f"{file.name}, line {number}", {"text": line}
        return
    texts = list(lines.values())
    turns = _turns(texts)
    if _is_spoken(texts, turns):
        yield file.name, {"dialogue": turns}
    elif layout.rows == "turns" or len(texts) == 1:
        yield file.name, {"dialogue": turns if len(_speakers(turns)) > 1 else texts}
    elif texts:
        raise InputError(f"{file.name}: each line could be a dialogue or a turn; pass --rows questions or --rows turns")


def _is_a_table(file: TextFile, layout: Layout) -> bool:
    """A table's header has several cells, none of which looks like a turn or a date."""
    _, header = delimited_header(file, layout)
    if not header or len(header.cells) < 2:
        return False
    return not any(re.search(r"^\d+\W|: ", cell) for cell in header.cells)


def _numbered_lines(file: TextFile, layout: Layout) -> dict[int, str]:
    """The lines that have text, by number, without a heading such as `Transcript`."""
    lines = [(number, line) for number, line in enumerate(_lines(file), start=1) if line]
    if lines and layout.is_header([lines[0][1]]):
        del lines[0]
    return dict(lines)


def _is_spoken(lines: list[str], turns: list[str]) -> bool:
    """A list of messages has the odd colon too, but not in its first line, in most lines, or twice after one name."""
    if _has_times(lines) or _speakers(turns[:1]):
        return True
    speakers = _speakers(turns)
    return len(speakers) > len(lines) / 2 or len(set(speakers)) < len(speakers)


def _speakers(turns: list[str]) -> list[str]:
    return [match[1] for match in map(SPEAKER.match, turns) if match]


def _has_times(lines: list[str]) -> bool:
    return any(map(_STAMP.match, lines[:5]))


def _lines(file: TextFile) -> list[str]:
    with file.open() as stream:
        text = stream.read(limits.ROW_CHARACTERS + 1)
    if len(text) > limits.ROW_CHARACTERS:
        raise limits.row_too_long(file.name)
    return [line.replace("\xa0", " ").strip() for line in text.split("\n")]


def _turns(lines: list[str]) -> list[str]:
    """A turn begins at a time or, in a text without times, at a speaker. It stops just past the limit."""
    beginning = _STAMP if _has_times(lines) else SPEAKER
    turns: list[list[str]] = []
    for line in filter(None, map(str.strip, lines)):
        text = _NAME_FIRST.sub(r"\1: ", line)
        if beginning.match(text) or not turns:
            turns.append([])
        if stamp := _STAMP.match(text):
            text = text[stamp.end() :]
        turns[-1].append(text.strip())
        if len(turns) > MAX_TURNS:
            break
    return [" ".join(turn).strip() for turn in turns]
