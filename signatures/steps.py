"""The three steps of ReX-GoT (Zheng et al., AAAI 2024)."""

import dspy

from rexgot.signatures.fields import Choices, Verdict


class ExcludeOptions(Choices):
    """Use common sense to rule out the options that cannot answer the question about the dialogue."""

    reason: str = dspy.OutputField(desc="why those options are unreasonable, in a few sentences")
    excluded: list[str] = dspy.OutputField(desc="the letters of the unreasonable options; may be empty")


class AnalyseOption(Choices):
    """Examine one option, and judge whether it is a reasonable answer to the question about the dialogue."""

    exclusions: list[Verdict] = dspy.InputField(default=[], desc="an earlier pass over the options, which may err")
    option: str = dspy.InputField(desc="the option to examine")
    reason: str = dspy.OutputField(desc="why it is reasonable or not, in a few sentences")
    right: bool = dspy.OutputField(desc="whether it is a reasonable answer")


class CombineInformation(Choices):
    """Weigh what is known about the options, and decide which answer the question about the dialogue."""

    exclusions: list[Verdict] = dspy.InputField(default=[], desc="a first pass, which ruled options out")
    analysis: list[Verdict] = dspy.InputField(default=[], desc="a second pass, which examined each option")
    reason: str = dspy.OutputField(desc="how the passes add up, in a few sentences")
    answer: list[str] = dspy.OutputField(desc="the letters of all the right options; may be empty")


def for_several(signature: type[dspy.Signature], verdict: str) -> type[dspy.Signature]:
    """A yes-or-no signature as one that judges each of its `options` in one call. `verdict` is its bool output."""
    fields = {
        name: (field.annotation, field) for name, field in signature.fields.items() if name not in ("option", verdict)
    }
    fields["reason"] = (str, dspy.OutputField(desc="for each option, why it is reasonable or not, in a sentence"))
    fields["answer"] = (list[str], dspy.OutputField(desc="the letters of all the reasonable options; may be empty"))
    return dspy.Signature(fields, f"{signature.instructions}\nDo this for each of the options in turn.")
