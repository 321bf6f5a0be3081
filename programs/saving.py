"""A program as stored: DSPy's own state of each predictor, beside all else that decides its answers."""

import json
import os
import shutil
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import dspy
from dspy.predict.parameter import Parameter
from dspy.utils.saving import get_dependency_versions
from pydantic import BaseModel, Field, ValidationError

from rexgot import migrations
from rexgot.errors import InputError, RexgotWarning
from rexgot.lm.weights import Weights, checksum
from rexgot.outputs import unwritable, write_atomically
from rexgot.programs.asking.profile import Layers, Profiles
from rexgot.programs.lesson import Lesson
from rexgot.programs.settings import Origin, Settings
from rexgot.storage import Stored, parse_json, versioned

PROGRAM_FILE = "program.json"
WEIGHTS_SUFFIX = ".weights"
# A predictor's other config could hold a key or an address.
_STORED_CONFIG = ("temperature", "max_tokens", "top_p", "top_k", "stop", "seed", "n", "reasoning_effort")


class _Field(BaseModel):
    prefix: str
    description: str


class _Signature(BaseModel):
    instructions: str
    fields: list[_Field]


class _Predictor(BaseModel):
    signature: _Signature
    demos: list[dict[str, Any]]


class ProgramFile(Stored):
    """All that decides a program's answers, but for the model and a user's own code.

    `parameters` is DSPy's state by attribute path, and is stored at the top level, where DSPy looks for it.
    `hashed` and `notice` come from a migration, and are not stored.
    """

    kind: ClassVar[str] = "program"

    program: str | None = None
    settings: Settings = Settings()
    origin: Origin | None = None
    lesson: Lesson | None = None
    profiles: Layers = {}
    configs: dict[str, dict[str, Any]] = {}
    parameters: dict[str, Any] = {}
    hashed: dict[str, Any] = Field({}, exclude=True)
    notice: str = Field("", exclude=True)

    @classmethod
    def of(cls, program: dspy.Module) -> Self:
        parameters = {name: _dumped(each) for name, each in program.named_parameters() if name != "tuning"}
        return cls(
            program=program.name,
            settings=program.settings,
            origin=program.origin,
            lesson=program.lesson,
            profiles=program.steps[0].profiles.layers if program.steps else {},
            configs={name: _stored(each.config) for name, each in program.named_predictors() if each.config},
            parameters=parameters,
        )

    @classmethod
    def parse(cls, place: Path | str, content: Any) -> Self:
        """From what `save_program` or DSPy's `save` wrote, in any format version."""
        if not isinstance(content, Mapping):
            return versioned(place, cls, content)
        content = migrations.upgraded(place, cls.kind, content)
        own = {name: value for name, value in content.items() if name in cls.model_fields}
        parameters = {name: value for name, value in content.items() if name not in own and name != "metadata"}
        # A plain module's file is DSPy's alone.
        header = own or ({"format_version": cls().format_version} if "metadata" in content else {})
        return versioned(place, cls, header | {"parameters": parameters})

    @classmethod
    def read(cls, path: Path) -> Self:
        file = cls.parse(path, parse_json(path))
        return file._with_folders(lambda weights: str((path.parent / weights.folder).resolve()))

    def write(self, path: Path) -> None:
        """Weights are named by a relative path. Those that no fine-tuned folder holds are copied beside the file."""
        beside = path.resolve().with_suffix(WEIGHTS_SUFFIX)

        def relative(weights: Weights) -> str:
            folder = Path(weights.folder)
            if folder.resolve() != beside.parent and not (folder / PROGRAM_FILE).exists():
                folder = _copied(weights, beside)
            return Path(os.path.relpath(folder, beside.parent)).as_posix()

        whole = self if self.lesson is None or self.lesson.is_whole else self.model_copy(update={"lesson": None})
        state = whole._with_folders(relative).as_state()
        write_atomically(path, json.dumps(state, indent=2, ensure_ascii=False, default=str) + "\n")

    def as_state(self) -> dict[str, Any]:
        versions = {"dependency_versions": get_dependency_versions()}
        return self.model_dump(mode="json", exclude={"parameters"}) | self.parameters | {"metadata": versions}

    def _with_folders(self, folder_of: Callable[[Weights], str]) -> Self:
        def moved(holder: Any) -> Any:
            if holder is None or holder.weights is None:
                return holder
            weights = holder.weights.model_copy(update={"folder": folder_of(holder.weights)})
            return holder.model_copy(update={"weights": weights})

        return self.model_copy(update={"settings": moved(self.settings), "lesson": moved(self.lesson)})

    def apply(self, program: dspy.Module, place: Path | str) -> None:
        """Make `program` the stored one. Its predictors keep the models that they are bound to."""
        for name, step in program.named_steps().items():
            if f"{name}.predict.predict" in self.parameters and isinstance(step.predict, dspy.Predict):
                step.predict = dspy.ChainOfThought(step.predict.signature)
        self._load_parameters(program, place)
        if self.profiles:
            profiles = Profiles(self.profiles, self.hashed)
            for step in program.steps:
                step.profiles = profiles
        for name, predictor in program.named_predictors():
            predictor.config = predictor.config | _stored(self.configs.get(name, {}))
        program.settings = program.checked(dict(self.settings))
        program.origin = self.origin
        program.lesson = self.lesson
        if self.notice:
            warnings.warn(f"{place}: {self.notice}", RexgotWarning, stacklevel=1)

    def _load_parameters(self, program: dspy.Module, place: Path | str) -> None:
        parameters = {name: each for name, each in program.named_parameters() if name != "tuning"}
        if set(parameters) != set(self.parameters):
            raise InputError(f"{place}: its steps are not those of {program.name}; restore or recompile the file")
        for name, parameter in parameters.items():
            stored = self.parameters[name]
            if not isinstance(parameter, dspy.Predict):
                parameter.load_state(stored)
                continue
            try:
                state = _Predictor.model_validate(stored).model_dump()
            except ValidationError:
                raise InputError(f"{place}: its predictor {name} is damaged; restore or recompile the file") from None
            bound_lm = parameter.lm
            parameter.load_state(state | {"lm": None, "fields": stored.get("fields", {})})
            parameter.lm = bound_lm


class Tuning(Parameter):
    """Lets DSPy save and load what a program holds besides its predictors, when it is part of another module."""

    def __init__(self, program: dspy.Module) -> None:
        self._program = program

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        return ProgramFile.of(self._program).model_dump(mode="json", exclude={"parameters"})

    def load_state(self, state: dict[str, Any]) -> None:
        """DSPy has loaded the predictors by now, and they are migrated with the rest."""
        ProgramFile.parse("tuning", {"tuning": state} | ProgramFile.of(self._program).parameters).apply(
            self._program, "tuning"
        )

    def reset(self) -> None:
        """Optimizers reset a student to clear its demonstrations; its settings stay."""


def _copied(weights: Weights, parent: Path) -> Path:
    """Each copy is named by its checksum, so that writing a file never changes the weights of another."""
    folder = parent / weights.checksum
    if checksum(folder) != weights.checksum:
        weights.verify()
        try:
            shutil.copytree(weights.folder, folder, dirs_exist_ok=True)
        except OSError as error:
            raise unwritable(folder, error) from None
    return folder


def _dumped(parameter: Any) -> Any:
    state = parameter.dump_state(json_mode=True)
    return state | {"lm": None} if isinstance(parameter, dspy.Predict) else state


def _stored(config: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in config.items() if name in _STORED_CONFIG}
