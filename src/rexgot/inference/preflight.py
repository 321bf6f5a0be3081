"""What is settled about a program and its data before a run starts."""

from collections.abc import Iterable

from rexgot.data.cicero import stated_select
from rexgot.programs.own import OwnModule
from rexgot.programs.program import Program
from rexgot.question import Question


def with_stated_select(program: Program, data: str) -> Program:
    """A named set's answer count applies, unless the program has its own, or does not use the decision rule."""
    select = stated_select(data)
    if select is None or program.settings.select or isinstance(program, OwnModule):
        return program
    return program.with_settings(select=select)


def run_warnings(program: Program, questions: Iterable[Question]) -> list[str]:
    """What may mislead about a whole run of `program` on these questions."""
    found = program.cautions()
    trained_on = set(program.origin.dialogues) if program.origin else set()
    if trained_on and (shared := trained_on & {question.dialogue_key for question in questions}):
        found.append(f"the program learned from {len(shared)} of these dialogues")
    return found
