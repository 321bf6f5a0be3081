"""From flags to data."""

from dataclasses import replace

from rexgot.cli.options import Reading
from rexgot.data.layout import Layout
from rexgot.data.loading import Data
from rexgot.data.sources import is_name
from rexgot.errors import InputError
from rexgot.question import Question
from rexgot.storage import validated


def _layout_of(reading: Reading) -> Layout:
    columns: dict[str, list[str]] = {}
    for flag in reading.column or ():
        part, _, name = flag.partition("=")
        if not name:
            raise InputError(f"--column {flag}: write it as PART=NAME, such as dialogue=Body")
        columns.setdefault(part.strip().lower(), []).append(name)
    same = {name: getattr(reading, name) for name in ("question", "answers_as", "answer_base", "turn_base", "sheet")}
    return validated("--column", Layout, {"columns": columns, "options": reading.option, **same})


def open_data(source: str, reading: Reading, **strictness: bool) -> Data:
    return Data(
        source, _layout_of(reading), limit=reading.limit, sample=reading.sample, seed=reading.seed or 0, **strictness
    )


def read(source: str, reading: Reading, labelled: bool) -> Data:
    """Gold answers are read only if they are needed."""
    data = open_data(source, reading, labelled=labelled, with_answers=labelled, skip_invalid=reading.skip_invalid)
    data.warn_of_skipped()
    return data


def read_beside(source: str, reading: Reading) -> list[Question]:
    """All of a second, labelled data set. A file is taken to be laid out as the first."""
    whole = Reading() if is_name(source) else replace(reading, limit=None, sample=None)
    return read(source, whole, labelled=True).questions()
