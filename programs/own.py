"""A user's own program: any `dspy.Module` that returns `answer`."""

import importlib
import inspect
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dspy

from rexgot.errors import InputError, first_line
from rexgot.programs.asking.call import PathContext, current_path
from rexgot.programs.language_check import check_language
from rexgot.programs.program import Program
from rexgot.programs.settings import Origin


class OwnModule(Program):
    """Gives a plain module what evaluating, compiling and saving need of a program. It runs one path, and no vote."""

    def __init__(self, module: dspy.Module) -> None:
        super().__init__()
        self.name = type(module).__name__
        self._module = module
        self.origin = module.origin if isinstance(getattr(module, "origin", None), Origin) else None

    @property
    def module(self) -> dspy.Module:
        return self._module

    def named_parameters(self) -> list[tuple[str, Any]]:
        return list(self._module.named_parameters())

    def accepted(self, asked: Mapping[str, Any]) -> dict[str, Any]:
        takes = inspect.signature(type(self._module).forward).parameters
        takes_any = any(each.kind == each.VAR_KEYWORD for each in takes.values())
        return {name: value for name, value in asked.items() if name in takes or (takes_any and name != "explain")}

    def forward(self, **asked: Any) -> Any:
        if not current_path().stand_in:
            check_language(asked.get("dialogue", ()), self.models())
        with PathContext(self.settings, stand_in=current_path().stand_in).entered():
            return self._module(**self.accepted(asked))


def as_program(module: dspy.Module) -> Program:
    if not isinstance(module, dspy.Module):
        raise InputError(f"a program must be a dspy.Module, not {type(module).__name__}; pass an instance of one")
    if isinstance(module, Program) and not hasattr(module, "settings"):
        raise InputError(f"{module.name} was not set up; call super().__init__() at the start of its __init__")
    return module if isinstance(module, Program) else OwnModule(module)


def as_given(program: Program) -> dspy.Module:
    """The user's own class again, with its `origin`."""
    if program.origin and isinstance(getattr(program.module, "origin", None), Origin | None):
        program.module.origin = program.origin
    return program.module


def names_code(name: str) -> bool:
    """Whether `name` has the form FILE.py:Class or module:Class."""
    source, _, attribute = name.rpartition(":")
    return attribute.isidentifier() and (source.endswith(".py") or all(map(str.isidentifier, source.split("."))))


def import_program(name: str) -> Program:
    """Import and build a class that the user named."""
    source, _, attribute = name.rpartition(":")
    try:
        if source.endswith(".py"):
            found = runpy.run_path(source, run_name=Path(source).stem).get(attribute)
        else:
            found = getattr(importlib.import_module(source), attribute, None)
        if not (isinstance(found, type) and issubclass(found, dspy.Module)):
            raise InputError(f"{source}: has no dspy.Module named {attribute}; check the name")
        return as_program(found())
    except InputError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"{name}: cannot be imported and built with no arguments ({cause}); correct it") from None
