"""Lets a command take a dataclass of flags as one parameter, which Typer does not."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """A flag that stands in several groups is offered once, and given to each."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)}
    members = {
        name: inspect.signature(groups[name]).parameters if name in groups else {name: own[name]} for name in own
    }

    @wraps(command)
    def run(**given: Any) -> None:
        built = {name: group(**{flag: given[flag] for flag in members[name]}) for name, group in groups.items()}
        command(**{name: built[name] if name in groups else given[name] for name in own})

    flat = {name: each.replace(kind=each.KEYWORD_ONLY) for flags in members.values() for name, each in flags.items()}
    run.__dict__["__signature__"] = inspect.Signature(list(flat.values()))
    run.__annotations__ = {name: each.annotation for name, each in flat.items()}
    return run
