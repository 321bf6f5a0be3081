"""`rexgot ask`"""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from rexgot.cli import options as flags

if TYPE_CHECKING:
    from rexgot.question import Question, Task


def ask(
    dialogue: Annotated[list[str] | None, Option("--dialogue", "--turn", help="A turn; repeat for each.")] = None,
    target: Annotated[str | None, Option(help="The utterance that the question is about.")] = None,
    question: Annotated[str | None, Option(help="What to ask.")] = None,
    option: Annotated[list[str] | None, Option(help="An option; repeat for each.")] = None,
    explain: flags.Explain = False,
    mermaid: Annotated[bool, Option("--mermaid", help="Print the graph as Mermaid.")] = False,
    *,
    model: flags.Model,
    method: flags.Method,
    json: flags.Json = False,
) -> None:
    """Answer one question, or a bundled example, and show the graph."""
    import dspy

    from rexgot.cli import graph_view, startup, terminal
    from rexgot.errors import QuestionError
    from rexgot.eval.report.mermaid import to_mermaid
    from rexgot.inference.records import answer_one

    chosen = startup.open_method(method)
    asked = _question_from_flags(dialogue, target, question, option, chosen.task)
    chosen = startup.with_shots(chosen, method, [asked])
    with dspy.context(lm=startup.make_lm(model, chosen)):
        record = answer_one(chosen, 0, asked, explain)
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


def _question_from_flags(
    dialogue: list[str] | None, target: str | None, question: str | None, options: list[str] | None, task: "Task | None"
) -> "Question":
    """The question that the flags give, completed from the program's `task`. With no flags, the bundled example."""
    from rexgot.data.loading import load_data
    from rexgot.errors import InputError
    from rexgot.question import Question

    if not any([dialogue, target, question, options]):
        return load_data("sample", limit=1)[0]
    if task:
        question = question or task.question
        options = options or task.options
    if not (dialogue and question and options):
        raise InputError("ask needs --dialogue, --question and --option together, or none of them for the example")
    turns = [turn for text in dialogue for turn in text.splitlines() if turn.strip()]
    return Question.checked("ask", dialogue=turns, target=target or "", question=question, options=options)
