"""The DSPy engine for an API: bounded waits, no fault in the cache, and no key in any message."""

import random
import re
import threading
import time
from dataclasses import replace
from typing import Any, Self

import dspy
from dspy.lm15 import Request, Response
from dspy.utils import exceptions

from rexgot.errors import ModelError, QuestionError, first_line
from rexgot.lm import usage
from rexgot.lm.config import PRESETS, ModelSpec
from rexgot.lm.remote import providers, responses
from rexgot.lm.remote.quirks import THINKING_TOKENS, Quirks
from rexgot.question import digest

FIRST_WAIT = 1.0
LONGEST_BACKOFF = 30.0
LONGEST_WAIT = 120.0
# Calls that were queued behind one that found the server dead give up too. A later call tries again.
_DEAD_SECONDS = 5.0
_MODERATION = re.compile(r"moderat|flagged|content.(?:policy|filter|management)", re.IGNORECASE)
# How DSPy fails on a logprob of null or -Infinity. The replies are then counted as votes.
_UNREADABLE_NUMBER = re.compile(r"float\(\)|JSON-compatible")
_UNREACHABLE = re.compile(r"refused|name or service|nodename|name resolution|unreachable", re.IGNORECASE)


class ApiEngine:
    """Sends requests to one model on one server."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.fatal: str | None = None
        self._client = providers.connect(spec, *spec.route)
        listed = providers.metadata(spec)
        effort = spec.reasoning_effort or listed.get("default_reasoning_effort")
        self._quirks = Quirks(spec, thinks=effort != "none" and bool(effort or listed.get("supports_reasoning")))
        self._prices = providers.prices(spec)
        self._slots = threading.Semaphore(spec.concurrency)
        self._dead_until = 0.0

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def identity(self) -> str:
        """Part of every cache key, since DSPy's own key leaves the server out."""
        chosen = [digest(self._chosen)] if self._chosen else []
        return f"api/{self.spec.served_name}@{digest([self.spec.api_base, self.spec.logprobs, *chosen])}"

    @property
    def _chosen(self) -> dict[str, Any]:
        return self.spec.model_dump(
            include={"provider", "max_tokens", "reasoning_effort", "extra_body"}, exclude_defaults=True
        )

    def describe(self) -> dict[str, Any]:
        # `extra_body` could hold a secret.
        chosen = self._chosen | ({"extra_body": digest(self.spec.extra_body)} if self.spec.extra_body else {})
        return {
            "model": self.spec.served_name,
            "api_base": self.spec.api_base,
            "logprobs": self.spec.logprobs,
            **chosen,
        }

    def complete(self, request: Request) -> Response:
        with self._slots:
            usage.admit_call()
            response = self._send_with_retries(request)
        # Kept with the response, so that a cache hit warns too.
        return replace(response, provider_data={"warnings": self._warnings(request, response)})

    def _send_with_retries(self, request: Request) -> Response:
        attempt = 0
        while self.fatal is None:
            if time.monotonic() < self._dead_until:
                raise ModelError(f"cannot reach {self._server}; start the server or correct api_base, and rerun")
            client = self._client
            sent = replace(self._quirks.prepare(request), model=client.lm.model)
            try:
                if response := self._answer(client, sent):
                    return response
            except exceptions.LMError as error:
                if self._adapts_to(error, client, sent):
                    continue
                self.fatal = self.fatal or self._fatal_cause(error)
                if not self.fatal:
                    self._wait_or_give_up(error, attempt)
                    attempt += 1
        raise ModelError(self.fatal)

    def _answer(self, client: providers.Client, sent: Request) -> Response | None:
        """A usable response, or None if the request is to be sent again with room to think."""
        with dspy.context(disable_history=True, usage_tracker=None, callbacks=[]):
            response = responses.with_bounded_logprobs(responses.with_usage(client.lm(sent)))
        cost = responses.cost(response.usage, self._prices)
        tokens = response.usage.total_tokens or 0
        usage.record(usage.Usage(fresh_calls=1, fresh_tokens=tokens, cost=cost or 0.0, unpriced_calls=cost is None))
        responses.check_not_refused(response)
        if responses.cut_while_thinking(response):
            self._quirks.thinks = True
            if self.spec.max_tokens is None and 0 < _limit(sent) < THINKING_TOKENS:
                return None
            raise QuestionError(f"the model was still thinking at its limit of {_limit(sent)} tokens; raise max_tokens")
        if not (response.text or "").strip() and not response.tool_calls:
            raise exceptions.LMServerError("the reply was empty")
        return response

    def _adapts_to(self, error: exceptions.LMError, client: providers.Client, sent: Request) -> bool:
        if (
            error.status in (404, 405)
            and (native := self.spec.native_route)
            and client.lm.model.startswith(providers.COMPATIBLE)
        ):
            # With an api_base, `anthropic/NAME` is first a gateway's name for a model, and then the provider's own.
            self._client = providers.connect(self.spec, *native)
            return True
        if sent.config.logprobs is not None and _UNREADABLE_NUMBER.search(str(error)):
            self._quirks.refused.add("logprobs")
            return True
        refusal = error.status in (400, 403, 422, 501) or "system role" in str(error).lower()
        return refusal and not _MODERATION.search(str(error)) and self._quirks.learn(sent, str(error))

    def _wait_or_give_up(self, error: exceptions.LMError, attempt: int) -> None:
        lasting = (exceptions.LMInvalidRequestError, exceptions.LMAuthError)
        if attempt < self.spec.retries and not isinstance(error, lasting):
            backoff = min(FIRST_WAIT * 2**attempt * random.uniform(0.5, 1), LONGEST_BACKOFF)
            time.sleep(min(backoff if error.retry_after is None else error.retry_after, LONGEST_WAIT))
        elif isinstance(error, exceptions.LMTransportError) and _UNREACHABLE.search(str(error)):
            self._dead_until = time.monotonic() + _DEAD_SECONDS
        else:
            raise QuestionError(f"{self._server} failed after {attempt + 1} tries: {self._quote(error)}") from None

    def _fatal_cause(self, error: exceptions.LMError) -> str | None:
        name, variable = self.spec.served_name, self._client.key_variable
        if isinstance(error, exceptions.LMAuthError) and not _MODERATION.search(str(error)):
            fix = f"check the key in {variable}" if variable else "name a key with api_key_env"
            return f"{self._server} refused authorisation; {fix}"
        if isinstance(error, exceptions.LMBillingError):
            return f"{self._server} says the account has no quota left; add credit and rerun"
        if isinstance(error, exceptions.LMUnsupportedModelError) or error.status == 404:
            if name == PRESETS["gpt-3.5-turbo"].served_name:
                return f"{self._server} does not know {name}, which was due to retire on 2026-10-23; use gpt-5.4-mini"
            return f"{self._server} does not know the model {name!r}; check model and api_base"
        if isinstance(error, exceptions.LMConfigurationError | exceptions.LMUnsupportedFeatureError):
            return f"{name}: {self._quote(error)}; correct its table in rexgot.toml"
        return None

    def _warnings(self, request: Request, response: Response) -> list[str]:
        dropped = [each.field.removeprefix("config.") for each in response.adaptations if each.action == "dropped"]
        left_out = sorted({*self._quirks.left_out(request), *dropped})
        warnings = [f"{self._server} does not take {name}, so it was left out" for name in left_out]
        if request.config.logprobs is not None and self.spec.logprobs and not response.logprobs:
            warnings.append(f"{self._server} gave no logprobs, so its replies were counted as votes")
        if responses.read_only_part(request, response.usage):
            warnings.append(f"{self._server} read only part of a prompt; raise its context, or lower max_input_tokens")
        return warnings

    @property
    def _server(self) -> str:
        return self.spec.api_base or self.spec.route[0].replace("openai", "OpenAI")

    def _quote(self, error: exceptions.LMError) -> str:
        message = error.message.replace(self._client.key, "[key]") if self._client.key else error.message
        return first_line(Exception(message or type(error).__name__))


def _limit(request: Request) -> int:
    return request.config.max_tokens or (request.config.extensions or {}).get("max_completion_tokens") or 0
