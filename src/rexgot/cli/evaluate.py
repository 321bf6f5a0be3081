"""`rexgot eval`"""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from rexgot.cli import options as flags

By = Annotated[list[str] | None, Option(metavar="COLUMN", help="Also score each value of this column; repeatable.")]


def evaluate(
    data: flags.Data,
    *,
    out: Annotated[Path | None, Option(metavar="DIR", help="Save the run here; the same command resumes it.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out, if this one succeeds.")] = False,
    by: By = None,
    explain: flags.Explain = False,
    json: flags.Json = False,
    model: flags.Model,
    method: flags.Method,
    reading: flags.Reading,
    running: flags.Running,
) -> None:
    """Predict and score labelled questions."""
    import dspy

    from rexgot.cli import resuming, startup, summary_view, terminal
    from rexgot.cli.reading import read
    from rexgot.eval import runs
    from rexgot.eval.diagnostics import by_value
    from rexgot.eval.run_folder import SETUP, SUMMARY
    from rexgot.export.own_columns import column_values
    from rexgot.outputs import adopt, draft_of
    from rexgot.storage import write_json

    program = startup.open_method(method)
    rows = read(data, reading, labelled=True, task=program.task)
    questions = rows.questions()
    columns = column_values(rows, by or ())
    program = startup.with_shots(program, method, questions, reading)
    so_far = summary_view.Troubles()
    draft = draft_of(out, SETUP) if out and overwrite else out
    resuming.current.saves_progress = out is not None
    with (
        dspy.context(lm=startup.make_lm(model, program)),
        startup.running(running) as cluster,
        terminal.progress_bar("eval") as progress,
    ):
        run = runs.evaluate(
            program,
            questions,
            draft,
            name=Path(data).name,
            explain=explain,
            progress=lambda done, total: progress(done, total, so_far.label("eval")),
            on_record=so_far.add,
            cluster=cluster,
            skipped=rows.skipped,
        )
    if columns:
        run.summary.diagnostics.by_column = {
            name: by_value(values, questions, run.records) for name, values in columns.items()
        }
        if draft:
            write_json(draft / SUMMARY, run.summary)
    mostly_answered = run.summary.failed <= len(questions) / 2
    if out and draft and mostly_answered:
        adopt(draft, out)
    summary_view.Troubles(run.records).say()
    summary_view.show(run.summary, run.summary.title, json)
    if run.summary.failed:
        raise Exit(1)
