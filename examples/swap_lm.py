"""Ask one question of several models: presets, hub ids, folders, or names in rexgot.toml.

python examples/swap_lm.py [MODEL ...]
"""

import sys

import dspy

import rexgot

program = rexgot.ReXGoT()
for model in sys.argv[1:] or ["flan-t5-small", "flan-t5-base"]:
    with dspy.context(lm=rexgot.load_lm(model)):
        result = program(
            dialogue=["A: The last train left five minutes ago.", "B: Then I'll call a taxi."],
            target="Then I'll call a taxi.",
            question="What is or could be the motivation of the target?",
            options=["B wants to get home.", "B wants to buy a train.", "B does not want to wait until morning."],
        )
    print(f"{model}: {result.answer}", [round(probability, 2) for probability in result.probabilities])
