"""From whatever names the data to its rows."""

import atexit
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from rexgot.data import cicero, limits
from rexgot.data.delimited import delimited_rows
from rexgot.data.frames import table_rows
from rexgot.data.json_rows import json_documents, json_lines
from rexgot.data.layout import Format, Layout
from rexgot.data.text_files import TextFile, unreadable
from rexgot.data.transcripts import subtitle_rows, transcript_rows
from rexgot.data.workbook_rows import workbook_rows
from rexgot.errors import InputError, first_line

Source = str | Path | Iterable[Any]

_BUNDLED = {"sample": "sample.jsonl", "sample:train": "sample-train.jsonl"}
# hf:ID, or owner/name:split, which no usual file path looks like.
_HUB_ID = re.compile(r"hf:.*|[\w-][\w.-]*/[\w.-]+:\w+")
_TEXT_READERS: dict[str, Callable[[TextFile, Layout], Iterator[limits.Row]]] = {
    "jsonl": json_lines,
    "json": json_documents,
    "csv": delimited_rows,
    "tsv": delimited_rows,
    "txt": transcript_rows,
    "vtt": subtitle_rows,
    "srt": subtitle_rows,
}
_OTHER_SUFFIXES = {"": "jsonl", "ndjson": "jsonl", "xlsm": "xlsx", "pq": "parquet"}


def is_name(source: str) -> bool:
    """Whether `source` names a data set, rather than a file."""
    named = source in _BUNDLED or source.partition(":")[0] in cicero.VERSIONS
    return (named or bool(_HUB_ID.fullmatch(source))) and not Path(source).is_file()


def open_source(source: Source, layout: Layout) -> Callable[[], Iterator[limits.Row]]:
    """A function that reads the rows from the start each time that it is called."""
    if isinstance(source, Mapping):
        raise InputError(f"the data has the splits {', '.join(map(str, source))}; pass one of them")
    if not isinstance(source, str | Path):
        rows = _rereadable_rows(source)
        return lambda: numbered_rows("the data", rows)
    if isinstance(source, str) and is_name(source):
        return _open_named(source, layout)
    dataset = _folder_rows(str(source))
    if dataset is not None:
        return lambda: numbered_rows(str(source), dataset)
    name, path = _rereadable(Path(source))
    return lambda: _file_rows(name, path, layout)


def _rereadable_rows(source: Any) -> Iterable[Any]:
    rows = table_rows(source)
    if rows is not None:
        return rows
    # What has no length may be read from a cursor, and be empty the second time.
    return source if hasattr(source, "__len__") and not isinstance(source, Iterator) else list(source)


def _open_named(name: str, layout: Layout) -> Callable[[], Iterator[limits.Row]]:
    """The bundled sample, CICERO, or a data set on the hub. The split is `test` unless one is named."""
    if name in _BUNDLED:
        return lambda: _file_rows(name, Path(__file__).with_name(_BUNDLED[name]), layout)
    dataset, split = _dataset_and_split(name)
    if dataset in cicero.VERSIONS and name != f"hf:{dataset}":
        path = cicero.fetch(dataset, split or "test")
        return lambda: _file_rows(name, path, layout)
    rows = _dataset_rows(dataset, "test" if split is None else split)
    return lambda: numbered_rows(name, rows)


def _folder_rows(name: str) -> Iterable[Any] | None:
    """The rows of `FOLDER` or `FOLDER:SPLIT`; None if the name is neither."""
    # The whole name comes first, since a Windows path has a colon of its own.
    if Path(name).is_dir():
        return _dataset_rows(name)
    folder, split = _dataset_and_split(name)
    if folder and split is not None and Path(folder).is_dir():
        return _dataset_rows(folder, split)
    return None


def _dataset_and_split(name: str) -> tuple[str, str | None]:
    name = name.removeprefix("hf:")
    if ":" not in name:
        return name, None
    dataset, _, split = name.rpartition(":")
    return dataset, split


def plain_json_lines(path: Path) -> Iterator[limits.Row]:
    """A JSON Lines file of any values; `-` is standard input."""
    for place, row in _file_rows(*_rereadable(path), Layout(format="jsonl")):
        if isinstance(row, InputError):
            raise row
        yield place, row


def _rereadable(path: Path) -> tuple[str, Path]:
    """Data is checked in one pass and answered in another, so a pipe is copied to disk."""
    is_stdin = str(path) == "-"
    if not is_stdin and not path.is_fifo():
        return str(path), path
    with tempfile.NamedTemporaryFile(prefix="rexgot-", suffix=path.suffix, delete=False) as copy:
        atexit.register(Path(copy.name).unlink, missing_ok=True)
        shutil.copyfileobj(sys.stdin.buffer if is_stdin else path.open("rb"), copy)
    name = "standard input" if is_stdin else str(path)
    return name, Path(copy.name)


def _file_rows(name: str, path: Path, layout: Layout) -> Iterator[limits.Row]:
    suffix = path.suffix.lower().lstrip(".")
    form = layout.format or _OTHER_SUFFIXES.get(suffix, suffix)
    try:
        if form == "xlsx":
            yield from workbook_rows(name, path, layout)
        elif form == "parquet":
            yield from numbered_rows(name, _parquet_rows(name, path))
        elif form in _TEXT_READERS:
            yield from _TEXT_READERS[form](TextFile.at(path, name, layout.encoding), layout)
        else:
            # A missing file is reported as missing, whatever its suffix.
            path.stat()
            raise InputError(f"{name}: .{suffix} is none of {', '.join(get_args(Format))}; convert it or pass --format")
    except (OSError, UnicodeError) as error:
        raise unreadable(name, error) from None


def numbered_rows(name: str, rows: Iterable[Any]) -> Iterator[limits.Row]:
    """Each row with its place. A `dspy.Example` becomes a dict."""
    for number, row in enumerate(rows, start=1):
        yield f"{name}, row {number}", (row.toDict() if hasattr(row, "toDict") else row)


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
