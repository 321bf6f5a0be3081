"""How many paths a question gets, and which of its options they look at again."""

from typing import Literal, NamedTuple

from rexgot.programs.graph import Reasoning

Effort = Literal["low", "default", "high"]


class Plan(NamedTuple):
    """The settings of the same names."""

    paths: int
    early_stop: float | None = None
    focus: float | None = None


# A written path votes 0 or 1, so each adds 0.5 to a lead: these stop once the other paths cannot change the vote.
PLANS: dict[Reasoning, dict[Effort, Plan]] = {
    "scored": {"low": Plan(1), "default": Plan(2, 0.1, 0.15), "high": Plan(3, 0.3)},
    "written": {"low": Plan(1), "default": Plan(3, 1.0, 1.0), "high": Plan(5, 1.5, 1.5)},
}
