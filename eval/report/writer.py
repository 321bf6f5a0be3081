"""Finding what a path holds, and writing its report."""

import re
from collections.abc import Sequence
from pathlib import Path

from rexgot.errors import InputError
from rexgot.eval.compare.disagreements import DISAGREEMENTS, HEADER, write_disagreements
from rexgot.eval.compare.grid import COMPARISON, Comparison, shared_questions
from rexgot.eval.compile_record import CompileRecord
from rexgot.eval.report.comparison_page import comparison_page
from rexgot.eval.report.compile_page import compile_page
from rexgot.eval.report.page import Page
from rexgot.eval.report.run_page import run_page
from rexgot.eval.report.tagged_page import tagged_page
from rexgot.eval.report.tagged_table import ChosenColumns, is_tagged_table
from rexgot.eval.run_folder import Run
from rexgot.eval.saved_predictions import refuse_same
from rexgot.outputs import check_regenerable, regenerate
from rexgot.programs.saving import ProgramFile
from rexgot.storage import read_json, validated

_MARK = "content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">"


_Pair = tuple[str, Run, str, Run]
"""A run's name, the run, its reference's name and the reference."""


def write_report(
    source: Path,
    against: Path | None = None,
    figures: Sequence[str] = (),
    overwrite: bool = False,
    table_columns: ChosenColumns | None = None,
) -> Path:
    """Report a run folder, a comparison folder, a compiled file or a tagged table, and return the page's path.

    `figures` names the formats, svg or pdf, in which its charts are also saved beside it. Without `overwrite`, a file
    is replaced only if it is as an earlier report left it.
    """
    if against and (source.is_file() or (source / COMPARISON).exists()):
        raise InputError(f"{source}: --against compares two run folders, and this is not one; leave the flag out")
    page, pairs = _build_page(source, against, table_columns)
    # A file's report goes beside it, and begins with its name.
    folder = source.parent if source.is_file() else source
    prefix = f"{source.stem}." if source.is_file() else ""
    out = folder / f"{prefix}report.html"
    chart_files = _chart_files(page, folder / f"{prefix}figures", figures)

    if not overwrite:
        check_regenerable(out, _MARK)
        for path in chart_files:
            check_regenerable(path)
        if pairs:
            check_regenerable(source / DISAGREEMENTS, HEADER)

    if pairs:
        write_disagreements(source / DISAGREEMENTS, pairs)
    regenerate(out, page.render(), like=source if source.is_file() else None)
    for path, content in chart_files.items():
        regenerate(path, content)
    return out


def _build_page(source: Path, against: Path | None, table_columns: ChosenColumns | None) -> tuple[Page, list[_Pair]]:
    """The page for whatever `source` holds, and the runs whose disagreements are to be listed beside it."""
    if is_tagged_table(source):
        return tagged_page(source, table_columns or ChosenColumns()), []
    if source.is_file():
        return _compiled_file_page(source), []
    if (source / COMPARISON).exists():
        return comparison_page(read_json(source / COMPARISON, Comparison), source), []
    run = Run.read(source)
    if not against:
        return run_page(run), []
    refuse_same(source, against)
    other = Run.read(against)
    if not shared_questions(run, other):
        raise InputError(f"{against}: has none of the questions of {source}; compare runs on the same data")
    return run_page(run, other, _names(source, against)), [(str(source), run, str(against), other)]


def _names(source: Path, against: Path) -> tuple[str, str]:
    """What tells two folders apart: their paths from the folder that holds both."""
    ours = source.resolve()
    theirs = against.resolve()
    shared = next(parent for parent in ours.parents if parent in theirs.parents)
    return ours.relative_to(shared).as_posix(), theirs.relative_to(shared).as_posix()


def _compiled_file_page(source: Path) -> Page:
    file = ProgramFile.read(source)
    if not (file.origin and file.origin.report):
        raise InputError(f"{source}: this program was not compiled, so there is nothing to report")
    return compile_page(file, validated(source, CompileRecord, file.origin.report), source.name)


def _chart_files(page: Page, folder: Path, formats: Sequence[str]) -> dict[Path, bytes]:
    """The content of each chart's file in each format, by its path."""
    charts = [chart for section in page.sections for chart in section.charts]
    files = {}
    for number, chart in enumerate(charts, start=1):
        for kind in formats:
            files[folder / f"{number}-{_file_name(chart.title)}.{kind}"] = chart.saved(kind)
    return files


def _file_name(title: str) -> str:
    """The title's words up to its first colon or comma, joined by hyphens."""
    opening = re.split("[:,]", title.lower())[0]
    return "-".join(re.findall(r"[a-z0-9]+", opening))
