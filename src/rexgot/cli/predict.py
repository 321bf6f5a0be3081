"""`rexgot predict`"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from rexgot.cli import options as flags

if TYPE_CHECKING:
    from rexgot.export.tag_counts import TagCounts


def predict(
    data: flags.Data,
    *,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write .jsonl, .csv, .tsv or .xlsx instead.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing --out or --review-out.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Estimate calls, time and cost, and run nothing.")] = False,
    graph: Annotated[bool, Option("--graph", help="Include each question's graph.")] = False,
    explain: flags.Explain = False,
    name_columns: Annotated[
        bool, Option("--name-columns", help="Name a sheet's probability columns after the texts of --option.")
    ] = False,
    review_below: Annotated[float, Option(min=0, max=1, help="Mark rows below this confidence for review.")] = 0.8,
    review_out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write the rows most worth checking here, to correct and compile on."),
    ] = None,
    review_rows: Annotated[int, Option(min=1, help="How many rows --review-out gets.")] = 50,
    model: flags.Model,
    method: flags.Method,
    reading: flags.Reading,
    running: flags.Running,
) -> None:
    """Write one JSON line per question, in input order. Needs no labels."""
    import dspy

    from rexgot.cli import forecast_view, startup, summary_view, terminal
    from rexgot.cli.reading import read
    from rexgot.export.columns import Export
    from rexgot.export.destinations import Destinations
    from rexgot.inference.preflight import with_stated_select
    from rexgot.inference.records import answer_all
    from rexgot.predictions import Predictions

    inputs = ["/dev/stdin" if data == "-" else data, method.train, method.program, reading.tags]
    may_exist = overwrite or dry_run
    _check_destination(out, "--out", may_exist, inputs)
    _check_destination(review_out, "--review-out", may_exist, [*inputs, out])
    program = startup.open_method(method)
    rows = read(data, reading, labelled=False, task=program.task, keep_blank=True)
    questions = (item.question for item in rows if item.question)
    program = with_stated_select(startup.with_shots(program, method, questions, reading), data)
    if dry_run:
        forecast_view.show_run(program, model, rows.questions())
        return
    export = Export(graph, explain, review_below, name_columns)
    destinations = Destinations(rows, data, reading.sheet, export, overwrite)
    if review_out:
        destinations.add_review(review_out, review_rows, program.origin.dialogues if program.origin else ())
    troubles = summary_view.Troubles()
    with (
        destinations.writing(out) as write,
        dspy.context(lm=startup.make_lm(model, program)),
        startup.running(running) as cluster,
        terminal.progress_bar("predict") as progress,
    ):
        predictions = Predictions(program, rows, export, cluster.answer_all if cluster else answer_all)
        for prediction in predictions:
            write(prediction)
            troubles.add(prediction)
            progress(prediction.index + 1, len(rows), troubles.label("predict"))
    _show_counts(destinations.counts, predictions.warnings, to_stderr=out is None)
    next_step = destinations.write_review()
    if next_step:
        terminal.say(next_step)
    troubles.say(but=predictions.warnings)
    if troubles.failed:
        raise Exit(1)


def _show_counts(counts: "TagCounts", warnings: Sequence[str], to_stderr: bool) -> None:
    from rexgot.cli import terminal

    grid = terminal.table(["Tag", "Rows", "Share"], [])
    for section in (counts.tags.most_common(), counts.totals()):
        for name, rows in section:
            grid.add_row(terminal.plain(name), f"{rows:,}", f"{rows / counts.rows:.0%}")
        grid.add_section()
    notes = [] if to_stderr else [terminal.plain(f"Warning: {each}") for each in warnings]
    terminal.show(grid, *notes, to_stderr=to_stderr)
    if never_given := counts.never_given():
        terminal.say(f"warning: {never_given}")


def _check_destination(path: Path | None, flag: str, may_exist: bool, others: Sequence[str | Path | None]) -> None:
    """Refuse a file that cannot be written, or that is one of the command's `others`."""
    from rexgot.data.writing import check_suffix
    from rexgot.outputs import check_output

    if path:
        check_suffix(path)
        check_output(path, may_exist, others, flag)
