"""Fine-tuned weights on disk. Imports no torch."""

import hashlib
from collections.abc import Sequence
from operator import not_
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from rexgot.errors import InputError
from rexgot.option import matching
from rexgot.question import digest

ADAPTER_CONFIG = "adapter_config.json"
WEIGHT_FILES = ("*.safetensors", "*.index.json", ADAPTER_CONFIG, "config.json")


class Weights(BaseModel):
    """`base` is the model that was fine-tuned, `checksum` covers the weight files, and `steps` names who uses them.

    `order` is the list of options that they were trained on, if it was never shuffled. `shipped` ones are
    those of a profile. `calibrated` ones are only a few steps from the profile's, whose calibration still applies.
    They decide only their `tags`, if they have any: the names of those that some label said yes to.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    folder: str
    base: str
    checksum: str
    steps: list[str] = Field(min_length=1)
    order: list[str] | None = None
    calibrated: bool = Field(False, exclude_if=not_)
    tags: list[str] = Field([], exclude_if=not_)
    shipped: bool = Field(False, exclude=True)

    def untaught(self, options: Sequence[str]) -> list[int]:
        """The places of the tags that are left to the model as it was. Empty if these are other options altogether."""
        places = matching(options, self.tags)
        untaught = [index for index, place in enumerate(places) if place is None]
        return untaught if len(untaught) < len(options) else []

    def verify(self) -> None:
        if checksum(Path(self.folder)) != self.checksum:
            raise InputError(
                f"{self.folder}: the weights are missing, damaged or of another training; "
                "restore this folder, which must move with its program"
            )


def checksum(folder: Path) -> str:
    hashes = {}
    for path in (path for pattern in WEIGHT_FILES for path in folder.glob(pattern)):
        with path.open("rb") as file:
            hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(hashes)
