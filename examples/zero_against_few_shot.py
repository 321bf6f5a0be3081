"""Compare zero-shot with one-shot on the same questions.

python examples/zero_against_few_shot.py [MODEL]
"""

import sys

import dspy

import rexgot

model = sys.argv[1] if len(sys.argv) > 1 else "flan-t5-base"
train, test = rexgot.load_data("sample:train"), rexgot.load_data("sample")

with dspy.context(lm=rexgot.load_lm(model)):
    for shots in (0, 1):
        program = rexgot.few_shot(rexgot.ReXGoT(), train, shots, evaluated=test)
        summary = rexgot.evaluate(program, test).summary
        print(f"{shots}-shot: F1 {summary.intervals['f1'].text()}, {summary.failed} failed")
