"""`Compiler`: optimize a program, then check the result on dialogues that the optimizer never saw."""

import time
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import dspy
from dspy.teleprompt import Teleprompter

from rexgot.data.loading import load_data
from rexgot.decision.rule import Metric
from rexgot.errors import InputError, RexgotWarning
from rexgot.eval.compile_record import CompileRecord, HeldOut
from rexgot.eval.run_folder import Run
from rexgot.eval.runs import Progress, evaluate
from rexgot.eval.statistics import paired_difference
from rexgot.lm.metering import Memo, remembering
from rexgot.lm.model import describe, is_local
from rexgot.lm.usage import Meter
from rexgot.optimize.options import CompileOptions, Optimizer
from rexgot.optimize.search.search import Proposal, search
from rexgot.optimize.split import split
from rexgot.optimize.stock import check_stock_options, is_chat, run_stock
from rexgot.programs.few_shot import from_other_dialogues
from rexgot.programs.own import as_given, as_program
from rexgot.programs.program import Program
from rexgot.programs.settings import Origin
from rexgot.question import Question, fingerprint
from rexgot.storage import validated

HELD_OUT_SHARE = 0.3


class Compiler(Teleprompter):
    """A DSPy optimizer for any module that returns `answer`.

    Args:
        teacher: A model to bootstrap demonstrations with and, for `mipro` and `gepa`, to write instructions.
        progress: Called with the trials done and wanted.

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
        trials: int = 60,
        passes: float = 3.5,
        timeout: float | None = None,
        max_cost: float | None = None,
        max_calls_per_question: float | None = None,
        storage: str | None = None,
        seed: int = 0,
    ) -> None:
        options = {name: value for name, value in locals().items() if name in CompileOptions.model_fields}
        self.options = validated("compile", CompileOptions, options)
        check_stock_options(self.options, is_chat(teacher))
        self._teacher = teacher
        self._progress = progress or (lambda done, total: None)

    def compile(self, student: dspy.Module, *, trainset: Iterable[Any], valset: Iterable[Any] | None = None) -> Any:
        """Return a new program of the student's class, whose `origin.report` says what was found.

        The sets hold `Question`s or `dspy.Example`s. `valset` is only used to measure the gain; without one,
        30% of `trainset` is held out for that.
        """
        student = as_program(student)
        started, lm = time.perf_counter(), student.main_lm()
        train, held_out = self.partition(trainset, valset)
        baseline = self._baseline(student)
        memo: Memo = {}
        with Meter().running() as meter, remembering(memo):
            if self.options.optimizer == "search":
                proposal = search(baseline, train, self.options, self._teacher, memo, self._progress)
            else:
                proposal = Proposal(run_stock(baseline, train, self.options, self._teacher))
            result, scores = self._choose(baseline, proposal, held_out)
        rule = result.settings.rule
        record = CompileRecord(
            metric=self.options.metric,
            kept_baseline=result is baseline,
            count_prior=bool(rule and rule.count_prior),
            held_out=scores,
            chosen=None if result is baseline else proposal.chosen,
            trials=proposal.trials,
            notes=[*proposal.notes, _describe_count_prior(result)],
            seconds=time.perf_counter() - started,
            usage=meter.usage,
        )
        seen = {question.dialogue_key for question in train + held_out}
        result.origin = Origin(
            method=self.options.optimizer,
            lm={key: value for key, value in describe(lm).items() if key != "api_base"},
            data_hash=fingerprint(train + held_out),
            dialogues=sorted(seen.union(student.origin.dialogues if student.origin else ())),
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
        apart = from_other_dialogues(train, held_out)
        if not apart:
            raise InputError("every training dialogue is in the validation data too; use separate dialogues")
        if shared := len({each.dialogue_key for each in train} - {each.dialogue_key for each in apart}):
            message = f"{shared} dialogues are in both the training and the validation data, and were not trained on"
            warnings.warn(message, RexgotWarning, stacklevel=1)
        return apart, held_out

    def _baseline(self, student: Program) -> Program:
        """The student, with its reasoning fixed and without a count prior that is now forbidden."""
        rule = student.settings.rule
        if rule and not self.options.count_prior:
            rule = rule.model_copy(update={"count_prior": None})
        one_kind = len({is_local(step.model()) for step in student.steps}) == 1
        reasoning = student.reasoning().name if one_kind else student.settings.reasoning
        baseline = student.with_settings(reasoning=reasoning, rule=rule)
        baseline.origin = None
        baseline.module._compiled = False
        return baseline

    def _choose(
        self, baseline: Program, proposal: Proposal, held_out: Sequence[Question]
    ) -> tuple[Program, HeldOut | None]:
        if proposal.program is None:
            proposal.notes.append("The baseline was kept.")
            return baseline, None
        before, after = evaluate(baseline, held_out), evaluate(proposal.program, held_out)
        scores = HeldOut(
            questions=len(held_out),
            baseline=before.summary.intervals,
            candidate=after.summary.intervals,
            gain=paired_difference(held_out, after.records, before.records),
            baseline_failed=before.summary.failed,
            candidate_failed=after.summary.failed,
        )
        most_calls = self.options.max_calls_per_question
        if self._merit(after) > self._merit(before):
            if scores.gain and scores.gain[self.options.metric].low <= 0:
                proposal.notes.append("The held-out gain is within noise: its interval includes zero.")
        elif self.options.optimizer != "search":
            proposal.notes.append("There is no held-out gain. The optimizer's program is returned all the same.")
        elif most_calls and before.summary.usage.calls > most_calls * len(held_out):
            proposal.notes.append("There is no held-out gain, but the baseline makes too many calls to be kept.")
        else:
            proposal.notes.append("There is no held-out gain, so the baseline was kept.")
            return baseline, scores
        return proposal.program, scores

    def _merit(self, run: Run) -> float:
        """The metric, with nothing earned for a failed question."""
        summary = run.summary
        return (getattr(summary, self.options.metric) or 0) * (1 - summary.failed / summary.questions)


def _describe_count_prior(program: Program) -> str:
    if program.settings.rule and program.settings.rule.count_prior:
        return "The program learned how many options tend to be right, and will do worse on data where that differs."
    return "The program has no learned answer count."
