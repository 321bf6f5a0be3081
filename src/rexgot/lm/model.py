"""The `dspy.LM` that `load_lm` returns, and what can be learned of any `dspy.LM`."""

import asyncio
import re
from dataclasses import replace
from typing import Any

import dspy
from dspy.lm15 import Request, Response
from dspy.utils.exceptions import LMError, LMUnexpectedError

from rexgot.errors import InputError, ModelError, QuestionError, RexgotError, first_line
from rexgot.lm import metering, usage
from rexgot.lm.backends import Backend, backend_of
from rexgot.lm.callers import current_caller
from rexgot.lm.config import ModelSpec
from rexgot.lm.keys import without_keys
from rexgot.lm.weights import Weights
from rexgot.question import digest

# After one of these, CUDA fails every further call of the process.
_DEAD_GPU = re.compile(r"device-side assert|illegal memory access|launch failure|uncorrectable ECC")


class NamedLM(dspy.LM):
    """A `dspy.LM` over one of our engines, which remembers the name and settings that it was loaded with."""

    counts_itself = True

    def __init__(self, name: str, spec: ModelSpec, engine: Any, backend: type[Backend], cache: bool = True) -> None:
        super().__init__(engine.identity, engine=engine, cache=cache, num_retries=0)
        # Set afterwards, since DSPy guesses from the name which limits a model takes.
        self.kwargs = {"temperature": None, "max_tokens": spec.max_tokens}
        self.name = name
        self.spec = spec
        self.backend = backend
        self.base: NamedLM | None = None
        self.weights: Weights | None = None
        self.tuned: dict[str, NamedLM] = {}
        self.steps: dict[str, NamedLM] = {}

    @property
    def keeps_replies(self) -> bool:
        """Whether a later process would find this model's replies, and those of its steps' models, in the cache."""
        is_lasting = getattr(self.engine, "has_lasting_identity", True)
        return bool(self.cache) and is_lasting and all(step.keeps_replies for step in self.steps.values())

    def __call__(self, prompt: Any = None, **options: Any) -> Any:
        current_caller().check_present()
        rollout = options.get("rollout_id", self.kwargs.get("rollout_id"))
        if rollout is not None and isinstance(prompt, Request) and prompt.config.seed is not None:
            # DSPy shows a rollout only to its cache, so under one seed every rollout would be the same.
            prompt = replace(prompt, config=replace(prompt.config, seed=seed_of(prompt.config.seed, rollout)))
        remembered = None if options else (metering.memo.get() or {}).get(repr(prompt))
        try:
            response = remembered or super().__call__(prompt, **options)
        except LMError as error:
            # DSPy wraps whatever an engine raises.
            if isinstance(error.__cause__, RexgotError):
                raise error.__cause__ from None
            if isinstance(error, LMUnexpectedError) and error.__cause__:
                raise self._failure(error.__cause__) from error.__cause__
            raise
        metering.record(self.name, prompt, response)
        if isinstance(response, Response):
            for warning in (response.provider_data or {}).get("warnings", ()):
                usage.warn(warning)
        return response

    def _failure(self, cause: BaseException) -> QuestionError:
        """An error of the model's own code, in its own words."""
        words = first_line(Exception(without_keys(str(cause)) or "no message"))
        message = f"the model {self.name} failed with {type(cause).__name__}: {words}"
        if _DEAD_GPU.search(words):
            untuned(self).engine.fatal = message
        return QuestionError(message)

    async def acall(self, prompt: Any = None, **options: Any) -> Any:
        return await asyncio.to_thread(self, prompt, **options)

    def __deepcopy__(self, memo: dict[int, Any]) -> "NamedLM":
        """Copies of a program share their model, and so its history and fine-tuned weights."""
        return self

    def dump_state(self) -> None:
        """A saved program names no model to load and no address to call."""


def seed_of(*parts: Any) -> int:
    return int(digest(parts), 16) % 2**31


def with_weights(lm: dspy.BaseLM, weights: Weights) -> NamedLM:
    """`lm` on other weights. Their engine lives as long as that of `lm` does."""
    if weights.checksum not in getattr(lm, "tuned", ()):
        if (
            not isinstance(lm, NamedLM)
            or weights.base not in (lm.spec.source, *backend_of(lm).profile_keys)
            or lm.spec.is_api
        ):
            raise InputError(
                f"this program holds weights for {weights.base}, not {describe(lm)['name']}; use that model"
            )
        tuned = type(lm)(lm.name, lm.spec, lm.engine.with_weights(weights), lm.backend, lm.cache)
        tuned.base = lm
        tuned.weights = weights
        tuned.history = lm.history
        lm.tuned.setdefault(weights.checksum, tuned)
    tuned = lm.tuned[weights.checksum]
    if tuned.base is lm:
        return tuned
    # Copies of a model share its weights, but each has its own cache setting and history.
    return tuned.copy(base=lm, cache=lm.cache, history=lm.history)


def untuned(lm: dspy.BaseLM) -> dspy.BaseLM:
    return lm.base if isinstance(lm, NamedLM) and lm.base else lm


def current_lm(predictor: dspy.Predict | None = None, step: str = "") -> dspy.BaseLM:
    """The predictor's own model, or else that of the current `dspy.context`; or the one that it names for `step`."""
    if (lm := (predictor and predictor.lm) or dspy.settings.lm) is None:
        raise InputError("no model is set; call the program inside `with dspy.context(lm=rexgot.load_lm(...))`")
    return lm.steps.get(step, lm) if isinstance(lm, NamedLM) else lm


def check_usable(lm: dspy.BaseLM | None) -> None:
    """Raise the fault that stopped a model, which DSPy's optimizers log and pass over."""
    if fatal := getattr(getattr(lm, "engine", None), "fatal", None):
        raise ModelError(fatal)


def check_priced(lm: dspy.BaseLM) -> None:
    """Refuse a cap on the cost if that of this model cannot be counted, as that of a plain `dspy.LM` cannot."""
    if not isinstance(lm, NamedLM) or not getattr(lm.engine, "has_price", True):
        usage.refuse_cost_cap(describe(lm)["name"])


def describe(lm: dspy.BaseLM) -> dict[str, Any]:
    """What decides the model's answers. Never holds a key."""
    if isinstance(lm, NamedLM):
        return {"name": lm.name, **lm.engine.describe(), "max_input_tokens": backend_of(lm).input_budget}
    return {"name": lm.model, "model": lm.model}


def questions_at_once(lm: dspy.BaseLM) -> int:
    return backend_of(lm).questions_at_once
