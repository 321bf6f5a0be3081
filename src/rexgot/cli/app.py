"""The `rexgot` command, and the one place where errors become a line and an exit code."""

import io
import os
import re
import sys
from collections.abc import Callable
from typing import NoReturn

import typer

from rexgot.cli import ask, check, compare, compile, evaluate, finetune, predict, report, score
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
def _start() -> None:
    from rexgot.cli.terminal import show_warnings_as_lines

    show_warnings_as_lines()


def _with_ray_address(arguments: list[str]) -> list[str]:
    """Typer has no flag whose value may be left out."""
    return [
        "--ray=local" if argument == "--ray" and not _RAY_ADDRESS.fullmatch(following) else argument
        for argument, following in zip(arguments, [*arguments[1:], ""], strict=False)
    ]


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An ASCII or Windows console cannot show every character.
        sys.stdout.reconfigure(errors="replace")
    try:
        app(_with_ray_address(sys.argv[1:]))
    except KeyboardInterrupt:
        _leave_now(130)
    except SystemExit as stop:
        if stop.code == 130:
            _leave_now(130)
        raise
    except Exception as error:
        from rexgot.cli.terminal import say
        from rexgot.errors import BudgetError, QuestionError, RexgotError

        if not isinstance(error, RexgotError):
            raise
        say(f"error: {error}")
        sys.exit(1 if isinstance(error, QuestionError | BudgetError) else 2)


def _leave_now(code: int) -> NoReturn:
    """Do not wait for calls in flight: all finished work is already on disk."""
    print("interrupted; what was saved is kept, and the same command resumes", file=sys.stderr, flush=True)
    sys.stdout.flush()
    os._exit(code)
