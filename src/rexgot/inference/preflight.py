"""What is settled about a program and its data before a run starts."""

from collections.abc import Iterable

from rexgot.data.cicero import stated_select
from rexgot.inference.pairing import question_key
from rexgot.programs.own import OwnModule
from rexgot.programs.program import Program
from rexgot.programs.settings import Origin
from rexgot.question import Question


def with_stated_select(program: Program, data: str) -> Program:
    """A named set's answer count applies, unless the program has its own, or does not use the decision rule."""
    select = stated_select(data)
    if select is None or program.settings.select or isinstance(program, OwnModule):
        return program
    return program.with_settings(select=select)


def checked_keys(labelled: Iterable[Question], earlier: Origin | None) -> list[str]:
    """For `Origin.checked`. A key covers the options too, so a row counts as unchecked once a tag is added."""
    keys = {question_key(question, any_order=True) for question in labelled}
    return sorted(keys.union(earlier.checked if earlier else ()))


def run_warnings(program: Program, questions: Iterable[Question]) -> list[str]:
    """What may mislead about a whole run of `program` on these questions."""
    found = program.cautions()
    trained_on = set(program.origin.dialogues) if program.origin else set()
    if trained_on and (shared := trained_on & {question.dialogue_key for question in questions}):
        found.append(f"the program learned from {len(shared)} of these dialogues")
    return found
