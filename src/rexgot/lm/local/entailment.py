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

_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 1024, 16_384
# The tokens between a premise and its hypothesis.
_SEPARATORS = 4
# The log-probability of a class that the model does not have.
_NEVER = -30.0


class EntailmentEngine(LocalEngine):
    """The prompt is the premise, and each of its endings a hypothesis."""

    family = "entailment"

    def __init__(self, spec: ModelSpec, checkpoint: Checkpoint, device: str) -> None:
        config, tokenizer = checkpoint.config, checkpoint.load_tokenizer()
        self._classes = _classes(config.id2label)
        if not {"entailment", "contradiction"} <= self._classes.keys():
            raise ModelError(
                f"{spec.model} classifies into {', '.join(list(config.id2label.values())[:4])}, and not by entailment; "
                "use a zero-shot model, such as MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
            )
        checkpoint = replace(checkpoint, auto_class="AutoModelForSequenceClassification")
        precision = hardware.choose_precision(spec.precision, device, packable=False)
        super().__init__(spec, checkpoint, device, precision, tokenizer)
        self.longest_input = (
            min(tokenizer.model_max_length, getattr(config, "max_position_embeddings", 512)) - _SEPARATORS
        )

    def load_runner(self) -> "EntailmentRunner":
        return EntailmentRunner(self.checkpoint.load_model(self.dtype, self.device))

    def scoring_job(self, request: Request, asked: Mapping[str, Any]) -> Job:
        if "ends_prompt" not in asked or not set(asked["labels"]) <= {"entailment", "neutral", "contradiction"}:
            raise self._cannot()
        defuse, hypotheses = self.vocabulary.defuse, asked["leads"]
        encoded = self.vocabulary.tokenizer(
            [defuse(text_in(request))] * len(hypotheses), [*map(defuse, hypotheses)], verbose=False
        )
        if max(map(len, encoded.input_ids)) > (self.longest_input or 0) + _SEPARATORS:
            raise QuestionError(
                f"an option and the dialogue exceed the model's {self.longest_input} tokens; shorten it"
            )
        return PairsJob(tuple(map(tuple, encoded.input_ids)), tuple(map(tuple, encoded.get("token_type_ids", ()))))

    def read(self, logprobs: Tensor, labels: list[str]) -> Tensor:
        with_never = torch.nn.functional.pad(logprobs, (0, 1), value=_NEVER)
        return with_never[:, [self._classes.get(label, -1) for label in labels]]

    def writing_prompt(self, request: Request) -> Tokens:
        raise self._cannot()

    def _cannot(self) -> ModelError:
        return ModelError(f"{self.checkpoint.source} only judges entailment, and cannot write; use flan-t5-base")


def _classes(names: Mapping[int, str]) -> dict[str, int]:
    """A model with two classes sets entailment against all else, which counts as contradiction."""
    known = ("entailment", "neutral", "contradiction")
    found = {each: index for index, name in names.items() for each in known if name.lower().startswith(each[:6])}
    return (
        {"entailment": found["entailment"], "contradiction": 1 - found["entailment"]}
        if len(names) == 2 and "entailment" in found
        else found
    )


class EntailmentRunner:
    """Batches the pairs of all jobs by length, so that little is padding."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._batch_tokens = _CPU_BATCH_TOKENS if model.device.type == "cpu" else _GPU_BATCH_TOKENS

    def classify(self, jobs: Sequence[PairsJob]) -> list[Tensor]:
        pairs, segments = [each for job in jobs for each in job.pairs], [each for job in jobs for each in job.segments]
        order, logits = sorted(range(len(pairs)), key=lambda index: -len(pairs[index])), list[Tensor]()
        while (start := sum(len(each) for each in logits)) < len(order):
            some = order[start : start + max(1, self._batch_tokens // len(pairs[order[start]]))]
            inputs = {
                "input_ids": self._pad([pairs[index] for index in some], self._model.config.pad_token_id or 0),
                "attention_mask": self._pad([(1,) * len(pairs[index]) for index in some]),
                **({"token_type_ids": self._pad([segments[index] for index in some])} if segments else {}),
            }
            logits.append(self._model(**inputs).logits)
        logprobs = torch.cat(logits).float().log_softmax(dim=-1).cpu()[torch.tensor(order).argsort()]
        return list(logprobs.split([len(job.pairs) for job in jobs]))

    def _pad(self, texts: Sequence[Tokens], filler: int = 0) -> Tensor:
        return pad_sequence([torch.tensor(text) for text in texts], True, filler).to(self._model.device)
