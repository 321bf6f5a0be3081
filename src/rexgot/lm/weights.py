"""Fine-tuned weights on disk. Imports no torch."""

import hashlib
from operator import not_
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from rexgot.errors import InputError
from rexgot.question import digest

ADAPTER_CONFIG = "adapter_config.json"
WEIGHT_FILES = ("*.safetensors", "*.index.json", ADAPTER_CONFIG, "config.json")


class Weights(BaseModel):
    """`base` is the model that was fine-tuned, `checksum` covers the weight files, and `steps` names who uses them.

    `order` is the list of options that they were trained on, if it was never shuffled. `shipped` ones are
    those of a profile. `calibrated` ones are only a few steps from the profile's, whose calibration still applies.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    folder: str
    base: str
    checksum: str
    steps: list[str] = Field(min_length=1)
    order: list[str] | None = None
    calibrated: bool = Field(False, exclude_if=not_)
    shipped: bool = Field(False, exclude=True)

    def verify(self) -> None:
        if checksum(Path(self.folder)) != self.checksum:
            raise InputError(f"{self.folder}: the weights are missing, damaged or of another training; restore them")


def checksum(folder: Path) -> str:
    hashes = {}
    for path in (path for pattern in WEIGHT_FILES for path in folder.glob(pattern)):
        with path.open("rb") as file:
            hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(hashes)
