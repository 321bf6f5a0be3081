"""Finding what a path holds, and writing its report."""

import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from rexgot.errors import InputError
from rexgot.eval.compare.disagreements import DISAGREEMENTS, HEADER, write_disagreements
from rexgot.eval.compare.grid import COMPARISON, Comparison, shared_questions
from rexgot.eval.compile_record import CompileRecord
from rexgot.eval.report.comparison_page import comparison_page
from rexgot.eval.report.compile_page import compile_page
from rexgot.eval.report.run_page import run_page
from rexgot.eval.run_folder import Run
from rexgot.outputs import check_regenerable, regenerate
from rexgot.programs.saving import ProgramFile
from rexgot.storage import read_json, validated

_MARK = "content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">"


def write_report(
    source: Path, against: Path | None = None, figures: Sequence[str] = (), overwrite: bool = False
) -> Path:
    """Report a run folder, a comparison folder or a compiled file, and return the page's path.

    `figures` names the formats, svg or pdf, in which its charts are also saved beside it. Without `overwrite`, a file
    is replaced only if it is as an earlier report left it.
    """
    if against and (source.is_file() or (source / COMPARISON).exists()):
        raise InputError(f"{source}: --against compares two run folders, and this is not one; leave the flag out")
    out, pairs = source / "report.html", []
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
        if other and not shared_questions(run, other):
            raise InputError(f"{against}: has none of the questions of {source}; compare runs on the same data")
        page = run_page(run, other)
        pairs = [(str(source), run, str(against), other)] if other else []
    folder = out.with_name(out.stem.removesuffix("report") + "figures")
    charts = [chart for section in page.sections for chart in section.charts]
    saved = {
        folder / f"{number}-{_file_name(chart.title)}.{kind}": chart.saved(kind)
        for (number, chart), kind in product(enumerate(charts, start=1), figures)
    }
    marks = {out: _MARK, **dict.fromkeys(saved), **({source / DISAGREEMENTS: HEADER} if pairs else {})}
    for path, mark in () if overwrite else marks.items():
        check_regenerable(path, mark)
    if pairs:
        write_disagreements(source / DISAGREEMENTS, pairs)
    regenerate(out, page.render())
    for path, content in saved.items():
        regenerate(path, content)
    return out


def _file_name(title: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", re.split("[:,]", title.lower())[0]))
