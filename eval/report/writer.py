"""Finding what a path holds, and writing its report."""

from pathlib import Path

from rexgot.errors import InputError
from rexgot.eval.compare.grid import COMPARISON, Comparison
from rexgot.eval.compile_record import CompileRecord
from rexgot.eval.report.comparison_page import comparison_page
from rexgot.eval.report.compile_page import compile_page
from rexgot.eval.report.run_page import run_page
from rexgot.eval.run_folder import Run
from rexgot.programs.saving import ProgramFile
from rexgot.storage import read_json, validated, write_atomically


def write_report(source: Path, against: Path | None = None) -> Path:
    """Report a run folder, a comparison folder or a compiled file, and return the page's path."""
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
        page = run_page(Run.read(source), Run.read(against) if against else None)
    write_atomically(out, page.render())
    return out
