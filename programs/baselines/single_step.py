"""The base of the baselines that ask one thing."""

from collections.abc import Iterator
from typing import ClassVar

from rexgot.programs.graph import StepResult
from rexgot.programs.program import Program
from rexgot.programs.step import Step, Walk


class SingleStep(Program):
    step_type: ClassVar[type[Step]]

    def make_steps(self) -> dict[str, Step]:
        return {"step": self.step_type()}

    def walk(self, walk: Walk) -> Iterator[StepResult]:
        yield self.step(walk).result
