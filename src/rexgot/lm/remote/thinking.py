"""Finding a token limit that leaves a model room to think, and that its server still takes."""

from dataclasses import dataclass

# A model that thinks spends those tokens from the reply's allowance.
THINKING_TOKENS = 8192
_SMALLEST_STEP = 256


@dataclass
class LimitSearch:
    """The limits that one request is tried with.

    Attributes:
        asked: The request's own limit.
        limit: The one to try next.
        too_small: The largest at which the model was still thinking.
        too_large: The smallest that the server refused.
    """

    asked: int
    limit: int
    too_small: int = 0
    too_large: int = 0

    @property
    def is_raised(self) -> bool:
        return self.limit > self.asked

    def after_cut(self) -> bool:
        """Move to a larger limit. False if none is left to try."""
        self.too_small = self.limit
        if self.too_large:
            return self._halve_the_gap()
        self.limit = max(self.limit, THINKING_TOKENS)
        return self.limit > self.too_small

    def after_refusal(self) -> bool:
        """Move to a smaller limit. False if none is left to try."""
        self.too_large = self.limit
        if self.too_small:
            return self._halve_the_gap()
        self.limit = self.asked
        return True

    def _halve_the_gap(self) -> bool:
        self.limit = (self.too_small + self.too_large) // 2
        return self.limit - self.too_small >= _SMALLEST_STEP
