"""The DSPy engine for an API: bounded waits, no fault in the cache, and no key in any message."""

import random
import time
import uuid
from dataclasses import replace
from typing import Any, Self

import dspy
from dspy.lm15 import Message, Request, Response, Usage
from dspy.utils import exceptions

from rexgot.errors import ModelError, QuestionError, first_line
from rexgot.lm import usage
from rexgot.lm.callers import Slots, current_caller
from rexgot.lm.config import PRESETS, ModelSpec
from rexgot.lm.keys import without_keys
from rexgot.lm.remote import providers, responses
from rexgot.lm.remote.faults import Fault, classify, complaint, is_about_size
from rexgot.lm.remote.quirks import Quirks, refused_in
from rexgot.lm.remote.thinking import THINKING_TOKENS, LimitSearch
from rexgot.question import digest
from rexgot.threads import renew_after_fork

FIRST_WAIT = 1.0
LONGEST_BACKOFF = 60.0
LONGEST_WAIT = 120.0
# Calls that were queued behind one that found the server dead give up too. A later call tries again.
_DEAD_SECONDS = 5.0
# Most rate limits are by the minute, which the default four retries then outlast.
_RATE_LIMIT_FACTOR = 10
_LASTING = (Fault.REJECTED_PROMPT, Fault.BAD_REQUEST)


