"""Finding what a path holds, and writing its report."""

import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from rexgot.errors import InputError
from rexgot.eval.compare.disagreements import DISAGREEMENTS, write_disagreements
from rexgot.eval.compare.grid import COMPARISON, Comparison
from rexgot.eval.compile_record import CompileRecord
from rexgot.eval.report.comparison_page import comparison_page
from rexgot.eval.report.compile_page import compile_page
from rexgot.eval.report.run_page import run_page
from rexgot.eval.run_folder import Run
from rexgot.outputs import write_atomically
from rexgot.programs.saving import ProgramFile
from rexgot.storage import read_json, validated


def write_report(source: Path, against: Path | None = None, figures: Sequence[str] = ()) -> Path:
    """Report a run folder, a comparison folder or a compiled file, and return the page's path.

    `figures` names the formats, svg or pdf, in which its charts are also saved beside it.
    """
    if against and (source.is_file() or (source / COMPARISON).exists()):
        raise InputError(f"{source}: --against compares two run folders, and this is not one; leave the flag out")
    out = source / "report.html"
    if source.is_file():
        file = ProgramFile.read(source)
        if not (file.origin and file.origin.report):
            raise InputError(f"{source}: this program was not compiled, so there is nothing to report")
        page = compile_page(file, validated(source, CompileRecord, file.origin.report), source.name)
        out = source.with_name(f"{source.stem}.report.html")
    elif (source / COMPARISON).exists():
        page = comparison_page(read_json(source / COMPARISON, Comparison), source)
    else:
        run, other = Run.read(source), Run.read(against) if against else None
        page = run_page(run, other)
        if other:
            write_disagreements(source / DISAGREEMENTS, [(str(source), run, str(against), other)])
    write_atomically(out, page.render())
    charts = [chart for section in page.sections for chart in section.charts]
    for (number, chart), kind in product(enumerate(charts, start=1), figures):
        name = "-".join(re.findall(r"[a-z0-9]+", re.split("[:,]", chart.title.lower())[0]))
        write_atomically(
            out.with_name(out.stem.removesuffix("report") + "figures") / f"{number}-{name}.{kind}", chart.saved(kind)
        )
    return out
