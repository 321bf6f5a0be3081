"""What a fine-tuned folder says about its training."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, field_validator

from rexgot.errors import InputError
from rexgot.eval.statistics import Estimates
from rexgot.storage import Stored, read_json

TRAINING_FILE = "training.json"
# A folder that names neither setting has every layer adapted, and each step's first template.
_WHEN_UNNAMED: dict[str, Any] = {"depth": 1.0, "templates": {}}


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

    `untaught` counts the questions that gave no training example, over all epochs. With a teacher, `scores` are the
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

    @field_validator("setup")
    @classmethod
    def _renamed(cls, setup: dict[str, Any]) -> dict[str, Any]:
        """Format version 1 has `wordings`, which are the templates' places."""
        return {"templates" if name == "wordings" else name: value for name, value in setup.items()}

    def setting(self, name: str) -> Any:
        return self.setup.get(name, _WHEN_UNNAMED.get(name))


def stored_record(folder: Path) -> TrainingRecord | None:
    return read_json(folder / TRAINING_FILE, TrainingRecord) if (folder / TRAINING_FILE).exists() else None


def resumed(folder: Path, fresh: TrainingRecord, chosen: Collection[str]) -> TrainingRecord:
    """The folder's record if it is of the same training, or `fresh` if the folder is empty.

    A setting that the folder does not name has to match only if it is one of those `chosen` by the caller.
    """
    if (stored := stored_record(folder)) is None:
        if any(not path.name.startswith(".") for path in folder.iterdir()):
            raise InputError(f"{folder}: is not empty, and holds no training; choose another --out")
        return fresh
    for key, value in ({"teacher": None} | fresh.setup).items():
        if (key in stored.setup or key in (*chosen, "teacher")) and stored.setting(key) != value:
            raise InputError(
                f"{folder}: holds a training with another {key}; choose another --out or delete the folder"
            )
    return stored
