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
from rexgot.inference.preflight import checked_keys
from rexgot.lm.embedding import DEFAULT_ENCODER, embed
from rexgot.lm.metering import Memo, remembering
from rexgot.lm.model import describe
from rexgot.lm.usage import Meter
from rexgot.optimize.changes import changes_between
from rexgot.optimize.dspy_optimizers import check_dspy_options, is_chat, run_dspy_optimizer
from rexgot.optimize.gain import choose
from rexgot.optimize.learning import TRAINING, Learner, check_trainable
from rexgot.optimize.options import CompileOptions, Optimizer
from rexgot.optimize.rule.cross_validation import untaught_tags
from rexgot.optimize.rule.fitter import RuleFitter, usual_metric
from rexgot.optimize.search.demonstrations import predictors_by_name
from rexgot.optimize.search.forecast import WHOLE
from rexgot.optimize.search.search import Proposal, search
from rexgot.optimize.split import by_dialogue, split
from rexgot.optimize.stages import Candidate, gain_parts, taught_in_stages
from rexgot.programs.asking.demonstrations import most_demos
from rexgot.programs.decision.priors import Metric
from rexgot.programs.lesson import can_train
from rexgot.programs.own import OwnModule, as_given, as_program
from rexgot.programs.program import Program
from rexgot.programs.settings import Learnable, Origin
from rexgot.programs.shots import checked_learn, from_other_dialogues
from rexgot.question import Question, Task, fingerprint, shared_options
from rexgot.storage import validated

HELD_OUT_SHARE = 0.3
_FEWEST_TO_HALVE = 6
_SEARCH_PERCENT_BESIDE_TRAINING = 25


class Compiler(Teleprompter):
    """A DSPy optimizer for any module that returns `answer`.

    Args:
        teacher: A model to bootstrap demonstrations with and, for `mipro` and `gepa`, to write instructions.
        progress: Called with the work done and the whole: in percent or, under DSPy's optimizers, in answers.
        metric: The score to raise. None is `f1` on tags, and else `em`.

    The other arguments are the fields of `CompileOptions`.
    """

    def __init__(
        self,
        *,
        teacher: dspy.BaseLM | None = None,
        progress: Progress | None = None,
        optimizer: Optimizer = "search",
        learn: str | Iterable[str] | None = None,
        metric: Metric | None = None,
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
        options["learn"] = [learn] if isinstance(learn, str) else list(learn or ()) or None
        options["metric"] = metric or "em"
        self.options = validated("compile", CompileOptions, options)
        if optimizer != "search" and self.options.learn not in (None, ["prompt"]):
            raise InputError(f"the optimizer {optimizer} changes only the prompt; leave out --learn, or --optimizer")
        if not self.options.learns("prompt"):
            self.options = self.options.model_copy(update={"max_demos": 0})
        check_dspy_options(self.options, is_chat(teacher))
        self._metric = metric
        self._teacher = teacher
        self._progress = progress or (lambda done, total: None)

    def compile(self, student: dspy.Module, *, trainset: Iterable[Any], valset: Iterable[Any] | None = None) -> Any:
        """Return a new program of the student's class, whose `origin.report` says what was found.

        The sets hold `Question`s or `dspy.Example`s. `valset` is only used to measure the gain. Without one, the
        search cross-validates; DSPy's optimizers and plain modules hold 30% of `trainset` out.
        """
        student = as_program(student)
        started, lm = time.perf_counter(), student.main_lm()
        checked_learn(self.options.learn, student)
        cross_validates = self.options.optimizer == "search" and not isinstance(student, OwnModule)
        if cross_validates and valset is None:
            train, held_out = load_data(trainset, labelled=True), list[Question]()
        else:
            train, held_out = self.partition(trainset, valset)
        self.options = self.options.model_copy(update={"metric": self.metric_for(train)})
        baseline = self._baseline(student)
        learn = self._learnable(baseline)
        memo: Memo = {}
        with Meter().running() as meter, remembering(memo):
            proposal = self._proposal(baseline, train, held_out, learn, memo)
            candidates = [Candidate(proposal.program, {})] if proposal.program else []
            if cross_validates and proposal.program:
                learner = Learner(learn, self._fitter(proposal), self.options.seed, self._report_training)
                candidates = taught_in_stages(baseline, proposal, train, learner)
                proposal.notes += learner.notes
            result, scores, stages = choose(self.options, baseline, proposal, candidates, held_out)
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
            changes=changes_between(baseline, result),
            parts=gain_parts(stages),
            on_tags=bool(shared_options(train)),
            trials=proposal.trials,
            notes=[
                *proposal.notes,
                *_describe_untaught(train),
                _describe_count_prior(result),
                _describe_text_held(result, task),
            ],
            seconds=time.perf_counter() - started,
            usage=meter.usage,
        )
        seen = {question.dialogue_key for question in train + held_out}
        result.origin = Origin(
            method=self.options.optimizer,
            lm={key: value for key, value in describe(lm).items() if key != "api_base"},
            data_hash=fingerprint(train + held_out),
            dialogues=sorted(seen.union(student.origin.dialogues if student.origin else ())),
            checked=checked_keys(train + held_out, student.origin),
            task=task,
            report=record.model_dump(mode="json"),
        )
        return as_given(result)

    def metric_for(self, questions: Sequence[Question]) -> Metric:
        return self._metric or usual_metric(questions)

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

    def _learnable(self, baseline: Program) -> set[Learnable]:
        """A model that cannot be trained is refused before any work, if its weights were asked for."""
        if self.options.learn is None:
            return {"prompt", "rule", "weights"} if can_train(baseline) else {"prompt", "rule"}
        if "weights" in self.options.learn:
            check_trainable(baseline)
        return set(self.options.learn)

    def _proposal(
        self, baseline: Program, train: list[Question], held_out: list[Question], learn: set[Learnable], memo: Memo
    ) -> Proposal:
        if self.options.optimizer != "search":
            return Proposal(run_dspy_optimizer(baseline, train, self.options, self._teacher, self._progress))
        searched = train
        if not held_out and len(by_dialogue(train)) >= _FEWEST_TO_HALVE:
            # The other half measures what a chosen trial gains.
            searched, _ = split(train, 0.5, self.options.seed)
        percent = _SEARCH_PERCENT_BESIDE_TRAINING if "weights" in learn else WHOLE

        def report(done: int, total: int) -> None:
            self._progress(percent * done // total, WHOLE)

        return search(baseline, searched, self.options, self._teacher, memo, report)

    def _report_training(self, done: int, total: int, label: str) -> None:
        if label == TRAINING:
            begun = _SEARCH_PERCENT_BESIDE_TRAINING
            self._progress(begun + (WHOLE - 1 - begun) * done // total, WHOLE)

    def _fitter(self, proposal: Proposal) -> RuleFitter:
        encoder = self._encoder(proposal) if self.options.learns("rule") else ""
        return RuleFitter(self.options.metric, self.options.count_prior, encoder)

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
        "weights that were trained on it": program.settings.weights,
        "hashes of the dialogues": True,
    }
    return f"Of your text, the program holds: {'; '.join(name for name, present in held.items() if present)}."


def _describe_untaught(train: Sequence[Question]) -> list[str]:
    names = "; ".join(name.rstrip(".") for name in untaught_tags(train))
    return [f"No label says yes to these tags, so they are decided as before: {names}."] if names else []


def _describe_count_prior(program: Program) -> str:
    if program.settings.rule and program.settings.rule.count_prior:
        return "The program learned how many options tend to be right, and will do worse on data where that differs."
    return "The program has no learned answer count."
