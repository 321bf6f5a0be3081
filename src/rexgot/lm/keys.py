"""Keeping keys out of messages and stored settings."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

_SECRET_NAME = re.compile(r"(?:api.?key|(?:^|[_-])key|token|secret|password|authorization|credentials?)$", re.I)
# OpenAI repeats the start and the end of a wrong key.
_LOOKS_LIKE_A_KEY = re.compile(r"\bsk-[\w*.-]+|(?<=Bearer )\S+")
# A shorter value, such as `1`, would be found in innocent text.
_SHORTEST_KEY = 8


def without_keys(text: str, keys: Iterable[str | None] = ()) -> str:
    """The text without these keys, those in the environment, and whatever looks like one."""
    in_environment = [value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name)]
    known = [*filter(None, keys), *(value for value in in_environment if len(value) >= _SHORTEST_KEY)]
    for key in sorted(known, key=len, reverse=True):
        text = text.replace(key, "[key]")
    return _LOOKS_LIKE_A_KEY.sub("[key]", text)


def secret_in(settings: Any) -> str | None:
    """The name of a setting, at any depth, that seems to hold a key."""
    if isinstance(settings, list):
        return next(filter(None, map(secret_in, settings)), None)
    if not isinstance(settings, Mapping):
        return None
    for name, value in settings.items():
        if isinstance(value, str) and (_SECRET_NAME.search(name) or without_keys(value) != value):
            return str(name)
    return secret_in(list(settings.values()))
