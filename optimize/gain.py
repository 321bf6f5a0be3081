"""Measuring what compiling gained, and keeping the baseline if it gained nothing."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from rexgot.eval.compile_record import HeldOut
from rexgot.eval.statistics import Estimates, intervals, paired_difference
from rexgot.inference.records import Record, answer_all, answered
from rexgot.optimize.options import CompileOptions
from rexgot.optimize.rule.cross_validation import FOLDS
from rexgot.optimize.rule.fitter import Labelled
from rexgot.optimize.search.search import Proposal
from rexgot.programs.decision.rule import DecisionRule
from rexgot.programs.program import Program
from rexgot.programs.vote import vectors_for
from rexgot.question import Question


class Answers(NamedTuple):
    """Records of questions whose labels did not decide them, and each one's belief in its gold set."""

    questions: Sequence[Question]
    records: Sequence[Record]
    beliefs: Sequence[float] = ()


def choose(
    options: CompileOptions,
    baseline: Program,
    proposal: Proposal,
    held_out: Sequence[Question],
    validated: Answers | None,
) -> tuple[Program, HeldOut | None]:
    """The proposal if it gains, and else the baseline. Without `validated` answers, it is run on `held_out`."""
    if proposal.program is None:
        proposal.notes.append("The baseline was kept.")
        return baseline, None
    after = validated or Answers(held_out, list(answer_all(proposal.program, enumerate(held_out))))
    questions, before = after.questions, list(answer_all(baseline, enumerate(after.questions)))
    scores = HeldOut(
        questions=len(questions),
        folds=FOLDS if validated else None,
        baseline=intervals(questions, before),
        candidate=intervals(questions, after.records),
        gain=paired_difference(questions, after.records, before),
        baseline_failed=sum(record.answer is None for record in before),
        candidate_failed=sum(record.answer is None for record in after.records),
        baseline_tokens=fmean(record.usage.tokens for record in before),
        candidate_tokens=fmean(record.usage.tokens for record in after.records),
    )
    gain = _merit(options.metric, scores.candidate, after.records) - _merit(options.metric, scores.baseline, before)
    if validated:
        # On few labels the metric moves in jumps that are mostly luck.
        gain += 100 * (sum(validated.beliefs) - _beliefs(baseline, questions, before)) / len(questions)
        if proposal.chosen is not None:
            proposal.notes.append("The same questions chose the trial, so the gain is a little optimistic.")
    most_calls = options.max_calls_per_question
    if gain > 0:
        if scores.gain and scores.gain[options.metric].low <= 0:
            proposal.notes.append("The held-out gain is within noise: its interval includes zero.")
    elif options.optimizer != "search":
        proposal.notes.append("There is no held-out gain. The optimizer's program is returned all the same.")
    elif options.min_score is not None and proposal.chosen is not None:
        proposal.notes.append("There is no held-out gain; the program was chosen for its cost.")
    elif most_calls and fmean(record.usage.calls for record in before) > most_calls:
        proposal.notes.append("There is no held-out gain, but the baseline makes too many calls to be kept.")
    else:
        proposal.notes.append("There is no held-out gain, so the baseline was kept.")
        return baseline, scores
    return proposal.program, scores


def _merit(metric: str, scores: Estimates, records: Sequence[Record]) -> float:
    """The metric, with nothing earned for a failed question."""
    return scores[metric].value * fmean(each.answer is not None for each in records) if scores else 0


def _beliefs(program: Program, questions: Sequence[Question], records: Sequence[Record]) -> float:
    """The summed probability that the program gave the gold sets."""
    rule, total = program.settings.rule or DecisionRule(), 0.0
    for question, record in answered(questions, records):
        assert record.graph
        total += Labelled(question, record.graph, vectors_for(rule, question)).decided(rule, program.settings.allowed)[
            1
        ]
    return total
