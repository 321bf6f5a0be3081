"""Measuring what compiling gained, and keeping the baseline if it gained nothing."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from rexgot.eval.compile_record import HeldOut
from rexgot.eval.statistics import Estimates, intervals, paired_difference
from rexgot.inference.records import Record, answer_all
from rexgot.optimize.learning import Answers
from rexgot.optimize.options import CompileOptions
from rexgot.optimize.rule.cross_validation import FOLDS
from rexgot.optimize.search.search import Proposal
from rexgot.optimize.stages import Candidate, Stages
from rexgot.programs.program import Program
from rexgot.question import Question


class Choice(NamedTuple):
    """The program to return, what was measured, and the stages that the measured candidate went through."""

    program: Program
    scores: HeldOut | None
    stages: Stages


def choose(
    options: CompileOptions,
    baseline: Program,
    proposal: Proposal,
    candidates: Sequence[Candidate],
    held_out: Sequence[Question],
) -> Choice:
    """The first candidate that gains, and else the baseline. That is measured on `held_out`, or else by its stages."""
    if not candidates:
        proposal.notes.append("The baseline was kept.")
        return Choice(baseline, None, {})
    before = _answers(baseline, held_out) if held_out else candidates[0].stages["Baseline"]
    without_gain: list[Choice] = []
    for program, stages in candidates:
        after = _answers(program, held_out) if held_out else list(stages.values())[-1]
        scores = _compared(after.questions, before.records, after.records, folds=None if held_out else FOLDS)
        if _gains(options.metric, scores, before, after):
            proposal.notes += _describe_gain(options.metric, scores, lacks_weights=bool(without_gain))
            return Choice(program, scores, stages)
        without_gain.append(Choice(program, scores, stages))
    if reason := _reason_to_keep_without_gain(options, proposal, before.records):
        proposal.notes.append(reason)
        return without_gain[0]
    proposal.notes.append("There is no held-out gain, so the baseline was kept.")
    return without_gain[0]._replace(program=baseline)


def _answers(program: Program, questions: Sequence[Question]) -> Answers:
    return Answers(questions, list(answer_all(program, enumerate(questions))))


def _describe_gain(metric: str, scores: HeldOut, lacks_weights: bool) -> Iterator[str]:
    if lacks_weights:
        yield "The weights were left alone: with them, there was no held-out gain."
    if scores.gain and scores.gain[metric].low <= 0:
        yield f"The held-out gain in {metric.upper()} is within noise: its interval includes zero."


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
