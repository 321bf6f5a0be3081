"""MCCI (Shen et al., 2022): give the numbers of the right options, in the input format of its checkpoint."""

from rexgot.programs.baselines.single_step import SingleStep
from rexgot.programs.prompting.wording import Wording, Wordings
from rexgot.programs.step import Step
from rexgot.signatures import AnswerByNumber

# The parts are joined by a literal backslash and n, as `declare-lab/dialect` was trained.
_NUMBERS = Wording(
    r"{question} \n target: {target} \n {options} \n context: {dialogue}", form="numbers", turn_separator=" <utt> "
)


class _Number(Step):
    name = "number"
    signature = AnswerByNumber
    wordings = Wordings(scored=(_NUMBERS,), written=_NUMBERS)


class Mcci(SingleStep):
    name = "mcci"
    step_type = _Number
