"""What the engine asks of a runner, in token ids."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Tokens = tuple[int, ...]

_TOP_K = 50


@dataclass(frozen=True)
class ScoreJob:
    """Encode `prompt` once, force the decoder through each prefix, and score each label as what comes next."""

    prompt: Tokens
    prefixes: tuple[Tokens, ...]
    labels: tuple[Tokens, ...]

    @property
    def single_token(self) -> bool:
        return all(len(label) == 1 for label in self.labels)

    @property
    def rows(self) -> list[Tokens]:
        """The texts that the decoder reads: one per prefix, or one per prefix and label if a label is longer."""
        if self.single_token:
            return list(self.prefixes)
        return [prefix + label[:-1] for prefix in self.prefixes for label in self.labels]

    @property
    def size(self) -> int:
        return len(self.prompt) + sum(len(row) + 1 for row in self.rows)

    def read(self, outputs: Sequence[Tensor], head: Tensor | None = None) -> Tensor:
        """Log-probabilities among the labels, one line per prefix.

        `outputs` holds each row's logits or, with `head`, its decoder states, from which only the needed logits
        are computed.
        """
        if self.single_token:
            last = torch.stack([row[-1] for row in outputs]).float()
            wanted = [label[0] for label in self.labels]
            return (last[:, wanted] if head is None else last @ head[wanted].float().T).log_softmax(dim=-1)
        return self.likelihoods(outputs, head).log_softmax(dim=-1)

    def likelihoods(self, outputs: Sequence[Tensor], head: Tensor | None) -> Tensor:
        """The log-probability of each whole label over the vocabulary, one line per prefix."""
        scores = []
        for row, label in zip(outputs, self.labels * len(self.prefixes), strict=True):
            tail = row[-len(label) :]
            logits = tail if head is None else tail.to(head.dtype) @ head.T
            scores.append(logits.float().log_softmax(dim=-1)[range(len(label)), list(label)].sum())
        return torch.stack(scores).view(len(self.prefixes), -1)


@dataclass(frozen=True)
class WatchedScoreJob(ScoreJob):
    """Its result has a last column: the probability that the reply goes on with one of `openers` at all."""

    openers: Tokens

    def read(self, outputs: Sequence[Tensor], head: Tensor | None = None) -> Tensor:
        first_rows = outputs if self.single_token else outputs[:: len(self.labels)]
        logits = torch.stack([row[-len(self.labels[0])] for row in first_rows])
        shares = logits.float().softmax(dim=-1)[:, list(self.openers)].sum(dim=-1, keepdim=True)
        return torch.cat([super().read(outputs, head), shares], dim=-1)


@dataclass(frozen=True)
class OptionsJob:
    """Encode `prompt` once, and each option as if it alone came next. Score `labels` as the reply to each.

    The prompt attends only to itself.
    """

    prompt: Tokens
    options: tuple[Tokens, ...]
    labels: Tokens

    @property
    def size(self) -> int:
        return len(self.prompt) + sum(map(len, self.options))


@dataclass(frozen=True)
class PairsJob:
    """Classify each pair of texts. `segments` says which text each token is of, if the model asks."""

    pairs: tuple[Tokens, ...]
    segments: tuple[Tokens, ...]

    @property
    def size(self) -> int:
        return sum(map(len, self.pairs))


@dataclass(frozen=True)
class GenerateJob:
    """Write up to `max_tokens` after `prompt`; greedily when `temperature` is zero."""

    prompt: Tokens
    max_tokens: int
    temperature: float
    seed: int
    top_p: float = 1.0

    @property
    def size(self) -> int:
        return len(self.prompt)


def distinct_prompts(jobs: Sequence[ScoreJob] | Sequence[GenerateJob]) -> tuple[list[Tokens], list[int]]:
    """The prompts to encode, and which of them each job reads."""
    places: dict[Tokens, int] = {}
    sources = [places.setdefault(job.prompt, len(places)) for job in jobs]
    return list(places), sources


class Sampler:
    """Picks one job's tokens from its own random stream, so that the batch it lands in does not matter."""

    def __init__(self, job: GenerateJob, end_tokens: Collection[int]) -> None:
        self.tokens: list[int] = []
        self._job = job
        self._end_tokens = end_tokens
        self._generator = torch.Generator().manual_seed(job.seed)

    @property
    def done(self) -> bool:
        return len(self.tokens) >= self._job.max_tokens or any(each in self._end_tokens for each in self.tokens[-1:])

    def pick(self, logits: Tensor) -> int:
        logits = logits.float()
        if logits.isnan().any():
            raise FloatingPointError("the model produced NaN logits")
        if self._job.temperature > 0:
            best = logits.topk(min(_TOP_K, len(logits)))
            weights = (best.values / self._job.temperature).softmax(dim=-1)
            weights[1:] *= weights.cumsum(0)[:-1] < self._job.top_p
            token = int(best.indices[torch.multinomial(weights, 1, generator=self._generator)])
        else:
            token = int(logits.argmax())
        self.tokens.append(token)
        return token


Job = ScoreJob | OptionsJob | PairsJob | GenerateJob
_METHODS = {ScoreJob: "score", OptionsJob: "read_once", PairsJob: "classify", GenerateJob: "generate"}


def run_jobs(runner: Any, jobs: Sequence[Any]) -> list[Any]:
    """Jobs of one kind, through the runner's method for that kind."""
    method = next(name for kind, name in _METHODS.items() if isinstance(jobs[0], kind))
    return list(getattr(runner, method)(jobs))
