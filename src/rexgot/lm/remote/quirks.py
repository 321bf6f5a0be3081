"""What one server has turned out to need, and requests changed to suit it."""

from dataclasses import dataclass, field, replace
from typing import Any

from dspy.lm15 import Message, Reasoning, Request

from rexgot.lm.config import ModelSpec

# A model that thinks spends those tokens from the reply's allowance.
THINKING_TOKENS = 8192
_OPTIONAL = ("logprobs", "seed", "temperature")
_FEW_LOGPROBS = 5


@dataclass
class Quirks:
    """Learned from a server's refusals, and kept for the rest of the run. Only parameters that it names are changed."""

    spec: ModelSpec
    thinks: bool = False
    refused: set[str] = field(default_factory=set)

    def prepare(self, request: Request) -> Request:
        config, refused = request.config, self.refused.copy()
        changes: dict[str, Any] = {name: None for name in _OPTIONAL if name in refused}
        extensions = (config.extensions or {}) | self.spec.extra_body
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

    def learn(self, sent: Request, complaint: str) -> bool:
        """Whether the complaint names something that `sent` had, and that can be done without."""
        complaint, config = complaint.lower(), sent.config
        named = {name for name in _OPTIONAL if name in complaint and getattr(config, name) is not None}
        if "logprobs" in named and config.logprobs > _FEW_LOGPROBS:
            named = named - {"logprobs"} | {"top_logprobs"}
        if "max_completion_tokens" in complaint and config.max_tokens and "max_tokens" in complaint:
            named.add("max_tokens")
        if sent.system and ("system" in complaint or "roles must alternate" in complaint):
            named.add("system")
        self.refused |= named
        return bool(named)

    def left_out(self, request: Request) -> list[str]:
        """The parameters of `request` that the server will not be sent."""
        return [name for name in _OPTIONAL if name in self.refused and getattr(request.config, name) is not None]
