"""Labelled questions as batches of encoded examples."""

import random
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress

from rexgot.errors import InputError, RexgotWarning
from rexgot.lm.local.tokens import Vocabulary
from rexgot.optimize.finetuning.examples import SoftLabels, narrowed, training_examples, varied
from rexgot.optimize.finetuning.losses import EncodedExample
from rexgot.optimize.finetuning.recipe import Recipe
from rexgot.programs.program import Program
from rexgot.question import Question

_BATCH_QUESTIONS = 4
# This share of the questions lose options, so that the model cannot learn how many are right.
DROP_SHARE = 0.3
# Of each side, the options that a later step is taught on: one by one, and in a list.
_ALONE, _LISTED = 1, 3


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
        rng, epochs = random.Random(recipe.seed), recipe.epochs_for(len(questions))
        places = [place for _ in range(epochs) for place in rng.sample(range(len(questions)), len(questions))]
        order = [questions[place] for place in places]
        examples = self._examples(order, [varied(question, DROP_SHARE, rng) for question in order], rng)
        taught = [each for each in examples if each]
        if untaught := len(questions) - len(set(compress(places, examples))):
            message = f"did not train on {untaught} of the questions: too long, or an earlier step was unparsed"
            warnings.warn(message, RexgotWarning, stacklevel=1)
        starts = range(0, len(taught), _BATCH_QUESTIONS)
        return [list(chain.from_iterable(taught[start : start + _BATCH_QUESTIONS])) for start in starts], untaught

    def for_checking(self, questions: Sequence[Question]) -> list[EncodedExample]:
        return list(chain.from_iterable(self._examples(questions, questions, random.Random(0))))

    def _examples(
        self, questions: Sequence[Question], shuffled: Sequence[Question], rng: random.Random
    ) -> list[list[EncodedExample]]:
        parts, first = [], self.program.steps[0]
        for step in (step for step in self.program.steps if step.name in self.steps):
            asked = questions if self.fixed_order and step is first else shuffled
            if step is not first and not self.program.asker().writes_first:
                asked = [narrowed(each, _ALONE if step.form.per_option else _LISTED, rng) for each in asked]
            parts.append(training_examples(self.program, step.name, asked, self.soft))
        found = [list(chain.from_iterable(each)) for each in zip(*parts, strict=True)]
        if not any(found):
            raise InputError("no question gave a training example; raise max_input_tokens, or use --reasoning scored")
        return [[EncodedExample.of(example, self.vocabulary) for example in each] for each in found]
