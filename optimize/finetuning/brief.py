"""A few gradient steps on a few labels, for shots and `compile`."""

import math
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from accelerate import Accelerator

from rexgot.errors import ModelError
from rexgot.lm.backends import backend_of
from rexgot.lm.weights import ADAPTER_CONFIG, Weights, checksum
from rexgot.optimize.finetuning.batches import Batches
from rexgot.optimize.finetuning.memory import check_memory
from rexgot.optimize.finetuning.recipe import Recipe, starting_weights
from rexgot.optimize.finetuning.trainable import TrainableModel
from rexgot.optimize.finetuning.trainer import Trainer, keeps_to_cpu
from rexgot.optimize.rule.cross_validation import untaught_tags
from rexgot.option import name_of
from rexgot.outputs import unwritable
from rexgot.programs.program import Program
from rexgot.question import Question, are_tags, shared_options

_FEWEST_PASSES, _MOST_PASSES = 2, 5
_QUESTIONS_SEEN = 200
_FEWEST_FOR_FULL_RATE = 8


def passes_over(questions: int) -> int:
    return max(_FEWEST_PASSES, min(_MOST_PASSES, math.ceil(_QUESTIONS_SEEN / questions)))


def trained_briefly(
    program: Program, questions: Sequence[Question], parent: Path, seed: int, progress: Callable[..., None]
) -> Weights:
    """Weights for all the steps, in a new folder under `parent`. They go on from those that the program runs on."""
    lm = program.main_lm()
    engine = backend_of(lm).trainable_engine()
    own = program.settings.weights
    if own and not Path(own.folder, ADAPTER_CONFIG).exists():
        raise ModelError("its model was fine-tuned in full, and has no adapter to go on from")
    check_memory(lm.name, engine.checkpoint.count_parameters(), False, engine.precision, engine.device)
    recipe = Recipe(epochs=passes_over(len(questions)), seed=seed)
    names = [step.name for step in program.steps]
    # The later steps share the weights. Teaching them too takes half as long again, and gains nothing.
    batcher = Batches(program, names[:1], engine.vocabulary, fixed_order=bool(own and own.order), soft={})
    # Untaught tags are trained on too. Without them as contrast, the model learns to say yes to the taught ones.
    batches, _ = batcher.for_training(questions, recipe)
    trainable = TrainableModel(engine, recipe, starting_weights(program))
    rate = recipe.learning_rate_for(engine.checkpoint.config)
    if are_tags(questions):
        # A handful of rows say little of how often a tag is right, which is the first thing that the model learns.
        rate *= min(1, len(questions) / _FEWEST_FOR_FULL_RATE)
    Trainer(trainable, Accelerator(cpu=keeps_to_cpu(engine.device)), rate, None).train(batches, [], 0, progress)
    folder = _saved(trainable, parent)
    tags = _taught_tags(questions)
    if own:
        tags = list(dict.fromkeys(own.tags + tags)) if own.tags else []
        return own.model_copy(update={"folder": str(folder), "checksum": folder.name, "tags": tags})
    return Weights(
        folder=str(folder), base=lm.spec.source, checksum=folder.name, steps=names, calibrated=True, tags=tags
    )


def _taught_tags(questions: Sequence[Question]) -> list[str]:
    untaught = untaught_tags(questions)
    return [name for name in map(name_of, shared_options(questions)) if name not in untaught]


def _saved(trainable: TrainableModel, parent: Path) -> Path:
    """The folder is named by its checksum, and only its owner can read it."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=parent))
        trainable.save(draft)
        (draft / "README.md").unlink()
        folder = parent / checksum(draft)
        if checksum(folder) == folder.name:
            shutil.rmtree(draft)
        else:
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)
    except OSError as error:
        raise unwritable(parent, error) from None
    return folder
