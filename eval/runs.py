"""Evaluating a program on labelled questions."""

import inspect
import json
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, get_args

import dspy

from rexgot.errors import InputError, RexgotWarning
from rexgot.eval.own_state import own_state
from rexgot.eval.run_folder import Run, RunFolder, locked
from rexgot.eval.summary import Setup, Summary, summarise
from rexgot.inference.cluster import Cluster
from rexgot.inference.preflight import run_warnings, with_stated_select
from rexgot.inference.records import Record, answer_all
from rexgot.lm.model import describe
from rexgot.lm.usage import Usage
from rexgot.programs.asking.demonstrations import most_demos
from rexgot.programs.lesson import what_shots_teach
from rexgot.programs.own import as_program
from rexgot.programs.program import Program
from rexgot.programs.saving import ProgramFile
from rexgot.programs.settings import BULKY, Learnable
from rexgot.question import Question, as_questions, digest, fingerprint

Progress = Callable[[int, int], None]
"""Called with how many are done, and of how many."""


def evaluate(
    program: dspy.Module,
    questions: Iterable[Any],
    out: str | Path | None = None,
    *,
    name: str = "",
    explain: bool = False,
    progress: Progress | None = None,
    cluster: Cluster | None = None,
    skipped: int = 0,
    on_record: Callable[[Record], None] | None = None,
) -> Run:
    """Answer and score `questions`, which are `Question`s or `dspy.Example`s, with any module that returns `answer`.

    With `out`, each answer is saved as it arrives, and a second call asks only what is missing or failed.
    `name` labels the data in the summary; that of a CICERO set, such as `cicero-v2:test`, also brings its `select`.
    `skipped` counts the invalid rows that were left out of the data. `on_record` sees each new record.
    """
    questions = list(as_questions(questions))
    if not questions or any(question.answer is None for question in questions):
        raise InputError("evaluating needs at least one question, and a gold answer for each")
    program = with_stated_select(as_program(program), name)
    setup = describe_setup(program, questions, explain)
    if cluster:
        setup.lm = cluster.describe_lm()
    cautions = run_warnings(program, questions)
    for message in cautions:
        warnings.warn(message, RexgotWarning, stacklevel=1)
    with ExitStack() as stack:
        folder = None
        if out is not None:
            stack.enter_context(locked(Path(out)))
            folder = RunFolder(Path(out), setup, questions)
            stack.callback(lambda opened: opened.note_state(own_state(program.module)), folder)
        records = dict(folder.records) if folder else {}
        missing = [each for each in enumerate(questions) if each[0] not in records or records[each[0]].error]
        answer = cluster.answer_all if cluster else answer_all
        arriving = answer(program, missing, explain=explain, ordered=False) if missing else []
        for record in _with_progress(arriving, len(questions) - len(missing), len(questions), progress):
            records[record.index] = _after(records.get(record.index), record)
            if folder:
                folder.add(record)
            if on_record:
                on_record(record)
        ordered = [records[index] for index in range(len(questions))]
        earlier = folder.earlier_summary() if folder and not missing else None
        summary = summarise(_as_taught(setup, program, earlier), name, questions, ordered, skipped)
        summary.warnings = cautions + _calibration_warnings(program, ordered)
        _note_lesson(summary, program, earlier)
        if folder:
            folder.finish(summary)
    return Run(summary, list(questions), ordered)


def _as_taught(setup: Setup, program: Program, earlier: Summary | None) -> Setup:
    """Whether shots taught an answer count is known only once they are learned."""
    if earlier:
        return setup.model_copy(update={"count_prior": earlier.count_prior})
    if program.lesson and program.lesson.rule:
        return setup.model_copy(update={"count_prior": bool(program.lesson.rule.count_prior)})
    return setup


def _note_lesson(summary: Summary, program: Program, earlier: Summary | None) -> None:
    """A run that had nothing left to ask has not learned its shots again, and goes by its `earlier` summary."""
    if earlier:
        summary.learned = earlier.learned
        summary.learning_usage = earlier.learning_usage
    elif learned := _learned_from_shots(program):
        summary.learned = learned
        summary.learning_usage = program.lesson.usage if program.lesson else None


def _learned_from_shots(program: Program) -> str:
    """In words. On a cluster, only the workers know whether weights were kept."""
    wanted = [name for name in get_args(Learnable) if name in what_shots_teach(program)]
    if "weights" in wanted and program.lesson and not program.lesson.weights:
        wanted.remove("weights")
        return f"{' and '.join(wanted)} but not weights" if wanted else "nothing"
    return " and ".join(wanted)


def _with_progress(records: Iterable[Record], done: int, total: int, progress: Progress | None) -> Iterator[Record]:
    report = progress or (lambda done, total: None)
    report(done, total)
    for count, record in enumerate(records, start=done + 1):
        yield record
        report(count, total)


def _after(failed: Record | None, record: Record) -> Record:
    """What a failed attempt spent stays on the bill."""
    if failed:
        record.seconds += failed.seconds
        record.usage += Usage(**failed.usage.model_dump(exclude={"calls", "input_tokens", "output_tokens"}))
    return record


def describe_setup(program: Program, questions: Sequence[Question], explain: bool = False) -> Setup:
    settings, lm = program.resolved_settings(), program.main_lm()
    others = {name: each.lm or dspy.settings.lm for name, each in program.named_predictors()}
    others |= {f"{name}.predict": step.model() for name, step in program.named_steps().items()}
    return Setup(
        program=program.name,
        program_hash=program_hash(program),
        settings=settings.model_dump(mode="json", exclude=BULKY),
        shots=most_demos(program),
        learn=program.origin.learn if program.origin else None,
        tuned_by=program.origin.method if program.origin else None,
        count_prior=bool(settings.rule and settings.rule.count_prior) or "rule" in what_shots_teach(program),
        profile=program.asker().profile.name,
        explain=explain,
        lm=describe(lm),
        other_lms={name: describe(each) for name, each in others.items() if each and each.model != lm.model},
        data_hash=fingerprint(questions),
        own_state=own_state(program.module),
    )


def program_hash(program: Program) -> str:
    """Covers the instructions, demonstrations and profiles, and the methods of a user's own class."""
    stored, source = ProgramFile.of(program), ""
    own = [each for each in type(program.module).__mro__ if not each.__module__.startswith(("rexgot.", "dspy."))]
    for method in (value for each in own for value in vars(each).values() if inspect.isfunction(value)):
        # A class typed at a prompt has no source.
        with suppress(OSError):
            source += inspect.getsource(method)
    hashed = {"program": program.name, "templates": {}, "configs": stored.configs, "constants": None}
    hashed |= program.steps[0].profiles.hashed if program.steps else {}
    return digest([source, json.dumps(hashed | stored.parameters, default=str)])


def _calibration_warnings(program: Program, records: Sequence[Record]) -> list[str]:
    graphs = [record.graph for record in records if record.graph and not record.graph.learned_rule]
    if not any(path.lacks_calibration for graph in graphs for path in graph.paths):
        return []
    model = describe(program.main_lm())["name"]
    return [f"{model} has no calibration for the prompts of {program.name}, so its probabilities are the model's own"]
