"""Measuring what compiling gained, and keeping the baseline if it gained nothing."""

from collections.abc import Sequence
from statistics import fmean

from rexgot.eval.compile_record import HeldOut
from rexgot.eval.statistics import Estimates, intervals, paired_difference
from rexgot.inference.records import Record, answer_all
from rexgot.optimize.learning import Answers
from rexgot.optimize.options import CompileOptions
from rexgot.optimize.rule.cross_validation import FOLDS
from rexgot.optimize.search.search import Proposal
from rexgot.optimize.stages import Stages
from rexgot.programs.program import Program
from rexgot.question import Question


def choose(
    options: CompileOptions, baseline: Program, proposal: Proposal, held_out: Sequence[Question], stages: Stages
) -> tuple[Program, HeldOut | None]:
    """The proposal if it gains, and else the baseline. That is measured on `held_out`, or else by the `stages`."""
    if proposal.program is None:
        proposal.notes.append("The baseline was kept.")
        return baseline, None
    if held_out:
        before, after = (
            Answers(held_out, list(answer_all(each, enumerate(held_out)))) for each in (baseline, proposal.program)
        )
    else:
        before, after = stages["Baseline"], list(stages.values())[-1]
    scores = _compared(after.questions, before.records, after.records, folds=None if held_out else FOLDS)
    if _gains(options.metric, scores, before, after):
        if scores.gain and scores.gain[options.metric].low <= 0:
            proposal.notes.append("The held-out gain is within noise: its interval includes zero.")
        return proposal.program, scores
    if reason := _reason_to_keep_without_gain(options, proposal, before.records):
        proposal.notes.append(reason)
        return proposal.program, scores
    proposal.notes.append("There is no held-out gain, so the baseline was kept.")
    return baseline, scores


def _gains(metric: str, scores: HeldOut, before: Answers, after: Answers) -> bool:
    """On few labels the metric moves in jumps that are mostly luck, so less likely gold sets count against a rise."""
    gain = _earned(metric, scores.candidate, after.records) - _earned(metric, scores.baseline, before.records)
    likelier = 100 * (sum(after.gold_probabilities) - sum(before.gold_probabilities)) / len(after.questions)
    return gain > 0 and gain + likelier > 0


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
