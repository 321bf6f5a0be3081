"""ReX-GoT with one part taken out."""

from typing import Any

import dspy

from rexgot.programs.rex_got import ReXGoT


class WithoutExclusion(ReXGoT):
    """No step I."""

    name = "rexgot-no-rex"

    def __init__(self) -> None:
        super().__init__()
        del self.exclude

    def reason(self, **asked: Any) -> dspy.Prediction:
        return self.combine(**asked, analysis=self.analyse(**asked).verdicts)


class WithoutGraph(ReXGoT):
    """One linear pass: no analysis of each option, and one path."""

    name = "rexgot-no-got"
    several_paths = False

    def __init__(self) -> None:
        super().__init__()
        del self.analyse

    def reason(self, **asked: Any) -> dspy.Prediction:
        return self.combine(**asked, exclusions=self.exclude(**asked).verdicts)


class WithoutCombination(ReXGoT):
    """No step III: step II's verdicts are the answer."""

    name = "rexgot-no-ci"

    def __init__(self) -> None:
        super().__init__()
        del self.combine

    def reason(self, **asked: Any) -> dspy.Prediction:
        return self.analyse(**asked, exclusions=self.exclude(**asked).verdicts)
