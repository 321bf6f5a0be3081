"""ReX-GoT (Zheng et al., "Reverse Multi-Choice Dialogue Commonsense Inference with Graph-of-Thought", AAAI 2024)."""

from collections.abc import Iterator

from rexgot.programs.analysis import ErrorAnalysis
from rexgot.programs.combination import Combination
from rexgot.programs.exclusion import OptionExclusion
from rexgot.programs.graph import StepResult
from rexgot.programs.program import Program
from rexgot.programs.step import Step, Walk


class ReXGoT(Program):
    """Excludes options, analyses each one, combines the two, and votes over several paths.

    Keyword arguments: `reasoning`, `effort`, `paths`, `vote`, `threshold`, `temperature` and `seed`.
    """

    name = "rexgot"
    several_paths = True

    def make_steps(self) -> dict[str, Step]:
        return {"exclude": OptionExclusion(), "analyse": ErrorAnalysis(), "combine": Combination()}

    def walk(self, walk: Walk) -> Iterator[StepResult]:
        exclusions = analysis = None
        if hasattr(self, "exclude"):
            exclusions = self.exclude(walk)
            yield exclusions.result
        if hasattr(self, "analyse"):
            analysis = self.analyse(walk, exclusions)
            yield analysis.result
        if hasattr(self, "combine"):
            yield self.combine(walk, exclusions, analysis).result
