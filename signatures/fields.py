"""The field types, and the inputs that all signatures share."""

import dspy
from pydantic import BaseModel, ConfigDict


class Verdict(BaseModel):
    """What a step says of one option. `right` is false if it excluded or rejected the option."""

    model_config = ConfigDict(frozen=True)

    option: str = ""
    right: bool
    reason: str = ""


class Context(dspy.Signature):
    dialogue: list[str] = dspy.InputField(desc="the turns of the dialogue, in order")
    target: str = dspy.InputField(desc="the utterance that the question is about; empty if it is about all of them")
    question: str = dspy.InputField()


class Choices(Context):
    options: dict[str, str] = dspy.InputField(desc="by letter; any number of them may be right, or none")
