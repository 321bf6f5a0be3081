"""The baselines that ask one thing."""

from collections.abc import Sequence
from typing import Any, ClassVar

import dspy

from rexgot import signatures
from rexgot.programs.program import Program
from rexgot.programs.step import Step
from rexgot.question import asked_question


class BaselineStep(Step):
    def __init__(self, name: str, signature: type[dspy.Signature]) -> None:
        self.name, self.signature = name, signature
        super().__init__()


class SingleStep(Program):
    asks: ClassVar[tuple[str, type[dspy.Signature]]]

    def __init__(self) -> None:
        super().__init__()
        self.step = BaselineStep(*self.asks)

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
    asks = ("answer", signatures.AnswerDirectly)


class ChainOfThought(SingleStep):
    """Thinks step by step, then answers."""

    name = "cot"
    asks = ("think", signatures.AnswerStepByStep)


class Team(SingleStep):
    """TEAM (Ghosal et al., EMNLP 2022): a yes or no for each option, which sees no other option."""

    name = "team"
    asks = ("classify", signatures.ClassifyOption)


class Ccid(SingleStep):
    """CCID: writes the right answers out, and matches them to options. That leaves no probability to read."""

    name = "ccid"
    asks = ("write", signatures.WriteAnswers)


class Mcci(SingleStep):
    """MCCI (Shen et al., 2022): gives the numbers of the right options, in the input format of its checkpoint."""

    name = "mcci"
    asks = ("number", signatures.AnswerByNumber)
