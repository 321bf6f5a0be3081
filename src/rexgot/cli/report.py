"""`rexgot report`"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option


def report(
    source: Annotated[
        Path,
        Argument(
            metavar="SOURCE", help="A run, a comparison, a compiled file or an output of predict.", show_default=False
        ),
    ],
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Also count a table's tags by this column; repeatable.")
    ] = None,
    column: Annotated[
        list[str] | None, Option(metavar="PART=NAME", help="A table's dialogue=NAME or time=NAME; repeatable.")
    ] = None,
    against: Annotated[Path | None, Option(metavar="DIR", help="A second run to compare a run with.")] = None,
    figures: Annotated[Literal["svg", "pdf"] | None, Option(help="Also save each chart, under figures/.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that no earlier report wrote.")] = False,
    mermaid: Annotated[
        int | None, Option(metavar="N", min=1, help="Instead, print the graph of a run's Nth question as Mermaid.")
    ] = None,
) -> None:
    """Write one HTML file that needs no network."""
    from rexgot.errors import InputError
    from rexgot.eval.report.mermaid import to_mermaid
    from rexgot.eval.report.tagged_table import ChosenColumns, is_tagged_table
    from rexgot.eval.report.writer import write_report
    from rexgot.eval.run_folder import Run

    if (by or column) and not is_tagged_table(source):
        raise InputError(f"{source}: --by and --column are for an output of predict; for a run, pass --by to eval")
    if mermaid is None:
        chosen = ChosenColumns.from_flags(by or (), column or ())
        print(write_report(source, against, [figures] if figures else [], overwrite, chosen))
        return
    records = Run.read(source).records
    if mermaid > len(records):
        raise InputError(f"{source}: has {len(records)} questions; choose --mermaid from 1 to {len(records)}")
    graph = records[mermaid - 1].graph
    if not graph:
        raise InputError(f"{source}: question {mermaid} failed, so it has no graph; run the evaluation again")
    print(to_mermaid(graph))
