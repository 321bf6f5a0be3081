"""The experiment file, and the cells of its grid."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from rexgot.data.layout import Layout
from rexgot.data.loading import load_data, without_row_numbers
from rexgot.data.sources import is_name
from rexgot.errors import InputError
from rexgot.eval.compare.published import PublishedSet
from rexgot.lm.config import ModelSpec, name_for_base, resolve
from rexgot.programs.asking.demonstrations import most_demos
from rexgot.programs.catalog import PROGRAMS, open_program
from rexgot.programs.graph import Reasoning, VoteMethod
from rexgot.programs.own import OwnModule
from rexgot.programs.program import Program
from rexgot.programs.settings import Effort, Learnable
from rexgot.programs.shots import with_shots
from rexgot.question import Question, digest
from rexgot.storage import read_toml, validated


class Entry(BaseModel):
    """A program in the grid. `sample` gives a slow one part of the others' questions.

    `program` may be a user's own class, as `FILE.py:Class`, and `state` its saved file.
    """

    model_config = ConfigDict(extra="forbid")

    program: str
    state: str | None = None
    label: str = ""
    select: str | int | None = None
    reasoning: Reasoning | None = None
    effort: Effort | None = None
    paths: PositiveInt | None = None
    vote: VoteMethod | None = None
    sample: PositiveInt | None = None

    @model_validator(mode="after")
    def _labelled(self) -> Self:
        changes = " ".join(f"--{name} {value}" for name, value in self.settings.items())
        self.label = self.label or f"{Path(self.state or self.program).name} {changes}".strip()
        return self

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_dump(include={"select", "reasoning", "effort", "paths", "vote"}, exclude_none=True)


class Reference(BaseModel):
    """A row is paired with the one that has these in place of its own. `program` is a label."""

    model_config = ConfigDict(extra="forbid")

    program: str | None = None
    lm: str | None = None
    shots: NonNegativeInt | None = None


class Experiment(BaseModel):
    """Without a `reference`, differences are taken against the first program at the first number of shots.

    Each entry of `learn` is what the shots may change in one row. With none, they change what is best for the model.
    With no `lms`, the grid runs on the config's default model.
    """

    model_config = ConfigDict(extra="forbid")

    title: str = "Comparison"
    programs: list[Entry] = Field(min_length=1)
    lms: list[str] = []
    data: list[str] = Field(min_length=1)
    shots: list[NonNegativeInt] = Field([0], min_length=1)
    learn: list[Learnable | list[Learnable]] = []
    seeds: list[NonNegativeInt] = Field([0], min_length=1)
    select: str | int | None = None
    reference: Reference | None = None
    train: str | None = None
    limit: PositiveInt | None = None
    sample: PositiveInt | None = None
    sample_seed: NonNegativeInt = 0
    layout: Layout = Layout()
    published: list[PublishedSet] = []

    @field_validator("programs", "lms", "data", "shots", "learn", "seeds", mode="before")
    @classmethod
    def _as_list(cls, value: Any, info: Any) -> Any:
        values = value if isinstance(value, list) else [value]
        return [
            {"program": each} if info.field_name == "programs" and isinstance(each, str) else each for each in values
        ]

    @field_validator("programs", "lms", "data", "shots", "learn", "seeds")
    @classmethod
    def _distinct(cls, values: list[Any]) -> list[Any]:
        names = [value.label if isinstance(value, Entry) else value for value in values]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{repeated[0]} is listed twice; remove one, or give a program its own label")
        return values

    @classmethod
    def read(cls, path: Path, **overrides: Any) -> Self:
        """A file that the experiment names is looked for beside it first. Empty `overrides` change nothing."""
        experiment = read_toml(path, cls)

        def beside(name: str) -> str:
            return str(path.parent / name) if (path.parent / name).exists() and not is_name(name) else name

        experiment.data = [beside(name) for name in experiment.data]
        experiment.train = experiment.train and beside(experiment.train)
        if isinstance(tags := experiment.layout.tags, str):
            experiment.layout = experiment.layout.model_copy(update={"tags": beside(tags)})
        for entry in experiment.programs:
            source, colon, attribute = entry.program.partition(".py:")
            if colon:
                entry.program = f"{beside(f'{source}.py')}:{attribute}"
            elif entry.program not in PROGRAMS:
                entry.program = beside(entry.program)
            entry.state = entry.state and beside(entry.state)
        return validated(path, cls, dict(experiment) | {key: value for key, value in overrides.items() if value})


@dataclass(frozen=True)
class Cell:
    """One row of the results. It has a program per seed, or a single one if the seed changes nothing."""

    label: str
    lm: str
    spec: ModelSpec
    shots: int
    data: str
    questions: list[Question]
    programs: dict[int, Program]
    deterministic: bool
    learn: str = ""

    @property
    def own_demos(self) -> int:
        """The most demonstrations that a step of a compiled program brings, where no shots replace them."""
        return 0 if self.shots else most_demos(next(iter(self.programs.values())))

    @property
    def title(self) -> str:
        return f"{self.label}, {self.lm}, {shots_label(self.shots, self.own_demos, self.learn)}"

    def folder(self, seed: int) -> str:
        parts = [self.label, self.lm, f"{self.shots}shot", *self.learn.split(), self.data, f"seed{seed}"]
        readable = re.sub(r"[^A-Za-z0-9]+", "-", " ".join(parts)).strip("-")[:100]
        return f"runs/{readable}-{digest(parts)[:6]}"


def reference_of(cell: Cell, cells: Sequence[Cell], experiment: Experiment) -> Cell | None:
    """The cell that `cell` is paired with. A reference that runs on one model only stands for every model."""
    wanted = experiment.reference or Reference(program=experiment.programs[0].label, shots=experiment.shots[0])
    place = (cell.data, wanted.program or cell.label, cell.shots if wanted.shots is None else wanted.shots)
    found = [other for other in cells if (other.data, other.label, other.shots) == place]
    on_model = [other for other in found if other.lm == (wanted.lm or cell.lm)]
    candidates = on_model or ([] if wanted.lm else found)
    learning_alike = [other for other in candidates if other.learn == cell.learn and other is not cell]
    reference = next(iter(learning_alike or candidates), None)
    return None if reference is cell else reference


def shots_label(shots: int, own_demos: int, learned: str = "") -> str:
    """`learned` says what the shots changed, so that nobody takes training for learning in context."""
    label = f"{own_demos}-shot as compiled" if own_demos else f"{shots}-shot"
    return f"{label} ({learned})" if learned else label


def plan(experiment: Experiment, config: Path | None = None, specs: Mapping[str, ModelSpec] = {}) -> list[Cell]:
    """Every cell, grouped by model. Checks all names and files, and loads no model.

    `specs` has, by name, the settings of models that are loaded already.
    """
    lms = experiment.lms or [resolve(None, config)[0]]
    runs = list(_programs_on_models(experiment, lms, config, specs))
    names = [Path(source).name for source in experiment.data]
    labels = names if len(set(names)) == len(names) else experiment.data
    cells = [
        cell
        for source, label in zip(experiment.data, labels, strict=True)
        for cell in _cells_on(source, label, experiment, runs)
    ]
    for axis, wanted in (experiment.reference or Reference()).model_dump(exclude_none=True).items():
        known = dict.fromkeys(getattr(cell, "label" if axis == "program" else axis) for cell in cells)
        if wanted not in known:
            raise InputError(f"reference: the grid has no {axis} {wanted}; use one of {', '.join(map(str, known))}")
    order = [*lms, *(cell.lm for cell in cells)]
    return sorted(cells, key=lambda cell: order.index(cell.lm))


class _Pairing(NamedTuple):
    entry: Entry
    program: Program
    lm: str
    spec: ModelSpec


def _programs_on_models(
    experiment: Experiment, lms: Sequence[str], config: Path | None, specs: Mapping[str, ModelSpec]
) -> Iterator[_Pairing]:
    """A fine-tuned program runs once, on its own base model."""
    for entry in experiment.programs:
        program = open_program(entry.program, entry.state, **entry.settings)
        if experiment.select is not None and entry.select is None and not isinstance(program, OwnModule):
            program = program.with_settings(select=experiment.select)
        weights = program.settings.weights
        for lm in [name_for_base(weights.base, lms, config)] if weights else lms:
            yield _Pairing(entry, program, lm, specs.get(lm) or resolve(lm, config)[1])


def _cells_on(source: str, label: str, experiment: Experiment, runs: list[_Pairing]) -> Iterator[Cell]:
    def load(name: str, limit: int | None = None) -> list[Question]:
        return load_data(name, limit=limit, labelled=True, **({} if is_name(name) else dict(experiment.layout)))

    everything = load(source, experiment.limit)
    evaluated = load_data(everything, sample=experiment.sample, seed=experiment.sample_seed)
    train = without_row_numbers(load(_train_for(source, experiment))) if any(experiment.shots) else []
    for (entry, program, lm, spec), (shots, learn) in product(runs, _shots_and_learn(experiment)):
        size = min(entry.sample or len(evaluated), len(evaluated))
        deterministic = not shots and not program.samples_at_random(spec.usual_family)
        programs = {
            seed: with_shots(
                program.with_settings(seed=seed), train, shots, evaluated=evaluated, seed=seed, learn=learn
            )
            for seed in experiment.seeds[: 1 if deterministic else None]
        }
        questions = load_data(everything, sample=size, seed=experiment.sample_seed)
        yield Cell(entry.label, lm, spec, shots, label, questions, programs, deterministic, " and ".join(learn))


def _shots_and_learn(experiment: Experiment) -> Iterator[tuple[int, list[str]]]:
    """With no shots there is nothing to learn, so one row stands for every entry of `learn`."""
    entries = [[each] if isinstance(each, str) else list(each) for each in experiment.learn]
    for shots in experiment.shots:
        for learn in entries if shots and entries else [[]]:
            yield shots, list(map(str, learn))


def _train_for(source: str, experiment: Experiment) -> str:
    if experiment.train:
        return experiment.train
    if is_name(source):
        return f"{source.rpartition(':')[0] or source}:train"
    raise InputError(f"shots on {source} need labelled questions to draw from; set train in the experiment")
