"""Noticing that a file changed while it was in use. Data is checked in one pass over it, and answered in another."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from rexgot.errors import InputError

Row = TypeVar("Row")


class WatchedInput:
    """Remembers how a file stands now. A source that is no file never counts as changed."""

    def __init__(self, source: object) -> None:
        self._path = Path(source) if isinstance(source, str | Path) else None
        self._first = self._state()

    def check(self) -> None:
        if self._first and self._state() != self._first:
            raise changed(str(self._path))

    def guarded(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yields a row only if the file was still the same once that row had been read."""
        try:
            for row in rows:
                self.check()
                yield row
        except InputError:
            # A half-written file looks damaged, which would be the wrong thing to say.
            self.check()
            raise
        self.check()

    def _state(self) -> tuple[int, int, int] | None:
        try:
            found = self._path.stat() if self._path and self._path.is_file() else None
        except OSError:
            return None
        return (found.st_ino, found.st_size, found.st_mtime_ns) if found else None


def changed(name: str) -> InputError:
    return InputError(f"{name}: changed while it was being read; run again once it is complete, or on a copy of it")
