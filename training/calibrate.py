"""Fit a model's calibration, and write it into its shipped profile.

python training/calibrate.py MIX --lm flan-t5-base [--no-adapter] [--program prompt]

It reads the test splits, which no adapter was trained on. Replies are cached, so a second fit asks the model nothing.
"""

import argparse
import json
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import dspy
import numpy as np
from mix import Mix
from scipy.optimize import minimize

import rexgot
from rexgot.lm.backends import backend_of
from rexgot.lm.model import questions_at_once
from rexgot.optimize.rule.likelihood import padded, with_gradients
from rexgot.programs.asking import profile
from rexgot.programs.asking.call import PathContext
from rexgot.programs.decision.calibration import Calibration, Column, StepWeights, columns, templates_key
from rexgot.programs.decision.priors import Metric, ShippedPrior
from rexgot.programs.program import Program
from rexgot.programs.trail import trail_of
from rexgot.threads import stream

# The prior has a weight for 0, 1, 2, 3 and more right options, and one for there being no wrong option.
RIGHT_COUNTS = 5
SHRINKAGE = 0.5
LOST_IN_STEP_ONE = 0.025
# The programs whose first steps have templates of their own. The other ablations share those of `rexgot`.
ADAPTED_PROGRAMS = ("rexgot", "rexgot-no-rex", "team")

ByTemplate = dict[str, tuple[float, float]]


class Row(NamedTuple):
    """A question, and what each template made of its options. The first column is that of the first step."""

    question: rexgot.Question
    columns: Sequence[Column]
    probabilities: Sequence[float]


def read(program: Program, questions: Sequence[rexgot.Question]) -> list[Row]:
    """One path of the program for each question."""
    path = PathContext(program.resolved_settings())

    def row(question: rexgot.Question) -> Row:
        with path.entered(), program.answering(), dspy.context(disable_history=True, trace=None):
            verdicts = program.reason(**question.inputs()).verdicts
        trail = trail_of(verdicts, question.options)
        return Row(question, columns(trail.evidence), trail.standing.probabilities)

    return list(stream(row, questions, questions_at_once(program.main_lm())))


def best_point(rows: Sequence[Row], features: np.ndarray, scores: Any, sizes: np.ndarray, by_size: Any) -> list[float]:
    """The weights of `features` and `by_size` that, added to `scores` and `sizes`, make the right sets likeliest."""
    present = padded([np.ones(len(row.question.options)) for row in rows], 0.0) > 0
    gold = padded([np.isin(range(len(row.question.options)), row.question.gold) for row in rows], 0.0) > 0
    width = features.shape[2]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        own = np.where(present, scores + features @ point[:width], -np.inf)
        likelihood, of_scores, of_sizes = with_gradients(own, sizes + by_size @ point[width:], gold)
        gradient = np.concatenate([np.tensordot(of_scores, features), np.tensordot(of_sizes, by_size)])
        return SHRINKAGE * point @ point - likelihood, 2 * SHRINKAGE * point - gradient

    return minimize(loss, np.zeros(width + by_size.shape[2]), jac=True, method="L-BFGS-B").x.round(3).tolist()


def size_weights(rows: Sequence[Row], prior: ShippedPrior, filler: float) -> np.ndarray:
    counts = [len(row.question.options) for row in rows]
    return padded([prior.log_weights(count, count) for count in counts], filler)


def features_of(rows: Sequence[Row], templates: Sequence[str]) -> np.ndarray:
    """For each question and option, two features of each template; zeros where it was not read."""

    def line(row: Row, index: int) -> list[float]:
        found = {column.source.template: column.features(index, row.columns[0]) for column in row.columns}
        return [value for template in templates for value in found.get(template, (0.0, 0.0))]

    return padded([np.array([line(row, index) for index in range(len(row.question.options))]) for row in rows], 0.0)


def by_template(templates: Sequence[str], point: Sequence[float]) -> ByTemplate:
    return {template: (point[2 * place], point[2 * place + 1]) for place, template in enumerate(templates)}


