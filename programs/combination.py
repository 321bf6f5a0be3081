"""Step III: combine information."""

from dataclasses import replace

from rexgot.programs.analysis import describe_analysis
from rexgot.programs.exclusion import describe_exclusions
from rexgot.programs.prompting.phrases import BEST_ANSWER, CONTEXT, OPTIONS, REASON_THEN_LETTERS
from rexgot.programs.prompting.wording import Wording, Wordings
from rexgot.programs.step import Finding, Step, Walk
from rexgot.signatures import CombineInformation

_MOST_LIKELY = Wording(
    "{dialogue}\nBased on the conversation above, which statement is most likely true?\nOptions:\n{options}"
)


class Combination(Step):
    """Gives the path's answer. Scored, it adds one more reading of the list to the evidence of steps I and II."""

    name = "combine"
    signature = CombineInformation
    wordings = Wordings(
        scored=(replace(_MOST_LIKELY, reverse=True), _MOST_LIKELY, replace(BEST_ANSWER, reverse=True)),
        written=Wording(
            CONTEXT + OPTIONS + "{exclusions}{analysis}Given this, which options are reasonable? "
            "There may be several. " + REASON_THEN_LETTERS
        ),
    )

    def forward(self, walk: Walk, exclusions: Finding | None = None, analysis: Finding | None = None) -> Finding:
        return self.judge(
            walk,
            analysis or exclusions,
            exclusions=describe_exclusions(walk, exclusions),
            analysis=describe_analysis(walk, analysis),
        )
