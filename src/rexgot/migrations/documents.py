"""Small edits of stored JSON."""

from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]


def without(fields: Mapping[str, Any], *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def renamed(fields: Mapping[str, Any], names: Mapping[str, str]) -> Json:
    return {names.get(name, name): value for name, value in fields.items()}
