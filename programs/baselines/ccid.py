"""CCID: write the right answers out, then match each to the option that shares most words with it."""

from rexgot.programs.baselines.single_step import SingleStep
from rexgot.programs.prompting.phrases import CONTEXT
from rexgot.programs.prompting.wording import Wording, Wordings
from rexgot.programs.settings import Settings
from rexgot.programs.step import Step
from rexgot.signatures import WriteAnswers

_WRITE = Wording(
    CONTEXT + 'Choices:\n{option_texts}\nWrite out every correct choice in full, separated by "|".',
    form="texts",
    max_tokens=96,
)


class _Write(Step):
    name = "write"
    signature = WriteAnswers
    wordings = Wordings(scored=(_WRITE,), written=_WRITE)


class Ccid(SingleStep):
    name = "ccid"
    step_type = _Write

    def resolved_settings(self, local: bool) -> Settings:
        """Matching texts leaves no probability to read, so this is always written."""
        return super().resolved_settings(local).model_copy(update={"reasoning": "written"})
