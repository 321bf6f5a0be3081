"""Saying why, once a verdict has been given."""

from typing import Literal

import dspy

from rexgot.signatures.fields import Context


class GiveReason(Context):
    """Say what in the dialogue makes the option right or wrong."""

    option: str = dspy.InputField()
    verdict: Literal["right", "wrong"] = dspy.InputField()
    reason: str = dspy.OutputField(desc="one sentence")
