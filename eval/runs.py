"""Evaluating a program on labelled questions."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import dspy

from rexgot.errors import InputError, RexgotWarning
from rexgot.eval.cluster import Cluster
from rexgot.eval.records import Record, answer_all
from rexgot.eval.run_folder import Run, RunFolder, locked
from rexgot.eval.summary import Setup, summarise
from rexgot.lm.model import current_lm, describe, is_local
from rexgot.lm.usage import Usage
from rexgot.programs.catalog import ProgramFile
from rexgot.programs.few_shot import most_demos
from rexgot.programs.program import Program
from rexgot.question import Question, digest, fingerprint

Progress = Callable[[int, int], None]
"""Called with how many are done, and of how many."""


def evaluate(
    program: Program,
    questions: Sequence[Question],
    out: str | Path | None = None,
    *,
    name: str = "",
    explain: bool = False,
    progress: Progress | None = None,
    cluster: Cluster | None = None,
    skipped: int = 0,
) -> Run:
    """Answer and score `questions` with the model of the current `dspy.context`.

    With `out`, each answer is saved as it arrives, and a second call asks only what is missing or failed.
    `name` labels the data in the summary, and `skipped` counts the invalid rows that were left out of it.
    """
    if not questions or any(question.answer is None for question in questions):
        raise InputError("evaluating needs at least one question, and a gold answer for each")
    setup = describe_setup(program, current_lm(), questions, explain)
    if cluster:
        setup.lm = cluster.describe_lm()
    warn_of_overlap(program, questions)
    with ExitStack() as stack:
        folder = None
        if out is not None:
            stack.enter_context(locked(Path(out)))
            folder = RunFolder(Path(out), setup, questions)
        records = dict(folder.records) if folder else {}
        missing = [each for each in enumerate(questions) if each[0] not in records or records[each[0]].error]
        report = progress or (lambda done, total: None)
        done = len(questions) - len(missing)
        report(done, len(questions))
        answer = cluster.answer_all if cluster else answer_all
        for record in answer(program, missing, explain=explain, ordered=False) if missing else ():
            records[record.index] = _after(records.get(record.index), record)
            if folder:
                folder.add(record)
            done += 1
            report(done, len(questions))
        ordered = [records[index] for index in range(len(questions))]
        summary = summarise(setup, name, questions, ordered, skipped)
        if folder:
            folder.finish(summary)
    return Run(summary, list(questions), ordered)


def _after(failed: Record | None, record: Record) -> Record:
    """What a failed attempt spent stays on the bill."""
    if failed:
        record.seconds += failed.seconds
        record.usage += Usage(**failed.usage.model_dump(exclude={"calls", "input_tokens", "output_tokens"}))
    return record


def describe_setup(program: Program, lm: dspy.BaseLM, questions: Sequence[Question], explain: bool = False) -> Setup:
    settings = program.resolved_settings(is_local(lm))
    return Setup(
        program=program.name,
        program_hash=digest(ProgramFile.of(program).model_dump(mode="json", include={"steps"}, exclude_none=True)),
        settings=settings.model_dump(mode="json", exclude={"weights": {"folder"}}),
        shots=most_demos(program),
        tuned_by=program.origin.method if program.origin else None,
        count_prior=bool(settings.rule and settings.rule.count_prior),
        explain=explain,
        lm=describe(lm),
        data_hash=fingerprint(questions),
    )


def warn_of_overlap(program: Program, questions: Sequence[Question]) -> None:
    trained_on = set(program.origin.dialogues) if program.origin else set()
    if trained_on and (shared := trained_on & {question.dialogue_key for question in questions}):
        message = f"{len(shared)} dialogues are in both the training and the evaluation data, which flatters the scores"
        warnings.warn(message, RexgotWarning, stacklevel=1)
