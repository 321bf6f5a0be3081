"""Programs by name, and saved programs by path."""

import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, field_validator

from rexgot.errors import InputError
from rexgot.programs.ablations import WithoutCombination, WithoutExclusion, WithoutGraph
from rexgot.programs.baselines.backward import Backward
from rexgot.programs.baselines.ccid import Ccid
from rexgot.programs.baselines.cot import ChainOfThought
from rexgot.programs.baselines.forward import Forward
from rexgot.programs.baselines.mcci import Mcci
from rexgot.programs.baselines.prompt import Prompt
from rexgot.programs.baselines.team import Team
from rexgot.programs.program import Program
from rexgot.programs.rex_got import ReXGoT
from rexgot.programs.settings import Origin, Settings
from rexgot.question import Question
from rexgot.signatures import Verdict
from rexgot.storage import Stored, read_json, unwritable, write_json

PROGRAM_FILE = "program.json"
PROGRAMS: dict[str, type[Program]] = {
    program.name: program
    for program in (
        *(ReXGoT, Prompt, ChainOfThought, Forward, Backward, Team, Ccid, Mcci),
        *(WithoutExclusion, WithoutGraph, WithoutCombination),
    )
}


class _Demo(Question):
    """A labelled question, or one step's inputs and outputs."""

    model_config = ConfigDict(extra="ignore")

    exclusions: str | None = None
    analysis: str | None = None
    verdicts: list[Verdict] | None = None
    reason: str | None = None

    @field_validator("verdicts")
    @classmethod
    def _one_per_option(cls, verdicts: list[Verdict] | None, info: Any) -> list[Verdict] | None:
        if verdicts is not None and len(verdicts) != len(info.data.get("options", verdicts)):
            raise ValueError("there must be one per option")
        return verdicts


class _Prompts(BaseModel):
    instructions: str
    demos: list[_Demo]


class ProgramFile(Stored):
    """All that decides a program's answers, but for the model. Holds no key and no address to call."""

    program: str
    settings: Settings
    steps: dict[str, _Prompts]
    origin: Origin | None = None

    @classmethod
    def of(cls, program: Program) -> "ProgramFile":
        steps = {
            step.name: _Prompts(
                instructions=step.predict.signature.instructions,
                demos=[_Demo.model_validate(dict(demo.items())) for demo in step.predict.demos],
            )
            for step in program.steps
        }
        return cls(program=program.name, settings=program.settings, steps=steps, origin=program.origin)

    def with_weights_in(self, folder: str) -> "ProgramFile":
        weights = self.settings.weights and self.settings.weights.model_copy(update={"folder": folder})
        return self.model_copy(update={"settings": self.settings.model_copy(update={"weights": weights})})

    def build(self, place: Path) -> Program:
        if self.program not in PROGRAMS:
            raise InputError(f"{place}: unknown program {self.program!r}; upgrade rexgot")
        program = PROGRAMS[self.program](**dict(self.settings))
        if set(self.steps) != {step.name for step in program.steps}:
            raise InputError(f"{place}: its steps are not those of {self.program}; restore or recompile the file")
        for step in program.steps:
            prompts = self.steps[step.name]
            step.predict.signature = step.predict.signature.with_instructions(prompts.instructions)
            step.predict.demos = [demo.model_dump(exclude_none=True) for demo in prompts.demos]
        program.tuning.origin = self.origin
        return program


def load_program(name: str | Path = "rexgot", **settings: Any) -> Program:
    """A program by its name or from a saved file or fine-tuned folder, with any `settings` changed."""
    if isinstance(name, str) and name in PROGRAMS:
        return PROGRAMS[name](**settings)
    path = Path(name)
    if not path.exists() and not path.suffix:
        raise InputError(f"unknown program {str(name)!r}; use a file, a folder or one of {', '.join(PROGRAMS)}")
    path = path / PROGRAM_FILE if path.is_dir() else path
    file = read_json(path, ProgramFile)
    if file.settings.weights:
        file = file.with_weights_in(str((path.parent / file.settings.weights.folder).resolve()))
    program = file.build(path).with_settings(**settings)
    if program.settings.weights:
        program.settings.weights.verify()
    return program


def check_destination(path: Path) -> None:
    """Before a long search: its result must be writable, and may replace only another program."""
    try:
        if path.exists():
            read_json(path, ProgramFile)
        path.parent.mkdir(parents=True, exist_ok=True)
    except InputError:
        raise InputError(f"{path}: exists and is not a saved program; choose another --out") from None
    except OSError as error:
        raise unwritable(path, error) from None


def save_program(program: Program, path: str | Path) -> None:
    """Write a program as JSON that `load_program` and `--program` open. It names its weights by a relative path."""
    file = ProgramFile.of(program)
    if weights := file.settings.weights:
        file = file.with_weights_in(Path(os.path.relpath(weights.folder, Path(path).resolve().parent)).as_posix())
    write_json(Path(path), file)
