"""The `rexgot` command, and the one place where errors become a line and an exit code."""

import io
import os
import re
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, Self

import typer

from rexgot.cli import ask, check, compare, compile, evaluate, finetune, predict, report, resuming, score, serve
from rexgot.cli.flag_groups import with_flag_groups

app = typer.Typer(
    help="Answer select-all-that-apply questions about a dialogue, and show the reasoning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "ask": ask.ask,
    "predict": predict.predict,
    "serve": serve.serve,
    "eval": evaluate.evaluate,
    "score": score.score,
    "check": check.check,
    "compare": compare.compare,
    "report": report.report,
    "compile": compile.compile_program,
    "finetune": finetune.finetune,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(with_flag_groups(_command))

_RAY_ADDRESS = re.compile(r"auto|local|ray://.+|.+:\d+")


@app.callback()
def _start(context: typer.Context) -> None:
    from rexgot.cli.terminal import show_warnings_as_lines

    resuming.current.start(context.invoked_subcommand)
    show_warnings_as_lines()


def _with_ray_address(arguments: list[str]) -> list[str]:
    """Turn a bare `--ray` into `--ray=local`, since Typer has no flag whose value may be left out."""
    return [
        "--ray=local" if argument == "--ray" and not _RAY_ADDRESS.fullmatch(following) else argument
        for argument, following in zip(arguments, [*arguments[1:], ""], strict=False)
    ]


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An ASCII or Windows console cannot show every character.
        sys.stdout.reconfigure(errors="replace")
    with _Interruption() as interruption:
        try:
            _run_command()
        except KeyboardInterrupt:
            interruption.leave()
        except SystemExit as stop:
            if stop.code == 130:
                interruption.leave()
            raise
        except Exception as error:
            _report(error)


def _run_command() -> None:
    try:
        app(_with_ray_address(sys.argv[1:]))
    except SystemExit as stop:
        if stop.code != 130:
            # Left to the interpreter's exit, results that meet a full disk would be lost with no plain word of it.
            with suppress(BrokenPipeError):
                sys.stdout.flush()
        raise


def _report(error: Exception) -> NoReturn:
    import sqlite3

    from rexgot.cli.terminal import say
    from rexgot.errors import BudgetError, QuestionError, RexgotError, damaged_cache
    from rexgot.outputs import full_disk

    if not isinstance(error, RexgotError):
        error = full_disk(error) or error
    if isinstance(error, sqlite3.DatabaseError):
        error = damaged_cache(error)
    if not isinstance(error, RexgotError):
        raise error
    say(f"error: {error}{resuming.current.advice() if isinstance(error, BudgetError) else ''}")
    _give_up_unwritten_results()
    # A writer that met a full disk fails once more as it is collected.
    sys.unraisablehook = lambda _: None
    sys.exit(1 if isinstance(error, QuestionError | BudgetError) else 2)


def _give_up_unwritten_results() -> None:
    """What standard output could not take would make the interpreter complain again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Interruption:
    """Ctrl-C or SIGTERM unwinds, so that open files are saved. A second one leaves at once."""

    def __enter__(self) -> Self:
        self._signal: int | None = None
        self._earlier = {number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def _handle(self, number: int, _: object) -> None:
        if self._signal:
            self.leave()
        self._signal = number
        raise KeyboardInterrupt

    def leave(self) -> NoReturn:
        """Exit without waiting for calls in flight: all finished work is already on disk."""
        for number in self._earlier:
            signal.signal(number, signal.SIG_IGN)
        os.write(2, f"interrupted{resuming.current.advice()}\n".encode())
        with suppress(OSError, RuntimeError):
            sys.stdout.flush()
        os._exit(128 + (self._signal or signal.SIGINT))
