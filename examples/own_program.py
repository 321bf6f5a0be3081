"""ReX-GoT with a fourth step, which checks each option against a guideline.

rexgot eval sample --program examples/own_program.py:Guided
rexgot compile sample --program examples/own_program.py:Guided --out runs/guided.json
rexgot eval sample:train --program examples/own_program.py:Guided --state runs/guided.json
rexgot compare configs/own-program.toml --out runs/own-program
"""

import dspy

import rexgot


class CheckOption(dspy.Signature):
    """Decide whether the option answers the question and follows the guideline."""

    guideline: str = dspy.InputField()
    dialogue: list[str] = dspy.InputField()
    question: str = dspy.InputField()
    so_far: list[rexgot.Verdict] = dspy.InputField()
    option: str = dspy.InputField()
    follows: bool = dspy.OutputField(desc="is it a right answer under the guideline")


class Check(rexgot.Step):
    name = "check"
    signature = CheckOption


class Guided(rexgot.ReXGoT):
    def __init__(self, guideline: str = "An answer must be consistent with the dialogue.") -> None:
        super().__init__()
        self.guideline = guideline
        self.check = Check()

    def reason(self, **asked):
        so_far = super().reason(**asked).verdicts
        return self.check(**asked, guideline=self.guideline, so_far=so_far)
