"""How far a search has come, from which its time left follows."""

from dataclasses import dataclass

from rexgot.eval.runs import Progress

WHOLE = 100
# Fitting and cross-validating the rule take about this share of the allowance.
_FITTING = 0.1


@dataclass
class Forecast:
    """Reports the percent of the work that is done. Trials are no measure of it: most reuse the baseline's replies.

    Work is counted in zero-shot answers. The search may spend `allowance` on its `trials`, and `unsearched` questions
    are answered afterwards.
    """

    progress: Progress
    allowance: float
    trials: int
    unsearched: int
    _shown: int = 0

    def report(self, spent: float, trials_done: int) -> None:
        searching = max(self.allowance - spent, 0) * (1 - trials_done / self.trials)
        left = searching + self.unsearched + _FITTING * self.allowance
        self._shown = max(self._shown, int(WHOLE * spent / (spent + left)))
        self.progress(self._shown, WHOLE)
