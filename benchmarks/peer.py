"""The peer: transformers' zero-shot pipeline, with the dialogue as its premise and each option as a hypothesis."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from libraries import LIBRARIES

import rexgot
from rexgot.eval.metrics import Outcome

MODELS = {size: f"MoritzLaurer/deberta-v3-{size}-zeroshot-v2.0" for size in ("base", "large")}


def load(precision: str = "float32", size: str = "base") -> Any:
    return transformers.pipeline("zero-shot-classification", model=MODELS[size], dtype=getattr(torch, precision))


def load_int8(library: str) -> Any:
    """The same pipeline, with its model run in 8 bits by one of `LIBRARIES`."""
    pipeline = load()
    example = pipeline.tokenizer(["A: Hello.", "A: It rains today."], ["Hi.", "It is wet."], padding=True)
    axes = {name: {0: "batch", 1: "length"} for name in ("input_ids", "attention_mask")}
    logits = LIBRARIES[library](_Logits(pipeline.model).eval(), [torch.tensor(example[name]) for name in axes], axes)
    pipeline.model.forward = lambda **inputs: {"logits": logits(*(inputs[name] for name in axes))}
    return pipeline


class _Logits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        return self.model(input_ids, attention_mask).logits


def outcomes(pipeline: Any, questions: Sequence[rexgot.Question]) -> list[Outcome]:
    """An option is selected above one half. A target is the premise's last line."""
    found = []
    for question in questions:
        target = [f"Target: {question.target}"] if question.target and len(question.dialogue) > 1 else []
        options = [str(option) for option in question.options]
        result = pipeline(
            "\n".join(question.dialogue + target), options, hypothesis_template="{}", multi_label=True, batch_size=10
        )
        probabilities = dict(zip(result["labels"], result["scores"], strict=True))
        answer = [index for index, option in enumerate(options) if probabilities[option] > 0.5]
        found.append(Outcome(question.gold, answer, len(options)))
    return found
