"""The requests that a step would send to a local model, kept with their right answers for fine-tuning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dspy

from rexgot.programs.prompting import replies
from rexgot.programs.prompting.adapter import StepAdapter
from rexgot.programs.prompting.composer import Composer
from rexgot.programs.prompting.wording import one_line
from rexgot.signatures import Verdict


@dataclass(frozen=True)
class Lesson:
    """A prompt, and either the `reply` to write or the labels to score after each lead.

    `right` has an entry per lead for a yes or no, and per label for a list. `share` is its part of its step's loss,
    so that a step with a prompt per option does not outweigh the others.
    """

    prompt: str
    labels: Sequence[str] = ()
    leads: Sequence[str] = ()
    right: Sequence[bool] = ()
    yes_no: bool = False
    reply: str = ""
    share: float = 1.0


class LessonAdapter(StepAdapter):
    """Composes requests as `StepAdapter` does, and sends none but a rationale's."""

    def lessons(
        self, lm: dspy.BaseLM, predict: dspy.Predict, inputs: Mapping[str, Any], right: Sequence[bool]
    ) -> list[Lesson]:
        composer, wording = self._composer(lm, predict.signature, predict.demos), self._draw.wording
        if wording.form == "yes/no":
            return self._yes_or_no(composer, inputs, right)
        if not self._draw.scored:
            reply = composer.selection(inputs["options"], [Verdict(right=each) for each in right])
            return [Lesson(composer.compose(inputs).text, reply=reply)]
        rationale = replies.reason_in(self._think(composer, inputs).text)
        prompt = composer.compose(inputs, rationale=rationale).text
        return [Lesson(prompt, wording.labels(len(right)), [wording.lead.format(rationale=rationale)], right)]

    def _yes_or_no(self, composer: Composer, inputs: Mapping[str, Any], right: Sequence[bool]) -> list[Lesson]:
        wording, options = self._draw.wording, [one_line(option) for option in inputs["options"]]
        labels, leads = wording.labels(len(options)), [wording.lead.format(option=option) for option in options]
        if not wording.asks_each_option(self._draw.scored):
            return [Lesson(composer.compose(inputs).text, labels, leads, right, yes_no=True)]
        prompts = [composer.compose(inputs, option=option).text for option in options]
        return [
            Lesson(prompt, labels, [lead], [yes], yes_no=True, share=1 / len(options))
            if self._draw.scored
            else Lesson(prompt, reply="yes" if yes else "no", share=1 / len(options))
            for prompt, lead, yes in zip(prompts, leads, right, strict=True)
        ]
