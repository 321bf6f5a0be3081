"""The runner that answers in int8: all that lies between the encoder's products is done by compiled kernels."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from rexgot.lm.local import rowwise
from rexgot.lm.local.attention import attend
from rexgot.lm.local.jobs import OptionsJob, Tokens
from rexgot.lm.local.kernels import Int8Linear
from rexgot.lm.local.lanes import LANES
from rexgot.lm.local.packed import PackedT5
from rexgot.lm.local.read_once import encode, read_once
from rexgot.lm.local.t5 import Block, T5Layers
from rexgot.lm.local.tiles import TOKEN_ROWS


def supports(config: Any) -> bool:
    return all(width % LANES == 0 for width in (config.d_model, config.d_kv, config.d_ff))


class FusedT5(PackedT5):
    """Its states are float32, and no gradient flows through it."""

    def read_once(self, jobs: Sequence[OptionsJob]) -> list[Tensor]:
        return read_once(self, FusedAttention(self, jobs), jobs)

    def _run_encoder(self, prompts: Sequence[Tokens]) -> Sequence[Tensor]:
        attention = FusedAttention(self, [OptionsJob(prompt, (), ()) for prompt in prompts])
        lengths = [len(prompt) for prompt in prompts]
        parts = encode(self, attention)[: sum(lengths)].split(lengths)
        padding = (len(self._mask(prompt)) - len(prompt) for prompt in prompts)
        return [torch.nn.functional.pad(part, (0, 0, 0, rows)) for part, rows in zip(parts, padding, strict=True)]

    def feed_forward(self, block: Block, hidden: Tensor) -> Tensor:
        product, scales = cast(Int8Linear, block.up).unscaled(self.norm(hidden, block.norms[-1]))
        gated = torch.empty(len(hidden), self.config.d_ff)
        rowwise.gate(product.numpy(), scales.numpy(), gated.numpy())
        return block.down(gated)

    def norm(self, hidden: Tensor, weight: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        normed = torch.empty(hidden.shape)
        rowwise.norm(hidden.contiguous().numpy(), weight[None].numpy(), self.config.layer_norm_epsilon, normed.numpy())
        return normed


class FusedAttention:
    """An `Attention` in one kernel call a layer. Each option is a text that goes on from its prompt."""

    def __init__(self, t5: T5Layers, jobs: Sequence[OptionsJob]) -> None:
        texts: list[Tokens] = []
        positions: list[int] = []
        decoded: list[int] = []
        for job in jobs:
            texts += [job.prompt, *job.options]
            positions += [0] + [len(job.prompt)] * len(job.options)
            decoded += [0] + [t5.config.num_heads] * len(job.options)
        lengths = [len(text) for text in texts]
        self.tokens = [*chain.from_iterable(texts), *[0] * (-sum(lengths) % TOKEN_ROWS)]
        self._encoder_texts = np.column_stack([lengths, lengths, positions])
        self._decoder_texts = np.column_stack([decoded, lengths, positions])
        reach = max(positions) + max(*lengths, *decoded) + LANES
        self._bias = t5.encoder.bias_at(torch.arange(-reach, reach + 1), torch.float32).contiguous().numpy()

    def among_tokens(self, projected: Tensor) -> Tensor:
        queries, keys, values = projected.flatten(2).unbind(1)
        mixed = torch.zeros(queries.shape)
        attend(queries.numpy(), keys.numpy(), values.numpy(), self._encoder_texts, self._bias, mixed.numpy())
        return mixed

    def remember(self, states: Tensor) -> None:
        self._states = states.numpy()

    def from_options(self, queries: Tensor) -> Tensor:
        """Each head's query is as wide as the model, so the kernel takes them for the queries of one head."""
        mixed = torch.empty(queries.shape)
        asking, answers = (each.flatten(0, 1).numpy() for each in (queries, mixed))
        attend(asking, self._states, self._states, self._decoder_texts, np.zeros_like(self._bias[:1]), answers)
        return mixed
