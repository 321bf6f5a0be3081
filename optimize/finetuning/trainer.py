"""The training loop, and the checkpoint from which it resumes."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import torch
from accelerate import Accelerator
from accelerate.state import is_initialized
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from rexgot.errors import InputError, ModelError
from rexgot.optimize.finetuning.losses import EncodedExample
from rexgot.optimize.finetuning.record import Check, History
from rexgot.optimize.finetuning.trainable import TrainableModel, within_memory
from rexgot.outputs import replacing, unwritable

SAVE_SECONDS = 60.0
_PATIENCE = 3
_WARMUP_SHARE = 0.05
_LARGEST_GRADIENT = 1.0
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


def keeps_to_cpu(device: str) -> bool:
    """Accelerate's `cpu` argument. It refuses a change within a process, and `Trainer` does not use its device."""
    return device == "cpu" and not is_initialized()


def _steps_in(examples: Sequence[EncodedExample]) -> float:
    return sum(example.source.share for example in examples)


class Trainer:
    """Each process takes its share of every batch, so their number does not change the result."""

    def __init__(
        self, trainable: TrainableModel, accelerator: Accelerator, learning_rate: float, checkpoint: Path | None
    ) -> None:
        self._trainable, self._accelerator = trainable, accelerator
        self._learning_rate, self._checkpoint = learning_rate, checkpoint
        self._optimizer = torch.optim.AdamW(trainable.weights.values(), learning_rate, weight_decay=0, foreach=True)
        self._history = History()
        self._best: dict[str, Tensor] = {}
        if checkpoint and checkpoint.exists():
            self._resume(checkpoint)

    def train(
        self,
        batches: Sequence[Sequence[EncodedExample]],
        held_out: Sequence[EncodedExample],
        checks: int,
        progress: Callable[..., None],
    ) -> History:
        """Leaves the trainable with the weights of the best of `checks` evenly spaced checkpoints.

        It stops once several in a row are no better. With no checks, it keeps the last weights.
        """
        history, total = self._history, len(batches)
        check_at = {math.ceil(total * (number + 1) / checks) for number in range(checks)}
        clock = saved = time.monotonic()
        while history.update < total and (
            len(history.checks) <= _PATIENCE or history.best in history.checks[-_PATIENCE:]
        ):
            with within_memory():
                history.recent_losses.append(self._update(batches[history.update], self._rate(history.update, total)))
            history.update += 1
            label = f"loss {fmean(history.recent_losses[-20:]):.3f}"
            if history.update in check_at:
                self._check(held_out)
            previous, clock = clock, time.monotonic()
            history.seconds += clock - previous
            is_due = history.update in check_at or clock - saved > SAVE_SECONDS
            if self._checkpoint and self._accelerator.is_main_process and is_due:
                self._save(self._checkpoint)
                saved = time.monotonic()
            progress(history.update, total, label)
        if checks:
            self._assign(self._best)
        return history

    def _rate(self, update: int, total: int) -> float:
        warmup = max(1, round(_WARMUP_SHARE * total))
        return self._learning_rate * min((update + 1) / warmup, (total - update) / max(1, total - warmup))

    def _update(self, batch: Sequence[EncodedExample], rate: float) -> float:
        weights = list(self._trainable.weights.values())
        sums, loss, steps = [torch.zeros_like(weight) for weight in weights], 0.0, _steps_in(batch)
        for part_loss, gradients in self._trainable.losses(self._share(batch), learn=True):
            loss += part_loss
            for total, gradient in zip(sums, gradients, strict=True):
                if gradient is not None:
                    total.add_(gradient, alpha=1 / steps)
        if not math.isfinite(loss := self._summed(loss) / steps):
            raise ModelError("the loss is no longer a number; train into a new folder with a lower --learning-rate")
        for weight, total in zip(weights, sums, strict=True):
            weight.grad = self._accelerator.reduce(total, "sum")
        torch.nn.utils.clip_grad_norm_(weights, _LARGEST_GRADIENT)
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        return loss

    def _check(self, held_out: Sequence[EncodedExample]) -> None:
        history = self._history
        loss = self._summed(sum(loss for loss, _ in self._trainable.losses(self._share(held_out), learn=False)))
        check = Check(
            update=history.update, training_loss=fmean(history.recent_losses), held_out_loss=loss / _steps_in(held_out)
        )
        history.checks.append(check)
        history.recent_losses = []
        if history.best is check:
            self._best = {
                name: weight.detach().to("cpu", copy=True) for name, weight in self._trainable.weights.items()
            }

    def _share(self, examples: Sequence[EncodedExample]) -> Sequence[EncodedExample]:
        return examples[self._accelerator.process_index :: self._accelerator.num_processes]

    def _summed(self, value: float) -> float:
        # Accelerate's own device is the first GPU, whichever was chosen.
        device = next(iter(self._trainable.weights.values())).device
        return float(self._accelerator.reduce(torch.tensor(float(value), device=device), "sum"))

    def _assign(self, values: dict[str, Tensor]) -> None:
        with torch.no_grad():
            for name, weight in self._trainable.weights.items():
                weight.copy_(values[name])

    def _save(self, checkpoint: Path) -> None:
        """One safetensors file, since Accelerate's own checkpoints are pickles."""
        tensors = {f"best/{name}": value for name, value in self._best.items()}
        for name, weight in self._trainable.weights.items():
            tensors[f"weight/{name}"] = weight.detach()
            tensors |= {f"{moment}/{name}": self._optimizer.state[weight][moment] for moment in _MOMENTS}
        with replacing(checkpoint) as draft:
            try:
                save_file(tensors, draft, {"history": self._history.model_dump_json()})
            except SafetensorError as error:
                raise unwritable(checkpoint, error) from None

    def _resume(self, checkpoint: Path) -> None:
        names = list(self._trainable.weights)
        try:
            with safe_open(checkpoint, "pt") as file:
                self._history = History.model_validate_json(file.metadata()["history"])
                self._assign({name: file.get_tensor(f"weight/{name}") for name in names})
                self._best = {name: file.get_tensor(f"best/{name}").clone() for name in names if self._history.checks}
                state = {
                    index: {moment: file.get_tensor(f"{moment}/{name}").clone() for moment in _MOMENTS}
                    for index, name in enumerate(names)
                }
        except (OSError, SafetensorError, ValidationError, KeyError, TypeError):
            raise InputError(f"{checkpoint}: is damaged; delete it to train from the start") from None
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state})
