"""The outline of a model: enough to choose and shape its prompts, and nothing that could answer one."""

from dataclasses import dataclass
from typing import Any, NoReturn, Self

from rexgot.lm.backends import ApiBackend, TextBackend
from rexgot.lm.config import DEFAULT_INPUT_TOKENS, ModelSpec
from rexgot.lm.load import build_lm
from rexgot.lm.model import NamedLM

CHARACTERS_PER_TOKEN = 3.5


def estimate_tokens(text: str) -> float:
    return len(text) / CHARACTERS_PER_TOKEN


def outline_of(name: str, spec: ModelSpec) -> NamedLM:
    """No weight is read and no server is called. An API and Flan-T5 need no file at all."""
    spec = spec.model_copy(update={"steps": {}})
    if spec.is_api:
        return NamedLM(name, spec, _AbsentEngine(spec.model), ApiBackend)
    if spec.model.startswith("google/flan-t5-"):
        return NamedLM(name, spec, _AbsentEngine(spec.model), TextBackend)
    # Only its configuration tells which family it is of. Weights are not read before a first request.
    return build_lm(name, spec, cache=False)


@dataclass(frozen=True)
class _AbsentEngine:
    origin: str
    identity: str = "outline"
    family: str = "seq2seq"

    def complete(self, request: Any) -> NoReturn:
        raise NotImplementedError("an outline answers nothing")

    def count_tokens(self, text: str) -> float:
        return estimate_tokens(text)

    def input_budget(self, chosen: int | None) -> int:
        return chosen or DEFAULT_INPUT_TOKENS

    def with_weights(self, weights: Any) -> Self:
        return self
