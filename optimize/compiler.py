"""`Compiler`: optimize a program, then check the result on dialogues that the optimizer never saw."""

import time
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import dspy
from dspy.teleprompt import Teleprompter

from rexgot.data.loading import load_data, without_row_numbers
from rexgot.errors import InputError, ModelError, RexgotWarning
from rexgot.eval.compile_record import CompileRecord, StepChoice
from rexgot.eval.runs import Progress
from rexgot.inference.records import answer_all, answered
from rexgot.lm.embedding import DEFAULT_ENCODER, embed
from rexgot.lm.metering import Memo, remembering
from rexgot.lm.model import describe
from rexgot.lm.usage import Meter
from rexgot.optimize.dspy_optimizers import check_dspy_options, is_chat, run_dspy_optimizer
from rexgot.optimize.gain import Answers, choose
from rexgot.optimize.options import CompileOptions, Optimizer
from rexgot.optimize.rule.cross_validation import cross_validate
from rexgot.optimize.rule.fitter import RuleFitter
from rexgot.optimize.rule.labelled import labelled_rows
from rexgot.optimize.search.demonstrations import predictors_by_name
from rexgot.optimize.search.forecast import WHOLE
from rexgot.optimize.search.search import Proposal, search
from rexgot.optimize.split import by_dialogue, split
from rexgot.programs.asking.demonstrations import most_demos
from rexgot.programs.decision.priors import Metric
from rexgot.programs.own import OwnModule, as_given, as_program
from rexgot.programs.program import Program
from rexgot.programs.settings import Origin
from rexgot.programs.shots import from_other_dialogues
from rexgot.question import Question, Task, fingerprint
from rexgot.storage import validated

HELD_OUT_SHARE = 0.3


