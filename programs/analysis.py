"""Step II: error analysis."""

from dataclasses import replace

from rexgot.programs.exclusion import describe_exclusions
from rexgot.programs.prompting.phrases import CONTEXT, ENTAILED, REASON_THEN_YES_NO
from rexgot.programs.prompting.wording import Wording, Wordings
from rexgot.programs.step import Finding, Step, Walk
from rexgot.question import LETTERS
from rexgot.signatures import AnalyseOptions

_PLAUSIBLE = "Is the following answer plausible? Give the rationale before answering yes or no."
_OPTION_THEN_ANSWER = "{option} The answer:"


class ErrorAnalysis(Step):
    """Judges every option on its own, the excluded ones too, so that a wrong exclusion can be undone."""

    name = "analyse"
    signature = AnalyseOptions
    # The other two steps both rank a list; this balances them.
    weight = 2.0
    # A model learns more when its encoder reads the option.
    taught_wording = 1
    wordings = Wordings(
        scored=(
            Wording("{dialogue}\n{question_on_target}\n" + _PLAUSIBLE, form="yes/no", lead=_OPTION_THEN_ANSWER),
            replace(ENTAILED, window=1),
            ENTAILED,
        ),
        # Shown the lettered list, Flan-T5 replies with a letter instead of a yes or no.
        written=Wording(
            CONTEXT
            + '{exclusions}Proposed answer: "{option}"\nIs the proposed answer reasonable, yes or no? '
            + REASON_THEN_YES_NO,
            form="yes/no",
        ),
    )

    def forward(self, walk: Walk, exclusions: Finding | None = None) -> Finding:
        return self.judge(walk, exclusions, exclusions=describe_exclusions(walk, exclusions))


def describe_analysis(walk: Walk, analysis: Finding | None) -> str:
    """Step II's result, as step III reads it in written reasoning."""
    if analysis is None or walk.scored:
        return ""
    lines = [
        f"({LETTERS[index]}) is {'reasonable' if node.right else 'unreasonable'}. {node.reason}".strip()
        for index, node in enumerate(analysis.nodes)
    ]
    return "\n".join(["Analysis:", *lines])
