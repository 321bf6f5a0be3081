"""`load_lm`, and the `dspy.LM` that it returns."""

import asyncio
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import dspy
from dspy.lm15 import Response
from dspy.utils.exceptions import LMError

from rexgot.errors import InputError, ModelError, RexgotError
from rexgot.lm import metering, usage
from rexgot.lm.config import ModelSpec, resolve
from rexgot.lm.remote.engine import ApiEngine
from rexgot.lm.weights import Weights

_LOCAL_INPUT_TOKENS = 2048
_API_INPUT_TOKENS = 12_000


class NamedLM(dspy.LM):
    """A `dspy.LM` over one of our engines, which remembers the name and settings that it was loaded with."""

    counts_itself = True

    def __init__(self, name: str, spec: ModelSpec, engine: Any, cache: bool = True) -> None:
        super().__init__(engine.identity, engine=engine, cache=cache, num_retries=0)
        # Set afterwards, since DSPy guesses from the name which limits a model takes.
        self.kwargs = {"temperature": None, "max_tokens": spec.max_tokens}
        self.name = name
        self.spec = spec
        self.base: NamedLM | None = None
        self.tuned: dict[str, NamedLM] = {}
        self.steps = {step: build_lm(*other, cache) for step, other in spec.steps.items() if isinstance(other, tuple)}

    def __call__(self, prompt: Any = None, **options: Any) -> Any:
        remembered = None if options else (metering.memo.get() or {}).get(repr(prompt))
        try:
            response = remembered or super().__call__(prompt, **options)
        except LMError as error:
            # DSPy wraps whatever an engine raises.
            if isinstance(error.__cause__, RexgotError):
                raise error.__cause__ from None
            raise
        metering.record(self.name, prompt, response)
        if isinstance(response, Response):
            for warning in (response.provider_data or {}).get("warnings", ()):
                usage.warn(warning)
        return response

    async def acall(self, prompt: Any = None, **options: Any) -> Any:
        return await asyncio.to_thread(self, prompt, **options)

    def __deepcopy__(self, memo: dict[int, Any]) -> "NamedLM":
        """Copies of a program share their model, and so its history and fine-tuned weights."""
        return self

    def dump_state(self) -> None:
        """A saved program names no model to load and no address to call."""


def load_lm(
    name: str | None = None,
    *,
    config: str | Path | None = None,
    cache: bool = True,
    model: str | None = None,
    max_input_tokens: int | None = None,
    max_tokens: int | None = None,
    steps: dict[str, str] | None = None,
    revision: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    provider: str | None = None,
    api_base: str | None = None,
    api_key_env: str | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    retries: int | None = None,
    logprobs: bool | None = None,
    reasoning_effort: str | None = None,
    extra_body: dict[str, Any] | None = None,
    input_price: float | None = None,
    output_price: float | None = None,
    cached_input_price: float | None = None,
) -> NamedLM:
    """Load a model for `dspy.context(lm=...)` or `set_lm`.

    Args:
        name: A preset, a name in `rexgot.toml`, a hub id or a folder. Default: flan-t5-base.
        config: The configuration file, if not `./rexgot.toml`.
        cache: Whether to reuse and store the model's replies.

    The other arguments replace the keys of the model's `[lm.NAME]` table.
    """
    keys = {key: value for key, value in locals().items() if key in ModelSpec.model_fields and value is not None}
    lm = build_lm(*resolve(name, config, **keys), cache)
    if is_local(lm):
        _set_default_adapter()
    return lm


def _set_default_adapter() -> None:
    """DSPy has no adapter per model, so a bare `dspy.Predict` reaches a local one only through the global setting."""
    from rexgot.lm.adapter import DefaultAdapter

    # DSPy lets only the first thread that configures it do so again.
    if dspy.settings.adapter is None and threading.current_thread() is threading.main_thread():
        with suppress(RuntimeError):
            dspy.configure(adapter=DefaultAdapter())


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


def current_lm(predictor: dspy.Predict | None = None, step: str = "") -> dspy.BaseLM:
    """The predictor's own model, or else that of the current `dspy.context`; or the one that it names for `step`."""
    if (lm := (predictor and predictor.lm) or dspy.settings.lm) is None:
        raise InputError("no model is set; call the program inside `with dspy.context(lm=rexgot.load_lm(...))`")
    return lm.steps.get(step, lm) if isinstance(lm, NamedLM) else lm


def is_local(lm: dspy.BaseLM) -> bool:
    """Whether the model takes plain text and can score labels, rather than chat."""
    return isinstance(lm, NamedLM) and not lm.spec.is_api


def check_usable(lm: dspy.BaseLM | None) -> None:
    """Raise the fault that stopped a model, which DSPy's optimizers log and pass over."""
    if fatal := getattr(getattr(lm, "engine", None), "fatal", None):
        raise ModelError(fatal)


def source_of(lm: dspy.BaseLM) -> str:
    """A local model's hub id or folder; empty for an API."""
    return lm.spec.model if is_local(lm) else ""


def describe(lm: dspy.BaseLM) -> dict[str, Any]:
    """What decides the model's answers. Never holds a key."""
    if isinstance(lm, NamedLM):
        return {"name": lm.name, **lm.engine.describe(), "max_input_tokens": input_budget(lm)}
    return {"name": lm.model, "model": lm.model}


def questions_at_once(lm: dspy.BaseLM) -> int:
    if is_local(lm):
        return lm.engine.questions_at_once()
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
