"""The reading that labelled examples give: each votes on an option by how similar it is to the question."""

import base64
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from rexgot.errors import ModelError
from rexgot.programs.decision import wording
from rexgot.question import Question


class SimilarExamples(BaseModel):
    """The examples' weighted votes, summed into a few directions among text vectors. It holds no dialogue.

    Attributes:
        encoder: The hub id of the sentence encoder.
        closeness: The weight of an option's similarity to the dialogue.
        by_option: If every example had the same options, a direction for each, along which the dialogue is read.
        any_option: Otherwise, one direction along which each option is read.
        traits: With `any_option`, the weights of how an option stands among the others.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    encoder: str
    closeness: float
    offset: float = 0.0
    by_option: dict[str, str] = {}
    any_option: str = ""
    traits: dict[wording.Trait, float] = {}

    @model_validator(mode="after")
    def _whole(self) -> "SimilarExamples":
        if len({len(unpacked(each)) for each in self.by_option.values() or [self.any_option]} - {0}) != 1:
            raise ValueError("its directions are damaged; restore or recompile the file")
        return self

    def read(
        self, question: Question, vectors: np.ndarray, scores: Sequence[float | None], names: Sequence[str | None]
    ) -> np.ndarray:
        """Log-odds to add for each option, by the `names` that were learned. The dialogue's vector comes first."""
        near = self.closeness * (vectors[1:] @ vectors[0]) + self.offset
        lines = lines_to_read(question, vectors, bool(self.by_option))
        if lines.shape[1] != len(unpacked(next(iter(self.by_option.values()), self.any_option))):
            raise ModelError(
                f"the encoder {self.encoder} is not the one that was compiled with; restore it or recompile"
            )
        if not self.by_option:
            traits = wording.traits(question.options, vectors[1:], scores) if self.traits else {}
            near += sum(weight * traits[name] for name, weight in self.traits.items())
            return near + lines @ unpacked(self.any_option)
        return np.array(
            [
                near[index] + lines[0] @ unpacked(self.by_option[name]) if name else 0.0
                for index, name in enumerate(names)
            ]
        )


def texts_to_encode(question: Question) -> list[list[str]]:
    """For each of a question's vectors, the texts that it is the mean of."""
    return [[question.target] if question.target else question.dialogue, *([option] for option in question.options)]


def lines_to_read(question: Question, vectors: np.ndarray, tagged: bool) -> np.ndarray:
    """What the directions apply to: on a fixed list of tags the dialogue, and otherwise each option."""
    part = slice(1) if tagged else slice(1, None)
    return np.hstack(
        [vectors[part], wording.letter_vectors([" ".join(each) for each in texts_to_encode(question)[part]])]
    )


def packed(direction: np.ndarray) -> str:
    return base64.b64encode(direction.astype("<f4").tobytes()).decode()


def unpacked(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f4")
