"""What a fine-tuned folder says about its training."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from rexgot.errors import InputError
from rexgot.eval.statistics import Estimates
from rexgot.storage import Stored, read_json

TRAINING_FILE = "training.json"


class Check(BaseModel):
    """The mean losses at a checkpoint: on the training questions since the one before, and on those held out."""

    update: int
    training_loss: float
    held_out_loss: float


class History(BaseModel):
    update: int = 0
    seconds: float = 0.0
    recent_losses: list[float] = []
    checks: list[Check] = []

    @property
    def best(self) -> Check | None:
        return min(self.checks, key=lambda check: check.held_out_loss, default=None)


class TrainingRecord(Stored):
    """`setup` is all that decides the weights. `checksum` is set once they are written, and `scores` last.

    `untaught` counts the questions that gave no training example in any epoch. With a teacher, `scores` are the
    agreement with its answers.
    """

    setup: dict[str, Any]
    training_questions: int
    held_out_questions: int
    untaught: int = 0
    teacher_failed: int = 0
    history: History = History()
    checksum: str | None = None
    scores: Estimates = Field(default_factory=dict)
    failed: int = 0
    count_prior: bool = False


def stored_record(folder: Path) -> TrainingRecord | None:
    return read_json(folder / TRAINING_FILE, TrainingRecord) if (folder / TRAINING_FILE).exists() else None


def resumed(folder: Path, fresh: TrainingRecord) -> TrainingRecord:
    """The folder's record if it is of the same training, or `fresh` if the folder is empty."""
    if (stored := stored_record(folder)) is None:
        if any(not path.name.startswith(".") for path in folder.iterdir()):
            raise InputError(f"{folder}: is not empty, and holds no training; choose another --out")
        return fresh
    for key, value in ({"teacher": None} | fresh.setup).items():
        if stored.setup.get(key) != value:
            raise InputError(
                f"{folder}: holds a training with another {key}; choose another --out, delete it, or pass --overwrite"
            )
    return stored
