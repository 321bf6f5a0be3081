"""TEAM (Ghosal et al., EMNLP 2022): a yes or no for each option, which sees no other option."""

from rexgot.programs.baselines.single_step import SingleStep
from rexgot.programs.prompting.phrases import CONTEXT, ENTAILED, REASON_THEN_YES_NO
from rexgot.programs.prompting.wording import Wording, Wordings
from rexgot.programs.step import Step
from rexgot.signatures import ClassifyOption


class _Classify(Step):
    name = "classify"
    signature = ClassifyOption
    wordings = Wordings(
        scored=(ENTAILED,),
        written=Wording(
            CONTEXT + 'Proposed answer: "{option}"\nIs the proposed answer correct, yes or no? ' + REASON_THEN_YES_NO,
            form="yes/no",
        ),
    )


class Team(SingleStep):
    name = "team"
    step_type = _Classify
