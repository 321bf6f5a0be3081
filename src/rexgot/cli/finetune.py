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
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the training in --out, at the end.")] = False,
    teacher: Annotated[
        str | None, Option(help="Learn from this model, compiled file or fine-tuned folder. TRAIN needs no labels.")
    ] = None,
    max_calls: flags.MaxCalls = None,
    max_cost: flags.MaxCost = None,
    full: Annotated[bool, Option("--full", help="Train every weight, not a LoRA adapter.")] = False,
    epochs: Annotated[
        int | None, Option(min=1, help="The most passes. Default: 1 to 5, by the number of questions.")
    ] = None,
    learning_rate: Annotated[float | None, Option(help="Default: by the model's width.")] = None,
    metric: flags.Metric = None,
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
    from rexgot.optimize.finetuning.recipe import Recipe, trainable_steps
    from rexgot.optimize.finetuning.record import TRAINING_FILE, TrainingRecord
    from rexgot.storage import read_json, validated

    student = startup.open_method(flags.Method(program, reasoning, seed=reading.seed, select=select, state=state))
    teaching = startup.saved_program(teacher) if teacher else None
    task = student.task or (teaching.task if teaching else None)
    questions = read(train, reading, labelled=teacher is None, task=task).questions()
    given = {
        "full": full,
        "epochs": epochs,
        "learning_rate": learning_rate,
        "metric": metric,
        "count_prior": not no_count_prior,
        "seed": reading.seed,
    }
    recipe = validated("finetune", Recipe, {name: value for name, value in given.items() if value is not None})
    # Refuse a program that cannot be trained before the slow import.
    trainable_steps(student)
    from rexgot.optimize.finetuning import finetune

    with dspy.context(lm=startup.make_lm(model, student)), terminal.progress_bar("finetune") as progress:
        if teaching:
            teaching.set_lm(startup.make_lm(replace(model, lm=None), teaching))
        finetune.finetune(
            student,
            questions,
            out,
            overwrite=overwrite,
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
