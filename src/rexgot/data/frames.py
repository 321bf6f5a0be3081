"""Rows from a table in memory."""

from typing import Any

from rexgot.data.cells import distinct_names


def is_frame(table: Any) -> bool:
    """Whether it is a pandas data frame."""
    return hasattr(table, "iloc") and hasattr(table, "columns")


def table_rows(table: Any) -> list[dict[Any, Any]] | None:
    """The rows of a pandas, Polars or Arrow table; None for anything else. Iterating one would give its columns."""
    if is_frame(table):
        if not table.columns.is_unique:
            table = table.set_axis(distinct_names(map(str, table.columns)), axis="columns")
        # Each kind of column has a missing value of its own, which would be read as text.
        return table.astype(object).where(table.notna(), None).to_dict("records")
    if hasattr(table, "to_dicts"):
        return table.to_dicts()
    return table.to_pylist() if hasattr(table, "to_pylist") else None


def as_tags(tags: Any) -> Any:
    """A table as its rows, and a pandas series as a list or, if its index is text, as a dict. Else `tags` itself."""
    if not hasattr(tags, "iloc"):
        return table_rows(tags) or tags
    has_named_rows = tags.index.inferred_type == "string"
    if not is_frame(tags):
        cells = tags.astype(object).where(tags.notna(), None)
        return cells.to_dict() if has_named_rows else cells.tolist()
    if has_named_rows and (tags.index.name or "name") not in tags.columns:
        tags = tags.reset_index(names=tags.index.name or "name")
    return table_rows(tags)
