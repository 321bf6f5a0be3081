"""The field types, and the fields that all signatures share."""

from typing import Literal

import dspy
from pydantic import BaseModel, ConfigDict


class Verdict(BaseModel):
    """What one step made of one option.

    Attributes:
        right: Whether the option stands. False means excluded or rejected.
        evidence: Log-odds for the option, if they were read from the model.
        source: `logits` if read from probabilities, `text` if parsed from the reply, `carried` if from an earlier path.
        cut: Whether the reason hit the token limit.
    """

    model_config = ConfigDict(frozen=True)

    right: bool
    evidence: float | None = None
    source: Literal["logits", "text", "carried"] = "text"
    reason: str = ""
    cut: bool = False


class Context(dspy.Signature):
    dialogue: list[str] = dspy.InputField(desc="the turns of the dialogue, in order")
    target: str = dspy.InputField(desc="the utterance that the question is about")
    question: str = dspy.InputField()
    options: list[str] = dspy.InputField(desc="any number of them may be right")


class Judgement(Context):
    verdicts: list[Verdict] = dspy.OutputField(desc="one per option, in order")
    reason: str = dspy.OutputField(desc="what the model wrote about the options as a whole, if anything")
