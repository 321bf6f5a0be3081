"""The DSPy adapter that asks a step's question of any model, and reads the verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import dspy

from rexgot.errors import QuestionError
from rexgot.lm import calls
from rexgot.lm.model import is_local, untuned
from rexgot.programs.prompting import replies
from rexgot.programs.prompting.composer import Composer
from rexgot.programs.prompting.wording import Wording, one_line
from rexgot.signatures import Verdict
from rexgot.threads import fan_out

_CHAT_TOKENS = 256


class UnparsedReplyError(QuestionError):
    """A reply gave no verdict. The path that asked for it casts no vote."""

    def __init__(self, reply: str) -> None:
        super().__init__(f"unparsed reply {one_line(reply)[:120]!r}")


@dataclass(frozen=True)
class Draw:
    """How one call is made."""

    wording: Wording
    scored: bool
    temperature: float
    seed: int


class StepAdapter(dspy.Adapter):
    """Renders plain prose, since Flan-T5 cannot tokenize the tags and braces of DSPy's own adapters."""

    def __init__(self, draw: Draw, stock_instructions: str) -> None:
        super().__init__()
        self._draw = draw
        self._stock_instructions = stock_instructions

    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: dict[str, Any], signature: Any, demos: list[Any], inputs: dict[str, Any]
    ) -> list[dict[str, Any]]:
        draw, composer = self._draw, self._composer(lm, signature, demos)
        if "verdicts" not in signature.output_fields:
            answer = "yes" if inputs["right"] else "no"
            reply = self._write(composer, inputs, option=one_line(inputs["option"]), verdict=answer)
            return [{"reason": replies.reason_in(reply.text) + (" [cut]" if reply.cut else "")}]
        if draw.wording.form == "yes/no":
            return [{"verdicts": self._judge_each(composer, inputs), "reason": ""}]
        verdicts, reason = self._score_list(composer, inputs) if draw.scored else self._write_list(composer, inputs)
        return [{"verdicts": verdicts, "reason": reason}]

    def _composer(self, lm: dspy.BaseLM, signature: Any, demos: list[Any]) -> Composer:
        # A local wording already says what the stock instructions say; an optimizer's are added to it.
        implied = is_local(lm) and signature.instructions == self._stock_instructions
        return Composer(lm, self._draw.wording, self._draw.scored, "" if implied else signature.instructions, demos)

    def _think(self, composer: Composer, inputs: Mapping[str, Any]) -> calls.Reply:
        """Fine-tuning teaches verdicts only, so a rationale comes from the model's own weights."""
        wording = self._draw.wording
        if not wording.thinking:
            return calls.Reply("")
        thinking = replace(wording, template=wording.thinking)
        return self._write(replace(composer, lm=untuned(composer.lm), wording=thinking, scored=False), inputs)

    def _judge_each(self, composer: Composer, inputs: Mapping[str, Any]) -> list[Verdict]:
        wording, options = self._draw.wording, [one_line(option) for option in inputs["options"]]
        labels = wording.labels(len(options))
        gain = wording.gain if is_local(composer.lm) else 1.0
        if not wording.asks_each_option(self._draw.scored and is_local(composer.lm)):
            leads = [wording.lead.format(option=option) for option in options]
            pairs = calls.score(composer.lm, composer.compose(inputs), labels, leads)
            return [_yes_or_no(pair, gain) for pair in pairs]

        def judge(index: int) -> Verdict:
            extra = {"option": options[index]}
            reply = (
                self._weigh(composer, inputs, labels, **extra)
                if self._draw.scored
                else self._write(composer, inputs, **extra)
            )
            if reply.logprobs:
                return _yes_or_no(reply.logprobs, gain)
            right = replies.read_yes_no(reply.text)
            if right is None and reply.cut and not self._draw.scored:
                right = replies.read_yes_no(self._conclude(composer, inputs, reply, **extra))
            if right is None:
                raise UnparsedReplyError(reply.text)
            return Verdict(right=right, reason=replies.reason_in(reply.text), cut=reply.cut and not self._draw.scored)

        return fan_out(judge, range(len(options)))

    def _score_list(self, composer: Composer, inputs: Mapping[str, Any]) -> tuple[list[Verdict], str]:
        wording, thought = self._draw.wording, self._think(composer, inputs)
        rationale = replies.reason_in(thought.text)
        reply = self._weigh(composer, inputs, wording.labels(len(inputs["options"])), rationale=rationale)
        if reply.logprobs is None:
            named = self._named(reply.text, inputs["options"])
            if named is None:
                raise UnparsedReplyError(reply.text)
            return [
                Verdict(right=index in named, cut=thought.cut) for index in range(len(inputs["options"]))
            ], rationale
        mean = fmean(reply.logprobs)
        return [
            Verdict(right=logprob > mean, evidence=logprob - mean, source="logits", cut=thought.cut)
            for logprob in reply.logprobs
        ], rationale

    def _write_list(self, composer: Composer, inputs: Mapping[str, Any]) -> tuple[list[Verdict], str]:
        reply = self._write(composer, inputs)
        named = self._named(reply.text, inputs["options"])
        # Letters in an unfinished rationale are options under discussion, not an answer.
        unfinished = reply.cut and "letters" in self._draw.wording.form and not replies.has_answer_marker(reply.text)
        if unfinished or (named is None and reply.cut):
            named = self._named(self._conclude(composer, inputs, reply), inputs["options"])
        if named is None:
            raise UnparsedReplyError(reply.text)
        naming_right = self._draw.wording.form != "wrong letters"
        return [
            Verdict(right=(index in named) == naming_right, cut=reply.cut) for index in range(len(inputs["options"]))
        ], replies.reason_in(reply.text)

    def _named(self, reply: str, options: Sequence[str]) -> set[int] | None:
        form = self._draw.wording.form
        if form == "numbers":
            return replies.read_numbers(reply, len(options))
        if form == "texts":
            return replies.match_texts(reply, options)
        return replies.read_selection(reply, options, naming_wrong=form == "wrong letters")

    def _conclude(self, composer: Composer, inputs: Mapping[str, Any], reply: calls.Reply, **extra: str) -> str:
        """Ask for the verdict that a reason cut off at the token limit never reached."""
        asked = composer.compose(inputs, **extra)
        request = f"{asked.request}\nReasoning so far: {reply.text}\nNow give the final answer only."
        return calls.write(composer.lm, replace(asked, request=request), max_tokens=16, temperature=0, seed=0).text

    def _write(self, composer: Composer, inputs: Mapping[str, Any], **extra: str) -> calls.Reply:
        return calls.write(
            composer.lm,
            composer.compose(inputs, **extra),
            max_tokens=self._draw.wording.max_tokens if is_local(composer.lm) else _CHAT_TOKENS,
            temperature=self._draw.temperature,
            seed=self._draw.seed,
        )

    def _weigh(self, composer: Composer, inputs: Mapping[str, Any], labels: list[str], **extra: str) -> calls.Reply:
        conversation, draw = composer.compose(inputs, **extra), self._draw
        if is_local(composer.lm):
            lead = draw.wording.lead.format(**extra)
            return calls.Reply("", logprobs=calls.score(composer.lm, conversation, labels, [lead])[0])
        return calls.choose(composer.lm, conversation, labels, temperature=draw.temperature, seed=draw.seed)


class StepPredict(dspy.Predict):
    """A predictor that brings its own adapter, so that callers and optimizers keep theirs."""

    def __init__(self, signature: type[dspy.Signature]) -> None:
        super().__init__(signature)
        self.stock_instructions = signature.instructions

    def ask(self, draw: Draw, lm: dspy.BaseLM, **inputs: Any) -> dspy.Prediction:
        with dspy.context(lm=lm, adapter=StepAdapter(draw, self.stock_instructions)):
            return self(**inputs)


def _yes_or_no(logprobs: Sequence[float], gain: float) -> Verdict:
    yes, no = logprobs
    return Verdict(right=yes > no, evidence=gain * (yes - no), source="logits")
