"""`rexgot predict`"""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from rexgot.cli import options as flags


def predict(
    data: flags.Data,
    *,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write .jsonl, .csv, .tsv or .xlsx instead.")] = None,
    graph: Annotated[bool, Option("--graph", help="Include each question's graph.")] = False,
    explain: flags.Explain = False,
    model: flags.Model,
    method: flags.Method,
    reading: flags.Reading,
    running: flags.Running,
) -> None:
    """Write one JSON line per question, in input order. Needs no labels."""
    import dspy

    from rexgot.cli import startup, summary_view, terminal
    from rexgot.cli.reading import read
    from rexgot.eval.exports import check_export, exporting
    from rexgot.eval.records import answer_all
    from rexgot.eval.runs import with_stated_select

    rows = read(data, reading, labelled=False)
    if out:
        check_export(out, Path(data))
    program = with_stated_select(startup.make_program(method, (item.question for item in rows), reading), data)
    troubles = summary_view.Troubles()
    with (
        dspy.context(lm=startup.make_lm(model, program)),
        exporting(rows, out, graph, explain) as export,
        startup.running(running) as cluster,
        terminal.progress_bar("predict") as progress,
    ):
        answer = cluster.answer_all if cluster else answer_all
        records = answer(program, enumerate(item.question for item in rows), explain=explain)
        for item, record in zip(rows, records, strict=True):
            export(item, record)
            troubles.add(record)
            progress(record.index + 1, len(rows), troubles.label("predict"))
    troubles.say()
    if troubles.failed:
        raise Exit(1)
