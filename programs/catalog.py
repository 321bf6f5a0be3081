"""Programs by name, and saved programs by path."""

from pathlib import Path
from typing import Any

import dspy

from rexgot.errors import InputError
from rexgot.outputs import unwritable
from rexgot.programs.ablations import WithoutCombination, WithoutExclusion, WithoutGraph
from rexgot.programs.baselines.rounds import Backward, Forward
from rexgot.programs.baselines.single_step import Ccid, ChainOfThought, Mcci, Prompt, Team
from rexgot.programs.own import OwnModule, as_given, as_program, import_program, names_code
from rexgot.programs.program import Program
from rexgot.programs.rex_got import ReXGoT
from rexgot.programs.saving import PROGRAM_FILE, ProgramFile
from rexgot.programs.settings import Settings

PROGRAMS: dict[str, type[Program]] = {
    program.name: program
    for program in (
        *(ReXGoT, Prompt, ChainOfThought, Forward, Backward, Team, Ccid, Mcci),
        *(WithoutExclusion, WithoutGraph, WithoutCombination),
    )
}
_KEEP: Any = ...


def load_program(
    name: str | Path | dspy.Module = "rexgot",
    *,
    state: str | Path | None = None,
    select: str | int | None = _KEEP,
    reasoning: str | None = _KEEP,
    effort: str = _KEEP,
    paths: int | None = _KEEP,
    vote: str = _KEEP,
    threshold: float = _KEEP,
    temperature: float | None = _KEEP,
    seed: int = _KEEP,
    early_stop: float | None = _KEEP,
    focus: float | None = _KEEP,
    doubt: float | None = _KEEP,
    exclusion: float | None = _KEEP,
    steps: Any = _KEEP,
    rule: Any = _KEEP,
    weights: Any = _KEEP,
) -> Any:
    """A program by its name, or from a saved file or fine-tuned folder. The settings that are given replace its own.

    Your own program is named as `FILE.py:Class` or `module:Class`, or passed in, and `state` is its saved file.
    """
    settings = {key: value for key, value in locals().items() if key in Settings.model_fields and value is not _KEEP}
    return as_given(open_program(name, state, **settings))


def open_program(name: str | Path | dspy.Module, state: str | Path | None = None, **settings: Any) -> Program:
    if isinstance(name, dspy.Module):
        program = as_program(name.deepcopy())
    elif (named := _program_named(name)) is not None:
        program = named
    else:
        _refuse_unless_stored(name, state)
        program = _built_in_program_of(_file_at(name))
        state = name
    if state:
        ProgramFile.read(_file_at(state)).apply(program, state)
    if isinstance(program, OwnModule) and (unused := sorted(settings.keys() - {"seed"})):
        raise InputError(f"{program.name} is a plain dspy.Module, and has no setting {unused[0]}; leave it out")
    program = program.with_settings(**settings)
    if program.settings.weights:
        program.settings.weights.verify()
    if program.lesson and program.lesson.weights and program.lesson.is_whole:
        program.lesson.weights.verify()
    return program


def _program_named(name: str | Path) -> Program | None:
    if not isinstance(name, str):
        return None
    if name in PROGRAMS:
        return PROGRAMS[name]()
    return import_program(name) if names_code(name) and not Path(name).exists() else None


def _refuse_unless_stored(name: str | Path, state: str | Path | None) -> None:
    choices = f"{', '.join(PROGRAMS)}, FILE.py:Class"
    if Path(name).suffix == ".py":
        raise InputError(f"{name}: name the program's class too, as in {name}:Class")
    if state:
        raise InputError(f"unknown program {str(name)!r}; use one of {choices}")
    if not (Path(name).exists() or Path(name).suffix):
        raise InputError(f"unknown program {str(name)!r}; use one of {choices}, or a saved file or folder")


def _file_at(name: str | Path) -> Path:
    return Path(name) / PROGRAM_FILE if Path(name).is_dir() else Path(name)


def _built_in_program_of(path: Path) -> Program:
    """Code is never imported from a name in a file."""
    file = ProgramFile.read(path)
    if file.program in PROGRAMS:
        return PROGRAMS[file.program]()
    name = file.program or "Class"
    raise InputError(f"{path}: holds a program of your own; open it with --program FILE.py:{name} --state {path}")


def check_destination(path: Path) -> None:
    """Before a long search: its result must be writable, and may replace only another program."""
    try:
        if path.exists() and not ProgramFile.read(path).program:
            raise InputError(path)
        path.parent.mkdir(parents=True, exist_ok=True)
    except InputError:
        raise InputError(f"{path}: exists and is not a saved program; choose another --out") from None
    except OSError as error:
        raise unwritable(path, error) from None


def save_program(program: dspy.Module, path: str | Path) -> None:
    """Write JSON that `load_program`, `--program` and DSPy's `load` open.

    Weights that shots or compiling trained go into a folder beside it, whose name ends in `.weights`.
    """
    ProgramFile.of(as_program(program)).write(Path(path))
