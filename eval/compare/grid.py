"""Running a grid, and what it found."""

import gc
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import dspy
from pydantic import BaseModel

from rexgot.errors import InputError
from rexgot.eval.compare.experiment import Cell, Experiment, reference_of, shots_label
from rexgot.eval.compare.published import PublishedSet
from rexgot.eval.diagnostics import Diagnostics, diagnose
from rexgot.eval.headline import Difference, headline
from rexgot.eval.run_folder import Run, locked
from rexgot.eval.runs import evaluate
from rexgot.eval.statistics import Estimates, intervals
from rexgot.inference.cluster import Cluster
from rexgot.inference.pairing import records_for
from rexgot.inference.records import Record, answered
from rexgot.lm.usage import Usage
from rexgot.outputs import check_output
from rexgot.question import Question
from rexgot.storage import Stored, read_json, write_json

COMPARISON = "comparison.json"


class Row(BaseModel):
    """One cell. Scores are means over its seeds, `spread` their standard deviation, and costs are per question.

    `difference` pairs the first seed with that of the `reference`, on the questions that both answered.
    `differing` counts the dialogues that those two answered differently. If `cached`, `seconds` is no measure of speed.
    """

    program: str
    lm: str
    shots: int
    own_demos: int = 0
    learned: str = ""
    data: str
    questions: int
    failed: int
    runs: list[str]
    deterministic: bool
    count_prior: bool
    select: str | None = None
    scores: Estimates
    spread: dict[str, float]
    difference: Estimates
    differing: int | None = None
    reference: str | None = None
    reference_run: str | None = None
    seconds: float
    cached: bool
    calls: float
    tokens: float
    cost: float | None
    diagnostics: Diagnostics
    warnings: list[str] = []

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        for name in ("program", "lm", "shots", "learned", "data"):
            yield name, getattr(self, name)
        for metric in headline(self.diagnostics.on_tags):
            if metric in self.scores:
                yield metric, round(self.scores[metric].value, 1)


class Comparison(Stored):
    title: str
    reference: str
    rows: list[Row]
    published: list[PublishedSet]

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        yield "title", self.title
        yield "rows", len(self.rows)

    def _repr_html_(self) -> str:
        from rexgot.eval.report.notebook import comparison_html

        return comparison_html(self)


def check_comparison(out: Path) -> None:
    """Refuse a folder whose `comparison.json` is not a comparison."""
    try:
        read_json(out / COMPARISON, Comparison)
    except InputError:
        check_output(out / COMPARISON)


def run_grid(
    experiment: Experiment,
    cells: Sequence[Cell],
    out: Path,
    load: Callable[[str], dspy.BaseLM],
    progress: Callable[..., None] = lambda done, total, label: None,
    cluster: Cluster | None = None,
) -> Comparison:
    """Run or resume every cell, loading each model once. `progress` takes done, total and a `label`."""
    rows: list[Row] = []
    with locked(out):
        for name, group in groupby(cells, key=lambda cell: cell.lm):
            with dspy.context(lm=load(name)):
                rows += [_row(cell, _run_cell(cell, out, progress, cluster)) for cell in group]
            gc.collect()
        for row, cell in zip(rows, cells, strict=True):
            other = reference_of(cell, cells, experiment)
            if other:
                first_seed = next(iter(other.programs))
                row.reference = other.title
                row.reference_run = other.folder(first_seed)
                difference = difference_between(Run.read(out / row.runs[0]), Run.read(out / row.reference_run))
                row.difference = difference.estimates
                row.differing = difference.differing
        reference = _reference_label(experiment, cells)
        comparison = Comparison(title=experiment.title, reference=reference, rows=rows, published=experiment.published)
        write_json(out / COMPARISON, comparison)
    return comparison


def _reference_label(experiment: Experiment, cells: Sequence[Cell]) -> str:
    """What the rows are paired with, in words: the axes that the experiment names, or else its first program."""
    named = experiment.reference.model_dump(exclude_none=True) if experiment.reference else {}
    if named:
        return ", ".join(f"{axis} {value}" for axis, value in named.items())
    first = next(cell for cell in cells if cell.label == experiment.programs[0].label)
    return f"{first.label}, {shots_label(first.shots, first.own_demos, first.learn)}"


def _run_cell(cell: Cell, out: Path, progress: Callable[..., None], cluster: Cluster | None) -> list[Run]:
    """Run or resume the cell, once for each seed."""
    failed = 0

    def report(done: int, total: int) -> None:
        label = f"{cell.title}, {cell.data}"
        if failed:
            label += f", {failed} failed"
        progress(done, total, label=label)

    def note(record: Record) -> None:
        nonlocal failed
        if record.error:
            failed += 1

    return [
        evaluate(
            program,
            cell.questions,
            out / cell.folder(seed),
            name=cell.data,
            progress=report,
            cluster=cluster,
            on_record=note,
        )
        for seed, program in cell.programs.items()
    ]


def _row(cell: Cell, runs: Sequence[Run]) -> Row:
    usage = sum((run.summary.usage for run in runs), Usage())
    asked = len(cell.questions) * len(runs)
    scores, spread = _scores_over_seeds(cell, runs)
    return Row(
        program=cell.label,
        lm=cell.lm,
        shots=cell.shots,
        own_demos=cell.own_demos,
        learned=" or ".join(dict.fromkeys(run.summary.learned for run in runs)),
        data=cell.data,
        questions=len(cell.questions),
        failed=sum(run.summary.failed for run in runs),
        runs=[cell.folder(seed) for seed in cell.programs],
        deterministic=cell.deterministic,
        count_prior=any(run.summary.count_prior for run in runs),
        select=runs[0].summary.settings.get("select"),
        scores=scores,
        spread=spread,
        difference={},
        seconds=sum(run.summary.seconds for run in runs) / asked,
        cached=any(run.summary.cached for run in runs),
        calls=usage.calls / asked,
        tokens=usage.tokens / asked,
        cost=None if usage.unpriced_calls else usage.cost / asked,
        diagnostics=diagnose([pair for run in runs for pair in answered(run.questions, run.records)]),
        warnings=list(dict.fromkeys(each for run in runs for each in run.summary.warnings)),
    )


def _scores_over_seeds(cell: Cell, runs: Sequence[Run]) -> tuple[Estimates, dict[str, float]]:
    """Each metric's mean with the interval of the pooled runs, and its standard deviation if there are several."""
    pooled = intervals(cell.questions, *(run.records for run in runs))
    scores = {}
    spread = {}
    for name, estimate in pooled.items():
        by_seed = [run.summary.intervals[name].value for run in runs if run.summary.intervals]
        scores[name] = estimate.model_copy(update={"value": fmean(by_seed)})
        if len(by_seed) > 1:
            spread[name] = stdev(by_seed)
    return scores, spread


def difference_between(run: Run, other: Run) -> Difference:
    """`run` minus `other`, on the questions that they share."""
    shared = shared_questions(run, other)
    questions = [question for question, _, _ in shared]
    ours = [record for _, record, _ in shared]
    theirs = [record for _, _, record in shared]
    return Difference.of(questions, ours, theirs)


def shared_questions(run: Run, other: Run) -> list[tuple[Question, Record, Record]]:
    """Each question that both have, with the record of each."""
    others = records_for(run.questions, other.questions, other.records)
    rows = zip(run.questions, run.records, others, strict=True)
    return [(question, ours, theirs) for question, ours, theirs in rows if theirs]
