"""ReX-GoT with one part taken out."""

from typing import ClassVar

from rexgot.programs.rex_got import ReXGoT
from rexgot.programs.step import Step


class _Ablation(ReXGoT):
    without: ClassVar[str]

    def make_steps(self) -> dict[str, Step]:
        return {name: step for name, step in super().make_steps().items() if name != self.without}


class WithoutExclusion(_Ablation):
    """No step I."""

    name = "rexgot-no-rex"
    without = "exclude"


class WithoutGraph(_Ablation):
    """One linear pass: no analysis of each option, and one path."""

    name = "rexgot-no-got"
    without = "analyse"
    several_paths = False


class WithoutCombination(_Ablation):
    """No step III: step II's verdicts are the answer."""

    name = "rexgot-no-ci"
    without = "combine"
