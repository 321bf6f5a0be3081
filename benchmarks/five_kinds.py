"""Score programs on several kinds of question, with the shipped constants and with each kind left out of their fit.

python benchmarks/five_kinds.py --left-out runs/left-out v2=test-a.jsonl few=test-a-few.jsonl ...

The left-out constants are those that `fit_rule.py --left-out` wrote. They weigh the same cached readings.
"""

import argparse
from pathlib import Path

import dspy

import rexgot
from rexgot.decision.constants import RuleConstants


def report(label: str, program: dspy.Module, questions: list[rexgot.Question]) -> None:
    summary = rexgot.evaluate(program, questions).summary
    lost = summary.diagnostics.exclusions
    cells = [
        label,
        *(summary.intervals[name].text() for name in ("f1", "em")),
        f"{summary.micro_f1:.1f}",
        f"{summary.mean_selected:.2f} / {summary.mean_right:.2f}",
        f"{lost.lost} of {lost.gold}" if lost else "",
        f"{summary.usage.tokens / summary.questions:.0f}",
        str(summary.failed),
    ]
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="+", metavar="KIND=FILE")
    parser.add_argument("--lm", default="flan-t5-base")
    parser.add_argument("--program", action="append", help="repeatable; default: rexgot")
    parser.add_argument("--select")
    parser.add_argument("--reasoning")
    parser.add_argument("--limit", type=int, default=200)
    parser.add_argument("--left-out", type=Path, metavar="DIR")
    arguments = parser.parse_args()
    print("| Run | F1 | EM | Yes-F1 | Selected / right | Lost in step I | Tokens | Failed |")
    with dspy.context(lm=rexgot.load_lm(arguments.lm)):
        for name in arguments.program or ["rexgot"]:
            for kind, _, path in (each.partition("=") for each in arguments.kinds):
                program = rexgot.load_program(name, select=arguments.select, reasoning=arguments.reasoning)
                questions = rexgot.load_data(path, limit=arguments.limit, labelled=True)
                report(f"{name}, {kind}", program, questions)
                if arguments.left_out:
                    constants = RuleConstants.model_validate_json((arguments.left_out / f"{kind}.json").read_bytes())
                    for step in program.steps:
                        step.constants = constants
                    report(f"{name}, {kind} left out", program, questions)


if __name__ == "__main__":
    main()
