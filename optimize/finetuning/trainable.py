"""A model being trained: its trainable weights, and their gradients on some examples."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import peft
import torch
from safetensors import SafetensorError
from torch import Tensor

from rexgot.errors import ModelError
from rexgot.lm.local import hardware
from rexgot.lm.local.checkpoint import quietly, with_adapter
from rexgot.lm.local.jobs import run_jobs
from rexgot.lm.local.packed import PackedT5
from rexgot.lm.local.padded import PaddedSeq2Seq
from rexgot.lm.local.seq2seq import Seq2SeqEngine
from rexgot.lm.weights import Weights
from rexgot.optimize.finetuning.lora_kernels import LoraLinear
from rexgot.optimize.finetuning.losses import EncodedExample
from rexgot.optimize.finetuning.recipe import Recipe
from rexgot.outputs import unwritable

# Cross-attention's keys and values are left alone: the packed runner often skips those products.
_T5_LAYERS = r".*\.(SelfAttention\.[qkvo]|EncDecAttention\.[qo]|DenseReluDense\.(wi|wi_0|wi_1|wo))"
# T5's weights are large, so a usual alpha would barely move them. Its queries are the exception.
_T5_ALPHA_PER_RANK, _ALPHA_PER_RANK = 8, 2
_CPU_TOKENS = 1100
# The rank, and the share of the encoder that is adapted. Its lowest layers are left alone, and need no backward pass.
_SHAPE = (16, 0.75)
# A wide model needs less of both, which keeps flan-t5-large's adapter under 20 MB.
_WIDE_SHAPE = (8, 0.5)
_WIDEST_NARROW = 768


@contextmanager
def within_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not hardware.is_out_of_memory(error):
            raise
        raise ModelError("training ran out of memory; lower max_input_tokens, or use a smaller model") from None


class TrainableModel:
    """Computes losses and gradients. Dropout stays off, so that resuming changes no result."""

    def __init__(self, engine: Seq2SeqEngine, recipe: Recipe, start: Weights | None = None) -> None:
        """`start` is an adapter to go on from."""
        device = torch.device(hardware.one_device(engine.device))
        packed = engine.packable and not recipe.full
        # Updates are too small for bfloat16 weights; PEFT keeps adapters in float32 by itself.
        dtype = torch.float32 if packed or recipe.full else engine.dtype
        with within_memory():
            if start and recipe.full:
                model = engine.checkpoint.load_tuned(start.folder, dtype, str(device))
            else:
                model = engine.checkpoint.load_model(dtype, str(device))
        torch.manual_seed(recipe.seed)
        if recipe.full:
            self._model = model.requires_grad_(True)
        elif start:
            self._model = with_adapter(model, start.folder, trainable=True)
        else:
            self._model = peft.get_peft_model(model, lora_config(model.config)).eval()
        self.weights = {name: weight for name, weight in self._model.named_parameters() if weight.requires_grad}
        # A full model's folder is also a model, which `--lm` can name.
        self._tokenizer = engine.checkpoint.load_tokenizer() if recipe.full else None
        self._runner: Any = PaddedSeq2Seq(model)
        self._autocast = partial(
            torch.autocast, device.type, torch.bfloat16, enabled=not packed and engine.dtype == torch.bfloat16
        )
        self._tokens, self._workers, self._threads = _CPU_TOKENS, 1, torch.get_num_threads()
        if device.type != "cpu":
            self._tokens = hardware.batch_tokens(engine.device, model.config, training=True)
        elif packed:
            hardware.keep_freed_memory()
            linear = partial(LoraLinear, precision=engine.precision, dtype=engine.dtype)
            self._runner = PackedT5.of(model, linear, engine.dtype)
            self._workers, self._threads = hardware.cpu_workers()
            # Several workers need smaller parts, to finish together.
            self._tokens //= min(2, self._workers)

    def losses(
        self, examples: Sequence[EncodedExample], learn: bool
    ) -> Iterator[tuple[float, Sequence[Tensor | None]]]:
        """The summed loss of one part of the examples after another and, with `learn`, its gradients."""
        with ThreadPoolExecutor(self._workers, initializer=torch.set_num_threads, initargs=(self._threads,)) as pool:
            run = partial(self._loss, learn=learn)
            # One at a time, a part's gradients are freed before the next are made.
            yield from (pool.map if self._workers > 1 else map)(run, self._parts(examples))

    def save(self, folder: Path) -> None:
        try:
            with quietly():
                self._model.save_pretrained(folder)
                if self._tokenizer:
                    self._tokenizer.save_pretrained(folder)
        except (OSError, SafetensorError) as error:
            raise unwritable(folder, error) from None

    def _parts(self, examples: Sequence[EncodedExample]) -> list[list[EncodedExample]]:
        """Each of one kind of job. Longest first, so that the workers finish together."""
        parts: list[list[EncodedExample]] = []
        for example in sorted(examples, key=lambda each: (each.source.ends_prompt, -each.job.size)):
            other_kind = not parts or parts[-1][0].source.ends_prompt != example.source.ends_prompt
            if other_kind or sum(each.job.size for each in [*parts[-1], example]) > self._tokens:
                parts.append([])
            parts[-1].append(example)
        return parts

    def _loss(self, part: Sequence[EncodedExample], learn: bool) -> tuple[float, Sequence[Tensor | None]]:
        with within_memory():
            with torch.set_grad_enabled(learn), self._autocast():
                scores = run_jobs(self._runner, [example.job for example in part])
                pairs = zip(part, scores, strict=True)
                loss = torch.stack([each.source.share * each.loss(score) for each, score in pairs]).sum()
            gradients = torch.autograd.grad(loss, list(self.weights.values()), allow_unused=True) if learn else ()
        return loss.item(), gradients


def lora_config(config: Any) -> peft.LoraConfig:
    rank, depth = _SHAPE if getattr(config, "d_model", 0) <= _WIDEST_NARROW else _WIDE_SHAPE
    if config.model_type != "t5":
        return peft.LoraConfig(r=rank, lora_alpha=_ALPHA_PER_RANK * rank, target_modules="all-linear")
    adapted = "|".join(map(str, range(int(config.num_layers * (1 - depth)), config.num_layers)))
    return peft.LoraConfig(
        r=rank,
        lora_alpha=_T5_ALPHA_PER_RANK * rank,
        alpha_pattern={"q": _ALPHA_PER_RANK * rank},
        target_modules=rf"(encoder\.block\.({adapted})|decoder)\.{_T5_LAYERS}",
    )
