"""What one server has turned out to need, and requests changed to suit it."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from dspy.lm15 import Message, Reasoning, Request
from dspy.utils.exceptions import LMError

from rexgot.lm.config import ModelSpec
from rexgot.lm.remote.faults import Fault, classify, complaint

# A model that thinks spends those tokens from the reply's allowance.
THINKING_TOKENS = 8192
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
    thinks: bool = False
    refused: set[str] = field(default_factory=set)

    def prepare(self, request: Request, also_refused: set[str], extensions: dict[str, Any]) -> Request:
        config, refused = request.config, self.refused | also_refused
        changes = {name: unset for name, unset in _OPTIONAL.items() if name in refused}
        extensions = (config.extensions or {}) | extensions
        if not self.spec.logprobs:
            changes["logprobs"] = None
        elif config.logprobs and "top_logprobs" in refused:
            changes.setdefault("logprobs", min(config.logprobs, _FEW_LOGPROBS))
        limit = config.max_tokens
        if self.thinks and limit and self.spec.max_tokens is None:
            limit = max(limit, THINKING_TOKENS)
        if limit and "max_tokens" in refused:
            limit, extensions = None, extensions | {"max_completion_tokens": limit}
        if (effort := self.spec.reasoning_effort) and not config.reasoning:
            changes["reasoning"] = Reasoning(effort="off" if effort == "none" else effort)
        request = replace(request, config=replace(config, max_tokens=limit, extensions=extensions or None, **changes))
        if request.system and "system" in refused:
            opening = Message.user(f"{request.system}\n\n{request.messages[0].text}")
            return replace(request, system=None, messages=(opening, *request.messages[1:]))
        return request

    def left_out(self, request: Request) -> list[str]:
        """The parameters of `request` that the server will not be sent."""
        return sorted(_optional_in(request) & self.refused)


def refused_in(sent: Request, error: LMError) -> set[str]:
    """What the error names that `sent` had, and that can be done without."""
    fault, words, config = classify(error), complaint(error).lower(), sent.config
    if fault is Fault.UNREADABLE_NUMBER:
        # The replies are then counted as votes.
        return _optional_in(sent) & {"logprobs"}
    refusal = error.status in (400, 403, 422, 501) or "system role" in words
    if not refusal or fault not in (Fault.BAD_REQUEST, Fault.UNAUTHORISED, Fault.TRANSIENT):
        return set()
    named = {name for name in _optional_in(sent) if name in words}
    if "logprobs" in named and config.logprobs > _FEW_LOGPROBS:
        named = named - {"logprobs"} | {"top_logprobs"}
    if "max_completion_tokens" in words and config.max_tokens and "max_tokens" in words:
        named.add("max_tokens")
    if sent.system and _SYSTEM_ROLE.search(words):
        named.add("system")
    return named


def _optional_in(request: Request) -> set[str]:
    return {name for name, unset in _OPTIONAL.items() if getattr(request.config, name) != unset}
