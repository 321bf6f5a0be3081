"""Train a model's generalist adapter on the `mix/` sets, and put it into the package with its profile.

python benchmarks/train_adapter.py MIX --lm flan-t5-base

The same command goes on from its last checkpoint. Run `fit_profile.py` afterwards.
"""

import argparse
import json
import random
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from accelerate import Accelerator
from mix_rows import Mix
from safetensors.torch import load_file, save_file

import rexgot
from rexgot.lm.local.tokens import Vocabulary
from rexgot.lm.weights import checksum
from rexgot.optimize.finetuning.examples import TrainingExample, narrowed
from rexgot.optimize.finetuning.losses import EncodedExample
from rexgot.optimize.finetuning.recipe import Recipe
from rexgot.optimize.finetuning.trainable import TrainableModel
from rexgot.optimize.finetuning.trainer import Trainer
from rexgot.programs.asking import profile
from rexgot.programs.asking.filling import fill
from rexgot.question import LETTERS
from rexgot.signatures import AnalyseOption

BATCH, HELD_OUT, MOST_TOKENS = 16, 120, 400
# The shares of the questions that teach step III and, if their dialogue is short, step II. The rest teach step I.
LISTED, ALONE, SHORT_TOKENS = 0.17, 0.12, 90
STEPS = ["exclude", "analyse", "combine", "classify"]


def prompt_of(step: str, question: rexgot.Question, **more: str) -> str:
    template = profile.shipped().of(["seq2seq"]).templates(step).named(None)
    return fill(template, AnalyseOption, question.inputs() | more)


def right_in(question: rexgot.Question) -> list[float]:
    return [float(index in question.gold) for index in range(len(question.options))]


def examples_of(question: rexgot.Question, vocabulary: Vocabulary, rng: random.Random) -> list[TrainingExample]:
    chance, yes_no = rng.random(), {"labels": ["yes", "no"], "yes_no": True}
    if chance < LISTED and 0 < len(question.gold) < len(question.options):
        few = narrowed(question, rng.choice([2, 3, 3]), rng)
        return [TrainingExample(prompt_of("combine", few), list(LETTERS[: len(few.options)]), right=right_in(few))]
    prompt = prompt_of("exclude", question)
    if chance > 1 - ALONE and len(vocabulary.encode(prompt)) < SHORT_TOKENS:
        pair = narrowed(question, 1, rng)
        return [
            TrainingExample(prompt_of("analyse", pair, option=option), right=[right], share=0.5, **yes_no)
            for option, right in zip(pair.options, right_in(pair), strict=True)
        ]
    options = [str(option) for option in question.options]
    return [TrainingExample(prompt, parts=options, ends_prompt=True, right=right_in(question), **yes_no)]


def encoded(mix: Path, vocabulary: Vocabulary) -> Iterator[list[EncodedExample]]:
    rng = random.Random(0)
    for _, question in Mix(mix, "train").questions():
        own = [EncodedExample.of(each, vocabulary) for each in examples_of(question, vocabulary, rng)]
        if sum(each.job.size for each in own) <= MOST_TOKENS:
            yield own


def ship(trainable: TrainableModel, model: str) -> None:
    """In bfloat16, which halves the file. The profile's old fit goes, since it was of other weights."""
    folder = profile.FOLDER / Path(model).name
    trainable.save(folder)
    (folder / "README.md").unlink()
    file = folder / "adapter_model.safetensors"
    save_file({name: weight.bfloat16() for name, weight in load_file(file).items()}, file, {"format": "pt"})
    adapter = {"folder": folder.name, "base": model, "checksum": checksum(folder), "steps": STEPS}
    path = profile.FOLDER / f"{folder.name}.json"
    layers = json.loads(path.read_bytes())
    layers[f"{model}+adapter"] = {"extends": model, "adapter": adapter}
    path.write_text(json.dumps(layers, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mix", type=Path)
    parser.add_argument("--lm", default="flan-t5-base")
    parser.add_argument("--questions", type=int, default=9600)
    parser.add_argument("--learning-rate", type=float, default=5e-4)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--checkpoints", type=Path, default=Path("runs/adapters"))
    arguments, started = parser.parse_args(), time.monotonic()
    lm = rexgot.load_lm(arguments.lm, precision=arguments.precision)
    drawn = list(islice(encoded(arguments.mix, lm.engine.vocabulary), HELD_OUT + arguments.questions))
    batches = [sum(drawn[start : start + BATCH], []) for start in range(HELD_OUT, len(drawn), BATCH)]  # noqa: RUF017
    held_out = [each for own in drawn[:HELD_OUT] for each in own]

    def progress(update: int, total: int, loss: str) -> None:
        if update % 20 == 0:
            print(f"{update} of {total}: {loss}, {time.monotonic() - started:.0f} s", flush=True)

    trainable = TrainableModel(lm.engine, Recipe())
    checkpoint = arguments.checkpoints / f"{Path(lm.spec.model).name}-{arguments.questions}.safetensors"
    trainer = Trainer(trainable, Accelerator(cpu=lm.engine.device == "cpu"), arguments.learning_rate, checkpoint)
    history = trainer.train(batches, held_out, 1, progress)
    ship(trainable, lm.spec.model)
    print(f"held-out loss {history.checks[-1].held_out_loss:.3f}, after {history.seconds / 60:.0f} minutes")


if __name__ == "__main__":
    main()
