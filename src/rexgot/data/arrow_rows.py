"""Rows from Parquet files and Hugging Face data sets."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rexgot.data import limits
from rexgot.errors import InputError, first_line

_BATCH_ROWS = 32


def parquet_rows(name: str, path: Path) -> Iterator[Any]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            if any(group.total_byte_size > limits.PIECE_BYTES for group in groups):
                raise limits.piece_too_large(name, "a row group")
            for batch in file.iter_batches(_BATCH_ROWS):
                yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name}: not a readable Parquet file ({first_line(error)}); write it again") from None


def dataset_rows(source: str, split: str | None = None) -> Iterable[Any]:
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
