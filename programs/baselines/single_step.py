"""The baselines that ask one thing."""

from collections.abc import Sequence
from typing import Any, ClassVar

import dspy

from rexgot.programs.program import Program
from rexgot.programs.step import Step
from rexgot.question import asked_question
from rexgot.signatures import BUILT_IN


class SingleStep(Program):
    step_name: ClassVar[str]

    def __init__(self) -> None:
        super().__init__()
        self.step = Step(self.step_name, BUILT_IN[self.step_name])

    def forward(
        self, dialogue: Sequence[str], question: str, options: Sequence[str], target: str = "", explain: bool = False
    ) -> dspy.Prediction:
        asked = asked_question(dialogue, question, options, target)
        return self.vote(asked, self.sample_paths(self.reason, asked), explain)

    def reason(self, **asked: Any) -> dspy.Prediction:
        return self.step(**asked)


class Prompt(SingleStep):
    """One call that asks which options are right."""

    name = "prompt"
    step_name = "answer"


class ChainOfThought(SingleStep):
    """Thinks step by step, then answers."""

    name = "cot"
    step_name = "think"


class Team(SingleStep):
    """TEAM (Ghosal et al., EMNLP 2022): a yes or no for each option, which sees no other option."""

    name = "team"
    step_name = "classify"


class Ccid(SingleStep):
    """CCID: writes the right answers out, and matches them to options. That leaves no probability to read."""

    name = "ccid"
    step_name = "write"


class Mcci(SingleStep):
    """MCCI (Shen et al., 2022): gives the numbers of the right options, in the input format of its checkpoint."""

    name = "mcci"
    step_name = "number"
