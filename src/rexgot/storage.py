"""Versioned reads of what rexgot stores."""

import json
import os
import tomllib
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ValidationError

from rexgot.data.text_files import TextFile, unreadable
from rexgot.errors import InputError, describe_invalid, first_line
from rexgot.migrations import FORMAT_VERSION, upgraded
from rexgot.outputs import write_atomically

Model = TypeVar("Model", bound=BaseModel)


class Stored(BaseModel):
    """Base of every stored JSON document. `kind` tells the migrations what it is."""

    kind: ClassVar[str] = ""

    format_version: int = FORMAT_VERSION


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("REXGOT_CACHE") or home / "rexgot")


def read_text(path: Path) -> str:
    try:
        with TextFile.at(path).open() as file:
            return file.read()
    except (OSError, UnicodeError) as error:
        raise unreadable(path, error) from None


def write_json(path: Path, document: BaseModel) -> None:
    write_atomically(path, document.model_dump_json(indent=2) + "\n")


def parse_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({first_line(error)}); restore or recreate the file") from None


def read_json(path: Path, model: type[Model]) -> Model:
    return versioned(path, model, parse_json(path))


def versioned(path: Path | str, model: type[Model], content: Any) -> Model:
    """Validate a stored document, refusing one from a newer release."""
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path}: has no format_version, so rexgot did not write it; check the path")
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: format_version {version} is newer than {FORMAT_VERSION}; upgrade rexgot")
    return validated(path, model, upgraded(path, getattr(model, "kind", ""), content))


def read_toml(path: Path, model: type[Model]) -> Model:
    try:
        return validated(path, model, tomllib.loads(read_text(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML ({first_line(error)}); correct that line") from None


def validated(place: Path | str, model: type[Model], content: Any) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{place}: {describe_invalid(error)}") from None
