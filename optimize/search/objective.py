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
from rexgot.optimize.rule.fitter import Labelled, RuleFitter
from rexgot.optimize.search.space import Space
from rexgot.programs.decision.rule import DecisionRule
from rexgot.programs.saving import ProgramFile
from rexgot.question import Question

# A trial is looked at after this many questions, and stopped if it is too dear or too weak.
_CHECKPOINTS = (8, 32, 80)
# The best of many trials wins by about a point through luck alone, which must not buy a dearer program.
_POINTS_PER_DOUBLING = 1.0


class OutOfTimeError(Exception):
    """The search's time ran out in the middle of a trial."""


class Judged(NamedTuple):
    """A fitted rule, its metric, and its belief in each gold set, in percent. A failed question earns nothing."""

    rule: DecisionRule | None
    metric: float
    beliefs: list[float]

    @property
    def smoothed(self) -> float:
        return (self.metric + fmean(self.beliefs)) / 2


def cost_in_points(records: Sequence[Record]) -> float:
    return _POINTS_PER_DOUBLING * math.log2(1 + fmean(record.usage.tokens for record in records))


@dataclass
class Objective:
    """The metric, averaged with the rule's belief in the gold set, less a little for tokens.

    On a few hundred questions the metric moves in jumps that are mostly luck; the belief moves smoothly.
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
        records: list[Record] = []
        for end in [*(end for end in _CHECKPOINTS if end < len(self.questions)), len(self.questions)]:
            before, start = self.spent, len(records)
            for record in answer_all(program, enumerate(self.questions[start:end])):
                if time.monotonic() > self.deadline:
                    raise OutOfTimeError
                records.append(record)
            if end == len(self.questions):
                break
            still_to_spend = (self.spent - before) / (end - start) * (len(self.questions) - end)
            if end > _CHECKPOINTS[0]:
                trial.report(self.judge(records).smoothed, end)
            # The cheapest program always runs to the end, and so does a trial that asks the model nothing new.
            prunable = still_to_spend and trial.user_attrs.get("start") != 0
            if prunable and (self.spent + still_to_spend > self.allowance or trial.should_prune()):
                raise TrialPruned
        judged, cost = self.judge(records), cost_in_points(records)
        calls = fmean(record.usage.calls for record in records)
        tokens = fmean(record.usage.tokens for record in records)
        state = ProgramFile.of(program.with_settings(rule=judged.rule)).as_state()
        trial.set_user_attr("result", {"score": judged.metric, "calls": calls, "tokens": tokens})
        trial.set_user_attr("merits", [round(belief - cost, 3) for belief in judged.beliefs])
        trial.set_user_attr("program", json.dumps(state, default=str))
        return judged.smoothed - cost

    def judge(self, records: Sequence[Record]) -> Judged:
        pairs, rule = answered(self.questions[: len(records)], records), None
        if pairs and self.space.votes:
            rows = [Labelled(question, record.graph) for question, record in pairs if record.graph]
            rule = RuleFitter(self.options.metric, self.options.count_prior).fit(rows)
            decided = [row.decided(rule, self.space.program.settings.allowed) for row in rows]
        else:
            decided = [(record.answer or [], float(record.answer == question.gold)) for question, record in pairs]
        outcomes = [
            Outcome(question.gold, answer, len(question.options))
            for (question, _), (answer, _) in zip(pairs, decided, strict=True)
        ]
        metric = len(pairs) / len(records) * getattr(score(outcomes), self.options.metric) if pairs else 0.0
        beliefs = (100 * belief for _, belief in decided)
        return Judged(rule, metric, [0.0 if record.answer is None else next(beliefs) for record in records])