def fit_first_step(rows: Sequence[Row], longest: int, metric: Metric) -> StepWeights:
    def prior(point: Sequence[float]) -> ShippedPrior:
        return ShippedPrior(right=point[:RIGHT_COUNTS], wrong=[point[RIGHT_COUNTS], 0], longest=longest, metric=metric)

    # The log-weights are linear in the prior's parameters.
    flat = prior([0.0] * (RIGHT_COUNTS + 1))
    units = [prior(unit) for unit in np.eye(RIGHT_COUNTS + 1).tolist()]
    by_size = np.stack([size_weights(rows, unit, 0) - size_weights(rows, flat, 0) for unit in units], axis=-1)
    templates = [rows[0].columns[0].source.template]
    point = best_point(rows, features_of(rows, templates), 0.0, size_weights(rows, flat, -np.inf), by_size)
    return StepWeights(bias=0.0, weights=by_template(templates, point), prior=prior(point[2:]))


def fit_refinements(rows: Sequence[Row], first: StepWeights, known: ByTemplate) -> ByTemplate:
    """What the later steps add to the scores of the `first`, and of the refinements that are `known`."""
    rows = [row for row in rows if len(row.columns) > 1]
    templates = sorted({column.source.template for row in rows for column in row.columns[1:]} - known.keys())
    if not templates:
        return {}
    fixed = first.weights | known
    scores = features_of(rows, list(fixed)) @ np.ravel(list(fixed.values()))
    sizes = size_weights(rows, first.prior, -np.inf)
    point = best_point(rows, features_of(rows, templates), scores, sizes, np.zeros((*sizes.shape, 0)))
    return by_template(templates, point)


def fit_exclusion(rows: Sequence[Row]) -> float:
    """The share of the mean probability below which only `LOST_IN_STEP_ONE` of the right options lie."""
    shares = [row.probabilities[index] / np.mean(row.probabilities) for row in rows for index in row.question.gold]
    return round(float(np.quantile(shares, LOST_IN_STEP_ONE)), 3)


def write(key: str, calibration: Calibration) -> None:
    """What the profile has for other templates is kept."""
    path = next(path for path in profile.FOLDER.glob("*.json") if key in json.loads(path.read_bytes()))
    fitted = {key: {"calibration": calibration.model_dump(exclude_defaults=True)}}
    path.write_text(json.dumps(profile.merged(json.loads(path.read_bytes()), fitted), indent=1) + "\n")
    profile.shipped.cache_clear()
    print(key, fitted[key]["calibration"], flush=True)


def first_step_of(name: str) -> Program:
    program = rexgot.load_program(name, reasoning="scored")
    return program.with_settings(steps={step.name: {"samples": 0} for step in program.steps[1:]})


def calibrate(
    mix: Path, lm: dspy.BaseLM, count: int, programs: Sequence[str] = ADAPTED_PROGRAMS, metric: Metric = "f1"
) -> None:
    """`rexgot` is fitted on `count` questions, its written steps on an eighth, and another program on a third."""
    drawn = islice(Mix(mix, "test").questions(), count)
    questions = [question for question in drawn if len(question.options) > 1]
    own = profile.shipped().of(backend_of(lm).profile_keys)
    with dspy.context(lm=lm):
        for name in programs:
            asked = questions if name == "rexgot" else questions[: count // 3]
            first = fit_first_step(read(first_step_of(name), asked), own.longest_list, metric)
            write(own.name, Calibration(step_weights={templates_key(first.weights): first}))
            if name == "rexgot":
                # Each of these depends on what was written before it.
                write(own.name, Calibration(relative_exclusion=fit_exclusion(read(first_step_of(name), asked))))
                scored = fit_refinements(read(rexgot.ReXGoT(reasoning="scored"), asked), first, {})
                write(own.name, Calibration(refinements=scored))
                if own.adapter:
                    rows = read(rexgot.ReXGoT(reasoning="written"), questions[: count // 8])
                    write(own.name, Calibration(refinements=fit_refinements(rows, first, scored)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mix", type=Path, help="the folder of the open sets")
    parser.add_argument("--lm", default="flan-t5-base")
    parser.add_argument("--no-adapter", action="store_true", help="fit the model's own weights")
    parser.add_argument("--questions", type=int, default=600)
    parser.add_argument("--program", action="append", help=f"repeatable; default: {', '.join(ADAPTED_PROGRAMS)}")
    parser.add_argument("--metric", choices=["em", "f1"], default="f1", help="what the answer maximises")
    arguments = parser.parse_args()
    lm = rexgot.load_lm(arguments.lm, adapter=not arguments.no_adapter)
    calibrate(arguments.mix, lm, arguments.questions, arguments.program or ADAPTED_PROGRAMS, arguments.metric)


if __name__ == "__main__":
    main()
