"""From whatever names the data to its rows."""

import atexit
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, get_args

from rexgot.data import cicero, limits
from rexgot.data.json_rows import json_documents, json_lines
from rexgot.data.layout import Format, Layout
from rexgot.data.sheet_rows import delimited_rows, workbook_rows
from rexgot.data.text_files import TextFile, unreadable
from rexgot.data.transcripts import subtitle_rows, transcript_rows
from rexgot.errors import InputError, first_line

Source = str | Path | Iterable[Any]

_BUNDLED = {"sample": "sample.jsonl", "sample:train": "sample-train.jsonl"}
# hf:ID, or owner/name:split, which no usual file path looks like.
_HUB_ID = re.compile(r"hf:.*|[\w-][\w.-]*/[\w.-]+:\w+")
_TEXT_READERS: dict[str, Callable[[TextFile, Layout], Iterator[limits.Row]]]
_TEXT_READERS = {"jsonl": json_lines, "json": json_documents, "csv": delimited_rows, "tsv": delimited_rows}
_TEXT_READERS |= {"txt": transcript_rows, "vtt": partial(subtitle_rows, "vtt"), "srt": partial(subtitle_rows, "srt")}


def is_name(source: str) -> bool:
    """Whether `source` names a data set, rather than a file."""
    named = source in _BUNDLED or source.partition(":")[0] in cicero.VERSIONS
    return (named or bool(_HUB_ID.fullmatch(source))) and not Path(source).is_file()


def open_source(source: Source, layout: Layout) -> Callable[[], Iterator[limits.Row]]:
    """A function that reads the rows from the start each time that it is called."""
    if isinstance(source, Mapping):
        raise InputError(f"the data has the splits {', '.join(map(str, source))}; pass one of them")
    if not isinstance(source, str | Path):
        rows = source.to_dict("records") if hasattr(source, "iloc") and hasattr(source, "to_dict") else source
        kept = list(rows) if isinstance(rows, Iterator) else rows
        return lambda: _numbered("the data", kept)
    name, (head, colon, split) = str(source), str(source).removeprefix("hf:").rpartition(":")
    named = isinstance(source, str) and is_name(source)
    if named and name in _BUNDLED:
        path = Path(__file__).with_name(_BUNDLED[name])
    elif named and (head or name) in cicero.VERSIONS:
        path = cicero.fetch(head or name, (colon and split) or "test")
    elif named or Path(name).is_dir() or (head and Path(head).is_dir()):
        # A Windows path has a colon of its own.
        whole = (split, "test") if named else (name, None)
        loaded = _dataset_rows(head, split) if colon and not Path(name).is_dir() else _dataset_rows(*whole)
        return lambda: _numbered(name, loaded)
    else:
        name, path = _rereadable(Path(source))
    return lambda: _file_rows(name, path, layout)


def plain_json_lines(path: Path) -> Iterator[limits.Row]:
    """A JSON Lines file of any values; `-` is standard input."""
    for place, row in _file_rows(*_rereadable(path), Layout(format="jsonl")):
        if isinstance(row, InputError):
            raise row
        yield place, row


def _rereadable(path: Path) -> tuple[str, Path]:
    """Data is checked in one pass and answered in another, so a pipe is copied to disk."""
    if not (piped := str(path) == "-") and not path.is_fifo():
        return str(path), path
    with tempfile.NamedTemporaryFile(prefix="rexgot-", suffix=path.suffix, delete=False) as copy:
        atexit.register(Path(copy.name).unlink, missing_ok=True)
        shutil.copyfileobj(sys.stdin.buffer if piped else path.open("rb"), copy)
    return "standard input" if piped else str(path), Path(copy.name)


def _file_rows(name: str, path: Path, layout: Layout) -> Iterator[limits.Row]:
    suffix = path.suffix.lower().lstrip(".")
    form = layout.format or {"": "jsonl", "ndjson": "jsonl", "xlsm": "xlsx", "pq": "parquet"}.get(suffix, suffix)
    try:
        if form == "xlsx":
            yield from workbook_rows(name, path, layout)
        elif form == "parquet":
            yield from _numbered(name, _parquet_rows(name, path))
        elif form in _TEXT_READERS:
            yield from _TEXT_READERS[form](TextFile.at(path, name, layout.encoding), layout)
        elif path.stat():
            raise InputError(f"{name}: .{suffix} is none of {', '.join(get_args(Format))}; convert it or pass --format")
    except (OSError, UnicodeError) as error:
        raise unreadable(name, error) from None


def _numbered(name: str, rows: Iterable[Any]) -> Iterator[limits.Row]:
    return ((f"{name}, row {at}", row.toDict() if hasattr(row, "toDict") else row) for at, row in enumerate(rows, 1))


def _parquet_rows(name: str, path: Path) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            if any(group.total_byte_size > limits.PIECE_BYTES for group in groups):
                raise limits.piece_too_large(name, "a row group")
            for batch in file.iter_batches(batch_size=32):
                yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name}: not a readable Parquet file ({first_line(error)}); write it again") from None


def _dataset_rows(source: str, split: str | None = None) -> Iterable[Any]:
    """A hub id, a folder of data files, or a folder from `save_to_disk`."""
    import datasets

    saved = any((Path(source) / marker).is_file() for marker in ("state.json", "dataset_dict.json"))
    try:
        loaded = datasets.load_from_disk(source) if saved else datasets.load_dataset(source, split=split)
    except (OSError, ValueError, KeyError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise InputError(f"cannot load the data set {source} ({first_line(error)}); check its id and split") from None
    if not isinstance(loaded, Mapping):
        return loaded
    if split in loaded or (split is None and len(loaded) == 1):
        return loaded[split or next(iter(loaded))]
    raise InputError(f"{source}: has the splits {', '.join(loaded)}; name one, as in {source}:{next(iter(loaded))}")
