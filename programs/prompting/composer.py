"""Building a conversation from a wording, the inputs and the demonstrations, within the model's budget."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dspy

from rexgot.errors import QuestionError
from rexgot.lm import usage
from rexgot.lm.calls import Conversation
from rexgot.lm.model import fits, input_budget, is_local
from rexgot.programs.prompting.wording import Wording, one_line, turns_near
from rexgot.question import INPUT_FIELDS
from rexgot.signatures import Verdict

_CHAT_ENDINGS = {
    "letters": "Reply with the letter of the best option only.",
    "numbers": "Reply with the number of the best option only.",
    "yes/no": "Reply with yes or no only.",
}


@dataclass(frozen=True)
class Composer:
    lm: dspy.BaseLM
    wording: Wording
    scored: bool
    instructions: str
    demos: Sequence[Mapping[str, Any]]

    def compose(self, inputs: Mapping[str, Any], **extra: str) -> Conversation:
        """Over budget, demonstrations go first, then the turns furthest from the target."""
        examples = self._examples()

        def build(shown: int, radius: int | None) -> Conversation:
            return Conversation(self._request(inputs, radius, extra), self.instructions, tuple(examples[:shown]))

        for shown in range(len(examples), -1, -1):
            if fits(self.lm, (conversation := build(shown, None)).text):
                return conversation
            if shown:
                usage.warn(f"demonstrations were left out to fit {input_budget(self.lm)} tokens")
        dialogue = inputs["dialogue"]
        radii = range(-1, len(dialogue))
        fitting = bisect_left(radii, True, key=lambda radius: not fits(self.lm, build(0, radius).text))
        if not fitting:
            raise QuestionError(
                f"the target, question and options alone exceed {input_budget(self.lm)} tokens; raise max_input_tokens"
            )
        kept = len(turns_near(dialogue, inputs["target"], radii[fitting - 1]))
        usage.warn(f"the dialogue was cut to the {kept} of its {len(dialogue)} turns nearest the target")
        return build(0, radii[fitting - 1])

    def _request(self, inputs: Mapping[str, Any], radius: int | None, extra: Mapping[str, str]) -> str:
        template = self.wording.template
        if self.scored and not is_local(self.lm):
            # A chat model's reply cannot be begun for it, so the lead joins the request.
            template = "\n".join(filter(None, [template, self.wording.lead, _CHAT_ENDINGS[self.wording.form]]))
        return template.format_map({**self.wording.values(inputs, radius), "option": "", "rationale": "", **extra})

    def _examples(self) -> list[tuple[str, str]]:
        examples = (self._example(demo, place) for place, demo in enumerate(self.demos))
        return [example for example in examples if example]

    def _example(self, demo: Mapping[str, Any], place: int) -> tuple[str, str] | None:
        """A demonstration as this step would have been asked it, and should have answered."""
        verdicts = demo_verdicts(demo)
        if not verdicts:
            return None
        if self.wording.form == "yes/no":
            # Alternate, so that the examples do not all say yes.
            wanted = place % 2 == 0
            index = next((index for index, verdict in enumerate(verdicts) if verdict.right == wanted), 0)
            extra = {"option": one_line(demo["options"][index])}
            reason, answer = verdicts[index].reason, "yes" if verdicts[index].right else "no"
        else:
            extra, reason, answer = {}, demo.get("reason") or "", self.selection(demo["options"], verdicts)
        if not answer:
            return None
        if self.scored:
            lead = self.wording.lead.format(option=extra.get("option", ""), rationale=reason)
            answer = f"{lead} {answer}".strip() if is_local(self.lm) else answer
        elif reason and self.wording.form != "texts":
            answer = f"{one_line(reason)}\nAnswer: {answer}"
        return self._request(demo, None, extra), answer

    def selection(self, options: Sequence[str], verdicts: Sequence[Verdict]) -> str:
        """The reply that names these verdicts."""
        wanted = self.wording.form != "wrong letters"
        chosen = [index for index, verdict in enumerate(verdicts) if verdict.right == wanted]
        if self.wording.form == "texts":
            return " | ".join(one_line(options[index]) for index in chosen) or "none"
        if self.scored or self.wording.single:
            chosen = chosen[:1]
        return ", ".join(self.wording.name(index) for index in chosen) or ("" if self.scored else "none")


def demo_verdicts(demo: Mapping[str, Any]) -> list[Verdict]:
    """A step's own verdicts or, for a labelled question, its gold answer. Empty if the demonstration is incomplete."""
    if any(demo.get(name) is None for name in INPUT_FIELDS):
        return []
    if demo.get("verdicts") is not None:
        return [Verdict.model_validate(verdict) for verdict in demo["verdicts"]]
    if demo.get("answer") is None:
        return []
    return [Verdict(right=index in demo["answer"]) for index in range(len(demo["options"]))]
