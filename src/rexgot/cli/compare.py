"""`rexgot compare`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from rexgot.cli import options as flags


def compare(
    experiment: Annotated[Path, Argument(metavar="EXPERIMENT.toml", help="The grid.", show_default=False)],
    out: Annotated[Path | None, Option(metavar="DIR", help="Save here; the same command resumes.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace tables in --out that were edited.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Estimate calls, time and cost, and run nothing.")] = False,
    lm: Annotated[list[str] | None, Option(help="Replaces the file's models; repeat for each.")] = None,
    data: Annotated[list[str] | None, Option(help="Replaces the file's data; repeat for each.")] = None,
    reference: Annotated[
        list[str] | None, Option(metavar="AXIS=VALUE", help="Pair each row with this program, lm or shots; repeatable.")
    ] = None,
    train: flags.Train = None,
    limit: flags.Limit = None,
    sample: Annotated[int | None, Option(min=1, help="Only N questions, drawn with the file's sample_seed.")] = None,
    no_cache: flags.NoCache = False,
    config: flags.Config = None,
    language: flags.Language = None,
    json: flags.Json = False,
    *,
    running: flags.Running,
) -> None:
    """Run a grid of programs, models, shots, data sets and seeds."""
    from rexgot.cli import forecast_view, startup, terminal
    from rexgot.errors import InputError
    from rexgot.eval.compare import grid, tables
    from rexgot.eval.compare.experiment import Experiment, plan
    from rexgot.lm.model import NamedLM

    if out is None and not dry_run:
        raise InputError("compare needs --out DIR, or --dry-run")
    axes = _reference_axes(reference or [])
    wanted = Experiment.read(experiment, lms=lm, data=data, train=train, limit=limit, sample=sample, reference=axes)
    cells = plan(wanted, config)
    if dry_run or out is None:
        forecast_view.show(cells, json)
        return
    if not overwrite:
        grid.check_comparison(out)
        tables.check_tables(out)

    def load(name: str) -> NamedLM:
        return startup.make_lm(flags.Model(name, no_cache, config, language))

    with startup.running(running) as cluster, terminal.progress_bar("compare") as progress:
        comparison = grid.run_grid(wanted, cells, out, load, progress, cluster)
    tables.write_tables(comparison, out)
    if json:
        print(comparison.model_dump_json(indent=2, ensure_ascii=True))
    else:
        terminal.show_tables([tables.results_table(comparison), *tables.warnings_table(comparison)])
        terminal.show(*map(terminal.plain, tables.findings(comparison)))
    failed = sum(row.failed for row in comparison.rows)
    if failed:
        terminal.say(f"{failed} of the questions failed; the same command tries them again")
        raise Exit(1)


def _reference_axes(references: list[str]) -> dict[str, str]:
    """The value of each axis that a `--reference AXIS=VALUE` names."""
    from rexgot.errors import InputError

    axes = {}
    for reference in references:
        axis, equals, value = reference.partition("=")
        if not equals:
            raise InputError(f"--reference {reference}: write it as program=LABEL, lm=NAME or shots=N")
        axes[axis] = value
    return axes
