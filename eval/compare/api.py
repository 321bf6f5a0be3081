"""`rexgot.compare`: a grid, from Python."""

import tempfile
from pathlib import Path
from typing import Any

import dspy

from rexgot.errors import InputError
from rexgot.eval.compare.experiment import Experiment, plan
from rexgot.eval.compare.grid import Comparison, check_comparison, run_grid
from rexgot.eval.compare.tables import check_tables, write_tables
from rexgot.lm.load import load_lm
from rexgot.lm.model import NamedLM
from rexgot.storage import validated


def compare(
    experiment: str | Path | None = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    config: str | Path | None = None,
    **keys: Any,
) -> Comparison:
    """Run a grid of programs, models, shots, data sets and seeds.

        rexgot.compare(programs=["rexgot", "prompt"], data="sample", shots=[0, 1])

    Args:
        experiment: A grid's TOML file.
        out: A folder for the runs and the tables. A second call resumes it.
        overwrite: Replace tables in `out` that were edited.
        config: The file that names models, if not `./rexgot.toml`.
        keys: Those of a grid's file, which they replace. Without `lms`, it runs on the model of `dspy.context`.
    """
    keys = {key: _as_in_a_file(key, value) for key, value in keys.items()}
    in_file = dict(Experiment.read(Path(experiment))) if experiment else {}
    wanted = validated("compare", Experiment, in_file | keys)
    loaded = _current_model()
    wanted.lms = wanted.lms or list(loaded)
    specs = {name: lm.spec for name, lm in loaded.items() if isinstance(lm, NamedLM)}
    cells = plan(wanted, None if config is None else Path(config), specs)

    def load(name: str) -> dspy.BaseLM:
        return loaded[name] if name in loaded else load_lm(name, config=config)

    if out is None:
        with tempfile.TemporaryDirectory() as folder:
            return run_grid(wanted, cells, Path(folder), load)
    if not overwrite:
        check_comparison(Path(out))
        check_tables(Path(out))
    comparison = run_grid(wanted, cells, Path(out), load)
    write_tables(comparison, Path(out))
    return comparison


def _as_in_a_file(key: str, value: Any) -> Any:
    """A grid holds names and paths, so that its folder says what was run."""
    if isinstance(value, list | tuple | range):
        return [_as_in_a_file(key, each) for each in value]
    if isinstance(value, dspy.BaseLM):
        raise InputError(f"compare: {key} takes names; or leave it out, and set the model with dspy.context(lm=...)")
    if isinstance(value, dspy.Module):
        raise InputError(f"compare: {key} takes names and paths; save the program with rexgot.save_program first")
    return str(value) if isinstance(value, Path) else value


def _current_model() -> dict[str, dspy.BaseLM]:
    """The model of `dspy.context` under its name, if one is set."""
    lm = dspy.settings.lm
    if lm is None:
        return {}
    return {lm.name if isinstance(lm, NamedLM) else lm.model: lm}
