"""Collecting the steps' real requests without sending them, for `--dry-run` and for training."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import dspy

from rexgot.programs.asking.call import PathContext
from rexgot.programs.asking.lettering import as_lines
from rexgot.programs.asking.requests import Request
from rexgot.programs.asking.templates import Listed
from rexgot.question import Question

_RIGHT_LOG_ODDS = 1.0
_WRONG_LOG_ODDS = -3.0
# How far each further wrong option of a list falls in log-probability, which decides what step I keeps.
_FALL = 1.5


@dataclass
class StandIn:
    """Notes each request, and answers it as a model that is right would, so that the program goes on.

    Attributes:
        reason: What it gives as every reason.
        live_steps: The names of steps whose requests go to the model all the same.
        every_option: Whether no step may pass over an option, or split a dialogue that the model can take whole.
    """

    question: Question
    reason: str = ""
    live_steps: Collection[str] = ()
    every_option: bool = False
    requests: list[Request] = field(default_factory=list)

    def requests_of(self, program: dspy.Module) -> list[Request]:
        with PathContext(stand_in=self).entered(), dspy.context(disable_history=True, trace=None):
            program(**self.question.inputs())
        return self.requests

    def gold(self, request: Request) -> list[bool]:
        """Whether each judged option is right. They go by text, since a program may ask about only some."""
        right = {self.question.options[index] for index in self.question.gold}
        return [option in right for option in request.judged.values()]

    def reply_to(self, request: Request) -> dspy.Prediction:
        if request.source.step in self.live_steps:
            return request.send()
        self.requests.append(request)
        gold = self.gold(request)
        reply = dspy.Prediction(reason=self._reason_for(request, gold))
        reply[request.form.field] = request.form.as_output(request.shown, gold)
        reply["log_odds"] = [_RIGHT_LOG_ODDS if right else _WRONG_LOG_ODDS for right in gold]
        if isinstance(request.sample.template, Listed):
            wrong_so_far = accumulate(int(not right) for right in gold)
            reply["list_logprobs"] = [
                0.0 if right else -_FALL * count for right, count in zip(gold, wrong_so_far, strict=True)
            ]
        return reply

    def _reason_for(self, request: Request, gold: Sequence[bool]) -> str:
        """Equal reasons would be shown only once, so each ends with a number. A line is half as long."""
        if not (self.reason and request.sample.template.by_letter):
            return self.reason
        if not request.wants_lines:
            return f"{self.reason}{min(request.judged)}"
        reasons = [f"{self.reason[: len(self.reason) // 2]}{index}" for index in request.judged]
        lines = zip(request.form.letters, reasons, gold, strict=True)
        return as_lines({letter: own for letter, own, right in lines if not (right and request.form.naming_wrong)})
