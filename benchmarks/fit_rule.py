"""Fit the decision rule's constants for one model, and write them to src/rexgot/decision/rule-2.json.

python benchmarks/fit_rule.py --lm flan-t5-base v2=val.jsonl:130:sample few=val-few.jsonl:100 ...

Each design set is KIND=FILE:COUNT, which takes the first COUNT questions. `:sample` takes a seeded sample instead,
`:varied` that sample less some options, and `:long` a sample of those with more options than is usual. The last two
keep the number of options from giving the kind away. Replies are cached, so a refit asks the model nothing.
"""

import argparse
import random
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean, mode
from typing import NamedTuple

import dspy
import numpy as np
from scipy.optimize import minimize

import rexgot
from rexgot.decision import constants
from rexgot.decision.constants import Fit, ModelConstants, RuleConstants, features, fit_name
from rexgot.decision.priors import ShippedPrior
from rexgot.lm.model import questions_at_once
from rexgot.optimize.likelihood import log_likelihoods, padded
from rexgot.programs.step import Step
from rexgot.threads import stream

SHIPPED = Path(constants.__file__).with_name(constants.SHIPPED_FILE)
PROGRAMS = ["rexgot", "rexgot-no-got", "rexgot-no-rex", "team", "mcci", "cot"]
KEEP, MOST_LOST = 3, 0.03
RIGHT, SHRINKAGE, LENT_SHRINKAGE = 5, 0.15, 5.0
# For 0 to 4 right options, and 0 to 2 wrong ones. The last two are held down, since CICERO nearly always has two.
PRIOR_SHRINKAGE = [SHRINKAGE] * (RIGHT + 1) + [5.0, 5.0]

Design = dict[str, list[rexgot.Question]]


class Row(NamedTuple):
    """One question after one step: a line of features per option left, and which of those are right."""

    kind: str
    features: np.ndarray
    gold: np.ndarray
    options: int


