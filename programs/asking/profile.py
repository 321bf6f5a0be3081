"""A model's prompts, its calibration and its adapter, as data."""

import json
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict

from rexgot.errors import InputError, ModelError
from rexgot.lm.weights import Weights
from rexgot.programs.asking.templates import Prose, ReasonTemplates, StepTemplates
from rexgot.programs.decision.calibration import Calibration
from rexgot.programs.settings import Effort
from rexgot.storage import validated

FOLDER = Path(__file__).parents[1] / "profiles"
Layers = dict[str, dict[str, Any]]


class Plan(NamedTuple):
    """The settings of the same names."""

    paths: int
    early_stop: float | None = None
    focus: float | None = None
    doubt: float | None = None


class Profile(BaseModel):
    """How one model, or any of a family, is asked.

    Attributes:
        typed: Whether it writes DSPy's typed outputs. It then reasons in writing by default, and is always sampled.
        english_only: Whether it is refused dialogues in other languages.
        steps: The templates of the built-in steps, by name.
        own_steps: Those that ask any other signature, about one option or about a list.
        reasons: Those that give a reason for a verdict which was scored.
        demonstration_reason: Under this the model writes a reason for a demonstration, given the verdict. Without it,
            labelled questions are shown as they are.
        plans: What each effort means, for each way of asking.
        longest_list: A scored step shows more options than this in several lists.
        longest_unbatched: Of more options than this, a written yes-or-no step judges several in one request.
        options_per_call: How many those are, at most.
        window_tokens: A longer dialogue is read in several windows, even if the model could take it whole.
        deciding_turns: How many turns of a window are tried as the one that decides it, and how many later ones as
            taking it back. With none, no turn can take back one in another window.
        adapter: Shipped LoRA weights, in a folder beside the profiles.
        caution: What a user is told when a program runs on this model.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    typed: bool = False
    english_only: bool = False
    steps: dict[str, StepTemplates]
    own_steps: dict[Literal["per_option", "list"], StepTemplates] = {}
    reasons: ReasonTemplates | None = None
    demonstration_reason: Prose | None = None
    plans: dict[Literal["scored", "score_then_reason", "rationale_then_score", "written"], dict[Effort, Plan]]
    longest_list: int
    longest_unbatched: int = 12
    options_per_call: int | None = None
    window_tokens: int | None = None
    deciding_turns: int = 0
    calibration: Calibration = Calibration()
    adapter: Weights | None = None
    caution: str = ""

    def templates(self, step: str) -> StepTemplates:
        if step not in self.steps:
            raise ModelError(f"a model of the kind {self.name} cannot run the step {step}; use flan-t5-base")
        return self.steps[step]

    @cached_property
    def adapter_weights(self) -> Weights | None:
        if self.adapter is None:
            return None
        weights = self.adapter.model_copy(update={"folder": str(FOLDER / self.adapter.folder), "shipped": True})
        weights.verify()
        return weights


class Profiles:
    """Profiles by what a model is. Each layer holds its changes to the one that it `extends`.

    `hashed` stands for the layers in a run's hash, so that a run can go on after its program was migrated.
    """

    def __init__(self, layers: Layers, hashed: Mapping[str, Any] | None = None) -> None:
        self.layers = layers
        self.hashed = hashed or {"templates": layers}
        self._built: dict[str, Profile] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A built profile holds the path of its adapter on this machine.
        return type(self), (self.layers, self.hashed)

    def of(self, keys: Sequence[str]) -> Profile:
        """That of the first key that has one. A family that a stored program does not know gets the shipped one."""
        if (key := next((key for key in keys if key in self.layers), None)) is None:
            return shipped().of(keys)
        if key not in self._built:
            self._built[key] = validated(f"profile {key}", Profile, self._flattened(key) | {"name": key})
        return self._built[key]

    def _flattened(self, key: str, children: tuple[str, ...] = ()) -> dict[str, Any]:
        layers = shipped().layers | self.layers
        if key in children or key not in layers:
            raise InputError(f"profile {children[-1]}: cannot extend {key}; restore or recompile the program")
        layer = dict(layers[key])
        if "extends" not in layer:
            return layer
        parent = self._flattened(layer.pop("extends"), (*children, key))
        return merged(parent, layer)


def merged(base: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    nested = (name for name, value in changes.items() if isinstance(value, dict) and isinstance(base.get(name), dict))
    return base | dict(changes) | {name: merged(base[name], changes[name]) for name in nested}


@cache
def shipped() -> Profiles:
    files = (json.loads(path.read_bytes()) for path in sorted(FOLDER.glob("*.json")))
    return Profiles({key: layer for file in files for key, layer in file.items()})
