"""What a step finds out: one sample's reading of one option."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from rexgot.programs.windows import Window

# What a bare yes or no is worth in log-odds, from a model that gives no probabilities.
_VOTE_LOG_ODDS = 5.0

Role = Literal["scores", "refines", "adds"]
"""A step `scores` the options, `refines` some of the scores of a one-pass step, or is a user's own and `adds`."""

Scores = Sequence[float | None]
"""Log-odds, one per option. An option that was ruled out for good has None."""


class Source(NamedTuple):
    """Where evidence comes from, which decides how it is weighed.

    Attributes:
        profile: The name of the model's profile.
        weight: The step's `weight` setting.
        per_option: Whether the model said yes or no to the option, rather than ranking it among others.
        anchored: Whether a list was ranked against a label that separates right from wrong.
        fine_tuned: Whether it scores the options on the user's fine-tuned weights.
    """

    step: str
    template: str
    profile: str
    role: Role
    weight: float
    per_option: bool
    anchored: bool
    fine_tuned: bool

    @property
    def is_absolute(self) -> bool:
        """Whether a score above zero means right, and not only better than the other options."""
        return self.per_option or self.anchored


class Evidence(NamedTuple):
    """One sample's reading of one option.

    Attributes:
        log_odds: Those of yes or, in a list, the log-probability less the list's mean or its anchor's. None if the
            model gave only a verdict.
        list_logprob: In a list, the option's log-probability as the best.
        cut: Whether the reason hit the token limit.
        carried: Whether it repeats the first path's verdict, without asking.
    """

    source: Source
    right: bool
    log_odds: float | None = None
    list_logprob: float | None = None
    reason: str = ""
    cut: bool = False
    carried: bool = False
    window: Window | None = None

    @property
    def score(self) -> float:
        if self.log_odds is not None:
            return self.log_odds
        return _VOTE_LOG_ODDS if self.right else -_VOTE_LOG_ODDS

    @property
    def uncentred(self) -> float:
        return self.score if self.list_logprob is None else self.list_logprob


EvidenceByOption = Mapping[int, Sequence[Evidence]]
