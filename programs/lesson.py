"""What `few_shot`'s questions may teach a program, what they taught, and telling when that is out of date."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rexgot.lm.backends import backend_of
from rexgot.lm.usage import Usage
from rexgot.lm.weights import Weights
from rexgot.programs.asking.call import ShownShots
from rexgot.programs.asking.demonstrations import Demo, reasoning_steps
from rexgot.programs.decision.rule import DecisionRule
from rexgot.programs.settings import Learnable, Settings, StepSettings
from rexgot.question import Question, as_questions, digest, fingerprint
from rexgot.threads import holding_value

LabelledProgress = Callable[[int, int, str], None]
"""Called with the work done, the work to do, and what the work is."""

# The key of the empty lesson that a copy of a program has while it is being taught.
IN_PROGRESS = "in progress"

_learning = threading.Lock()
_progress: ContextVar[LabelledProgress] = ContextVar("rexgot_lesson_progress", default=lambda done, total, label: None)


class Lesson(BaseModel):
    """`key` is a hash of all that it depends on, and `usage` is what learning it took.

    `demos` are the shots as each step shows them, with reasons.
    `notes` say why something that could have been learned was not.
    """

    key: str
    rule: DecisionRule | None = None
    weights: Weights | None = None
    demos: dict[str, list[Demo]] = {}
    usage: Usage = Usage()
    notes: list[str] = []

    def applied_to(self, settings: Settings) -> Settings:
        return settings.model_copy(
            update={"rule": self.rule or settings.rule, "weights": self.weights or settings.weights}
        )

    @property
    def is_whole(self) -> bool:
        """Its weights may have been deleted with the cache, or lie on another machine."""
        return self.weights is None or Path(self.weights.folder).is_dir()


def reporting_lessons_to(progress: LabelledProgress) -> AbstractContextManager[None]:
    return holding_value(_progress, progress)


def can_train(program: Any) -> bool:
    """Whether one local model runs every step, and labels can teach its verdicts."""
    models = {id(step.model()) for step in program.steps}
    if len(models) != 1 or not hasattr(program, "reason") or program.asker().writes_first:
        return False
    return bool(getattr(getattr(program.main_lm(), "engine", None), "can_train", False))


def what_shots_teach(program: Any) -> set[Learnable]:
    """What the user chose, or else the best for the model: a template says how many shots are worth showing."""
    origin = program.origin
    if not (origin and origin.shots):
        return set()
    if origin.learn is not None:
        return set(origin.learn)
    if not hasattr(program, "reason"):
        return {"prompt"}
    askers = (step.asker(program.settings.reasoning) for step in program.steps)
    shown = {asker.samples(StepSettings(), 0)[0].template.nearest_shots for asker in askers}
    taught: set[Learnable] = set() if shown == {0} else {"prompt"}
    if None not in shown and not (origin.plain_rule and program.settings.rule):
        taught.add("rule")
    if shown == {0} and not origin.plain_rule and can_train(program):
        taught.add("weights")
    return taught


def needs_lesson(program: Any) -> bool:
    """Shots that only go into the prompts need none, unless those show reasons."""
    taught = what_shots_teach(program)
    return bool(reasoning_steps(program)) if taught == {"prompt"} else bool(taught)


def shown_shots(program: Any) -> ShownShots:
    origin = program.origin
    if not (origin and origin.shots):
        return "all"
    if origin.learn is None:
        return "nearest"
    return "others" if "prompt" in origin.learn else "none"


def current_lesson(program: Any) -> Lesson:
    """The program's lesson, learned anew if a shot, a setting, a prompt or a model has changed."""
    if program.lesson and program.lesson.key == IN_PROGRESS:
        return program.lesson
    shots = list(as_questions(program.steps[-1].predictor.demos))
    key = _key(program, shots)
    with _learning:
        if program.lesson is None or program.lesson.key != key or not program.lesson.is_whole:
            # A program may meet its model long after `few_shot` made it, so here alone it calls up to an optimizer.
            from rexgot.optimize.few_shot import learn_from_shots

            program.lesson = learn_from_shots(program, shots, key, _progress.get())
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
    settings = program.resolved_settings().model_dump_json(exclude={"weights": {"folder"}})
    return digest([fingerprint(shots), settings, steps, sorted(what_shots_teach(program)), program.origin.plain_rule])
