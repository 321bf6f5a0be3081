"""Forward: take the most plausible remaining option until no right one is left."""

from rexgot.programs.baselines.rounds import Rounds
from rexgot.programs.prompting.phrases import BEST_ANSWER, CONTEXT, OPTIONS
from rexgot.programs.prompting.wording import Wording, Wordings
from rexgot.programs.step import Step
from rexgot.signatures import PickMostPlausible


class _Take(Step):
    name = "take"
    signature = PickMostPlausible
    wordings = Wordings(
        scored=(BEST_ANSWER,),
        written=Wording(
            CONTEXT + OPTIONS + "Which option is the most plausible? Give its letter, or none if no option is correct.",
            single=True,
        ),
    )


class Forward(Rounds):
    name = "forward"
    step_type = _Take
    picks_right = True
