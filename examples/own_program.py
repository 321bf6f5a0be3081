"""ReX-GoT with a fourth step, which checks each selected option against a guideline.

rexgot eval sample --program examples/own_program.py:Guided
rexgot compile sample --program examples/own_program.py:Guided --out runs/guided.json
rexgot eval sample:train --program examples/own_program.py:Guided --state runs/guided.json
rexgot compare configs/own-program.toml --out runs/own-program
"""

import dspy

import rexgot


class CheckOption(dspy.Signature):
    """Decide whether the option follows the guideline."""

    guideline: str = dspy.InputField()
    dialogue: list[str] = dspy.InputField()
    option: str = dspy.InputField()
    follows: bool = dspy.OutputField(desc="does the option follow the guideline")


class Guided(rexgot.ReXGoT):
    def __init__(self, guideline: str = "An answer must be consistent with the dialogue.") -> None:
        super().__init__()
        self.guideline = guideline
        self.check = dspy.Predict(CheckOption)

    def forward(self, dialogue, question, options, target="", explain=False):
        result = super().forward(dialogue, question, options, target, explain)
        result.answer = [
            index
            for index in result.answer
            if self.check(guideline=self.guideline, dialogue=dialogue, option=options[index]).follows
        ]
        return result
