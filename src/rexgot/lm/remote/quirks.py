"""What one server has turned out to need, and requests changed to suit it."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from dspy.lm15 import Message, Reasoning, Request
from dspy.utils.exceptions import LMError

from rexgot.lm.config import ModelSpec
from rexgot.lm.remote.faults import Fault, classify, complaint

# Each parameter that can be done without, and its value when it is not set.
_OPTIONAL: dict[str, Any] = {"logprobs": None, "seed": None, "temperature": None, "top_p": None, "stop": ()}
_SYSTEM_ROLE = re.compile(
    r"system.(?:role|message|prompt|instruction)|role.*system|[\"'`]system|developer instruction|roles must alternate"
)
_FEW_LOGPROBS = 5


@dataclass
class Quirks:
    """Learned from a server's refusals, and kept for the rest of the run. Only parameters that it names are changed."""

    spec: ModelSpec
    refused: set[str] = field(default_factory=set)

    def prepare(
        self, request: Request, limit: int | None, also_refused: set[str], extensions: dict[str, Any]
    ) -> Request:
        """The request as this server takes it. `also_refused` has refusals that are not yet confirmed."""
        refused = self.refused | also_refused
        extensions = (request.config.extensions or {}) | extensions
        if limit and "max_tokens" in refused:
            extensions["max_completion_tokens"] = limit
            limit = None
        changes = self._changed_parameters(request, refused)
        config = replace(request.config, max_tokens=limit, extensions=extensions or None, **changes)
        request = replace(request, config=config)
        if request.system and "system" in refused:
            return _without_system_role(request)
        return request

    def _changed_parameters(self, request: Request, refused: set[str]) -> dict[str, Any]:
        """New values for the parameters that the server refused, or that the model's settings decide."""
        config = request.config
        changes = {name: unset for name, unset in _OPTIONAL.items() if name in refused}
        if not self.spec.logprobs:
            changes["logprobs"] = None
        elif config.logprobs and "top_logprobs" in refused:
            changes.setdefault("logprobs", min(config.logprobs, _FEW_LOGPROBS))
        effort = self.spec.reasoning_effort
        if effort and not config.reasoning:
            changes["reasoning"] = Reasoning(effort="off" if effort == "none" else effort)
        return changes

    def left_out(self, request: Request) -> list[str]:
        """The parameters of `request` that the server will not be sent."""
        return sorted(_optional_in(request) & self.refused)


def _without_system_role(request: Request) -> Request:
    """Move the system text to the start of the first message."""
    opening = Message.user(f"{request.system}\n\n{request.messages[0].text}")
    return replace(request, system=None, messages=(opening, *request.messages[1:]))


def refused_in(sent: Request, error: LMError) -> set[str]:
    """What the error names that `sent` had, and that can be done without."""
    fault = classify(error)
    words = complaint(error).lower()
    if fault is Fault.UNREADABLE_NUMBER:
        # The replies are then counted as votes.
        return _optional_in(sent) & {"logprobs"}
    refusal = error.status in (400, 403, 422, 501) or "system role" in words
    if not refusal or fault not in (Fault.BAD_REQUEST, Fault.UNAUTHORISED, Fault.TRANSIENT):
        return set()
    return _parameters_named(sent, words)


def _parameters_named(sent: Request, words: str) -> set[str]:
    """The parameters of `sent` that a refusal's words point to."""
    config = sent.config
    named = {name for name in _optional_in(sent) if name in words}
    if "logprobs" in named and config.logprobs > _FEW_LOGPROBS:
        # Ask for fewer before doing without them.
        named.remove("logprobs")
        named.add("top_logprobs")
    if "max_completion_tokens" in words and config.max_tokens and "max_tokens" in words:
        named.add("max_tokens")
    if sent.system and _SYSTEM_ROLE.search(words):
        named.add("system")
    return named


def _optional_in(request: Request) -> set[str]:
    return {name for name, unset in _OPTIONAL.items() if getattr(request.config, name) != unset}
