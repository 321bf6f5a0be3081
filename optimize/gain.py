"""Measuring what compiling gained, and keeping the baseline if it gained nothing."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from rexgot.eval.compile_record import HeldOut
from rexgot.eval.statistics import Estimates, intervals, paired_difference
from rexgot.inference.records import Record, answer_all, answered
from rexgot.optimize.options import CompileOptions
from rexgot.optimize.rule.cross_validation import FOLDS
from rexgot.optimize.rule.labelled import labelled_rows
from rexgot.optimize.search.search import Proposal
from rexgot.programs.outcome import vectors_for
from rexgot.programs.program import Program
from rexgot.question import Question


class Answers(NamedTuple):
    """Records of questions whose labels did not decide them, and the probability that each gave its gold set."""

    questions: Sequence[Question]
    records: Sequence[Record]
    gold_probabilities: Sequence[float] = ()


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
    questions = after.questions
    before = list(answer_all(baseline, enumerate(questions)))
    scores = _compared(questions, before, after.records, folds=FOLDS if validated else None)
    gain = _earned(options.metric, scores.candidate, after.records) - _earned(options.metric, scores.baseline, before)
    if validated:
        # On few labels the metric moves in jumps that are mostly luck.
        likelier = sum(validated.gold_probabilities) - sum(_gold_probabilities(baseline, questions, before))
        gain += 100 * likelier / len(questions)
        if proposal.chosen is not None:
            proposal.notes.append("The same questions chose the trial, so the gain is a little optimistic.")
    if gain > 0:
        if scores.gain and scores.gain[options.metric].low <= 0:
            proposal.notes.append("The held-out gain is within noise: its interval includes zero.")
        return proposal.program, scores
    if reason := _reason_to_keep_without_gain(options, proposal, before):
        proposal.notes.append(reason)
        return proposal.program, scores
    proposal.notes.append("There is no held-out gain, so the baseline was kept.")
    return baseline, scores


def _compared(
    questions: Sequence[Question], before: Sequence[Record], after: Sequence[Record], folds: int | None
) -> HeldOut:
    return HeldOut(
        questions=len(questions),
        folds=folds,
        baseline=intervals(questions, before),
        candidate=intervals(questions, after),
        gain=paired_difference(questions, after, before),
        baseline_failed=sum(record.answer is None for record in before),
        candidate_failed=sum(record.answer is None for record in after),
        baseline_tokens=fmean(record.usage.tokens for record in before),
        candidate_tokens=fmean(record.usage.tokens for record in after),
    )


def _reason_to_keep_without_gain(options: CompileOptions, proposal: Proposal, baseline: Sequence[Record]) -> str | None:
    most_calls = options.max_calls_per_question
    if options.optimizer != "search":
        return "There is no held-out gain. The optimizer's program is returned all the same."
    if options.min_score is not None and proposal.chosen is not None:
        return "There is no held-out gain; the program was chosen for its cost."
    if most_calls and fmean(record.usage.calls for record in baseline) > most_calls:
        return "There is no held-out gain, but the baseline makes too many calls to be kept."
    return None


def _earned(metric: str, scores: Estimates, records: Sequence[Record]) -> float:
    """The metric, with nothing earned for a failed question."""
    return scores[metric].value * fmean(each.answer is not None for each in records) if scores else 0


def _gold_probabilities(program: Program, questions: Sequence[Question], records: Sequence[Record]) -> list[float]:
    policy = program.settings.policy
    rows = labelled_rows(answered(questions, records))
    rows = [row._replace(vectors=vectors_for(policy.rule, row.question)) for row in rows]
    return [row.decided(policy).probability_of(row.question.gold) for row in rows]
