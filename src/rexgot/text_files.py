"""Opening the text files that people write or export."""

import codecs
import json
import warnings
from pathlib import Path
from typing import TextIO

from rexgot.errors import InputError, RexgotWarning


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    warnings.warn("text that is not UTF-8 was read as Windows-1252; if it is not, save it as UTF-8", RexgotWarning, 1)
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error("rexgot-windows-1252", _as_windows_1252)


def open_text(path: Path) -> TextIO:
    """UTF-8, UTF-16 or Windows-1252, with any line ends. It streams, which a whole-file detector would not."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    return path.open(encoding=encoding, errors="rexgot-windows-1252" if encoding == "utf-8" else "strict")


def unreadable(name: Path | str, error: OSError | UnicodeError) -> InputError:
    if isinstance(error, OSError):
        return InputError(f"{name}: cannot read ({error.strerror or error}); check the path")
    return InputError(f"{name}: not UTF-8, UTF-16 or Windows-1252 text; save it as UTF-8")
