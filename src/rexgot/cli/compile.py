"""`rexgot compile`"""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from rexgot.cli import options as flags


def compile_program(
    train: Annotated[
        list[str], Argument(metavar="TRAIN...", help=f"{flags.DATA_HELP} Of several, the last to label a row counts.")
    ],
    out: Annotated[Path, Option(metavar="FILE.json", help="Where to write the program.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a program that was compiled otherwise.")] = False,
    val: Annotated[str | None, Option(metavar="DATA", help="Measure the gain here, not on TRAIN.")] = None,
    optimizer: Annotated[
        Literal["search", "labeled", "bootstrap", "mipro", "gepa"], Option(help="Our search, or one of DSPy's.")
    ] = "search",
    teacher: Annotated[str | None, Option(help="A model that bootstraps and writes instructions.")] = None,
    learn: flags.Learn = None,
    metric: flags.Metric = None,
    no_count_prior: flags.NoCountPrior = False,
    max_demos: Annotated[int | None, Option(min=0, help="Per step. Default: 2.")] = None,
    trials: Annotated[int | None, Option(min=1, help="Default: 8 to 40, by the number of labels.")] = None,
    passes: Annotated[float | None, Option(help="Model work allowed, in zero-shot passes. Default: 3.5.")] = None,
    timeout: Annotated[float | None, Option(help="Stop the search after this many seconds.")] = None,
    max_cost: Annotated[float | None, Option(help="Stop the search after this many US dollars.")] = None,
    max_calls_per_question: Annotated[float | None, Option(help="Choose a program that averages no more.")] = None,
    min_score: Annotated[float | None, Option(help="Choose the cheapest program that reaches this --metric.")] = None,
    encoder: Annotated[
        str | None, Option(help="The sentence encoder that finds similar examples, or none. Default: all-MiniLM-L6-v2.")
    ] = None,
    storage: Annotated[str | None, Option(metavar="URL", help="An Optuna storage. Default: FILE.study.db.")] = None,
    program: flags.Program = "rexgot",
    state: flags.State = None,
    select: flags.Select = None,
    reasoning: flags.Reasoning = None,
    paths: flags.Paths = None,
    json: flags.Json = False,
    *,
    model: flags.Model,
    reading: flags.Reading,
) -> None:
    """Tune a program on labelled questions. The same command resumes the search."""
    import dspy
    from sqlalchemy import URL

    from rexgot.cli import startup, terminal
    from rexgot.cli.reading import read_beside, read_rounds, show_tag_counts
    from rexgot.data.tags import read_tags
    from rexgot.errors import InputError
    from rexgot.optimize.compiler import Compiler
    from rexgot.programs.catalog import check_destination, save_program

    student = startup.open_method(
        flags.Method(program, reasoning, paths=paths, seed=reading.seed, select=select, state=state)
    )
    questions = read_rounds(train, reading, student.task)
    held_out = read_beside(val, reading) if val else None
    tags = read_tags(reading.tags) if reading.tags else []
    check_destination(out)
    searching = optimizer == "search"
    study = out.with_suffix(".study.db")
    given: dict[str, Any] = {
        "optimizer": optimizer,
        "learn": learn,
        "metric": metric,
        "count_prior": not no_count_prior,
        "max_demos": max_demos,
        "trials": trials,
        "passes": passes,
        "timeout": timeout,
        "max_cost": max_cost,
        "max_calls_per_question": max_calls_per_question,
        "min_score": min_score,
        "encoder": "" if encoder == "none" else encoder,
        "storage": storage or str(URL.create("sqlite", database=str(study))),
        "seed": reading.seed,
    }
    with terminal.progress_bar("compiling" if searching else "answers") as progress:
        compiler = Compiler(
            teacher=startup.make_lm(replace(model, lm=teacher)) if teacher else None,
            progress=progress,
            **{name: value for name, value in given.items() if value is not None},
        )
        lm = startup.make_lm(model, student)
        if not overwrite and out.exists():
            setup = {"model": lm.name, "program": student.name, "optimizer": optimizer}
            setup["metric"] = compiler.metric_for(questions)
            other = _difference(out, setup, compiler, questions, held_out)
            if other:
                raise InputError(f"{out}: was made with {other}; choose another --out, or pass --overwrite")
        if searching and not storage:
            _create_private_file(study)
        show_tag_counts(questions, tags)
        with dspy.context(lm=lm), _optimizer_log(out, searching):
            compiled = compiler.compile(student, trainset=questions, valset=held_out)
    if tags and (task := compiled.origin.task):
        # A tag that no row was judged for is still one of the user's.
        compiled.origin.task = task.model_copy(update={"options": tags})
    save_program(compiled, out)
    _show_outcome(compiled.origin.report, out, json)


def _create_private_file(path: Path) -> None:
    """Create a file that only its owner can read. One that exists is kept."""
    from rexgot.outputs import check_output

    check_output(path, overwrite=True)
    path.touch(mode=0o600)


def _optimizer_log(out: Path, searching: bool) -> AbstractContextManager[None]:
    """A context in which what DSPy's optimizers print goes to a log beside `out`. Our own search needs none."""
    from rexgot.cli import terminal
    from rexgot.outputs import check_output

    if searching:
        return nullcontext()
    log = out.with_suffix(".compile.log")
    check_output(log, overwrite=True)
    return terminal.logging_to(log)


def _show_outcome(report: dict[str, Any], out: Path, as_json: bool) -> None:
    from rexgot.cli import terminal
    from rexgot.eval.compile_record import CompileRecord
    from rexgot.eval.report.compile_page import outcome_tables
    from rexgot.programs.saving import WEIGHTS_SUFFIX

    record = CompileRecord.model_validate(report)
    if as_json:
        print(record.model_dump_json(indent=2))
        return
    terminal.show_tables(outcome_tables(record))
    weights = out.with_suffix(WEIGHTS_SUFFIX)
    written = f"{out} and {weights}" if weights.exists() else out
    lines = [*record.notes, f"Wrote {written} after {record.seconds:.0f} s."]
    terminal.show(*map(terminal.plain, lines))


def _difference(
    path: Path, setup: dict[str, Any], compiler: Any, questions: list[Any], held_out: list[Any] | None
) -> str | None:
    """What sets the program at `path` apart from the one to be compiled; None if this search resumes it."""
    from rexgot.programs.saving import ProgramFile
    from rexgot.question import fingerprint

    file = ProgramFile.read(path)
    origin = file.origin
    if not origin:
        return "other data"
    whole = held_out is None and origin.data_hash == fingerprint(questions)
    if not whole and origin.data_hash != fingerprint(chain(*compiler.partition(questions, held_out))):
        return "other data"
    stored = {
        "model": (origin.lm or {}).get("name"),
        "program": file.program,
        "optimizer": origin.method,
        "metric": (origin.report or {}).get("metric"),
    }
    return next((f"another {key}" for key, value in setup.items() if stored[key] != value), None)