class ApiEngine:
    """Sends requests to one model on one server."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.fatal: str | None = None
        self._client = providers.connect(spec, *spec.route)
        self._quirks = Quirks(spec)
        # The last limit under which a reply had room for its thinking.
        self._thinking_limit = THINKING_TOKENS if _thinks(spec) else 0
        self._prices = providers.prices(spec)
        self._dead_until = 0.0
        self._has_answered = False
        self._served = providers.served_model(spec, self._client)
        self._outage = self._unreachable if self._served is None else None
        self._served_key = _served_key(self._served)
        self.renew()
        renew_after_fork(self)

    def renew(self) -> None:
        """Start with no call in flight."""
        self._slots = Slots(self.spec.concurrency)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def identity(self) -> str:
        """Part of every cache key, since DSPy's own key leaves the server out."""
        parts = [self.spec.api_base, self.spec.logprobs]
        if self._chosen:
            parts.append(digest(self._chosen))
        if self._served_key:
            parts.append(self._served_key)
        return f"api/{self.spec.served_name}@{digest(parts)}"

    @property
    def has_lasting_identity(self) -> bool:
        return self._served is not None

    @property
    def _chosen(self) -> dict[str, Any]:
        """The settings that the user changed and that can change a reply."""
        return self.spec.model_dump(
            include={"provider", "max_tokens", "reasoning_effort", "extra_body"}, exclude_defaults=True
        )

    def describe(self) -> dict[str, Any]:
        description = {
            "model": self.spec.served_name,
            "api_base": self.spec.api_base,
            "logprobs": self.spec.logprobs,
            **self._chosen,
        }
        if self.spec.extra_body:
            # It could hold a secret.
            description["extra_body"] = digest(self.spec.extra_body)
        if self._served:
            description["serves"] = self._served_key
        return description

    @property
    def has_price(self) -> bool:
        return self._prices is not None

    def check_reachable(self) -> None:
        """Raise if the server was down at the last call, or at loading, and still is."""
        if self._outage is None:
            return
        if providers.is_down(self._client):
            raise ModelError(self._outage)
        self._outage = None
        self._dead_until = 0.0

    def complete(self, request: Request) -> Response:
        if not self.has_price:
            usage.refuse_cost_cap(self.spec.served_name)
        with self._slots.holding():
            current_caller().check_present()
            usage.admit_call()
            response = self._send_with_retries(request)
        if self.spec.is_own_server and responses.read_only_part(request, response.usage):
            cause = f"{self._server} read only {response.usage.input_tokens:,} tokens of a longer prompt"
            raise QuestionError(f"{cause}; raise its context, or lower max_input_tokens")
        # Kept with the response, so that a cache hit warns too.
        return replace(response, provider_data={"warnings": self._warnings(request, response)})

    def _send_with_retries(self, request: Request) -> Response:
        attempt = 0
        # Tried for this request alone, until a reply shows that the error was read rightly.
        refused: set[str] = set()
        search = self._limit_search(request)
        while self.fatal is None:
            current_caller().check_present()
            if time.monotonic() < self._dead_until:
                raise ModelError(self._outage or self._unreachable)
            client = self._client
            prepared = self._quirks.prepare(request, search.limit or None, refused, client.extensions)
            sent = replace(prepared, model=client.lm.model)
            try:
                response = self._send(client, sent)
                self._quirks.refused |= refused
                if self._is_final(response, search):
                    return response
            except exceptions.LMError as error:
                newly_refused = refused_in(sent, error) - refused
                if newly_refused:
                    refused |= newly_refused
                elif search.is_raised and is_about_size(error):
                    self._lower_the_limit(search)
                elif not self._changes_protocol(error, client):
                    self._recover(error, sent, attempt)
                    attempt += 1
        raise ModelError(self.fatal)

    def _limit_search(self, request: Request) -> LimitSearch:
        """A model that is known to think starts with room for that, unless the user has set a limit."""
        asked = request.config.max_tokens or 0
        may_raise = asked and self.spec.max_tokens is None
        return LimitSearch(asked, max(asked, self._thinking_limit) if may_raise else asked)

    def _lower_the_limit(self, search: LimitSearch) -> None:
        if not search.after_refusal():
            raise self._no_room_to_think(search) from None

    def _no_room_to_think(self, search: LimitSearch) -> QuestionError:
        cause = f"the model was still thinking at its limit of {search.too_small} tokens"
        if search.too_large:
            return QuestionError(f"{cause}, and {self._server} takes no more; raise its context, or turn thinking off")
        return QuestionError(f"{cause}; raise max_tokens")

    def _send(self, client: providers.Client, sent: Request) -> Response:
        try:
            with dspy.context(disable_history=True, usage_tracker=None, callbacks=[]):
                response = responses.with_bounded_logprobs(responses.with_usage(client.lm(sent)))
        except exceptions.LMError as error:
            if classify(error) is not Fault.OUTPUT_LIMIT:
                raise
            response = Response(None, sent.model, Message.assistant(""), "length", responses.usage_at_limit(sent))
        self._has_answered = True
        self._count(response.usage)
        return response

    def _count(self, spent: Usage) -> None:
        cost = responses.cost(spent, self._prices)
        tokens = spent.total_tokens or 0
        usage.record(usage.Usage(fresh_calls=1, fresh_tokens=tokens, cost=cost or 0.0, unpriced_calls=cost is None))

    def _is_final(self, response: Response, search: LimitSearch) -> bool:
        """False if the request is to be sent again with room to think. Raises if the response is of no use."""
        responses.check_not_refused(response)
        if responses.cut_while_thinking(response):
            has_more_room = search.after_cut()
            if not (has_more_room and search.asked and self.spec.max_tokens is None):
                raise self._no_room_to_think(search)
            usage.admit_call()
            return False
        if not (response.text or "").strip() and not response.tool_calls:
            raise exceptions.LMServerError("the reply was empty")
        if search.too_small or search.too_large:
            self._thinking_limit = search.limit
        return True

    def _changes_protocol(self, error: exceptions.LMError, client: providers.Client) -> bool:
        """With an `api_base`, `anthropic/NAME` is first a gateway's name for a model, and then the provider's own."""
        native = self.spec.native_route
        if not (native and error.status in (404, 405) and client.lm.model.startswith(providers.COMPATIBLE)):
            return False
        self._client = providers.connect(self.spec, *native)
        return True

    def _recover(self, error: exceptions.LMError, sent: Request, attempt: int) -> None:
        """Wait for the next try, or fail the question, or mark the model as unusable."""
        fault = classify(error)
        if fault is Fault.TIMEOUT:
            # A provider bills a reply that nobody waited for.
            self._count(responses.usage_at_limit(sent))
        if cause := self._fatal_cause(fault, error):
            self.fatal = self.fatal or cause
        elif fault is Fault.UNKNOWN_HOST and not self._has_answered:
            self._give_up(
                f"cannot reach {self._server}, since its host name is unknown; correct it, or check the network"
            )
        elif attempt < self.spec.retries and fault not in _LASTING:
            if fault is Fault.TIMEOUT:
                usage.admit_call()
            time.sleep(_wait(fault, error.retry_after, attempt))
        elif fault in (Fault.UNREACHABLE, Fault.UNKNOWN_HOST):
            self._give_up(self._unreachable)
        else:
            failed = "refused the request" if fault in _LASTING else f"failed after {attempt + 1} tries"
            raise QuestionError(f"{self._server} {failed}: {self._quote(error)}") from None

    def _give_up(self, outage: str) -> None:
        self._outage = outage
        self._dead_until = time.monotonic() + _DEAD_SECONDS

    def _fatal_cause(self, fault: Fault, error: exceptions.LMError) -> str | None:
        """What to say of a fault that every later request would meet too."""
        server = self._server
        name = self.spec.served_name
        variable = self._client.key_variable
        key_fix = f"check the key in {variable}" if variable else "name a key with api_key_env"
        if fault is Fault.UNKNOWN_MODEL and name == PRESETS["gpt-3.5-turbo"].served_name:
            return f"{server} does not know {name}, which was due to retire on 2026-10-23; use gpt-5.4-mini"
        quoted = self._quote(error)
        causes = {
            Fault.UNAUTHORISED: f"{server} refused authorisation ({quoted}); {key_fix}",
            Fault.NO_CREDIT: f"{server} says the account has no quota left; add credit and rerun",
            Fault.DAILY_QUOTA: f"{server} says the account has no quota left for today; raise it, or rerun tomorrow",
            Fault.REGION: f"{server} does not serve your region ({quoted}); use another model",
            Fault.UNKNOWN_MODEL: f"{server} does not know the model {name!r}; check model and api_base",
            Fault.BAD_TLS: f"{server}: {quoted}; correct api_base, or name a trusted certificate in SSL_CERT_FILE",
            Fault.MISCONFIGURED: f"{name}: {quoted}; correct its table in rexgot.toml",
        }
        return causes.get(fault)

    def _warnings(self, request: Request, response: Response) -> list[str]:
        dropped = [each.field.removeprefix("config.") for each in response.adaptations if each.action == "dropped"]
        left_out = sorted({*self._quirks.left_out(request), *dropped})
        warnings = [f"{self._server} does not take {name}, so it was left out" for name in left_out]
        if request.config.logprobs is not None and self.spec.logprobs and not response.logprobs:
            warnings.append(f"{self._server} gave no logprobs, so its replies were counted as votes")
        return warnings

    @property
    def _server(self) -> str:
        return self.spec.api_base or self.spec.route[0].replace("openai", "OpenAI")

    @property
    def _unreachable(self) -> str:
        return f"cannot reach {self._server}; start the server or correct api_base, and rerun"

    def _quote(self, error: exceptions.LMError) -> str:
        message = without_keys(complaint(error), [self._client.key])
        return first_line(Exception(message or type(error).__name__))


def _thinks(spec: ModelSpec) -> bool:
    """Whether the model is set, or listed, to think before it answers."""
    listed = providers.metadata(spec)
    effort = spec.reasoning_effort or listed.get("default_reasoning_effort")
    if effort:
        return effort != "none"
    return bool(listed.get("supports_reasoning"))


def _served_key(served: dict[str, Any] | None) -> str:
    """The part of a cache key that stands for the server's weights. Empty if it lists none."""
    if served is None:
        # A server that cannot yet say what it serves shares replies with no other run.
        return uuid.uuid4().hex
    return digest(served) if served else ""


def _wait(fault: Fault, asked: float | None, attempt: int) -> float:
    """Seconds until the next try. A rate limit that outlasts the wait that it `asked` for gets a longer one."""
    limited = fault is Fault.RATE_LIMIT
    backoff = FIRST_WAIT * 2**attempt * random.uniform(0.5, 1) * (_RATE_LIMIT_FACTOR if limited else 1)
    backoff = min(backoff, LONGEST_BACKOFF)
    if asked is None:
        return backoff
    if limited and attempt > 0:
        asked = max(asked, backoff)
    return min(asked, LONGEST_WAIT)
