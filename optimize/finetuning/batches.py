"""Labelled questions as batches of encoded examples."""

import random
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from rexgot.errors import InputError, RexgotWarning
from rexgot.lm.local.tokens import Vocabulary
from rexgot.optimize.finetuning.examples import SoftLabels, training_examples, varied
from rexgot.optimize.finetuning.losses import EncodedExample
from rexgot.optimize.finetuning.recipe import Recipe
from rexgot.programs.program import Program
from rexgot.question import Question


@dataclass(frozen=True)
class Batches:
    """With `fixed_order`, the first step sees each question's options as they are, and only the others shuffled."""

    program: Program
    steps: Sequence[str]
    vocabulary: Vocabulary
    fixed_order: bool
    soft: SoftLabels

    def for_training(self, questions: Sequence[Question], recipe: Recipe) -> tuple[list[list[EncodedExample]], int]:
        """Every batch of every epoch, and how many questions gave no example."""
        rng = random.Random(recipe.seed)
        order = [question for _ in range(recipe.epochs) for question in rng.sample(questions, len(questions))]
        taught = self._examples(order, [varied(question, recipe.drop_options, rng) for question in order])
        if untaught := len(order) - len(taught):
            message = f"{untaught} questions were not trained on: too long, or a frozen step was unparsed"
            warnings.warn(message, RexgotWarning, stacklevel=1)
        starts = range(0, len(taught), recipe.batch)
        return [list(chain.from_iterable(taught[start : start + recipe.batch])) for start in starts], untaught

    def for_checking(self, questions: Sequence[Question]) -> list[EncodedExample]:
        return list(chain.from_iterable(self._examples(questions, questions)))

    def _examples(self, questions: Sequence[Question], shuffled: Sequence[Question]) -> list[list[EncodedExample]]:
        fixed = int(self.fixed_order)
        parts = [
            training_examples(self.program, steps, asked, self.soft)
            for steps, asked in ((self.steps[:fixed], questions), (self.steps[fixed:], shuffled))
            if steps
        ]
        found = [examples for each in zip(*parts, strict=True) if (examples := list(chain.from_iterable(each)))]
        if not found:
            raise InputError("no question gave a training example; raise max_input_tokens, or use --reasoning scored")
        return [[EncodedExample.of(example, self.vocabulary) for example in each] for each in found]
