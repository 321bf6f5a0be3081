"""From flags to a program and a model. The cheap checks come first, and the model last."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dspy

from rexgot.cli.terminal import show_warnings_as_lines
from rexgot.data.loading import load_data
from rexgot.errors import InputError
from rexgot.lm.model import NamedLM, load_lm
from rexgot.programs.catalog import load_program
from rexgot.programs.few_shot import few_shot
from rexgot.programs.program import Program
from rexgot.question import Question

_REPLIES_IN_MEMORY = 2048


def make_program(
    name: str, questions: Sequence[Question], shots: int = 0, train: str | None = None, **flags: Any
) -> Program:
    """`flags` are settings; those left at None keep the program's own."""
    program = load_program(name, **{key: value for key, value in flags.items() if value is not None})
    if not shots:
        return program
    if train is None:
        raise InputError("--shots needs --train DATA, the labelled questions to take demonstrations from")
    return few_shot(program, load_data(train, labelled=True), shots, evaluated=questions, seed=program.settings.seed)


def start() -> None:
    show_warnings_as_lines()
    # DSPy would keep a million replies in memory.
    if hasattr(dspy.cache.memory_cache, "maxsize"):
        dspy.cache.memory_cache = type(dspy.cache.memory_cache)(_REPLIES_IN_MEMORY)


def make_lm(name: str | None, config: Path | None, no_cache: bool, program: Program | None = None) -> NamedLM:
    """Without `--lm`, a compiled program runs on the model that it was tuned for."""
    start()
    if name is None and program and program.origin and program.origin.lm:
        name = program.origin.lm["name"]
    return load_lm(name, config=config, cache=not no_cache)
