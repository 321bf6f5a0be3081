"""Lets `pickle` store a signature that was made at run time, as compiling and loading a program make them."""

import copyreg
import sys
from typing import Any

import cloudpickle
import dspy


def _reduce(signature: Any) -> str | tuple[Any, ...]:
    """One that its module defines is stored by name, as any class is. Any other is stored whole, as DSPy does it."""
    found: Any = sys.modules.get(signature.__module__)
    for name in signature.__qualname__.split("."):
        found = getattr(found, name, None)
    if found is signature:
        return str(signature.__qualname__)
    return cloudpickle.loads, (cloudpickle.dumps(signature),)


def make_signatures_picklable() -> None:
    copyreg.pickle(type(dspy.Signature), _reduce)
