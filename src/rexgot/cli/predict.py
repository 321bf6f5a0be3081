"""`rexgot predict`"""

from typing import Annotated

from typer import Exit, Option

from rexgot.cli import options as flags


def predict(
    data: flags.Data,
    graph: Annotated[bool, Option("--graph", help="Include each question's graph.")] = False,
    explain: flags.Explain = False,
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
    no_cache: flags.NoCache = False,
    config: flags.Config = None,
) -> None:
    """Write one JSON line per question, in input order. Needs no labels."""
    import dspy

    from rexgot.cli import startup, summary_view, terminal
    from rexgot.data.loading import load_data
    from rexgot.eval.records import answer_all

    questions = load_data(data, limit=limit, sample=sample, seed=seed or 0)
    chosen = startup.make_program(
        program, questions, shots, train, reasoning=reasoning, paths=paths, vote=vote, seed=seed
    )
    left_out = {"seconds", "usage"} | (set() if graph or explain else {"graph"})
    troubles = summary_view.Troubles()
    with dspy.context(lm=startup.make_lm(lm, config, no_cache, chosen)), terminal.progress_bar("predict") as progress:
        for record in answer_all(chosen, enumerate(questions), explain=explain):
            print(record.model_dump_json(exclude=left_out, ensure_ascii=True), flush=True)
            troubles.add(record)
            progress(record.index + 1, len(questions))
    troubles.say()
    if troubles.failed:
        raise Exit(1)
