"""Select-all-that-apply questions about a dialogue, answered with ReX-GoT."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rexgot.data.loading import load_data
    from rexgot.errors import QuestionError, RexgotError
    from rexgot.eval.metrics import exact_match, macro_f1
    from rexgot.eval.runs import evaluate
    from rexgot.lm.model import load_lm
    from rexgot.optimize.compiler import Compiler
    from rexgot.optimize.finetuning.finetune import finetune
    from rexgot.programs.catalog import load_program, save_program
    from rexgot.programs.few_shot import as_example, few_shot
    from rexgot.programs.rex_got import ReXGoT
    from rexgot.question import Question

__all__ = [
    "Compiler",
    "Question",
    "QuestionError",
    "ReXGoT",
    "RexgotError",
    "as_example",
    "evaluate",
    "exact_match",
    "few_shot",
    "finetune",
    "load_data",
    "load_lm",
    "load_program",
    "macro_f1",
    "save_program",
]

# Imported on first use, so that `rexgot --help` need not load DSPy.
_MODULES = {
    "data.loading": ("load_data",),
    "errors": ("QuestionError", "RexgotError"),
    "eval.metrics": ("exact_match", "macro_f1"),
    "eval.runs": ("evaluate",),
    "lm.model": ("load_lm",),
    "optimize.compiler": ("Compiler",),
    "optimize.finetuning.finetune": ("finetune",),
    "programs.catalog": ("load_program", "save_program"),
    "programs.few_shot": ("as_example", "few_shot"),
    "programs.rex_got": ("ReXGoT",),
    "question": ("Question",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"rexgot.{module}"), name)
    raise AttributeError(f"module 'rexgot' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
