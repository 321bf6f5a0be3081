"""What a file cannot say about itself."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from rexgot.data.cells import plain_name
from rexgot.data.columns import Columns, named
from rexgot.data.frames import as_tags, table_rows
from rexgot.errors import InputError
from rexgot.question import MAX_OPTIONS, OptionText, Task

Format = Literal["jsonl", "json", "csv", "tsv", "xlsx", "parquet", "vtt", "srt", "txt"]


class Layout(BaseModel):
    """How to read data. Each field is the flag of that name in docs/data.md.

    Attributes:
        columns: The columns of each part whose name is not a usual one. An empty name says that there is none.
        question: Asked of every row, in place of its own.
        options: Offered for every row. A labelled row keeps only those that it was judged for.
        tags: A tag sheet, a data frame, a list of names or a dict of name to description, in place of `options`.
        task: A program's question and options, for rows that are not whole questions.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    columns: Columns = {}
    question: str | None = None
    options: list[OptionText] | None = Field(None, max_length=MAX_OPTIONS)
    tags: str | Path | list[Any] | dict[str, Any] | None = None
    answers_as: Literal["numbers", "letters", "texts", "mask"] | None = None
    answer_base: Literal[0, 1] | None = None
    turn_base: Literal[0, 1] | None = None
    format: Format | None = None
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = Field(None, pattern=r'^[^"\r\n ]$')
    rows: Literal["questions", "turns"] | None = None
    blank_as_none: bool = False
    task: Task | None = None

    @field_validator("columns", mode="before")
    @classmethod
    def _as_lists(cls, columns: Any) -> Any:
        if not isinstance(columns, dict):
            return columns
        listed = {part: names if isinstance(names, list | tuple) else [names] for part, names in columns.items()}
        for part in ("target", "question", "id", "speaker"):
            if len(listed.get(part, ())) > 1:
                raise ValueError(f"{part} takes one column")
        return {part: list(filter(None, names)) for part, names in listed.items()}

    @field_validator("tags", mode="before")
    @classmethod
    def _as_rows(cls, tags: Any) -> Any:
        return as_tags(tags)

    @field_validator("options", mode="before")
    @classmethod
    def _no_table(cls, options: Any) -> Any:
        if table_rows(options) is not None:
            raise ValueError("is a table; pass it as tags, or pass one of its columns")
        return options

    def is_header(self, cells: Sequence[Any]) -> bool:
        """Whether a sheet's row could be its header. A dotted path may lead into a cell that holds JSON."""
        names = [cell for cell in cells if isinstance(cell, str) and 0 < len(cell.strip()) < 100]
        chosen = self.columns.get("dialogue")
        if not chosen:
            return bool(named("dialogue", names))
        wanted = {plain_name(each) for path in chosen for each in (path, path.partition(".")[0])}
        return any(plain_name(name) in wanted for name in names)

    def no_header(self, file: str) -> InputError:
        wanted = (self.columns.get("dialogue") or ["dialogue"])[0]
        return InputError(f"{file}: no header has a column {wanted!r}; pass --column dialogue=NAME or --delimiter")
