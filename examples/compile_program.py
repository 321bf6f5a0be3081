"""Compile a program on labelled questions, save it, and load it again.

python examples/compile_program.py [MODEL]
"""

import sys

import dspy

import rexgot

model = sys.argv[1] if len(sys.argv) > 1 else "flan-t5-base"
# Real training data should have a few hundred questions.
train = rexgot.load_data("sample", labelled=True)
new = rexgot.load_data("sample:train")[0]

with dspy.context(lm=rexgot.load_lm(model)):
    compiled = rexgot.Compiler(trials=6, count_prior=False).compile(rexgot.ReXGoT(), trainset=train)
    rexgot.save_program(compiled, "runs/compiled.json")
    print(*compiled.origin.report["notes"], sep="\n")

    result = rexgot.load_program("runs/compiled.json")(**new.inputs())
    print("Answer:", [new.options[index] for index in result.answer])
