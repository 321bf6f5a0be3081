"""The `rexgot` command, and the one place where errors become a line and an exit code."""

import os
import sys
from typing import NoReturn

import typer

from rexgot.cli import ask, compare, compile, evaluate, predict, report, score

app = typer.Typer(
    help="Answer select-all-that-apply questions about a dialogue, and show the reasoning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("ask")(ask.ask)
app.command("predict")(predict.predict)
app.command("eval")(evaluate.evaluate)
app.command("score")(score.score)
app.command("compare")(compare.compare)
app.command("report")(report.report)
app.command("compile")(compile.compile_program)


def main() -> None:
    try:
        app()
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
