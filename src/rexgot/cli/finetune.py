"""`rexgot finetune`"""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from rexgot.cli import options as flags


def finetune(
    train: flags.TrainData,
    *,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the weights and the program.")],
    teacher: Annotated[
        str | None, Option(help="Learn from this model, compiled file or fine-tuned folder. TRAIN needs no labels.")
    ] = None,
    max_calls: flags.MaxCalls = None,
    max_cost: flags.MaxCost = None,
    steps: Annotated[
        str | None, Option(help="Steps to train, such as combine or exclude,analyse. Default: all.")
    ] = None,
    full: Annotated[bool, Option("--full", help="Train every weight, not a LoRA adapter.")] = False,
    rank: Annotated[int | None, Option(min=1, help="LoRA's rank. Default: 16.")] = None,
    depth: Annotated[
        float | None, Option(help="The share of a T5's encoder layers that LoRA adapts. Default: 0.5.")
    ] = None,
    epochs: Annotated[int | None, Option(min=1, help="Default: 1.")] = None,
    learning_rate: Annotated[float | None, Option(help="Default: by the model's width.")] = None,
    batch: Annotated[int | None, Option(min=1, help="Questions per update. Default: 4.")] = None,
    drop_options: Annotated[
        float | None, Option(help="The share of questions that lose options. Default: 0.3.")
    ] = None,
    held_out: Annotated[float | None, Option(help="The share of questions held out. Default: 0.1.")] = None,
    metric: flags.Metric = "em",
    no_count_prior: flags.NoCountPrior = False,
    program: flags.Program = "rexgot",
    state: flags.State = None,
    select: flags.Select = None,
    reasoning: flags.Reasoning = None,
    json: flags.Json = False,
    model: flags.Model,
    reading: flags.Reading,
) -> None:
    """Train a local model on labelled questions, or on a teacher's answers. The same command resumes."""
    import dspy

    from rexgot.cli import startup, terminal
    from rexgot.cli.reading import read
    from rexgot.optimize.finetuning.card import tables
    from rexgot.optimize.finetuning.recipe import Recipe
    from rexgot.optimize.finetuning.record import TRAINING_FILE, TrainingRecord
    from rexgot.storage import read_json, validated

    student = startup.open_method(flags.Method(program, reasoning, seed=reading.seed, select=select, state=state))
    teaching = startup.saved_program(teacher) if teacher else None
    task = student.task or (teaching.task if teaching else None)
    questions = read(train, reading, labelled=teacher is None, task=task).questions()
    given = {
        "steps": None if steps in (None, "all") else str(steps).replace(",", " ").split(),
        "full": full,
        "rank": rank,
        "depth": depth,
        "epochs": epochs,
        "learning_rate": learning_rate,
        "batch": batch,
        "drop_options": drop_options,
        "held_out": held_out,
        "metric": metric,
        "count_prior": not no_count_prior,
        "seed": reading.seed,
    }
    recipe = validated("finetune", Recipe, {name: value for name, value in given.items() if value is not None})
    recipe.steps_of(student)
    from rexgot.optimize.finetuning import finetune

    with dspy.context(lm=startup.make_lm(model, student)), terminal.progress_bar("finetune") as progress:
        if teaching:
            teaching.set_lm(startup.make_lm(replace(model, lm=None), teaching))
        finetune.finetune(
            student,
            questions,
            out,
            progress=progress,
            teacher=teaching or (startup.make_lm(replace(model, lm=teacher)) if teacher else None),
            max_calls=max_calls,
            max_cost=max_cost,
            **recipe.model_dump(exclude_unset=True),
        )
    # Under `accelerate launch`, one process speaks for all.
    if os.environ.get("RANK", "0") != "0":
        return
    record = read_json(out / TRAINING_FILE, TrainingRecord)
    if json:
        print(record.model_dump_json(indent=2))
        return
    terminal.show_tables(tables(record))
    terminal.show(terminal.plain(f"Trained for {record.history.seconds:.0f} s. Run it with --program {out}"))
