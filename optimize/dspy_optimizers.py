"""DSPy's own optimizers, set up for our programs."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import wraps
from itertools import count
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError

from rexgot.errors import InputError, ModelError
from rexgot.eval.metrics import exact_match, macro_f1
from rexgot.eval.runs import Progress
from rexgot.lm.adapter import DefaultAdapter
from rexgot.lm.backends import backend_of
from rexgot.lm.model import check_usable, questions_at_once
from rexgot.optimize.options import CompileOptions
from rexgot.optimize.reasoned import add_reasons
from rexgot.optimize.split import split
from rexgot.programs.own import as_program
from rexgot.programs.program import Program
from rexgot.programs.shots import as_example
from rexgot.question import Question

_INSTRUCTION_WRITERS = ("mipro", "gepa")
_MIPRO_CANDIDATES = 4
_GEPA_MINIBATCH = 3
_TRIALS = 60


def check_dspy_options(options: CompileOptions, has_chat_teacher: bool) -> None:
    if options.optimizer in _INSTRUCTION_WRITERS and not has_chat_teacher:
        raise InputError(f"--optimizer {options.optimizer} writes instructions; give it an API model with --teacher")
    bounds = ("timeout", "max_cost", "max_calls_per_question", "min_score")
    unused = [name for name in bounds if getattr(options, name) is not None]
    if options.optimizer != "search" and unused:
        raise InputError(f"--{unused[0].replace('_', '-')} applies only to --optimizer search; leave it out")


def is_chat(lm: dspy.BaseLM | None) -> bool:
    return lm is not None and backend_of(lm).follows_formats


def run_dspy_optimizer(
    program: Program,
    train: Sequence[Question],
    options: CompileOptions,
    teacher: dspy.BaseLM | None,
    progress: Progress,
) -> Program:
    """`progress` counts the answers that were scored."""
    scored, most = count(1), _most_answers(options, len(train))

    def metric(*arguments: Any, **named: Any) -> Any:
        progress(min(next(scored), most), most)
        return plain(*arguments, **named)

    plain = exact_match if options.metric == "em" else macro_f1
    # DSPy prints its progress where our results go.
    with redirect_stdout(sys.stderr), dspy.context(adapter=dspy.settings.adapter or DefaultAdapter()):
        try:
            result = as_program(_optimize(program, train, options, teacher, wraps(plain)(metric)))
        except AdapterParseError:
            raise ModelError(
                f"the teacher ignored the reply format of {options.optimizer}; use a stronger one"
            ) from None
        finally:
            check_usable(teacher)
            check_usable(program.main_lm())
    # They unbind each predictor's model.
    for tuned, given in zip(result.predictors(), program.predictors(), strict=True):
        tuned.lm = given.lm
    if options.optimizer == "labeled":
        add_reasons(result)
    return result


def _most_answers(options: CompileOptions, questions: int) -> int:
    """MIPROv2 scores up to 50 questions a trial."""
    per_trial = {"gepa": 2 * _GEPA_MINIBATCH, "mipro": min(50, questions // 2)}.get(options.optimizer, 0)
    return questions + (options.trials or _TRIALS) * per_trial


def _example(question: Question, program: Program) -> dspy.Example:
    return as_example(question).with_inputs(*program.accepted(question.inputs()))


def _optimize(
    program: Program, train: Sequence[Question], options: CompileOptions, teacher: dspy.BaseLM | None, metric: Any
) -> dspy.Module:
    student, bootstrapper = program.module, program.module.deepcopy()
    if teacher:
        bootstrapper.set_lm(teacher)
    bootstrapping = {
        "metric": metric,
        "max_bootstrapped_demos": options.max_demos,
        "max_labeled_demos": 0,
        "max_errors": sys.maxsize,
        "teacher_settings": {"lm": teacher or program.main_lm()},
    }
    if options.optimizer in ("labeled", "bootstrap"):
        examples = [_example(question, program) for question in train]
        if options.optimizer == "labeled" or not options.max_demos:
            return dspy.LabeledFewShot(k=options.max_demos).compile(student, trainset=examples)
        return dspy.BootstrapFewShot(**bootstrapping).compile(student, teacher=bootstrapper, trainset=examples)
    valset, trainset = ([_example(question, program) for question in part] for part in split(train, 0.5, options.seed))
    common = {"num_threads": questions_at_once(program.main_lm()), "seed": options.seed}
    if options.optimizer == "mipro":
        mipro = dspy.MIPROv2(
            prompt_model=teacher,
            task_model=program.main_lm(),
            auto=None,
            num_candidates=_MIPRO_CANDIDATES,
            **bootstrapping,
            **common,
        )
        return mipro.compile(
            student,
            teacher=bootstrapper,
            trainset=trainset,
            valset=valset,
            num_trials=options.trials or _TRIALS,
            minibatch=len(valset) > 50,
            program_aware_proposer=False,
        )
    calls = _most_answers(options, 2 * len(valset))
    gepa = dspy.GEPA(
        metric, reflection_lm=teacher, max_metric_calls=calls, reflection_minibatch_size=_GEPA_MINIBATCH, **common
    )
    return gepa.compile(student, trainset=trainset, valset=valset)
