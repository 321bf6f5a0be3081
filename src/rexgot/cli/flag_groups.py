"""Lets a command take a dataclass of flags as one parameter, which Typer does not."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that Typer sees each field of its dataclass parameters as a flag.

    A flag that stands in several groups is offered once, and given to each.
    """
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {}
    flags: dict[str, inspect.Parameter] = {}
    for name, parameter in parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flags.update(inspect.signature(groups[name]).parameters)
        else:
            flags[name] = parameter

    @wraps(command)
    def run(**given: Any) -> None:
        arguments = {name: given[name] for name in parameters if name not in groups}
        for name, group in groups.items():
            arguments[name] = group(**{field.name: given[field.name] for field in fields(group)})
        command(**arguments)

    by_keyword = [flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags.values()]
    run.__dict__["__signature__"] = inspect.Signature(by_keyword)
    run.__annotations__ = {name: flag.annotation for name, flag in flags.items()}
    return run
