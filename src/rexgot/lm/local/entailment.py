"""The engine of entailment cross-encoders."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from dspy.lm15 import Request
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rexgot.errors import ModelError, QuestionError
from rexgot.lm.config import ModelSpec
from rexgot.lm.local import hardware
from rexgot.lm.local.checkpoint import Checkpoint
from rexgot.lm.local.engine import LocalEngine, text_in
from rexgot.lm.local.jobs import Job, PairsJob, Tokens

_CLASSES = ("entailment", "neutral", "contradiction")
_CPU_BATCH_TOKENS = 1024
_GPU_BATCH_TOKENS = 16_384
# The tokens between a premise and its hypothesis.
_SEPARATORS = 4
# The log-probability of a class that the model does not have.
_NEVER = -30.0


class EntailmentEngine(LocalEngine):
    """The prompt is the premise, and each of its endings a hypothesis."""

    family = "entailment"

    def __init__(self, spec: ModelSpec, checkpoint: Checkpoint, device: str) -> None:
        config = checkpoint.config
        tokenizer = checkpoint.load_tokenizer()
        self._classes = _classes(config.id2label)
        if not {"entailment", "contradiction"} <= self._classes.keys():
            raise ModelError(
                f"{spec.model} classifies into {', '.join(list(config.id2label.values())[:4])}, and not by entailment; "
                "use a zero-shot model, such as MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
            )
        checkpoint = replace(checkpoint, auto_class="AutoModelForSequenceClassification")
        precision = hardware.choose_precision(spec.precision, device, packable=False)
        super().__init__(spec, checkpoint, device, precision, tokenizer)
        positions = getattr(config, "max_position_embeddings", 512)
        self.longest_input = min(tokenizer.model_max_length, positions) - _SEPARATORS

    def load_runner(self) -> "EntailmentRunner":
        return EntailmentRunner(self.checkpoint.load_model(self.dtype, self.device))

    def scoring_job(self, request: Request, asked: Mapping[str, Any]) -> Job:
        if "ends_prompt" not in asked or not set(asked["labels"]) <= set(_CLASSES):
            raise self._cannot()
        premise = self.vocabulary.defuse(text_in(request))
        hypotheses = [self.vocabulary.defuse(lead) for lead in asked["leads"]]
        encoded = self.vocabulary.tokenizer([premise] * len(hypotheses), hypotheses, verbose=False)
        if max(map(len, encoded.input_ids)) > (self.longest_input or 0) + _SEPARATORS:
            raise QuestionError(
                f"an option and the dialogue exceed the model's {self.longest_input} tokens; shorten it"
            )
        pairs = tuple(map(tuple, encoded.input_ids))
        segments = tuple(map(tuple, encoded.get("token_type_ids", ())))
        return PairsJob(pairs, segments)

    def read(self, logprobs: Tensor, labels: list[str]) -> Tensor:
        with_never = torch.nn.functional.pad(logprobs, (0, 1), value=_NEVER)
        return with_never[:, [self._classes.get(label, -1) for label in labels]]

    def writing_prompt(self, request: Request) -> Tokens:
        raise self._cannot()

    def _cannot(self) -> ModelError:
        return ModelError(f"{self.checkpoint.source} only judges entailment, and cannot write; use flan-t5-base")


def _classes(names: Mapping[int, str]) -> dict[str, int]:
    """The index of each class among the model's outputs."""
    found = {}
    for index, name in names.items():
        for known in _CLASSES:
            # Models differ in the ending: "entailed", "contradicts".
            if name.lower().startswith(known[:6]):
                found[known] = index
    if len(names) == 2 and "entailment" in found:
        # Such a model sets entailment against all else, which counts as contradiction.
        return {"entailment": found["entailment"], "contradiction": 1 - found["entailment"]}
    return found


class EntailmentRunner:
    """Batches the pairs of all jobs by length, so that little is padding."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._batch_tokens = _CPU_BATCH_TOKENS if model.device.type == "cpu" else _GPU_BATCH_TOKENS

    def classify(self, jobs: Sequence[PairsJob]) -> list[Tensor]:
        """For each job, the log-probabilities of the classes for each of its pairs."""
        pairs = [pair for job in jobs for pair in job.pairs]
        segments = [segment for job in jobs for segment in job.segments]
        longest_first = sorted(range(len(pairs)), key=lambda index: -len(pairs[index]))
        logits = []
        start = 0
        while start < len(pairs):
            longest = len(pairs[longest_first[start]])
            size = max(1, self._batch_tokens // longest)
            logits.append(self._logits(longest_first[start : start + size], pairs, segments))
            start += size
        logprobs = torch.cat(logits).float().log_softmax(dim=-1).cpu()
        in_given_order = logprobs[torch.tensor(longest_first).argsort()]
        return list(in_given_order.split([len(job.pairs) for job in jobs]))

    def _logits(self, batch: Sequence[int], pairs: Sequence[Tokens], segments: Sequence[Tokens]) -> Tensor:
        """Run the model on the pairs whose indexes are in `batch`."""
        inputs = {
            "input_ids": self._pad([pairs[index] for index in batch], self._model.config.pad_token_id or 0),
            "attention_mask": self._pad([(1,) * len(pairs[index]) for index in batch]),
        }
        if segments:
            inputs["token_type_ids"] = self._pad([segments[index] for index in batch])
        with hardware.attention_kernels(self._model.device):
            return self._model(**inputs).logits

    def _pad(self, texts: Sequence[Tokens], filler: int = 0) -> Tensor:
        rows = [torch.tensor(text) for text in texts]
        return pad_sequence(rows, batch_first=True, padding_value=filler).to(self._model.device)
