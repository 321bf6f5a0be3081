"""The reading that labelled examples give: each votes on an option by how similar it is to the question."""

import base64
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from rexgot.question import Question


class SimilarExamples(BaseModel):
    """The examples' weighted votes, summed into a few directions in the encoder's space. It holds no dialogue.

    Attributes:
        encoder: The hub id of the sentence encoder.
        closeness: The weight of an option's similarity to the dialogue.
        by_option: If every example had the same options, a direction for each, along which the dialogue is read.
        any_option: Otherwise, one direction along which each option is read.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    encoder: str
    closeness: float
    offset: float = 0.0
    by_option: dict[str, str] = {}
    any_option: str = ""

    @model_validator(mode="after")
    def _whole(self) -> "SimilarExamples":
        if len({len(unpacked(each)) for each in self.by_option.values() or [self.any_option]} - {0}) != 1:
            raise ValueError("its directions are damaged; restore or recompile the file")
        return self

    def read(self, options: Sequence[str], vectors: np.ndarray) -> np.ndarray:
        """Log-odds to add for each option. `vectors` has the dialogue's first, and then the options'."""
        dialogue, each = vectors[0], vectors[1:]
        near = self.closeness * (each @ dialogue) + self.offset
        if not self.by_option:
            return near + each @ unpacked(self.any_option)
        return np.array(
            [
                near[index] + dialogue @ unpacked(self.by_option[option]) if option in self.by_option else 0.0
                for index, option in enumerate(options)
            ]
        )


def texts_to_encode(question: Question) -> list[list[str]]:
    """For each of a question's vectors, the texts that it is the mean of."""
    return [[question.target] if question.target else question.dialogue, *([option] for option in question.options)]


def packed(direction: np.ndarray) -> str:
    return base64.b64encode(direction.astype("<f4").tobytes()).decode()


def unpacked(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f4")