class Compiler(Teleprompter):
    """A DSPy optimizer for any module that returns `answer`.

    Args:
        teacher: A model to bootstrap demonstrations with and, for `mipro` and `gepa`, to write instructions.
        progress: Called with the work done and the whole: in percent or, under DSPy's optimizers, in answers.

    The other arguments are the fields of `CompileOptions`.
    """

    def __init__(
        self,
        *,
        teacher: dspy.BaseLM | None = None,
        progress: Progress | None = None,
        optimizer: Optimizer = "search",
        metric: Metric = "em",
        count_prior: bool = True,
        max_demos: int = 2,
        encoder: str | None = DEFAULT_ENCODER,
        trials: int | None = None,
        passes: float = 3.5,
        timeout: float | None = None,
        max_cost: float | None = None,
        max_calls_per_question: float | None = None,
        min_score: float | None = None,
        storage: str | None = None,
        seed: int = 0,
    ) -> None:
        options = {name: value for name, value in locals().items() if name in CompileOptions.model_fields}
        self.options = validated("compile", CompileOptions, options)
        check_dspy_options(self.options, is_chat(teacher))
        self._teacher = teacher
        self._progress = progress or (lambda done, total: None)

    def compile(self, student: dspy.Module, *, trainset: Iterable[Any], valset: Iterable[Any] | None = None) -> Any:
        """Return a new program of the student's class, whose `origin.report` says what was found.

        The sets hold `Question`s or `dspy.Example`s. `valset` is only used to measure the gain. Without one, the
        search cross-validates; DSPy's optimizers and plain modules hold 30% of `trainset` out.
        """
        student = as_program(student)
        started, lm = time.perf_counter(), student.main_lm()
        learns_rule = self.options.optimizer == "search" and not isinstance(student, OwnModule)
        if learns_rule and valset is None:
            train, held_out = load_data(trainset, labelled=True), list[Question]()
        else:
            train, held_out = self.partition(trainset, valset)
        baseline = self._baseline(student)
        memo: Memo = {}
        with Meter().running() as meter, remembering(memo):
            if self.options.optimizer == "search":
                proposal = search(baseline, train, self.options, self._teacher, memo, self._progress)
            else:
                proposal = Proposal(run_dspy_optimizer(baseline, train, self.options, self._teacher, self._progress))
            validated_on = self._learn_rule(proposal, train) if learns_rule else None
            result, scores = choose(self.options, baseline, proposal, held_out, None if held_out else validated_on)
        if self.options.optimizer == "search":
            self._progress(WHOLE, WHOLE)
        rule, task = result.settings.rule, Task.of(train + held_out)
        record = CompileRecord(
            metric=self.options.metric,
            kept_baseline=result is baseline,
            count_prior=bool(rule and rule.count_prior),
            held_out=scores,
            chosen=None if result is baseline else proposal.chosen,
            steps=_steps_chosen(result),
            trials=proposal.trials,
            notes=[*proposal.notes, _describe_count_prior(result), _describe_text_held(result, task)],
            seconds=time.perf_counter() - started,
            usage=meter.usage,
        )
        seen = {question.dialogue_key for question in train + held_out}
        result.origin = Origin(
            method=self.options.optimizer,
            lm={key: value for key, value in describe(lm).items() if key != "api_base"},
            data_hash=fingerprint(train + held_out),
            dialogues=sorted(seen.union(student.origin.dialogues if student.origin else ())),
            task=task,
            report=record.model_dump(mode="json"),
        )
        return as_given(result)

    def partition(self, trainset: Iterable[Any], valset: Iterable[Any] | None) -> tuple[list[Question], list[Question]]:
        """The questions to learn from, and those to measure the gain on."""
        train = load_data(trainset, labelled=True)
        if valset is None:
            held_out, train = split(train, HELD_OUT_SHARE, self.options.seed)
            return train, held_out
        held_out = load_data(valset, labelled=True)
        apart = from_other_dialogues(train, without_row_numbers(held_out))
        if not apart:
            raise InputError("every training dialogue is in the validation data too; use separate dialogues")
        if shared := len({each.dialogue_key for each in train} - {each.dialogue_key for each in apart}):
            message = f"did not train on {shared} of the dialogues, which the validation data has too"
            warnings.warn(message, RexgotWarning, stacklevel=1)
        return apart, held_out

    def _baseline(self, student: Program) -> Program:
        """The student, with its reasoning fixed and without a count prior that is now forbidden."""
        rule = student.settings.rule
        if rule and not self.options.count_prior:
            rule = rule.model_copy(update={"count_prior": None})
        one_kind = len({step.asker(student.settings.reasoning).reasoning for step in student.steps}) == 1
        reasoning = student.asker().reasoning if one_kind else student.settings.reasoning
        baseline = student.with_settings(reasoning=reasoning, rule=rule)
        baseline.origin = None
        baseline.lesson = None
        baseline.module._compiled = False
        return baseline

    def _learn_rule(self, proposal: Proposal, train: Sequence[Question]) -> Answers | None:
        """Give the proposed program a rule from all the labels, and return its cross-validated answers."""
        if proposal.program is None:
            return None
        questions, program = from_other_dialogues(train, proposal.shown), proposal.program
        records = list(answer_all(program.with_settings(rule=None), enumerate(questions)))
        pairs = answered(questions, records)
        if len(by_dialogue([question for question, _ in pairs])) < 2:
            proposal.program = None
            return None
        fitter = RuleFitter(self.options.metric, self.options.count_prior, self._encoder(proposal))
        rule, held_out = cross_validate(fitter, labelled_rows(pairs), program.settings.policy, self.options.seed)
        proposal.program = program.with_settings(rule=rule)
        for (_, record), answer in zip(pairs, held_out.answers, strict=True):
            record.answer = answer
        return Answers(questions, records, held_out.gold_probabilities)

    def _encoder(self, proposal: Proposal) -> str:
        try:
            if self.options.encoder:
                embed(self.options.encoder, [["Hello."]])
        except ModelError as error:
            # A user with only an API may have no way to the hub.
            if self.options.encoder != DEFAULT_ENCODER:
                raise
            proposal.notes.append(f"Similar examples were left out: {error}.")
            return ""
        return self.options.encoder or ""


def _steps_chosen(program: Program) -> list[StepChoice]:
    samples = {name: own.samples for name, own in program.settings.steps.items()}
    predictors = predictors_by_name(program).items()
    return [StepChoice(name=name, demos=len(each.demos), samples=samples.get(name, 1)) for name, each in predictors]


def _describe_text_held(program: Program, task: Task | None) -> str:
    rule = program.settings.rule
    held = {
        "the question": task,
        "the options": task or (rule and rule.option_bias),
        "whole dialogues, as demonstrations": most_demos(program),
        "weighted sums of sentence vectors and of hashed letters": rule and rule.similar,
        "hashes of the dialogues": True,
    }
    return f"Of your text, the program holds: {'; '.join(name for name, present in held.items() if present)}."


def _describe_count_prior(program: Program) -> str:
    if program.settings.rule and program.settings.rule.count_prior:
        return "The program learned how many options tend to be right, and will do worse on data where that differs."
    return "The program has no learned answer count."
