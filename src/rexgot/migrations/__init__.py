"""Bringing stored JSON up to today's format. Each module here turns files of its version into those of a later one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rexgot.errors import InputError
from rexgot.migrations import version1, version2, version3
from rexgot.migrations.documents import Json, without

FORMAT_VERSION = 4


def upgraded(place: Path | str, kind: str, content: Mapping[str, Any]) -> Mapping[str, Any]:
    """A document of that `kind`. One that is newer, or has no version, is left for its reader to refuse."""
    if kind == "program" and isinstance(content.get("tuning"), Mapping):
        content = {"format_version": 1, **content["tuning"], **without(content, "tuning")}
    migrate = {"program": _program, "run": _run}.get(kind)
    if migrate is None or content.get("format_version") not in range(1, FORMAT_VERSION):
        return content
    try:
        return migrate(dict(content)) | {"format_version": FORMAT_VERSION}
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{place}: is damaged ({type(error).__name__}: {error}); restore or recreate it") from None


def _program(file: Json) -> Json:
    if file["format_version"] < 3:
        file["settings"] = version2.settings(file.get("settings", {}))
        file = version1.program(file) if version1.wrote(file) else version2.program(file)
    return version3.program(file)


def _run(run: Json) -> Json:
    if run["format_version"] < 3:
        run["settings"] = version2.settings(run["settings"])
    return version3.run(run)
