"""What `few_shot`'s questions taught a program, and telling when that is out of date."""

import threading
from typing import Any

from pydantic import BaseModel

from rexgot.lm.backends import backend_of
from rexgot.lm.usage import Usage
from rexgot.programs.decision.rule import DecisionRule
from rexgot.programs.settings import StepSettings
from rexgot.question import Question, as_questions, digest, fingerprint

_learning = threading.Lock()


class Lesson(BaseModel):
    """`key` is a hash of all that the rule depends on, and `usage` is what learning it took."""

    key: str
    rule: DecisionRule | None
    usage: Usage


def shots_shown(program: Any) -> set[int | None]:
    """How many of the shots each step puts in its prompt; None stands for all. Empty if the program has none."""
    if not (program.origin and program.origin.shots and hasattr(program, "reason")):
        return set()
    askers = (step.asker(program.settings.reasoning) for step in program.steps)
    return {asker.samples(StepSettings(), 0)[0].template.nearest_shots for asker in askers}


def current_lesson(program: Any) -> Lesson:
    """The program's lesson, learned anew if a shot, a setting, a prompt or a model has changed."""
    shots = list(as_questions(program.steps[-1].predictor.demos))
    key = _key(program, shots)
    with _learning:
        if program.lesson is None or program.lesson.key != key:
            # A program may meet its model long after `few_shot` made it, so here alone it calls up to an optimizer.
            from rexgot.optimize.few_shot import learn_from_shots

            rule, usage = learn_from_shots(program, shots)
            program.lesson = Lesson(key=key, rule=rule, usage=usage)
        return program.lesson


def _key(program: Any, shots: list[Question]) -> str:
    steps = [
        [
            step.model().model,
            backend_of(step.model()).profile_keys,
            step.signature.dump_state(),
            repr(step.predictor.config),
        ]
        for step in program.steps
    ]
    return digest([fingerprint(shots), program.resolved_settings().model_dump_json(), steps])
