"""Opening the text files that people write or export."""

import warnings
from pathlib import Path
from typing import NamedTuple, TextIO

from charset_normalizer import from_path

from rexgot.errors import InputError, RexgotWarning

# Unrestricted, the detector takes a short file for any of a hundred encodings.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# It reads the whole file into memory.
_LARGEST_DETECTED = 32 << 20


class TextFile(NamedTuple):
    """A file, what messages call it, and its encoding."""

    name: str
    path: Path
    encoding: str

    @classmethod
    def at(cls, path: Path, name: str = "", encoding: str | None = None) -> "TextFile":
        return cls(name or str(path), path, encoding or _encoding_of(path))

    def open(self) -> TextIO:
        return self.path.open(encoding="utf-8-sig" if self.encoding == "utf_8" else self.encoding)


def _encoding_of(path: Path) -> str:
    if path.stat().st_size > _LARGEST_DETECTED:
        return "utf_8"
    # No threshold on how messy the text looks, which would take some UTF-8 for Windows-1252.
    fitting = {match.encoding for match in from_path(path, cp_isolation=_ENCODINGS, threshold=float("inf"))}
    if fitting == {"cp1252"}:
        message = f"{path.name} is not UTF-8, and was read as Windows-1252; if it is not, pass --encoding"
        warnings.warn(message, RexgotWarning, stacklevel=1)
    return min(fitting, key=_ENCODINGS.index, default="utf_8")


def unreadable(name: Path | str, error: OSError | UnicodeError) -> InputError:
    if isinstance(error, OSError):
        return InputError(f"{name}: cannot read ({error.strerror or error}); check the path")
    return InputError(f"{name}: cannot be decoded; save it as UTF-8 or, for data, pass --encoding")
