"""Lessons as token ids, and what a model loses on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from rexgot.lm.local.jobs import ScoreJob
from rexgot.lm.local.tokens import Vocabulary
from rexgot.programs.prompting.lessons import Lesson


class _ReplyJob(ScoreJob):
    """Its one label is a whole reply."""

    def read(self, outputs: Sequence[Tensor], head: Tensor | None = None) -> Tensor:
        return self.likelihoods(outputs, head)


@dataclass(frozen=True)
class Exercise:
    lesson: Lesson
    job: ScoreJob

    @classmethod
    def of(cls, lesson: Lesson, vocabulary: Vocabulary) -> Self:
        if not lesson.reply:
            return cls(lesson, vocabulary.score_job(lesson.prompt, lesson.leads, lesson.labels))
        reply = (*vocabulary.encode(lesson.reply), vocabulary.tokenizer.eos_token_id)
        return cls(lesson, _ReplyJob(vocabulary.encode(lesson.prompt, whole=True), ((),), (reply,)))

    def loss(self, scores: Tensor) -> Tensor:
        """Cross-entropy on the log-odds that the step will read, or per token of the reply."""
        if self.lesson.reply:
            return -scores.sum() / len(self.job.labels[0])
        log_odds = scores[:, 0] - scores[:, 1] if self.lesson.yes_no else scores[0] - scores[0].mean()
        return functional.binary_cross_entropy_with_logits(log_odds, torch.tensor(self.lesson.right).to(log_odds))
