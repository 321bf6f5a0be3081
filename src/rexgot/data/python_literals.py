"""Reading a list or a dict as Python prints it.

Python's parser warns of odd source code, and a warning cannot be silenced in one thread alone. So the parser is given
only text that it has no warning for.
"""

import ast
import re
from typing import Any

# The closing quote is optional, so that a text with many open ones is still read in one pass.
_STRING = re.compile(r"""(\b(?:br|rb|[bru])|)('{3}|"{3}|'|")(?:\\.|(?!\2).)*+\2?""", re.I | re.S)
_BETWEEN_STRINGS = re.compile(r"(?:[\s\d\[\]{}(),:+\-._eEj]|True|False|None|\\\n)*+")
_ESCAPE = re.compile(r"\\([4-7][0-7]{2}|.)", re.S)
_BYTE_ESCAPES = frozenset("\r\n\\'\"abfnrtvx01234567")
_TEXT_ESCAPES = _BYTE_ESCAPES | frozenset("NuU")


def read_literal(text: str) -> Any:
    """The value that `text` spells. Raises what `ast.literal_eval` raises."""
    between_strings = _STRING.sub(" ", text)
    if "..." in between_strings or not _BETWEEN_STRINGS.fullmatch(between_strings):
        raise ValueError("is not a Python literal")
    return ast.literal_eval(_STRING.sub(_with_valid_escapes, text))


def _with_valid_escapes(string: re.Match[str]) -> str:
    """Doubles each backslash that starts no escape, as in a Windows path."""
    prefix = string[1].lower()
    if "r" in prefix:
        return string[0]
    known = _BYTE_ESCAPES if "b" in prefix else _TEXT_ESCAPES
    return _ESCAPE.sub(lambda escape: escape[0] if escape[1] in known else "\\" + escape[0], string[0])
