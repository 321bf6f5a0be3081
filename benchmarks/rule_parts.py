"""What each part of the rule earns, beside a kernel over step I's own states. No weights are trained.

python benchmarks/rule_parts.py banking/dev.jsonl --sizes 16 50

Labels are drawn from one half of a sample's dialogues, and the other half is scored.
"""

import argparse
import random
from collections.abc import Callable, Sequence
from statistics import fmean
from unittest import mock

import dspy
import numpy as np
import torch
from scipy.special import expit
from sklearn.preprocessing import normalize

import rexgot
from rexgot.eval.metrics import Outcome, score
from rexgot.inference.records import answer_all
from rexgot.lm.embedding import DEFAULT_ENCODER
from rexgot.lm.local import read_once
from rexgot.lm.local.fused import FusedAttention
from rexgot.optimize.finetuning.examples import training_examples
from rexgot.optimize.finetuning.losses import EncodedExample
from rexgot.optimize.rule import fitter
from rexgot.optimize.rule.cross_validation import FOLDS, learn_rule
from rexgot.optimize.rule.labelled import Labelled, labelled_rows
from rexgot.optimize.split import folds
from rexgot.programs.decision.decide import Policy
from rexgot.programs.decision.wording import EXCLUDED_SCORE

Rows = Sequence[Labelled]
Way = Callable[[Rows, Rows], list[list[int]]]
"""From labelled rows, the answers to other rows."""

NEWTON_STEPS = 10


def no_labels(train: Rows, test: Rows) -> list[list[int]]:
    return [row.decided(Policy()).answer for row in test]


def with_rule(train: Rows, test: Rows, encoder: str = "") -> list[list[int]]:
    metric = fitter.usual_metric([row.question for row in train])
    rule, _ = learn_rule(fitter.RuleFitter(metric, count_prior=True, encoder=encoder), train, Policy(), seed=0)
    return [row.decided(Policy(rule=rule)).answer for row in test]


def with_both(train: Rows, test: Rows) -> list[list[int]]:
    return with_rule(train, test, DEFAULT_ENCODER)


def with_similar_examples(train: Rows, test: Rows) -> list[list[int]]:
    with mock.patch.object(fitter, "traits", return_value={}):
        return with_both(train, test)


def with_traits(train: Rows, test: Rows) -> list[list[int]]:
    lines_to_read = fitter.lines_to_read
    with mock.patch.object(fitter, "lines_to_read", lambda *given: 0 * lines_to_read(*given)):
        return with_both(train, test)


@torch.inference_mode()
def states_of(program: rexgot.ReXGoT, rows: Rows) -> list[np.ndarray]:
    """For each option, the decoder's last state, and the encoder's mean states of the option and of the prompt."""
    engine = program.main_lm().engine.with_weights(program.asker().profile.adapter_weights)
    t5 = engine.load_runner()
    found = []
    for (example,) in training_examples(program, program.steps[0].name, [row.question for row in rows]):
        job = EncodedExample.of(example, engine.vocabulary).job
        attention = FusedAttention(t5, [job])
        encoded = read_once.encode(t5, attention)
        attention.remember(encoded)
        texts = encoded[: job.size].split([len(job.prompt), *map(len, job.options)])
        prompt, *options = (text.mean(dim=0) for text in texts)
        decoded = read_once.decode(t5, attention, len(options))
        found.append(torch.stack([decoded, torch.stack(options), prompt.expand_as(decoded)], dim=1).numpy())
    return found


class Kernel:
    """A Gaussian process whose mean is the program's log-odds. It corrects the scores, and the plain rule follows."""

    def __init__(self, program: rexgot.ReXGoT, rows: Rows) -> None:
        states = np.concatenate(states_of(program, rows))
        decoded, option, prompt = (normalize(each - each.mean(axis=0)) for each in states.transpose(1, 0, 2))
        texts = np.array([text for row in rows for text in row.question.options])
        same = texts[:, None] == texts
        cosines = decoded @ decoded.T + option @ option.T
        self._covariance = 1 + 2 * cosines + same * (1 + 4 * (decoded @ decoded.T + prompt @ prompt.T))
        owners = np.array([id(row) for row in rows for _ in row.question.options])
        self._places = {id(row): np.flatnonzero(owners == id(row)) for row in rows}
        self._scores = np.array([EXCLUDED_SCORE if each is None else each for row in rows for each in row.tally.scores])
        self._right = np.array([at in row.question.gold for row in rows for at in range(len(row.question.options))])

    def __call__(self, train: Rows, test: Rows) -> list[list[int]]:
        placed = list(zip(train, folds([row.question for row in train], FOLDS, 0), strict=True))
        held_out = []
        for fold in range(FOLDS):
            others = [row for row, own in placed if own != fold]
            held_out += self._corrected(others, [row for row, own in placed if own == fold])
        return with_rule(held_out, self._corrected(train, test))

    def _corrected(self, train: Rows, test: Rows) -> list[Labelled]:
        """By the mode of the posterior, which Newton's method finds."""
        seen = np.concatenate([self._places[id(row)] for row in train])
        covariance = self._covariance[np.ix_(seen, seen)]
        weights = np.zeros(len(seen))
        for _ in range(NEWTON_STEPS):
            chances = expit(self._scores[seen] + covariance @ weights)
            curvature = np.eye(len(seen)) + (chances * (1 - chances))[:, None] * covariance
            weights += np.linalg.solve(curvature, self._right[seen] - chances - weights) / 2
        scores = self._scores + self._covariance[:, seen] @ weights
        return [row._replace(tally=row.tally._replace(scores=scores[self._places[id(row)]].tolist())) for row in test]


def mean_scores(way: Way, pool: Rows, test: Rows, size: int, draws: int) -> str:
    found = []
    for seed in range(draws):
        answers = way(random.Random(seed).sample(pool, size), test)
        pairs = zip((row.question for row in test), answers, strict=True)
        found.append(score([Outcome(question.gold, answer, len(question.options)) for question, answer in pairs]))
    return f"{fmean(each.micro_f1 for each in found):.1f} / {fmean(each.em for each in found):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--sizes", type=int, nargs="+", default=[16, 50])
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--sample", type=int, default=300)
    arguments = parser.parse_args()
    questions = rexgot.load_data(arguments.data, labelled=True)
    questions = rexgot.load_data(questions, sample=min(arguments.sample, len(questions)), seed=0)
    with dspy.context(lm=rexgot.load_lm("flan-t5-base")):
        program = rexgot.ReXGoT()
        answered = labelled_rows(zip(questions, answer_all(program, enumerate(questions)), strict=True))
        rows = [row.with_vectors(DEFAULT_ENCODER) for row in answered]
        ways: dict[str, Way] = {
            "No labels": no_labels,
            "Answer count and biases": with_rule,
            "With similar examples": with_similar_examples,
            "With wording traits": with_traits,
            "With both": with_both,
            "With the kernel": Kernel(program, rows),
        }
    halves = folds([row.question for row in rows], 2, 0)
    pool, test = ([row for row, own in zip(rows, halves, strict=True) if own == half] for half in range(2))
    print(f"F1 of yes / EM on {len(test)} questions; {len(questions) - len(rows)} failed.")
    print("| Rule |", " | ".join(f"{size} labels" for size in arguments.sizes), "|")
    for name, way in ways.items():
        cells = (mean_scores(way, pool, test, size, arguments.draws) for size in arguments.sizes)
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
