"""`rexgot ask`"""

import inspect
from dataclasses import fields
from itertools import islice
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from rexgot.cli import options as flags

if TYPE_CHECKING:
    from rexgot.data.loading import Data
    from rexgot.programs.program import Program
    from rexgot.question import Question, Task

# The flags for reading a file that mean something without one.
_WITHOUT_DATA = ("question", "option", "tags", "seed")


def ask(
    data: Annotated[str | None, Argument(metavar="[DATA]", help=flags.DATA_HELP, show_default=False)] = None,
    *,
    row: Annotated[int | None, Option(metavar="N", min=0, help="The question of DATA with this index, from 0.")] = None,
    dialogue: Annotated[list[str] | None, Option("--dialogue", "--turn", help="A turn; repeat for each.")] = None,
    target: Annotated[str | None, Option(help="The utterance that the question is about.")] = None,
    explain: Annotated[bool, Option("--explain/--no-explain", help="Give a reason for every option.")] = True,
    mermaid: Annotated[bool, Option("--mermaid", help="Print the graph as Mermaid.")] = False,
    json: flags.Json = False,
    model: flags.Model,
    method: flags.Method,
    reading: flags.Reading,
) -> None:
    """Answer one question, from flags, from a file or the bundled example, and show the graph."""
    import dspy

    from rexgot.cli import graph_view, startup, terminal
    from rexgot.cli.reading import read
    from rexgot.errors import InputError, QuestionError
    from rexgot.eval.report.mermaid import to_mermaid
    from rexgot.inference.preflight import with_stated_select
    from rexgot.inference.records import answer_one

    program = startup.open_method(method)
    if data is None:
        _refuse_flags_for_a_file(row, reading)
        asked = _question_from_flags(dialogue, target, reading, program.task)
        program = startup.with_shots(program, method, [asked])
    elif dialogue or target:
        raise InputError(f"{data}: has its own dialogues; leave out either it, or --dialogue and --target")
    else:
        # As `predict` does it, so that a row has the same index and gets the same answer.
        rows = read(data, reading, labelled=False, task=program.task, keep_blank=True)
        asked = _question_in_row(data, rows, row)
        questions = (item.question for item in rows if item.question)
        program = with_stated_select(startup.with_shots(program, method, questions, reading), data)
    with dspy.context(lm=startup.make_lm(model, program)):
        startup.learn_shots(program)
        record = answer_one(program, row or 0, asked, explain and _can_explain(program))
    if record.graph is None:
        raise QuestionError(record.error)
    for warning in record.warnings:
        terminal.say(f"warning: {warning}")
    if json:
        print(record.model_dump_json(exclude={"index", "id", "seconds", "models"}, ensure_ascii=True))
    elif mermaid:
        print(to_mermaid(record.graph))
    else:
        terminal.show(graph_view.render(asked, record.graph, explain))


def _can_explain(program: "Program") -> bool:
    """A user's subclass may have a `forward` that takes no `explain`."""
    parameters = inspect.signature(type(program).forward).parameters.values()
    return any(each.name == "explain" or each.kind == each.VAR_KEYWORD for each in parameters)


def _refuse_flags_for_a_file(row: int | None, reading: flags.Reading) -> None:
    from rexgot.errors import InputError

    given = [] if row is None else ["row"]
    given += [each.name for each in fields(reading) if getattr(reading, each.name) != each.default]
    for name in given:
        if name not in _WITHOUT_DATA:
            raise InputError(f"--{name.replace('_', '-')} is for a file; name one, as in `rexgot ask DATA --row 0`")


def _question_in_row(name: str, rows: "Data", row: int | None) -> "Question":
    """`row` may be left out if there is only one."""
    from rexgot.errors import InputError

    index = 0 if row is None and len(rows) == 1 else row
    if index is None or index >= len(rows):
        raise InputError(f"{name}: has {len(rows)} questions; choose one with --row, from 0 to {len(rows) - 1}")
    item = next(islice(rows, index, None))
    if item.question is None:
        raise InputError(f"--row {index}: {item.error}")
    return item.question


def _question_from_flags(
    dialogue: list[str] | None, target: str | None, reading: flags.Reading, task: "Task | None"
) -> "Question":
    """The question that the flags give, completed from the program's `task`. With no flags, the bundled example."""
    from rexgot.data.loading import load_data
    from rexgot.data.tags import read_tags
    from rexgot.errors import InputError
    from rexgot.question import Question

    if reading.tags and reading.option:
        raise InputError("--tags and --option both give the options; leave one out")
    question = reading.question
    options = read_tags(reading.tags) if reading.tags else reading.option
    if not any([dialogue, target, question, options]):
        return load_data("sample", limit=1)[0]
    if task:
        question = question or task.question
        options = options or task.options
    if not (dialogue and question and options):
        raise InputError("ask needs --dialogue, --question and --option together, or DATA, or nothing for the example")
    turns = [turn for text in dialogue for turn in text.splitlines() if turn.strip()]
    return Question.checked("ask", dialogue=turns, target=target or "", question=question, options=options)
