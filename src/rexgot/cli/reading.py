"""From flags to data."""

from collections.abc import Sequence
from dataclasses import replace

from rexgot.cli import terminal
from rexgot.cli.options import Reading
from rexgot.data.labels import merged, tag_counts
from rexgot.data.layout import Layout
from rexgot.data.loading import Data, without_row_numbers
from rexgot.data.sources import is_name
from rexgot.errors import InputError
from rexgot.question import Question, Task
from rexgot.storage import validated


def _layout_of(reading: Reading, task: Task | None) -> Layout:
    columns: dict[str, list[str]] = {}
    for flag in reading.column or ():
        part, equals, name = flag.partition("=")
        if not equals:
            raise InputError(f"--column {flag}: write it as PART=NAME, such as dialogue=Body")
        columns.setdefault(part.strip().lower(), []).append(name)
    same = {name: getattr(reading, name) for name in Layout.model_fields if hasattr(reading, name)}
    return validated("flags", Layout, {"columns": columns, "options": reading.option, "task": task, **same})


def open_data(source: str, reading: Reading, task: Task | None = None, **strictness: bool) -> Data:
    return Data(
        source,
        _layout_of(reading, task),
        limit=reading.limit,
        sample=reading.sample,
        seed=reading.seed or 0,
        **strictness,
    )


def read(source: str, reading: Reading, labelled: bool, task: Task | None = None, keep_blank: bool = False) -> Data:
    """Open data as the flags say. Gold answers are read only if they are needed.

    With `keep_blank`, a row without a dialogue is an item whose `question` is None and whose `error` says why.
    """
    strictness = {"skip_invalid": reading.skip_invalid, "keep_blank": keep_blank and not reading.skip_invalid}
    data = open_data(source, reading, task, labelled=labelled, with_answers=labelled, **strictness)
    data.warn_of_skipped()
    return data


def read_beside(source: str, reading: Reading, task: Task | None = None) -> list[Question]:
    """All of a second, labelled data set. A file is taken to be laid out as the first."""
    whole = Reading() if is_name(source) else replace(reading, limit=None, sample=None)
    return without_row_numbers(read(source, whole, labelled=True, task=task).questions())


def read_rounds(sources: Sequence[str], reading: Reading, task: Task | None = None) -> list[Question]:
    """The labels of several files. Where two judge the same tag for the same row, the later one counts."""
    rounds = [read(source, reading, labelled=True, task=task) for source in sources]
    if len(rounds) == 1:
        return rounds[0].questions()
    has_tags = any(data.has_tags for data in rounds)
    questions: list[Question] = []
    for data in rounds:
        questions = merged(questions, without_row_numbers(data.questions()), has_tags)
    return questions


def show_tag_counts(questions: Sequence[Question], tags: Sequence[str] = ()) -> None:
    """Print how many rows say yes and no to each tag, on standard error. Options that vary by row print nothing."""
    rows = [[name, *(f"{number:,}" for number in count)] for name, count in tag_counts(questions, tags).items()]
    if rows:
        terminal.show(terminal.table(["Tag", "Yes", "No", "Not judged"], rows), "", to_stderr=True)
