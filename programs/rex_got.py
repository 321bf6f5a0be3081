"""ReX-GoT (Zheng et al., "Reverse Multi-Choice Dialogue Commonsense Inference with Graph-of-Thought", AAAI 2024)."""

from collections.abc import Mapping, Sequence
from typing import Any

import dspy

from rexgot.programs.graph import Reasoning, VoteMethod
from rexgot.programs.program import Program
from rexgot.programs.settings import Effort, Settings
from rexgot.programs.steps import Combination, ErrorAnalysis, OptionExclusion
from rexgot.question import asked_question
from rexgot.storage import validated


class ReXGoT(Program):
    """Excludes options, analyses each one, combines the two, and votes over several paths.

    `docs/reference.md` describes the arguments.

        with dspy.context(lm=rexgot.load_lm("flan-t5-base")):
            rexgot.ReXGoT()(dialogue=["A: I missed my bus."], question="How is A?", options=["Late.", "Glad."]).answer
    """

    name = "rexgot"
    several_paths = True

    def __init__(
        self,
        *,
        select: str | int | None = None,
        reasoning: Reasoning | None = None,
        effort: Effort = "default",
        paths: int | None = None,
        vote: VoteMethod = "option",
        threshold: float = 0.5,
        temperature: float | None = None,
        seed: int = 0,
        early_stop: float | None = None,
        focus: float | None = None,
        doubt: float | None = None,
        exclusion: float | None = None,
        steps: Mapping[str, Any] = {},
        rule: Any = None,
        weights: Any = None,
    ) -> None:
        settings = {name: value for name, value in locals().items() if name in Settings.model_fields}
        super().__init__()
        self.exclude = OptionExclusion()
        self.analyse = ErrorAnalysis()
        self.combine = Combination()
        # A subclass may yet add the steps that `steps` names, so its names are checked when it answers.
        self.settings = self.checked(settings) if type(self) is ReXGoT else validated("settings", Settings, settings)

    def forward(
        self, dialogue: Sequence[str], question: str, options: Sequence[str], target: str = "", explain: bool = False
    ) -> dspy.Prediction:
        """Returns `answer` (indexes from 0), `probabilities`, `confidence`, `graph` and `warnings`."""
        asked = asked_question(dialogue, question, options, target)
        paths = self.sample_paths(self.reason, asked)
        return self.vote(asked, paths, explain)

    def reason(self, **asked: Any) -> dspy.Prediction:
        """One path."""
        exclusions = self.exclude(**asked).verdicts
        analysis = self.analyse(**asked, exclusions=exclusions).verdicts
        return self.combine(**asked, exclusions=exclusions, analysis=analysis)
