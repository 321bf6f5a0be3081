"""An engine for OpenAI-compatible servers: DSPy's client, with bounded waits and no key in any message."""

import os
import random
import threading
import time
from dataclasses import replace
from typing import Any, Self

import dspy
from dspy.lm15 import Request, Response
from dspy.utils import exceptions

from rexgot.errors import ModelError, QuestionError, first_line
from rexgot.lm import usage
from rexgot.lm.config import ModelSpec
from rexgot.question import digest

# Otherwise DSPy fetches its price list from GitHub on the first call.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "true")

FIRST_WAIT = 1.0
LONGEST_WAIT = 30.0
_OPTIONAL_PARAMETERS = ("logprobs", "seed", "temperature")
# OpenAI's reasoning models spend hidden tokens from the same allowance.
_REASONING_TOKENS = 16_000


def prices(spec: ModelSpec) -> tuple[float, float] | None:
    """US dollars per input and output token, or None if unknown. A local model is free."""
    if not spec.is_api:
        return 0.0, 0.0
    if spec.input_price is not None:
        return spec.input_price / 1e6, (spec.input_price if spec.output_price is None else spec.output_price) / 1e6
    from dspy.clients.model_metadata import model_info

    listed = {} if spec.api_base else model_info("openai", spec.served_name)
    if listed and "input_cost_per_token" in listed:
        return listed["input_cost_per_token"], listed["output_cost_per_token"]
    return None


class ApiEngine:
    """Sends requests to one model on one server."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self._key_variable = spec.api_key_env or (None if spec.api_base else "OPENAI_API_KEY")
        self._key = os.environ.get(self._key_variable or "", "").strip()
        if self._key_variable and not self._key:
            raise ModelError(f"{spec.served_name} needs an API key; set the environment variable {self._key_variable}")
        self._client = dspy.LM(
            f"{'hosted_vllm' if spec.api_base else 'openai'}/{spec.served_name}",
            model_type="chat",
            engine="lm15",
            api_key=self._key or "unused",
            timeout=spec.timeout,
            cache=False,
            num_retries=0,
            **({"api_base": spec.api_base} if spec.api_base else {}),
        )
        self._reasons_natively = "max_completion_tokens" in self._client.kwargs and not spec.api_base
        self._refused = set(_OPTIONAL_PARAMETERS) if self._reasons_natively else set()
        if not spec.logprobs:
            self._refused.add("logprobs")
        self._never_sent = frozenset(self._refused)
        self._prices = prices(spec)
        self._slots = threading.Semaphore(spec.concurrency)
        self._fatal: str | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def identity(self) -> str:
        """Part of every cache key, since DSPy's own key leaves the server out."""
        return f"api/{self.spec.served_name}@{digest([self.spec.api_base, self.spec.logprobs])}"

    def describe(self) -> dict[str, Any]:
        return {"model": self.spec.served_name, "api_base": self.spec.api_base, "logprobs": self.spec.logprobs}

    def complete(self, request: Request) -> Response:
        with self._slots:
            usage.admit_call()
            response = self._send_with_retries(request)
            for name in sorted(self._refused - self._never_sent):
                if getattr(request.config, name) is not None:
                    usage.warn(f"{self._server} refused {name}, so it was left out")
            sent, received = response.usage.input_tokens or 0, response.usage.output_tokens or 0
            cost = sent * self._prices[0] + received * self._prices[1] if self._prices else 0.0
            usage.record(
                usage.Usage(fresh_calls=1, fresh_tokens=sent + received, cost=cost, unpriced_calls=not self._prices)
            )
        return replace(response, provider_data=None)

    def _send_with_retries(self, request: Request) -> Response:
        attempt = 0
        while self._fatal is None:
            prepared = self._prepare(request)
            try:
                with dspy.context(disable_history=True, usage_tracker=None, callbacks=[]):
                    return self._client(prepared)
            except exceptions.LMError as error:
                if self._learn_refusal(prepared, error):
                    continue
                self._fatal = self._fatal or self._fatal_cause(error)
                if self._fatal:
                    break
                if attempt >= self.spec.retries or isinstance(error, exceptions.LMInvalidRequestError):
                    raise QuestionError(
                        f"{self._server} failed after {attempt + 1} tries: {self._quote(error)}"
                    ) from None
                backoff = FIRST_WAIT * 2**attempt * random.uniform(0.5, 1)
                time.sleep(min(backoff if error.retry_after is None else error.retry_after, LONGEST_WAIT))
                attempt += 1
        raise ModelError(self._fatal)

    def _prepare(self, request: Request) -> Request:
        changes: dict[str, Any] = dict.fromkeys(self._refused.copy())
        if self._reasons_natively:
            changes["max_tokens"] = _REASONING_TOKENS
        return replace(request, model=self._client.model, config=replace(request.config, **changes))

    def _learn_refusal(self, request: Request, error: exceptions.LMError) -> bool:
        """Stop sending the optional parameters that the server objects to by name."""
        if error.status not in (400, 403, 422, 501):
            return False
        named = {
            name
            for name in _OPTIONAL_PARAMETERS
            if name in str(error).lower() and getattr(request.config, name) is not None
        }
        self._refused |= named
        return bool(named)

    def _fatal_cause(self, error: exceptions.LMError) -> str | None:
        if isinstance(error, exceptions.LMAuthError):
            fix = f"check the key in {self._key_variable}" if self._key_variable else "name a key with api_key_env"
            return f"{self._server} refused authorisation; {fix}"
        if isinstance(error, exceptions.LMBillingError):
            return f"{self._server} says the account has no quota left; add credit and rerun"
        if isinstance(error, exceptions.LMUnsupportedModelError) or error.status == 404:
            return f"{self._server} does not know the model {self.spec.served_name!r}; check model and api_base"
        return None

    @property
    def _server(self) -> str:
        return self.spec.api_base or "OpenAI"

    def _quote(self, error: exceptions.LMError) -> str:
        message = error.message.replace(self._key, "[key]") if self._key else error.message
        return first_line(Exception(message or type(error).__name__))
