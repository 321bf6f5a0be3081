"""`load_lm`, and the `dspy.LM` that it returns."""

from pathlib import Path
from typing import Any

import dspy

from rexgot.errors import InputError
from rexgot.lm.api import ApiEngine
from rexgot.lm.config import ModelSpec, resolve
from rexgot.lm.weights import Weights

_LOCAL_WORKERS = 16
_LOCAL_INPUT_TOKENS = 2048
_API_INPUT_TOKENS = 12_000


class NamedLM(dspy.LM):
    """A `dspy.LM` over one of our engines, which remembers the name and settings that it was loaded with."""

    def __init__(self, name: str, spec: ModelSpec, engine: Any, cache: bool = True) -> None:
        super().__init__(engine.identity, engine=engine, cache=cache, num_retries=0)
        self.name = name
        self.spec = spec
        self.base: NamedLM | None = None
        self.tuned: dict[str, NamedLM] = {}


def load_lm(
    name: str | None = None, *, config: str | Path | None = None, cache: bool = True, **settings: Any
) -> NamedLM:
    """Load a model for `dspy.context(lm=...)`.

    Args:
        name: A preset, a name in `rexgot.toml`, a hub id or a folder. Default: flan-t5-base.
        config: The configuration file, if not `./rexgot.toml`.
        cache: Whether to reuse and store the model's replies.
        settings: Any key of an `[lm.NAME]` table, such as `precision` or `api_base`.
    """
    return build_lm(*resolve(name, config, **settings), cache)


def build_lm(name: str, spec: ModelSpec, cache: bool) -> NamedLM:
    if spec.is_api:
        return NamedLM(name, spec, ApiEngine(spec), cache)
    from rexgot.lm.local.engine import LocalEngine

    return NamedLM(name, spec, LocalEngine(spec), cache)


def with_weights(lm: dspy.BaseLM, weights: Weights) -> NamedLM:
    """The fine-tuned form of `lm`, which lives as long as `lm` does."""
    if is_local(lm) and weights.checksum in lm.tuned:
        return lm.tuned[weights.checksum]
    if not is_local(lm) or lm.spec.source != weights.base:
        raise InputError(f"this program holds weights for {weights.base}, not {describe(lm)['name']}; use that model")
    tuned = NamedLM(lm.name, lm.spec, lm.engine.with_weights(weights), lm.cache)
    tuned.base = lm
    return lm.tuned.setdefault(weights.checksum, tuned)


def untuned(lm: dspy.BaseLM) -> dspy.BaseLM:
    return lm.base if isinstance(lm, NamedLM) and lm.base else lm


def current_lm() -> dspy.BaseLM:
    if dspy.settings.lm is None:
        raise InputError("no model is set; call the program inside `with dspy.context(lm=rexgot.load_lm(...))`")
    return dspy.settings.lm


def is_local(lm: dspy.BaseLM) -> bool:
    """Whether the model takes plain text and can score labels, rather than chat."""
    return isinstance(lm, NamedLM) and not lm.spec.is_api


def describe(lm: dspy.BaseLM) -> dict[str, Any]:
    """What decides the model's answers. Never holds a key."""
    if isinstance(lm, NamedLM):
        return {"name": lm.name, **lm.engine.describe(), "max_input_tokens": input_budget(lm)}
    return {"name": lm.model, "model": lm.model}


def questions_at_once(lm: dspy.BaseLM) -> int:
    if is_local(lm):
        return _LOCAL_WORKERS
    return lm.spec.concurrency if isinstance(lm, NamedLM) else 8


def input_budget(lm: dspy.BaseLM) -> int:
    chosen = lm.spec.max_input_tokens if isinstance(lm, NamedLM) else None
    return chosen or (_LOCAL_INPUT_TOKENS if is_local(lm) else _API_INPUT_TOKENS)


def fits(lm: dspy.BaseLM, text: str) -> bool:
    """Whether `text` is within the input budget. An API's tokens are taken as four bytes each."""
    size, budget = len(text.encode()), input_budget(lm)
    if not is_local(lm):
        return size <= 4 * budget
    return size < budget or lm.engine.count_tokens(text) <= budget
