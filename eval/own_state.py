"""What a user's own program holds besides its prompts: attributes, functions and the constants that they read."""

import hashlib
import inspect
import pickle
import site
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import dspy

from rexgot.lm.model import describe
from rexgot.programs.program import Program
from rexgot.question import digest

# DSPy's bookkeeping, and what a run's setup has already.
_COVERED = {"history", "callbacks", "_compiled", "signature"}
_COVERED_IN_A_PROGRAM = {"settings", "origin", "lesson"}
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_PLAIN = (str, bytes, int, float, complex, type(None))


def own_state(module: dspy.Module) -> dict[str, str | None] | None:
    """A hash of each value by its name, the same in every process. None if the module has no code of the user's."""
    parts = list(module.named_sub_modules())
    if not any(_own_classes(type(part)) for _, part in parts):
        return None
    values: dict[str, Any] = {}
    for path, part in parts:
        values |= {f"{path}.{name}": value for name, value in _attributes(part).items()}
        for each in _own_classes(type(part)):
            values |= {f"{each.__name__}.{name}": value for name, value in _members(each).items()}
    for function in list(filter(_is_own_function, values.values())):
        values |= _globals_read_by(function)
    return {name: _hashed(value, ()) for name, value in values.items()}


def _own_classes(kind: type) -> list[type]:
    return [each for each in kind.__mro__ if each.__module__.partition(".")[0] not in ("rexgot", "dspy", "builtins")]


def _attributes(part: dspy.Module) -> dict[str, Any]:
    if isinstance(part, dspy.Predict):
        return {}
    covered = _COVERED | _COVERED_IN_A_PROGRAM if isinstance(part, Program) else _COVERED
    held = {name: value for name, value in vars(part).items() if name not in covered}
    if _own_classes(type(part)):
        return held
    # Of a library's module, such as `dspy.BestOfN`, only what the user may have passed to it.
    return {name: value for name, value in held.items() if isinstance(value, int | float | FunctionType)}


def _members(kind: type) -> dict[str, Any]:
    """A class's constants and functions, without what Python itself keeps there."""
    members = {name: _unwrapped(value) for name, value in vars(kind).items()}
    return {name: value for name, value in members.items() if isinstance(value, FunctionType) or name[:2] != "__"}


def _unwrapped(member: Any) -> Any:
    """The function behind a property, a static or class method, or a cache."""
    if isinstance(member, property):
        return member.fget
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    return vars(member).get("__wrapped__", member) if hasattr(member, "__dict__") else member


def _globals_read_by(function: FunctionType) -> dict[str, Any]:
    """Also those that its helper functions read, and those that it takes from the user's other modules."""
    found: dict[str, Any] = {}
    waiting = [function]
    while waiting:
        new = {name: value for name, value in _named_in(waiting.pop()) if name not in found}
        found |= new
        waiting += filter(_is_own_function, new.values())
    return found


def _named_in(function: FunctionType) -> Iterator[tuple[str, Any]]:
    names = _names(function.__code__)
    for name in names & function.__globals__.keys():
        value = function.__globals__[name]
        if not isinstance(value, ModuleType):
            yield name, _unwrapped(value)
        elif _is_own(value):
            yield from ((f"{name}.{each}", _unwrapped(vars(value)[each])) for each in names & vars(value).keys())
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        # A variable that was never given a value has an empty cell.
        with suppress(ValueError):
            yield name, _unwrapped(cell.cell_contents)


def _names(code: CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _is_own_function(value: Any) -> bool:
    return isinstance(value, FunctionType) and _is_own(value)


def _is_own(defined: FunctionType | ModuleType | type) -> bool:
    name = defined.__name__ if isinstance(defined, ModuleType) else defined.__module__ or ""
    if name.partition(".")[0] in ("rexgot", "dspy", "builtins"):
        return False
    try:
        return not inspect.getfile(defined).startswith(_LIBRARY_FOLDERS)
    except (TypeError, OSError):
        # A class from a notebook or from `--program FILE.py` knows no file. Nor does a module written in C.
        return isinstance(defined, type)


def _hashed(value: Any, inside: tuple[int, ...]) -> str:
    """`inside` has the ids of the values that hold this one, so that a cycle ends."""
    if id(value) in inside:
        return "cycle"
    if isinstance(value, _PLAIN):
        return digest(repr(value))
    inside = (*inside, id(value))
    if isinstance(value, set | frozenset):
        return digest(sorted(_hashed(each, inside) for each in value))
    parts = _parts(value)
    return _pickled(value) if parts is None else digest([_hashed(each, inside) for each in parts])


def _parts(value: Any) -> list[Any] | None:
    """The simpler values that make up this one; None for a library's object."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, dspy.BaseLM):
        return [describe(value)["model"]]
    if isinstance(value, CodeType | FunctionType | MethodType | partial | type):
        return _parts_of_code(value)
    is_rexgots = type(value).__module__.startswith("rexgot.") and not hasattr(value, "model_dump")
    if isinstance(value, dspy.Module) or is_rexgots:
        return [type(value).__name__]
    if _is_own(type(value)) and hasattr(value, "__dict__"):
        return [type(value), vars(value)]
    return None


def _parts_of_code(value: CodeType | FunctionType | MethodType | partial[Any] | type) -> list[Any]:
    """Compiled code, and not its source: a notebook keeps none, and a comment changes no answer."""
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if not _is_own(value) or (isinstance(value, type) and issubclass(value, dspy.Module | dspy.Signature)):
        return [value.__name__]
    if isinstance(value, type):
        return [value.__name__, _members(value)]
    return [value.__code__, value.__defaults__, value.__kwdefaults__]


def _pickled(value: Any) -> str:
    """Such as an array, a pattern or a fitted model. The bytes are only hashed, and never loaded."""
    try:
        return hashlib.sha256(pickle.dumps(value)).hexdigest()[:16]
    except Exception:
        # A lock or a connection cannot be pickled, and each fails in its own way.
        return type(value).__name__
