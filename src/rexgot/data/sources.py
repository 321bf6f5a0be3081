"""From whatever names the data to its rows."""

import atexit
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from rexgot.data import cicero
from rexgot.data.arrow_rows import dataset_rows, parquet_rows
from rexgot.data.json_rows import json_documents, json_lines
from rexgot.data.layout import Format, Layout
from rexgot.data.limits import Row
from rexgot.data.sheet_rows import delimited_rows, workbook_rows
from rexgot.data.transcripts import subtitle_rows, transcript_rows
from rexgot.errors import InputError
from rexgot.text_files import TextFile, unreadable

Source = str | Path | Iterable[Any]

_BUNDLED = {"sample": "sample.jsonl", "sample:train": "sample-train.jsonl"}
_HUB_PREFIX = "hf:"
# owner/name:split, which no usual file path looks like.
_HUB_ID = re.compile(r"[\w-][\w.-]*/[\w.-]+:\w+")
_TEXT_READERS: dict[str, Callable[[TextFile, Layout], Iterator[Row]]] = {
    "jsonl": lambda file, _: json_lines(file),
    "json": lambda file, _: json_documents(file),
    "csv": delimited_rows,
    "tsv": delimited_rows,
    "txt": transcript_rows,
    "vtt": lambda file, _: subtitle_rows(file, "vtt"),
    "srt": lambda file, _: subtitle_rows(file, "srt"),
}


def is_name(source: str) -> bool:
    """Whether `source` names a data set, rather than a file."""
    named = source in _BUNDLED or source.partition(":")[0] in cicero.VERSIONS
    return (named or source.startswith(_HUB_PREFIX) or bool(_HUB_ID.fullmatch(source))) and not Path(source).is_file()


def open_source(source: Source, layout: Layout) -> Callable[[], Iterator[Row]]:
    """A function that reads the rows from the start each time that it is called."""
    if isinstance(source, Mapping):
        raise InputError(f"the data has the splits {', '.join(map(str, source))}; pass one of them")
    if not isinstance(source, str | Path):
        rows = source.to_dict("records") if hasattr(source, "iloc") and hasattr(source, "to_dict") else source
        kept = list(rows) if isinstance(rows, Iterator) else rows
        return lambda: _numbered("the data", kept)
    name = str(source)
    if dataset := _dataset(name, isinstance(source, str) and is_name(source)):
        loaded = dataset_rows(*dataset)
        return lambda: _numbered(name, loaded)
    if isinstance(source, Path) or not is_name(source):
        name, path = _rereadable(Path(source))
    elif source in _BUNDLED:
        path = Path(__file__).with_name(_BUNDLED[source])
    else:
        version, _, split = source.partition(":")
        path = cicero.fetch(version, split or "test")
    return lambda: _file_rows(name, path, layout)


def plain_json_lines(path: Path) -> Iterator[Row]:
    """A JSON Lines file of any values; `-` is standard input."""
    for place, row in _file_rows(*_rereadable(path), Layout(format="jsonl")):
        if isinstance(row, InputError):
            raise row
        yield place, row


def _dataset(source: str, named: bool) -> tuple[str, str | None] | None:
    """The id or folder and the split, if `source` is for the `datasets` library."""
    if named:
        name, _, split = source.removeprefix(_HUB_PREFIX).partition(":")
        return (name, split or "test") if source.startswith(_HUB_PREFIX) or "/" in name else None
    if Path(source).is_dir():
        return source, None
    # A Windows path has a colon of its own.
    name, _, split = source.rpartition(":")
    return (name, split) if name and split and Path(name).is_dir() else None


def _rereadable(path: Path) -> tuple[str, Path]:
    """Data is checked in one pass and answered in another, so a pipe is copied to disk."""
    piped = str(path) == "-"
    name = "standard input" if piped else str(path)
    if not piped and not path.is_fifo():
        return name, path
    with tempfile.NamedTemporaryFile(prefix="rexgot-", delete=False) as copy:
        atexit.register(Path(copy.name).unlink, missing_ok=True)
        shutil.copyfileobj(sys.stdin.buffer if piped else path.open("rb"), copy)
    return name, Path(copy.name)


def _file_rows(name: str, path: Path, layout: Layout) -> Iterator[Row]:
    suffix = path.suffix.lower().lstrip(".")
    form = layout.format or {"": "jsonl", "ndjson": "jsonl", "xlsm": "xlsx", "pq": "parquet"}.get(suffix, suffix)
    try:
        if form == "xlsx":
            yield from workbook_rows(name, path, layout)
        elif form == "parquet":
            yield from _numbered(name, parquet_rows(name, path))
        elif form in _TEXT_READERS:
            yield from _TEXT_READERS[form](TextFile.at(path, name, layout.encoding), layout)
        elif path.stat():
            forms = ", ".join(get_args(Format))
            raise InputError(f"{name}: cannot read .{suffix}; unpack it, save it as one of {forms}, or pass --format")
    except (OSError, UnicodeError) as error:
        raise unreadable(name, error) from None


def _numbered(name: str, rows: Iterable[Any]) -> Iterator[Row]:
    for number, row in enumerate(rows, start=1):
        yield f"{name}, row {number}", row.toDict() if hasattr(row, "toDict") else row
