"""Training examples as token ids, and what a model loses on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from rexgot.lm.local.jobs import OptionsJob, ScoreJob
from rexgot.lm.local.tokens import Vocabulary
from rexgot.optimize.finetuning.examples import TrainingExample


class _ReplyJob(ScoreJob):
    """Its one label is a whole reply."""

    def read(self, outputs: Sequence[Tensor], head: Tensor | None = None) -> Tensor:
        return self.likelihoods(outputs, head)


@dataclass(frozen=True)
class EncodedExample:
    """A training example with its tokens."""

    source: TrainingExample
    job: ScoreJob | OptionsJob

    @classmethod
    def of(cls, source: TrainingExample, vocabulary: Vocabulary) -> Self:
        if not source.reply:
            return cls(source, vocabulary.choice_job(source.prompt, source.parts, source.labels, source.ends_prompt))
        reply = (*vocabulary.encode(source.reply), vocabulary.tokenizer.eos_token_id)
        return cls(source, _ReplyJob(vocabulary.encode(source.prompt, whole=True), ((),), (reply,)))

    def loss(self, scores: Tensor) -> Tensor:
        """Cross-entropy on the log-odds that the step will read, or per token of the reply."""
        if isinstance(self.job, _ReplyJob):
            return -scores.sum() / len(self.job.labels[0])
        if self.source.yes_no:
            log_odds = scores[:, 0] - scores[:, -1]
        elif self.source.anchor_lift is None:
            log_odds = scores[0] - scores[0].mean()
        else:
            log_odds = scores[0, :-1] - scores[0, -1] - self.source.anchor_lift
        return functional.binary_cross_entropy_with_logits(log_odds, torch.tensor(self.source.right).to(log_odds))
