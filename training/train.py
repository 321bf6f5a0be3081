"""Train a Flan-T5 model's adapter, put it into the package, and calibrate it.

python training/train.py MIX --lm flan-t5-base

The same command goes on from its last checkpoint.
"""

import argparse
import json
import random
import time
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

import dspy
from accelerate import Accelerator
from calibrate import calibrate
from mix import Mix, Reason, written_reasons
from safetensors.torch import load_file, save_file

import rexgot
from rexgot.lm.backends import text_of
from rexgot.lm.model import NamedLM
from rexgot.lm.weights import Weights, checksum
from rexgot.optimize.finetuning.examples import TrainingExample, narrowed, training_examples
from rexgot.optimize.finetuning.losses import EncodedExample
from rexgot.optimize.finetuning.recipe import Recipe
from rexgot.optimize.finetuning.trainable import TrainableModel
from rexgot.optimize.finetuning.trainer import Trainer
from rexgot.programs.asking import profile
from rexgot.programs.asking.call import PathContext
from rexgot.programs.asking.reasons import reason_request
from rexgot.programs.settings import Settings
from rexgot.programs.windows import Window

BATCH = 16
HELD_OUT = 64
MOST_TOKENS = 450
# A reason's loss is far larger than a verdict's, and must not drown it.
REASON_SHARE = 0.5
# The share of the questions that teaches each step. Step II learns from `team`, whose prompt it shares.
SHARES = {"exclude": 0.58, "combine": 0.38, "classify": 0.04}
PROGRAMS = {"exclude": "rexgot", "combine": "rexgot", "classify": "team"}

Examples = list[EncodedExample]


def assigned(question: rexgot.Question, rng: random.Random) -> tuple[str, rexgot.Question]:
    """The step that a question teaches, and the question with the options that such a step would see."""
    (step,) = rng.choices(list(SHARES), list(SHARES.values()))
    has_both_sides = 0 < len(question.gold) < len(question.options)
    if step == "combine" and not has_both_sides:
        return "exclude", question
    if step == "exclude":
        return step, question
    return step, narrowed(question, 1 if step == "classify" else 3, rng)


def examples_of(questions: Sequence[rexgot.Question], lm: NamedLM) -> list[Examples]:
    """For each question that is short enough, the real requests of the step that it teaches."""
    rng = random.Random(0)
    lessons = [assigned(question, rng) for question in questions]
    by_step = {}
    for step in SHARES:
        asked = [question for taught, question in lessons if taught == step]
        by_step[step] = iter(training_examples(rexgot.load_program(PROGRAMS[step]), step, asked))
    encoded = [[EncodedExample.of(each, lm.engine.vocabulary) for each in next(by_step[step])] for step, _ in lessons]
    return [own for own in encoded if 0 < sum(each.job.size for each in own) <= MOST_TOKENS]


def reason_examples(reasons: Sequence[Reason], lm: NamedLM) -> list[Examples]:
    """The real request for each reason, with the written one as its reply."""
    step = rexgot.ReXGoT().analyse
    path = PathContext(Settings(reasoning="written"))

    def example(question: rexgot.Question, reason: str) -> EncodedExample:
        request = reason_request(step.call(question, {}, path), 0, bool(question.gold), Window(question.dialogue))
        prompt = text_of(request.adapter.format(request.signature, [], request.inputs))
        return EncodedExample.of(TrainingExample(prompt, reply=reason, share=REASON_SHARE), lm.engine.vocabulary)

    return [[example(*reason)] for reason in reasons]


def train(arguments: argparse.Namespace, lm: NamedLM) -> TrainableModel:
    questions = list(islice(Mix(arguments.mix, "train").questions(), HELD_OUT + arguments.questions))
    with dspy.context(lm=lm):
        verdicts = examples_of(questions, lm)
        reasons = reason_examples(written_reasons()[: arguments.reasons], lm)
    held_out = list(chain(*verdicts[:HELD_OUT]))
    examples = verdicts[HELD_OUT:] + reasons
    random.Random(0).shuffle(examples)
    batches = [list(chain(*examples[start : start + BATCH])) for start in range(0, len(examples), BATCH)]
    started = time.monotonic()

    def progress(update: int, total: int, loss: str) -> None:
        if update % 20 == 0:
            print(f"{update} of {total}: {loss}, {time.monotonic() - started:.0f} s", flush=True)

    start = arguments.start and weights_in(arguments.start, lm.spec.model)
    trainable = TrainableModel(lm.engine, Recipe(), start)
    checkpoint = arguments.checkpoints / f"{arguments.name}-{arguments.questions}.safetensors"
    trainer = Trainer(trainable, Accelerator(cpu=lm.engine.device == "cpu"), arguments.learning_rate, checkpoint)
    history = trainer.train(batches, held_out, 1, progress)
    print(f"{len(verdicts) - HELD_OUT} questions and {len(reasons)} reasons in {history.seconds / 60:.0f} minutes")
    print(f"held-out loss {history.checks[-1].held_out_loss:.3f}", flush=True)
    return trainable


def weights_in(folder: Path, model: str) -> Weights:
    return Weights(folder=str(folder), base=model, checksum=checksum(folder), steps=list(SHARES))


def ship(trainable: TrainableModel, model: str, folder: Path) -> None:
    """In bfloat16, which halves the file. The profile's old calibration goes, since it was of other weights."""
    trainable.save(folder)
    (folder / "README.md").unlink()
    file = folder / "adapter_model.safetensors"
    save_file({name: weight.bfloat16() for name, weight in load_file(file).items()}, file, {"format": "pt"})
    adapter = weights_in(folder, model).model_dump(exclude_none=True) | {"folder": folder.name}
    path = profile.FOLDER / f"{Path(model).name}.json"
    layers = json.loads(path.read_bytes())
    layers[f"{model}+adapter"] = {"extends": model, "adapter": adapter}
    path.write_text(json.dumps(layers, indent=1) + "\n")
    profile.shipped.cache_clear()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mix", type=Path, help="the folder of the open sets")
    parser.add_argument("--lm", default="flan-t5-base")
    parser.add_argument("--name", help="the adapter's folder among the profiles; default: the model's name and -2")
    parser.add_argument("--start", type=Path, help="an adapter to go on from")
    parser.add_argument("--questions", type=int, default=8000)
    parser.add_argument("--reasons", type=int, default=3400)
    parser.add_argument("--learning-rate", type=float, default=5e-4)
    parser.add_argument("--calibration-questions", type=int, default=600)
    parser.add_argument("--checkpoints", type=Path, default=Path("runs/adapters"))
    arguments = parser.parse_args()
    arguments.name = arguments.name or f"{arguments.lm}-2"
    folder = profile.FOLDER / arguments.name
    if folder.exists():
        raise SystemExit(f"{folder} exists, and saved programs may need it; choose another --name")
    lm = rexgot.load_lm(arguments.lm, adapter=False)
    ship(train(arguments, lm), lm.spec.model, folder)
    calibrate(arguments.mix, rexgot.load_lm(arguments.lm), arguments.calibration_questions)


if __name__ == "__main__":
    main()
