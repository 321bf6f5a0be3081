"""What compiling changed, in plain words."""

from collections.abc import Iterator
from typing import Any

from rexgot.eval.compile_record import Change
from rexgot.optimize.search.demonstrations import predictors_by_name
from rexgot.programs.program import Program
from rexgot.programs.settings import StepSettings

# A setting's name in words, and what None means for it.
_SETTINGS = {
    "paths": ("Paths, at most", ""),
    "early_stop": ("Margin at which no more paths are drawn", "all are drawn"),
    "focus": ("Margin below which later paths analyse an option", "they analyse all"),
    "doubt": ("Doubt within which later steps are asked", "always asked"),
    "exclusion": ("Probability below which step I excludes", "the model's own"),
    "vote": ("Vote", ""),
    "temperature": ("Temperature", ""),
}


def changes_between(before: Program, after: Program) -> list[Change]:
    old, new = (dict(_described(program)) for program in (before, after))
    return [
        Change(what=what, before=old[what], after=text) for what, text in new.items() if old.get(what, text) != text
    ]


def _described(program: Program) -> Iterator[tuple[str, str]]:
    """Each thing that compiling may change, and its value."""
    yield from _settings(program)
    for step in program.steps:
        own = program.settings.steps.get(step.name, StepSettings())
        yield f"Samples of step {step.name}", str(own.samples or "does not run")
        if own.samples:
            yield f"Weight of step {step.name}", f"{own.weight:g}"
    for name, predictor in predictors_by_name(program).items():
        yield f"Demonstrations of {name}", str(len(predictor.demos))
        yield f"Instructions of {name}", predictor.signature.instructions
    rule = program.settings.rule
    taught = [name for name, bias in rule.option_bias.items() if bias and name not in rule.untaught] if rule else []
    yield "Answer count", "learned" if rule and rule.count_prior else "the model's own"
    yield "Tag biases", f"learned for {len(taught)} tags" if taught else "none"
    yield "Similar examples", "read" if rule and rule.similar else "not read"
    weights = program.settings.weights
    yield "Weights", f"trained ({weights.checksum[:6]})" if weights else "the model's own"


def _settings(program: Program) -> Iterator[tuple[str, str]]:
    """Those of the vote say nothing of a single path."""
    settings = program.resolved_settings()
    idle = ["early_stop", "focus", "vote"] if settings.paths == 1 else []
    if not program.samples_at_random():
        idle.append("temperature")
    for name, (words, if_none) in _SETTINGS.items():
        value: Any = getattr(settings, name)
        if name not in idle:
            yield words, if_none if value is None else str(value)
