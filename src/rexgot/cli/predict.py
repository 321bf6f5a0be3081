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
    name_columns: Annotated[
        bool, Option("--name-columns", help="Name a sheet's probability columns after the options.")
    ] = False,
    review_below: Annotated[float, Option(min=0, max=1, help="Mark rows below this confidence for review.")] = 0.8,
    review_out: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the least certain rows here, to correct and compile on.")
    ] = None,
    review_rows: Annotated[int, Option(min=1, help="How many rows --review-out gets.")] = 50,
    model: flags.Model,
    method: flags.Method,
    reading: flags.Reading,
    running: flags.Running,
) -> None:
    """Write one JSON line per question, in input order. Needs no labels."""
    import dspy

    from rexgot.cli import startup, summary_view, terminal
    from rexgot.cli.reading import read
    from rexgot.errors import InputError
    from rexgot.eval.exports import Export, check_export, exporting
    from rexgot.eval.records import answer_all
    from rexgot.eval.review import ReviewSheet
    from rexgot.eval.runs import with_stated_select

    program = startup.open_method(method)
    rows = read(data, reading, labelled=False, task=program.task)
    if out:
        check_export(out, Path(data))
    if review_out:
        check_export(review_out, Path(data), "--review-out")
        # It may hold someone's corrections.
        if review_out.exists() or (out and out.resolve() == review_out.resolve()):
            raise InputError(f"{review_out}: exists or is --out; choose another --review-out")
    program = with_stated_select(startup.with_shots(program, method, (item.question for item in rows), reading), data)
    troubles, sheet = summary_view.Troubles(), ReviewSheet(review_rows)
    with (
        dspy.context(lm=startup.make_lm(model, program)),
        exporting(rows, out, Export(graph, explain, review_below, name_columns)) as export,
        startup.running(running) as cluster,
        terminal.progress_bar("predict") as progress,
    ):
        answer = cluster.answer_all if cluster else answer_all
        records = answer(program, enumerate(item.question for item in rows), explain=explain)
        for item, record in zip(rows, records, strict=True):
            export(item, record)
            troubles.add(record)
            if review_out:
                sheet.add(item.question, record)
            progress(record.index + 1, len(rows), troubles.label("predict"))
    if review_out:
        terminal.say(
            f"wrote the {sheet.write(review_out)} least certain rows to {review_out}; correct its answer column"
        )
    troubles.say()
    if troubles.failed:
        raise Exit(1)
