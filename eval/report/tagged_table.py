"""Reading back what `predict` wrote, in any of its formats."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from rexgot.data import columns
from rexgot.data.cells import as_text, is_blank, mark
from rexgot.data.layout import Layout
from rexgot.data.sources import open_source
from rexgot.data.writing import SHEETS
from rexgot.errors import InputError
from rexgot.eval.report.periods import time_column
from rexgot.export.columns import Prediction
from rexgot.option import find
from rexgot.question import LETTERS

_PROBABILITY = "probability_"
_NEEDED = ("tags", "confidence", "review", "error")
_ROWS_SAMPLED = 500
_LONGEST_TEXT = 300
# What kept a spreadsheet from running a cell of a CSV file as a formula.
_GUARD = re.compile(r"^'(?=\s*[=+\-@])")


@dataclass(frozen=True)
class ChosenColumns:
    """The columns that the user named. `parts` may have `dialogue` and `time`, and an empty name means none."""

    by: Sequence[str] = ()
    parts: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def from_flags(cls, by: Sequence[str], column_flags: Iterable[str]) -> Self:
        parts: dict[str, list[str]] = {}
        for flag in column_flags:
            part, equals, name = flag.partition("=")
            if not equals or part not in ("dialogue", "time"):
                raise InputError(f"--column {flag}: write dialogue=NAME or time=NAME")
            parts.setdefault(part, []).extend([name] if name else [])
        return cls(by, parts)


class TaggedRow(NamedTuple):
    """`tags` is None if the row failed. `number` counts from 1, and `values` are those of the `--by` columns."""

    number: int
    tags: list[str] | None
    parents: list[str]
    confidence: float | None
    review: bool
    error: str
    text: str
    time: Any
    values: list[str]


class TaggedTable(NamedTuple):
    """`offered` has the tags that the file names, given or not. `by` and `time` are names of its columns."""

    rows: list[TaggedRow]
    offered: list[str]
    by: list[str]
    time: str | None
    has_dialogue: bool
    by_letter: bool


def is_tagged_table(path: Path) -> bool:
    return path.suffix.lower() in (".jsonl", *SHEETS) and not path.is_dir()


def read_tagged(path: Path, chosen: ChosenColumns) -> TaggedTable:
    rows = _rows(path)
    start = list(islice(rows, _ROWS_SAMPLED))
    sample = [row for _, row in start]
    if not sample or not all(name in sample[0] for name in _NEEDED):
        raise _not_tagged(path)
    reader = _Reader(sample, chosen, is_lines=path.suffix.lower() == ".jsonl")
    read = [reader.read(place, number, row) for number, (place, row) in enumerate(chain(start, rows), start=1)]
    by_letter = reader.options_vary({tag for row in read for tag in row.tags or ()})
    if by_letter:
        read = [_lettered(row, letters) for row, letters in zip(read, reader.letters, strict=True)]
    return TaggedTable(read, reader.offered, reader.by, reader.time, reader.has_dialogue, by_letter)


def _lettered(row: TaggedRow, letters: list[str]) -> TaggedRow:
    return row if row.tags is None else row._replace(tags=letters, parents=[])


def _rows(path: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
    layout = Layout(columns={"dialogue": ["tags"]})
    try:
        for place, row in open_source(path, layout)():
            if isinstance(row, InputError):
                raise row
            if not isinstance(row, Mapping):
                raise _not_tagged(path)
            yield place, row
    except InputError as error:
        if str(error) == str(layout.no_header(str(path))):
            raise _not_tagged(path) from None
        raise


def _not_tagged(path: Path) -> InputError:
    return InputError(f"{path}: has no rows with {', '.join(_NEEDED)}; report a file that `rexgot predict --out` wrote")


class _Reader:
    """Settles from the first rows which column is which, and then reads each row.

    Attributes:
        letters: For each row so far, the letters of its selected options, if the file has them.
    """

    def __init__(self, sample: Sequence[Mapping[str, Any]], chosen: ChosenColumns, is_lines: bool) -> None:
        names = list(dict.fromkeys(name for row in sample for name in row))
        own, ours = _split_columns(names, is_lines)
        self._is_lines = is_lines
        self._has_letters = "predicted" in ours
        self._has_parents = "parents" in ours
        probabilities = [name.removeprefix(_PROBABILITY) for name in ours if name.startswith(_PROBABILITY)]
        self._most_options = len(probabilities)
        are_letters = self._has_letters and probabilities == list(LETTERS[: len(probabilities)])
        self.offered = [] if are_letters else probabilities
        self.letters: list[list[str]] = []

        def named(flag: str, wanted: Iterable[str]) -> list[str]:
            return [_column_called(name, names, flag) for name in wanted]

        self.by = named("--by ", chosen.by)
        if "time" in chosen.parts:
            self.time = next(iter(named("--column time=", chosen.parts["time"])), None)
        else:
            self.time = time_column(own, sample)
        self.has_dialogue = "dialogue" in chosen.parts or not is_lines
        if "dialogue" in chosen.parts:
            self._texts = named("--column dialogue=", chosen.parts["dialogue"])
        else:
            self._texts = own if is_lines else _dialogue_columns(own, sample)

    def read(self, place: str, number: int, row: Mapping[str, Any]) -> TaggedRow:
        error = _text(row.get("error"))
        confidence = _checked(place, "confidence", row, _share)
        self.letters.append(_checked(place, "answer" if self._is_lines else "predicted", row, self._letters))
        if isinstance(row.get("probabilities"), list):
            self._most_options = max(self._most_options, len(row["probabilities"]))
        return TaggedRow(
            number=number,
            tags=None if error else self._tags(row),
            parents=self._names(row.get("parents")) if self._has_parents else [],
            confidence=confidence,
            review=_checked(place, "review", row, mark),
            error=error,
            text=self._shown(row),
            time=row.get(self.time) if self.time else None,
            values=[_text(row.get(name)) or "(blank)" for name in self.by],
        )

    def options_vary(self, given: set[str]) -> bool:
        """Whether more different options were selected than any one row had."""
        return not self.offered and any(self.letters) and len(given) > self._most_options

    def _letters(self, cell: Any) -> list[str]:
        if self._is_lines:
            return [LETTERS[index] for index in cell or ()]
        return re.findall("[A-Z]+", _text(cell)) if self._has_letters else []

    def _tags(self, row: Mapping[str, Any]) -> list[str]:
        if not self._has_letters:
            return self._names(row.get("tags"))
        # Without the names to go by, only this column parts them in one way.
        text = _text(row.get("predicted_text"))
        return [text] if len(self.letters[-1]) == 1 else list(filter(None, text.split(" | ")))

    def _names(self, cell: Any) -> list[str]:
        """The names that `joined` put in a cell, or that a person typed there since."""
        if isinstance(cell, list):
            return list(dict.fromkeys(map(str, cell)))
        text = _text(cell)
        whole = [re.escape(name) for name in self.offered if "," in name or "|" in name]
        separator = r"\|" if " | " in text else ","
        name = "|".join([*sorted(whole, key=len, reverse=True), f"[^{separator}]+"])
        found = re.findall(rf"\s*({name})\s*(?:[,|]|$)", text)
        return list(dict.fromkeys(find(each.strip(), self.offered) or each.strip() for each in found if each.strip()))

    def _shown(self, row: Mapping[str, Any]) -> str:
        filled = {name: text for name in self._texts if (text := _text(row.get(name)))}
        parts = filled.values() if self.has_dialogue else [f"{name}: {text}" for name, text in filled.items()]
        text = " / ".join(line.strip() for part in parts for line in part.splitlines() if line.strip())
        return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT].rstrip() + "…"


def _split_columns(names: Sequence[str], is_lines: bool) -> tuple[list[str], list[str]]:
    """The user's columns, and those that `predict` added. In a sheet, ours come after the input's."""
    if is_lines:
        ours = [name for name in names if name in Prediction.model_fields and name != "id"]
        return [name for name in names if name not in ours], ours
    has_letters = "predicted" in names and names.index("tags") > names.index("confidence")
    first = names.index("predicted" if has_letters else "tags")
    return list(names[:first]), list(names[first:])


def _column_called(wanted: str, names: Sequence[str], flag: str) -> str:
    name = find(wanted, names)
    if name is None:
        raise InputError(f"{flag}{wanted}: there is no such column; use one of {', '.join(names)[:200]}")
    return name


def _dialogue_columns(own: Sequence[str], sample: Sequence[Mapping[str, Any]]) -> list[str]:
    """One with a usual name, or else the one that has the most words."""

    def words(name: str) -> int:
        return sum(len(_text(row.get(name)).split()) for row in sample)

    return columns.find(own, {}).get("dialogue") or sorted(own, key=words)[-1:]


def _checked(place: str, name: str, row: Mapping[str, Any], read: Callable[[Any], Any]) -> Any:
    try:
        return read(row.get(name))
    except (ValueError, TypeError, IndexError):
        cell = str(row.get(name))[:40]
        raise InputError(f"{place}: {name} is {cell!r}, which predict does not write; restore that cell") from None


def _share(cell: Any) -> float | None:
    # A spreadsheet in many a country saves 0.5 as 0,5.
    return None if is_blank(cell) else float(str(cell).replace(",", "."))


def _text(cell: Any) -> str:
    if isinstance(cell, list):
        return "\n".join(map(_text, cell))
    text = str(cell) if isinstance(cell, Mapping) else as_text(cell)
    return _GUARD.sub("", text).strip().encode(errors="replace").decode()
