"""From whatever names the data to its rows."""

import atexit
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rexgot.data import cicero
from rexgot.data.arrow_rows import dataset_rows, parquet_rows
from rexgot.data.json_rows import json_lines, json_rows
from rexgot.data.layout import Layout
from rexgot.data.rows import Row
from rexgot.data.sheet_rows import delimited_rows, workbook_rows
from rexgot.errors import InputError
from rexgot.text_files import open_text, unreadable

Source = str | Path | Iterable[Any]

_BUNDLED = {"sample": "sample.jsonl", "sample:train": "sample-train.jsonl"}
_HUB_PREFIX = "hf:"
# owner/name:split, which no usual file path looks like.
_HUB_ID = re.compile(r"[\w-][\w.-]*/[\w.-]+:\w+")
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted workbook; save it as xlsx without a password",
    b"\x1f\x8b": "compressed; unpack it first",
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
    name, path = _rereadable(path)
    try:
        for place, row in json_lines(name, path):
            if isinstance(row, InputError):
                raise row
            yield place, row
    except (OSError, UnicodeError) as error:
        raise unreadable(name, error) from None


def _dataset(source: str, named: bool) -> tuple[str, str | None] | None:
    """The id or folder and the split, if `source` is for the `datasets` library."""
    name, _, split = source.removeprefix(_HUB_PREFIX).partition(":")
    if named:
        return (name, split or "test") if source.startswith(_HUB_PREFIX) or "/" in name else None
    if Path(source).is_dir():
        return source, None
    return (name, split) if name and split and Path(name).is_dir() else None


def _rereadable(path: Path) -> tuple[str, Path]:
    """Data is checked in one pass and answered in another, so a pipe is copied to disk."""
    piped = str(path) == "-"
    name = "standard input" if piped else str(path)
    if not piped and not path.is_fifo():
        return name, path
    try:
        with tempfile.NamedTemporaryFile(prefix="rexgot-", delete=False) as copy:
            atexit.register(Path(copy.name).unlink, missing_ok=True)
            shutil.copyfileobj(sys.stdin.buffer if piped else path.open("rb"), copy)
    except OSError as error:
        raise unreadable(name, error) from None
    return name, Path(copy.name)


def _file_rows(name: str, path: Path, layout: Layout) -> Iterator[Row]:
    try:
        with path.open("rb") as file:
            magic = file.read(4)
        for start, complaint in _UNSUPPORTED.items():
            if magic.startswith(start):
                raise InputError(f"{name}: is {complaint}")
        if magic == b"PK\x03\x04":
            yield from workbook_rows(name, path, layout)
        elif magic == b"PAR1":
            yield from _numbered(name, parquet_rows(name, path))
        else:
            yield from json_rows(name, path) if _is_json(path) else delimited_rows(name, path, layout)
    except (OSError, UnicodeError) as error:
        raise unreadable(name, error) from None


def _is_json(path: Path) -> bool:
    with open_text(path) as file:
        start = file.read(4096).lstrip()[:1]
    suffix = path.suffix.lower()
    return not start or suffix in (".json", ".jsonl", ".ndjson") or (start in "[{" and suffix not in (".csv", ".tsv"))


def _numbered(name: str, rows: Iterable[Any]) -> Iterator[Row]:
    for number, row in enumerate(rows, start=1):
        yield f"{name}, row {number}", row.toDict() if hasattr(row, "toDict") else row
