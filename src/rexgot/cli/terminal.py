"""Writing to the terminal. Users' text is never read as markup or as an escape sequence."""

import logging
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

from rich import box, progress
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

_LOG_SECONDS = 60
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub("\N{REPLACEMENT CHARACTER}", " ".join(text.split())), style=style)


def show(*parts: RenderableType, to_stderr: bool = False) -> None:
    """Results, on standard output unless that is taken."""
    console = Console(stderr=to_stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 240
    for part in parts:
        console.print(part)


def say(message: str) -> None:
    """One line on standard error."""
    print(plain(message).plain, file=sys.stderr, flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        grid.add_column(plain(name), overflow="fold")
    for row in rows:
        grid.add_row(*map(plain, row))
    return grid


def show_tables(tables: Iterable[tuple[str, Sequence[str], Sequence[Sequence[str]]]]) -> None:
    for caption, header, rows in tables:
        show(plain(caption), table(header, rows), "")


def show_warnings_as_lines() -> None:
    shown: set[str] = set()

    def once(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            say(f"warning: {message}")

    warnings.showwarning = once
    # A reply that hits the token limit is marked in the graph instead.
    logging.getLogger("dspy.clients.lm").setLevel(logging.ERROR)


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    """Adds what is written to standard error to a file that only its owner can read. Our warnings still show."""
    path.touch(mode=0o600)
    with (
        warnings.catch_warnings(record=True) as caught,
        path.open("a", encoding="utf-8") as log,
        redirect_stderr(log),
    ):
        yield
    for each in caught:
        warnings.showwarning(each.message, each.category, each.filename, each.lineno)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[..., None]]:
    """Yields `update(done, total, label=None)`. A log that is no terminal gets a line a minute instead.

    Learning from shots shows on the same bar.
    """
    from rexgot.programs.lesson import reporting_lessons_to

    console = Console(file=sys.stderr)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(
        *columns,
        console=console,
        redirect_stdout=False,
        refresh_per_second=2,
        speed_estimate_period=1800,  # Well above a held-out check's minutes, or it would swamp the estimate.
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(label, total=None)
        logged = time.monotonic()

        def update(done: int, total: int, label: str | None = None) -> None:
            nonlocal logged
            bar.update(task, completed=done, total=total, description=label and plain(label).plain)
            if not console.is_terminal and time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                print(_progress_line(bar.tasks[0], done, total), file=console.file, flush=True)

        def update_lesson(done: int, total: int, work: str) -> None:
            update(done, total, work if done < total else label)

        with reporting_lessons_to(update_lesson):
            yield update


def _progress_line(task: progress.Task, done: int, total: int) -> str:
    line = f"{task.description}: {done}/{total}"
    seconds_left = task.time_remaining
    if seconds_left:
        line += f", {seconds_left / 60:.0f} min left"
    return line
