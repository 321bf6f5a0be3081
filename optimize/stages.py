"""Teaching the program that the search proposes, and finding what each kind of change gains."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from rexgot.eval.compile_record import GainPart
from rexgot.eval.statistics import paired_difference
from rexgot.inference.records import answer_all
from rexgot.optimize.learning import Answers, Learner, Taught
from rexgot.optimize.search.search import Proposal
from rexgot.programs.asking.demonstrations import most_demos
from rexgot.programs.program import Program
from rexgot.programs.shots import from_other_dialogues
from rexgot.question import Question, are_tags, shared_options

Stages = dict[str, Answers]
"""By the kind of change that each adds to the one before, answers to questions that it was not fitted on."""


class Candidate(NamedTuple):
    """A program that compiling may return, and the stages from the baseline to it."""

    program: Program
    stages: Stages


def taught_in_stages(
    baseline: Program, proposal: Proposal, train: Sequence[Question], learner: Learner
) -> list[Candidate]:
    """The proposed program with all that it learned and then, if that includes weights, without those."""
    assert proposal.program
    program = proposal.program.with_settings(rule=baseline.settings.rule)
    questions = from_other_dialogues(train, proposal.shown)
    records = list(answer_all(baseline.with_settings(rule=None), enumerate(questions)))
    stages = {"Baseline": replace(learner, learn=()).with_rule(baseline, questions, records).held_out}
    taught = learner.with_rule(baseline, questions, records)
    if taught.rule and taught.rule.count_prior:
        counting = replace(learner, fitter=replace(learner.fitter, encoder="", tag_biases=False))
        stages["Answer count"] = counting.with_rule(baseline, questions, records).held_out
    if taught.rule and (taught.rule.option_bias or taught.rule.similar or not taught.rule.count_prior):
        stages["Tag biases and similar examples" if shared_options(questions) else "Similar examples"] = taught.held_out
    if proposal.chosen is not None:
        taught = learner.rule_alone(_without_demonstrations(program), questions)
        stages["Samples and paths"] = taught.held_out
        if most_demos(program):
            taught = learner.rule_alone(program, questions)
            stages["Demonstrations"] = taught.held_out
    # The questions that chose a trial would flatter it.
    measured = questions if proposal.chosen is None else from_other_dialogues(questions, proposal.searched)
    plain = _candidate(program, taught, stages, measured or questions)
    tuned = learner.with_weights(program, taught)
    if not tuned.weights:
        return [plain]
    replaces_rule = taught.rule and are_tags(questions)
    stages["Weights, in place of most of the rule" if replaces_rule else "Weights"] = tuned.held_out
    return [_candidate(program, tuned, stages, measured or questions), plain]


def _candidate(program: Program, taught: Taught, stages: Stages, measured: Sequence[Question]) -> Candidate:
    settings = program.settings
    program = program.with_settings(rule=taught.rule or settings.rule, weights=taught.weights or settings.weights)
    return Candidate(program, {name: answers.among(measured) for name, answers in stages.items()})


def _without_demonstrations(program: Program) -> Program:
    plain: Program = program.deepcopy()
    for predictor in plain.predictors():
        predictor.demos = []
    return plain


def gain_parts(stages: Stages) -> list[GainPart]:
    return [
        GainPart(name=name, gain=paired_difference(after.questions, after.records, before.records))
        for (_, before), (name, after) in pairwise(stages.items())
    ]
