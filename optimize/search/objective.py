"""Scoring one trial, within the search's allowance of model work."""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from optuna import Trial, TrialPruned

from rexgot.eval.metrics import Outcome, score
from rexgot.inference.records import Record, answer_all, answered
from rexgot.lm.metering import Memo
from rexgot.optimize.options import CompileOptions
from rexgot.optimize.rule.fitter import RuleFitter
from rexgot.optimize.rule.labelled import labelled_rows
from rexgot.optimize.search.space import Space
from rexgot.programs.decision.rule import DecisionRule
from rexgot.programs.program import Program
from rexgot.programs.saving import ProgramFile
from rexgot.question import Question

# A trial is looked at after this many questions, and stopped if it is too dear or too weak.
_CHECKPOINTS = (8, 32, 80)
# The best of many trials wins by about a point through luck alone, which must not buy a dearer program.
_POINTS_PER_DOUBLING = 1.0


class OutOfTimeError(Exception):
    """The search's time ran out in the middle of a trial."""


class Judged(NamedTuple):
    """A fitted rule, its metric, and its probability of each gold set, in percent. A failed question earns nothing."""

    rule: DecisionRule | None
    metric: float
    gold_probabilities: list[float]

    @property
    def smoothed(self) -> float:
        return (self.metric + fmean(self.gold_probabilities)) / 2

    def objectives(self, records: Sequence[Record]) -> list[float]:
        """What each question earns, less the program's cost."""
        cost = cost_in_points(records)
        return [probability - cost for probability in self.gold_probabilities]


def cost_in_points(records: Sequence[Record]) -> float:
    return _POINTS_PER_DOUBLING * math.log2(1 + fmean(record.usage.tokens for record in records))


@dataclass
class Objective:
    """The metric, averaged with the probability of the gold set, less a little for tokens.

    On a few hundred questions the metric moves in jumps that are mostly luck; the probability moves smoothly.
    """

    space: Space
    questions: Sequence[Question]
    options: CompileOptions
    memo: Memo
    allowance: float
    deadline: float

    @property
    def spent(self) -> int:
        """Tokens of the distinct requests so far. It ignores the disk cache, so that a seed fixes the search."""
        return sum(response.usage.total_tokens or 0 for response in list(self.memo.values()))

    def __call__(self, trial: Trial) -> float:
        program = self.space.build(trial)
        records = self._answers(program, trial)
        judged = self.judge(records)
        calls = fmean(record.usage.calls for record in records)
        tokens = fmean(record.usage.tokens for record in records)
        state = ProgramFile.of(program.with_settings(rule=judged.rule)).as_state()
        trial.set_user_attr("result", {"score": judged.metric, "calls": calls, "tokens": tokens})
        trial.set_user_attr("objectives", [round(each, 3) for each in judged.objectives(records)])
        trial.set_user_attr("program", json.dumps(state, default=str))
        return judged.smoothed - cost_in_points(records)

    def _answers(self, program: Program, trial: Trial) -> list[Record]:
        """A record for every question, unless the trial is stopped at a checkpoint."""
        total = len(self.questions)
        records: list[Record] = []
        for end in (end for end in _CHECKPOINTS if end < total):
            spent_before = self.spent
            new = self._answer_in_time(program, self.questions[len(records) : end])
            records += new
            if end > _CHECKPOINTS[0]:
                trial.report(self.judge(records).smoothed, end)
            still_to_spend = (self.spent - spent_before) / len(new) * (total - end)
            # The cheapest program always runs to the end, and so does a trial that asks the model nothing new.
            prunable = still_to_spend and trial.user_attrs.get("start") != 0
            if prunable and (self.spent + still_to_spend > self.allowance or trial.should_prune()):
                raise TrialPruned
        return records + self._answer_in_time(program, self.questions[len(records) :])

    def _answer_in_time(self, program: Program, questions: Sequence[Question]) -> list[Record]:
        records = []
        for record in answer_all(program, enumerate(questions)):
            if time.monotonic() > self.deadline:
                raise OutOfTimeError
            records.append(record)
        return records

    def judge(self, records: Sequence[Record]) -> Judged:
        pairs = answered(self.questions[: len(records)], records)
        if not pairs:
            return Judged(None, 0.0, [0.0] * len(records))
        rule, answers, probabilities = self._decided(pairs)
        outcomes = [
            Outcome(question.gold, answer, len(question.options))
            for (question, _), answer in zip(pairs, answers, strict=True)
        ]
        metric = len(pairs) / len(records) * getattr(score(outcomes), self.options.metric)
        in_percent = (100 * probability for probability in probabilities)
        return Judged(rule, metric, [0.0 if record.answer is None else next(in_percent) for record in records])

    def _decided(
        self, pairs: Sequence[tuple[Question, Record]]
    ) -> tuple[DecisionRule | None, list[list[int]], list[float]]:
        """A rule fitted to these questions, its answers, and its probability of each gold set."""
        if not self.space.votes:
            answers = [record.answer or [] for _, record in pairs]
            return None, answers, [float(record.answer == question.gold) for question, record in pairs]
        rows = labelled_rows(pairs)
        rule = self.space.program.settings.rule
        if self.options.learns("rule"):
            rule = RuleFitter(self.options.metric, self.options.count_prior).fit(rows)
        decisions = [row.decided(self.space.program.settings.policy._replace(rule=rule)) for row in rows]
        probabilities = [each.probability_of(row.question.gold) for each, row in zip(decisions, rows, strict=True)]
        return rule, [decision.answer for decision in decisions], probabilities
