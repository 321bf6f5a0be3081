"""Opening the text files that people write or export."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TextIO

import chardet

from rexgot.errors import InputError

# The codec for each of the detector's answers that is trusted.
_CODECS = {
    **dict.fromkeys(("", "ascii", "utf-8", "utf-8-sig"), "utf-8-sig"),
    **{name: name for name in ("utf-16", "utf-16-le", "utf-16-be", "windows-1252")},
}
# Nearly any bytes are valid Windows-1252, so these compete with it. A file that reads better in one is refused.
_RIVALS = ("cp1250", "cp1251", "cp1253", "cp1255", "cp1256", "gb18030", "big5", "cp932", "cp949")
_SAMPLE_BYTES = 4 << 20
_FENCE = re.compile(r"```\w*\s*")


class TextFile(NamedTuple):
    """A file, what messages call it, and its encoding."""

    name: str
    path: Path
    encoding: str

    @classmethod
    def at(cls, path: Path, name: str = "", encoding: str | None = None) -> "TextFile":
        name = name or str(path)
        return cls(name, path, encoding or _encoding_of(path, name))

    def open(self) -> TextIO:
        try:
            return self.path.open(encoding=self.encoding)
        except LookupError:
            raise InputError(f"encoding: {self.encoding!r} is unknown; use a name such as utf-8 or cp1251") from None

    def lines(self, longest: int) -> Iterator[str]:
        """A line that is too long comes cut, just over the limit. A Markdown fence around the text comes blank."""
        lines = self._lines(longest)
        first = next(lines, "")
        is_fenced = bool(_FENCE.fullmatch(first))
        for line in chain([first] if first else [], lines):
            yield "\n" if is_fenced and _FENCE.fullmatch(line) else line

    def _lines(self, longest: int) -> Iterator[str]:
        with self.open() as stream:
            while line := stream.readline(longest + 1):
                # Joined files have a mark where each began.
                yield line.lstrip("\ufeff")
                while line and not line.endswith("\n"):
                    line = stream.readline(longest)


def _encoding_of(path: Path, name: str) -> str:
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    found = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=[*filter(None, _CODECS), *_RIVALS])
    encoding = (found["encoding"] or "").lower()
    if encoding not in _CODECS and sample.decode(encoding, "replace") != sample.decode("windows-1252", "replace"):
        fix = f"save it as UTF-8 or, for data, pass --encoding {encoding} or --encoding windows-1252"
        raise InputError(f"{name}: is not UTF-8, and may be {encoding}; {fix}")
    return _CODECS.get(encoding, "windows-1252")


def unreadable(name: Path | str, error: OSError | UnicodeError) -> InputError:
    if isinstance(error, OSError):
        return InputError(f"{name}: cannot read ({error.strerror or error}); check the path")
    return InputError(f"{name}: cannot be decoded; save it as UTF-8 or, for data, pass --encoding")
