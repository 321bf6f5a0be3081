"""From flags to data, a program and a model. The cheap checks come first, and the model last."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path

import dspy

from rexgot.cli import options as flags
from rexgot.cli import resuming, terminal
from rexgot.cli.reading import read_beside
from rexgot.errors import InputError
from rexgot.inference.cluster import Cluster
from rexgot.lm.config import destinations, name_for_base
from rexgot.lm.load import load_lm
from rexgot.lm.model import NamedLM
from rexgot.lm.usage import Meter
from rexgot.optimize.few_shot import few_shot
from rexgot.programs.catalog import PROGRAM_FILE, open_program
from rexgot.programs.own import names_code
from rexgot.programs.program import Program
from rexgot.question import Question


def open_method(method: flags.Method) -> Program:
    """Flags left at None keep the program's own settings."""
    if names_code(method.program):
        # As under `python`, a module may lie in the working folder.
        sys.path.append(str(Path.cwd()))
    settings = {name: getattr(method, name) for name in ("select", "reasoning", "effort", "paths", "vote", "seed")}
    given = {name: value for name, value in settings.items() if value is not None}
    return open_program(method.program, method.state, **given)


def with_shots(
    program: Program, method: flags.Method, questions: Iterable[Question], reading: flags.Reading | None = None
) -> Program:
    """No demonstration comes from a dialogue of `questions`."""
    if method.learn and not method.shots:
        raise InputError("--learn says what --shots may change; add --shots and --train")
    if not method.shots:
        return program
    if method.train is None:
        raise InputError("--shots needs --train DATA, the labelled questions to learn from")
    train = read_beside(method.train, reading or flags.Reading())
    return few_shot(program, train, method.shots, evaluated=questions, seed=program.settings.seed, learn=method.learn)


def learn_shots(program: Program) -> None:
    """For a command that has no progress bar of its own."""
    if program.origin and program.origin.shots:
        with terminal.progress_bar("learning from the shots"):
            program.learn()


def saved_program(name: str) -> Program | None:
    """The compiled file or fine-tuned folder that `name` is; None if it is a model's name."""
    return open_program(name) if name.endswith(".json") or (Path(name) / PROGRAM_FILE).is_file() else None


def make_lm(model: flags.Model, program: Program | None = None) -> NamedLM:
    """Without `--lm`, a tuned program runs on the model that it was tuned for."""
    name = model.lm
    if name is None and program and program.origin and program.origin.lm:
        name, weights = program.origin.lm["name"], program.settings.weights
        name = name_for_base(weights.base, [name], model.config) if weights else name
    # The disk has every reply too, and a second copy in memory would grow with the data.
    dspy.cache.enable_memory_cache &= not dspy.cache.enable_disk_cache
    lm = load_lm(name, config=model.config, cache=not model.no_cache, language=model.language)
    resuming.current.replies_kept.append(lm.keeps_replies and dspy.cache.enable_disk_cache)
    if places := destinations(lm.spec):
        terminal.say(f"the model {lm.name} sends the dialogues to {' and '.join(places)}")
    return lm


@contextmanager
def running(running: flags.Running) -> Iterator[Cluster | None]:
    """Keeps the work inside within the budget, and yields the Ray cluster if one was asked for."""
    if running.ray_workers and not running.ray:
        raise InputError("--ray-workers needs --ray; add it")
    # Ray reports a dead worker on standard output, where our results go.
    with (
        Meter(running.max_calls, running.max_cost).running(),
        redirect_stdout(sys.stderr),
        Cluster(running.ray, running.ray_workers) if running.ray else nullcontext() as cluster,
    ):
        yield cluster
