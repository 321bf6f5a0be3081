"""Where a model's weights go: onto one device, or block by block onto several GPUs."""

import gc
from dataclasses import dataclass
from typing import Any

import torch

from rexgot.errors import ModelError
from rexgot.lm.local import hardware


@dataclass(frozen=True)
class Placement:
    """The place of one model. A bare `cuda` spreads it, if it is too large for the first GPU."""

    name: str
    parameters: int
    dtype: torch.dtype
    device: str

    @property
    def size(self) -> int:
        return self.parameters * self.dtype.itemsize

    def choose_device(self) -> str | None:
        """The one device that takes the model, or None if it must be spread. Refuses one that fits nowhere."""
        if not self.device.startswith("cuda"):
            return self.device
        # A model that has just been trained lingers in reference cycles.
        gc.collect()
        first = hardware.one_device(self.device)
        room = hardware.room_for_weights(first)
        if self.size <= room:
            return first
        if self.device == "cuda":
            room = sum(_room_of_each_gpu().values())
        if self.size > room:
            raise self._too_large(room)
        return None

    def check_host_memory(self, doing: str) -> None:
        """Refuse work that holds the whole model in the host's memory, if that is too small."""
        free = hardware.free_bytes("cpu")
        if self.size > free:
            raise ModelError(
                f"{doing} {self.name} needs {self.size / 1e9:.1f} GB of main memory, and {free / 1e9:.1f} GB is free; "
                "free some, or use a smaller model"
            )

    def spread(self, model: Any) -> Any:
        import accelerate

        room = _room_of_each_gpu()
        blocks = list(model._no_split_modules or ())
        places = accelerate.infer_auto_device_map(model, dict(room), no_split_module_classes=blocks)
        if not set(places.values()) <= set(room):
            raise self._too_large(sum(room.values()))
        # The cache stays where each layer has put its part.
        return accelerate.dispatch_model(model, places, skip_keys=model._skip_keys_device_placement)

    def _too_large(self, room: int) -> ModelError:
        fitting = [
            size
            for size, count in hardware.PRESET_PARAMETERS.items()
            if count * self.dtype.itemsize <= room and count < self.parameters
        ]
        fix = f"flan-t5-{fitting[0]} would fit" if fitting else 'free some, or set device = "cpu"'
        return ModelError(
            f"{self.name} needs {self.size / 1e9:.1f} GB, and the GPU has room for {room / 1e9:.1f}; {fix}"
        )


def _room_of_each_gpu() -> dict[int, int]:
    return {index: hardware.room_for_weights(f"cuda:{index}") for index in range(torch.cuda.device_count())}
