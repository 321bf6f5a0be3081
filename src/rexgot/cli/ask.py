"""`rexgot ask`"""

from typing import Annotated

from typer import Option

from rexgot.cli import options as flags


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
    from rexgot.data.loading import load_data
    from rexgot.errors import InputError, QuestionError
    from rexgot.eval.report.mermaid import to_mermaid
    from rexgot.inference.records import answer_one
    from rexgot.question import Question

    chosen = startup.open_method(method)
    if dialogue and chosen.task:
        question, option = question or chosen.task.question, option or chosen.task.options
    if dialogue and question and option:
        turns = [turn for text in dialogue for turn in text.splitlines() if turn.strip()]
        asked = Question.checked("ask", dialogue=turns, target=target or "", question=question, options=option)
    elif dialogue or question or option or target:
        raise InputError("ask needs --dialogue, --question and --option together, or none of them for the example")
    else:
        asked = load_data("sample", limit=1)[0]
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
