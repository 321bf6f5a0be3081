"""`rexgot eval`"""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from rexgot.cli import options as flags


def evaluate(
    data: flags.Data,
    out: Annotated[Path | None, Option(metavar="DIR", help="Save the run here; the same command resumes it.")] = None,
    lm: flags.Lm = None,
    program: flags.Program = "rexgot",
    reasoning: flags.Reasoning = None,
    paths: flags.Paths = None,
    vote: flags.Vote = None,
    shots: flags.Shots = 0,
    train: flags.Train = None,
    seed: flags.Seed = None,
    limit: flags.Limit = None,
    sample: flags.Sample = None,
    explain: flags.Explain = False,
    no_cache: flags.NoCache = False,
    config: flags.Config = None,
    json: flags.Json = False,
) -> None:
    """Predict and score labelled questions."""
    import dspy

    from rexgot.cli import startup, summary_view, terminal
    from rexgot.data.loading import load_data
    from rexgot.eval import runs

    questions = load_data(data, limit=limit, sample=sample, seed=seed or 0, labelled=True)
    chosen = startup.make_program(
        program, questions, shots, train, reasoning=reasoning, paths=paths, vote=vote, seed=seed
    )
    with dspy.context(lm=startup.make_lm(lm, config, no_cache, chosen)), terminal.progress_bar("eval") as progress:
        run = runs.evaluate(chosen, questions, out, name=Path(data).name, explain=explain, progress=progress)
    summary_view.Troubles(run.records).say()
    summary_view.show(run.summary, json)
    if run.summary.failed:
        raise Exit(1)
