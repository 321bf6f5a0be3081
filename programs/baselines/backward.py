"""Backward: remove the most wrong remaining option until no wrong one is left."""

from rexgot.programs.baselines.rounds import Rounds
from rexgot.programs.prompting.phrases import BEST_ANSWER, CONTEXT, OPTIONS
from rexgot.programs.prompting.wording import Wording, Wordings
from rexgot.programs.step import Step
from rexgot.signatures import PickMostWrong


class _Remove(Step):
    name = "remove"
    signature = PickMostWrong
    wordings = Wordings(
        scored=(BEST_ANSWER,),
        written=Wording(
            CONTEXT + OPTIONS + "Which option is the most wrong? Give its letter, or none if no option is wrong.",
            form="wrong letters",
            single=True,
        ),
    )


class Backward(Rounds):
    name = "backward"
    step_type = _Remove
    picks_right = False