def varied(question: rexgot.Question, rng: random.Random) -> rexgot.Question:
    """Keeps 1 to 3 right options, if there are any, and from one wrong option up to half of them or two."""
    wrong = [index for index in range(len(question.options)) if index not in question.gold]
    right = rng.sample(question.gold, rng.randint(1, min(3, len(question.gold)))) if question.gold else []
    fewest = min(len(wrong), max(1, 3 - len(right)))
    kept = sorted(right + rng.sample(wrong, rng.randint(fewest, max(fewest, min(len(wrong), max(2, len(wrong) // 2))))))
    options, answer = [question.options[index] for index in kept], [kept.index(index) for index in right]
    return question.model_copy(update={"options": options, "answer": sorted(answer)})


def read_design(specs: list[str], most: int | None) -> Design:
    design: Design = defaultdict(list)
    for spec in specs:
        kind, _, rest = spec.partition("=")
        path, count, *how = rest.split(":")
        questions, rng = rexgot.load_data(path, labelled=True), random.Random(0)
        if how == ["long"]:
            usual = mode(len(each.options) for each in questions)
            questions = [each for each in questions if len(each.options) > usual]
        questions = (rng.sample(questions, int(count)) if how else questions[: int(count)])[:most]
        design[kind] += (
            [varied(each, random.Random(each.key)) for each in questions] if how == ["varied"] else questions
        )
    return design


def verdicts_by_step(program: dspy.Module, questions: list[rexgot.Question]) -> list[list[list]]:
    """For each question, every step's verdicts on one path."""

    class Listener(dspy.utils.callback.BaseCallback):
        def __init__(self) -> None:
            self.steps, self.found = set(), []

        def on_module_start(self, call_id, instance, inputs) -> None:
            if isinstance(instance, Step):
                self.steps.add(call_id)

        def on_module_end(self, call_id, outputs, exception=None) -> None:
            if call_id in self.steps and outputs:
                self.found.append(outputs.verdicts)

    def run(question: rexgot.Question) -> list[list]:
        listener = Listener()
        with dspy.context(callbacks=[listener], disable_history=True, trace=None):
            program(**question.inputs())
        return listener.found

    return list(stream(run, questions, questions_at_once(dspy.settings.lm)))


def fit_margin(design: Design) -> float:
    """The smallest margin at which step I loses at most 3% of the right options, on average over the kinds."""
    lists = {kind: verdicts_by_step(rexgot.OptionExclusion(), questions) for kind, questions in design.items()}

    def lost(margin: float, kind: str) -> float:
        rule = ModelConstants(keep=KEEP, margin=margin)
        kept = [rule.kept({at: each.readings[0].raw for at, each in enumerate(steps[0])}, 0) for steps in lists[kind]]
        return fmean(index not in left for each, left in zip(design[kind], kept, strict=True) for index in each.gold)

    return next(half / 2 for half in range(2, 60) if fmean(lost(half / 2, kind) for kind in design) <= MOST_LOST)


def dump(name: str, reasoning: str, design: Design, model: str, rule: RuleConstants) -> dict[str, list[Row]]:
    """The rows of each set of readings that the program weighs."""
    program, rows = rexgot.load_program(name, reasoning=reasoning, paths=1), defaultdict(list)
    for step in program.steps:
        step.constants = rule
    for kind, questions in design.items():
        for question, steps in zip(questions, verdicts_by_step(program, questions), strict=True):
            for verdicts in steps:
                most = max(len(each.readings) for each in verdicts)
                left = {at: each.readings for at, each in enumerate(verdicts) if len(each.readings) == most}
                columns = sorted(features(left), key=lambda column: column.reading.template)
                lines = [[value for each in columns for value in (each.raw[at], each.centred(at))] for at in left]
                row = Row(kind, np.array(lines), np.isin(list(left), question.gold), len(question.options))
                rows[fit_name(column.reading.template for column in columns)].append(row)
    print(f"{model}: read {name}", flush=True)
    return rows


def fit(name: str, rows: list[Row], longest: int, weights: dict[str, float], lent: Fit | None = None) -> Fit:
    """The weights and the prior under which the right sets are likeliest. Few rows keep them near those `lent`."""
    table, gold = padded([row.features for row in rows], 0.0), padded([row.gold for row in rows], 0.0) > 0
    left = padded([np.ones(len(row.gold)) for row in rows], 0.0) > 0
    sizes = Counter(row.kind for row in rows)
    shares = np.array([100 * weights.get(row.kind, 1) / sizes[row.kind] for row in rows])
    width, shapes = table.shape[2], sorted({(row.options, len(row.gold)) for row in rows})
    shape_of = [shapes.index((row.options, len(row.gold))) for row in rows]

    def prior(point: np.ndarray) -> ShippedPrior:
        return ShippedPrior(right=point[:RIGHT].tolist(), wrong=[*point[RIGHT:].tolist(), 0.0], longest=longest)

    def by_size(point: np.ndarray, filler: float) -> np.ndarray:
        return padded([prior(point).log_weights(*shape) for shape in shapes], filler)[shape_of]

    # The log-weights are linear in the prior's parameters.
    units = np.eye(len(PRIOR_SHRINKAGE))
    slopes = np.stack([by_size(unit, 0.0) - by_size(0 * unit, 0.0) for unit in units], axis=-1)
    start, shrinkage = by_size(0 * units[0], -np.inf), np.array([SHRINKAGE] * (width + 1) + PRIOR_SHRINKAGE)

    centre = np.zeros(len(shrinkage))
    if lent:
        centre = np.array(
            [*np.ravel(list(lent.weights.values())), lent.bias, *lent.prior.right, *lent.prior.wrong[:-1]]
        )
        shrinkage, shares = np.maximum(shrinkage, LENT_SHRINKAGE), shares * len(rows) / shares.sum()

    def loss(point: np.ndarray) -> float:
        scores = np.where(left, table @ point[:width] + point[width], -np.inf)
        return shrinkage @ (point - centre) ** 2 - shares @ log_likelihoods(
            scores, start + slopes @ point[width + 1 :], gold
        )

    point = minimize(loss, centre, method="L-BFGS-B", options={"ftol": 1e-6}).x.round(3)
    fitted = dict(zip(name.split(" + "), point[:width].reshape(-1, 2).tolist(), strict=True))
    return Fit(bias=point[width], weights=fitted, prior=prior(point[width + 1 :]))


def scored_fit_name() -> str:
    return fit_name(name for step in rexgot.ReXGoT().steps for name in step.templates.rota[0])


def write(path: Path, model: str, margin: float, fits: dict[str, Fit]) -> None:
    """Keeps the file's other models, and this one's other fits."""
    rule = RuleConstants.model_validate_json((path if path.exists() else SHIPPED).read_bytes())
    own = ModelConstants(keep=KEEP, margin=margin, fits=rule.of(model).fits | fits)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(rule.model_copy(update={"models": rule.models | {model: own}}).model_dump_json(indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("design", nargs="+", metavar="KIND=FILE:COUNT")
    parser.add_argument("--lm", default="flan-t5-base")
    parser.add_argument(
        "--program", action="append", help=f"NAME, or NAME:COUNT to use fewer questions; default: {PROGRAMS}"
    )
    parser.add_argument("--reasoning", choices=["scored", "written"], default="scored")
    parser.add_argument("--weight", action="append", default=[], metavar="KIND=W", help="count this kind W times")
    parser.add_argument("--most", type=int, help="at most this many questions of each set")
    parser.add_argument("--left-out", type=Path, metavar="DIR", help="also write DIR/KIND.json, fitted without KIND")
    parser.add_argument("--keep-shipped", action="store_true", help="write only the files of --left-out")
    arguments = parser.parse_args()
    lm, design = rexgot.load_lm(arguments.lm), read_design(arguments.design, arguments.most)
    model, rule, rows = lm.spec.model, constants.shipped(), {}
    weights = {kind: float(weight) for kind, weight in (each.split("=") for each in arguments.weight)}
    with dspy.context(lm=lm):
        margin = fit_margin(design) if arguments.reasoning == "scored" else rule.of(model).margin
        rule = rule.model_copy(update={"models": {model: ModelConstants(keep=KEEP, margin=margin)}})
        for name, _, count in (each.partition(":") for each in arguments.program or PROGRAMS):
            asked = read_design(arguments.design, int(count)) if count else design
            rows = dump(name, arguments.reasoning, asked, model, rule) | rows
    lent = {} if model == rule.lender else constants.shipped().of(rule.lender).fits
    if arguments.reasoning == "written" and not lent:
        # Writing is too slow for many rows, so these fits start from no weights and scored ReX-GoT's prior.
        scored = constants.shipped().of(model).fits[scored_fit_name()]
        lent = {
            name: Fit(bias=0, weights=dict.fromkeys(name.split(" + "), (0, 0)), prior=scored.prior) for name in rows
        }
    fits = {name: fit(name, each, rule.longest_list, weights, lent.get(name)) for name, each in rows.items()}
    if not arguments.keep_shipped:
        write(SHIPPED, model, margin, fits)
    for kind in design if arguments.left_out else ():
        others = {name: [row for row in each if row.kind != kind] for name, each in rows.items()}
        fits = {name: fit(name, each, rule.longest_list, weights) for name, each in others.items()}
        write(arguments.left_out / f"{kind}.json", model, margin, fits)


if __name__ == "__main__":
    main()
