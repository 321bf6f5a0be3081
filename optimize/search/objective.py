"""Scoring one trial, within the search's allowance of model work."""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from optuna import Trial, TrialPruned

from rexgot.decision.rule import DecisionRule
from rexgot.eval.metrics import Outcome, score
from rexgot.eval.records import Record, answer_all, answered, outcome
from rexgot.lm.metering import Memo
from rexgot.optimize.calibration import fit_rule
from rexgot.optimize.options import CompileOptions
from rexgot.optimize.search.space import Space
from rexgot.programs.saving import ProgramFile
from rexgot.question import Question

# A trial is looked at after this many questions, and stopped if it is too dear or too weak.
_CHECKPOINTS = (8, 32, 80)
# The best of many trials wins by about a point through luck alone, which must not buy a dearer program.
_POINTS_PER_DOUBLING = 1.0


class OutOfTimeError(Exception):
    """The search's time ran out in the middle of a trial."""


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
                trial.report(self._judge(records)[2], end)
            # The cheapest program always runs to the end, and so does a trial that asks the model nothing new.
            prunable = still_to_spend and trial.user_attrs.get("start") != 0
            if prunable and (self.spent + still_to_spend > self.allowance or trial.should_prune()):
                raise TrialPruned
        rule, metric, value = self._judge(records)
        calls = fmean(record.usage.calls for record in records)
        tokens = fmean(record.usage.tokens for record in records)
        trial.set_user_attr("result", {"score": metric, "calls": calls, "tokens": tokens})
        trial.set_user_attr(
            "program", json.dumps(ProgramFile.of(program.with_settings(rule=rule)).as_state(), default=str)
        )
        return value - _POINTS_PER_DOUBLING * math.log2(1 + tokens)

    def _judge(self, records: Sequence[Record]) -> tuple[DecisionRule | None, float, float]:
        """The fitted rule, its metric and the smoothed metric. A failed question earns nothing."""
        pairs = answered(self.questions[: len(records)], records)
        if not pairs:
            return None, 0.0, 0.0
        share = len(pairs) / len(records)
        if not self.space.votes:
            metric = share * getattr(score([outcome(*pair) for pair in pairs]), self.options.metric)
            return None, metric, metric
        questions, graphs = [question for question, _ in pairs], [record.graph for _, record in pairs if record.graph]
        rule = fit_rule(questions, graphs, self.options.metric, self.options.count_prior)
        outcomes, beliefs, select = [], [], self.space.program.settings.allowed
        for question, graph in zip(questions, graphs, strict=True):
            answer = rule.decide(graph.scores or [], graph.prior, select)[0]
            outcomes.append(Outcome(question.gold, answer, len(question.options)))
            beliefs.append(rule.chance(graph.scores or [], question.gold, graph.prior, select))
        metric = share * getattr(score(outcomes), self.options.metric)
        return rule, metric, (metric + share * 100 * fmean(beliefs)) / 2
