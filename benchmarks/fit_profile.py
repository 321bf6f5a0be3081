"""Fit a model's calibration on the `mix/` sets, and write them into its shipped profile.

python benchmarks/fit_profile.py MIX --lm flan-t5-base [--stock]

It reads the sets' test splits, which no adapter was trained on. Replies are cached, so a refit asks the model nothing.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import dspy
import numpy as np
from mix_rows import Mix
from scipy.optimize import minimize

import rexgot
from rexgot.lm.backends import backend_of
from rexgot.lm.model import questions_at_once
from rexgot.optimize.rule.likelihood import padded, with_gradients
from rexgot.programs.asking import profile
from rexgot.programs.asking.call import PathContext
from rexgot.programs.decision.calibration import Calibration, Column, StepWeights, columns, templates_key
from rexgot.programs.decision.priors import Metric, ShippedPrior
from rexgot.threads import stream

# The prior has a weight for 0, 1, 2, 3 and more right options, and one for there being no wrong option.
RIGHT_COUNTS, SHRINKAGE = 5, 0.5


class Row(NamedTuple):
    """A question, and what each template made of its options."""

    question: rexgot.Question
    columns: Sequence[Column]


def read(program: Any, questions: Sequence[rexgot.Question], calibration: Calibration, key: str) -> list[Row]:
    """One path of the program for each question, under these calibration."""
    layers = profile.shipped().layers
    for step in program.steps:
        step.profiles = profile.Profiles(layers | {key: layers[key] | {"calibration": calibration.model_dump()}})
    path = PathContext(program.resolved_settings())

    def row(question: rexgot.Question) -> Row:
        with dspy.context(rexgot_path=path, disable_history=True, trace=None):
            verdicts = program.reason(**question.inputs()).verdicts
        return Row(question, columns(verdicts[0].trail.evidence))

    return list(stream(row, questions, questions_at_once(dspy.settings.lm)))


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
    return padded([prior.log_weights(*[len(row.question.options)] * 2) for row in rows], filler)


def table(rows: Sequence[Row], templates: Sequence[str]) -> np.ndarray:
    """For each question and option, two features of each template; zeros where it was not read."""

    def line(row: Row, index: int) -> list[float]:
        found = {each.source.template: each.features(index, row.columns[0]) for each in row.columns}
        return [value for template in templates for value in found.get(template, (0.0, 0.0))]

    return padded([np.array([line(row, at) for at in range(len(row.question.options))]) for row in rows], 0.0)


def fit(rows: Sequence[Row], templates: Sequence[str], longest: int, metric: Metric) -> StepWeights:
    def prior(point: Sequence[float]) -> ShippedPrior:
        return ShippedPrior(
            right=point[:RIGHT_COUNTS], wrong=[point[RIGHT_COUNTS], 0.0], longest=longest, metric=metric
        )

    # The log-weights are linear in the prior's parameters.
    units, flat = np.eye(RIGHT_COUNTS + 1).tolist(), prior([0.0] * (RIGHT_COUNTS + 1))
    by_size = np.stack([size_weights(rows, prior(each), 0) - size_weights(rows, flat, 0) for each in units], axis=-1)
    features = table(rows, templates)
    point = best_point(rows, features, 0.0, size_weights(rows, flat, -np.inf), by_size)
    weights = {template: point[2 * at : 2 * at + 2] for at, template in enumerate(templates)}
    return StepWeights(bias=0.0, weights=weights, prior=prior(point[features.shape[2] :]))


def fits_of(rows: Sequence[Row], longest: int, metric: Metric) -> dict[str, StepWeights]:
    """One for the templates that had been read after each step."""
    by_templates = defaultdict(list)
    for row in (row for row in rows if len(row.question.options) > 1):
        names = [each.source.template for each in row.columns if each.source.role != "refines"]
        for count in range(len(names)):
            by_templates[tuple(names[: count + 1])].append(row)
    return {templates_key(names): fit(own, names, longest, metric) for names, own in by_templates.items()}


def refinements_of(rows: Sequence[Row], first: StepWeights) -> dict[str, list[float]]:
    """What the later steps add to the scores of the `first`."""
    rows = [row for row in rows if len(row.columns) > 1 and len(row.question.options) > 1]
    templates = sorted({each.source.template for row in rows for each in row.columns if each.source.role == "refines"})
    if not templates:
        return {}
    scores = table(rows, list(first.weights)) @ np.ravel(list(first.weights.values()))
    sizes = size_weights(rows, first.prior, -np.inf)
    point = best_point(rows, table(rows, templates), scores, sizes, np.zeros((*sizes.shape, 0)))
    return {template: point[2 * at : 2 * at + 2] for at, template in enumerate(templates)}


def write(key: str, calibration: Calibration) -> None:
    """Keeps the profile's other fits."""
    path = next(path for path in profile.FOLDER.glob("*.json") if key in json.loads(path.read_bytes()))
    fitted = {key: {"calibration": calibration.model_dump(exclude_defaults=True)}}
    path.write_text(json.dumps(profile.merged(json.loads(path.read_bytes()), fitted), indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mix", type=Path)
    parser.add_argument("--lm", default="flan-t5-base")
    parser.add_argument("--stock", action="store_true", help="fit the model without its adapter")
    parser.add_argument("--questions", type=int, default=1000)
    parser.add_argument("--program", action="append", help="repeatable; default: rexgot")
    parser.add_argument("--reasoning", choices=["scored", "written"], default="scored")
    parser.add_argument("--metric", choices=["em", "f1"], default="f1", help="what the answer maximises")
    arguments = parser.parse_args()
    questions = [question for _, question in islice(Mix(arguments.mix, "test").questions(), arguments.questions)]
    lm = rexgot.load_lm(arguments.lm, adapter=not arguments.stock)
    own = profile.shipped().of(backend_of(lm).profile_keys)
    with dspy.context(lm=lm):
        for name in arguments.program or ["rexgot"]:
            # Which options a later step refines depends on the fit of the first, so that comes before.
            refines = (name, arguments.reasoning) == ("rexgot", "scored")
            skipped = {step: {"samples": 0} for step in ("analyse", "combine") if refines}
            rows = read(
                rexgot.load_program(name, reasoning=arguments.reasoning, steps=skipped),
                questions,
                Calibration(),
                own.name,
            )
            calibration = Calibration(step_weights=fits_of(rows, own.longest_list, arguments.metric))
            if refines:
                rows = read(rexgot.ReXGoT(), questions, calibration, own.name)
                calibration = Calibration(
                    step_weights=calibration.step_weights,
                    refinements=refinements_of(rows, *calibration.step_weights.values()),
                )
            write(own.name, calibration)
            print(f"{own.name}, {name}: {calibration.model_dump(exclude_defaults=True)}", flush=True)


if __name__ == "__main__":
    main()
