"""T5's forward pass for the CPU, over sequences laid end to end instead of padded to the longest."""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import torch
from cachetools import LRUCache
from torch import Tensor
from torch.nn import functional

from rexgot.lm.local.jobs import GenerateJob, Sampler, ScoreJob, Tokens, distinct_prompts
from rexgot.lm.local.kernels import Linear, LinearFactory

TensorSource = Callable[[str], Tensor]
"""The weight of a layer, by its path."""
LinearSource = Callable[[Sequence[str]], Linear]
"""The kernel of layers that share an input, by their paths."""

# oneDNN compiles a kernel per shape, in bfloat16 for attention too; rounding lengths up keeps the shapes few.
_ALIGN = {torch.float32: 4, torch.bfloat16: 16}
# Up to this many decoder tokens, projecting the queries costs less than projecting the whole prompt.
FEW_QUERIES = 8
_MASKED = -1e9
_KEPT_TOKENS = 32_768


def supports(config: Any) -> bool:
    return bool(config.model_type == "t5" and config.feed_forward_proj == "gated-gelu")


def _aligned(length: int, dtype: torch.dtype) -> int:
    return length if length <= FEW_QUERIES else -(-length // _ALIGN[dtype]) * _ALIGN[dtype]


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    """Attention over (tokens, heads, width) inputs. T5 does not scale its scores."""
    scores = torch.bmm(query.transpose(0, 1).contiguous(), key.transpose(0, 1).contiguous().mT).add_(bias)
    return torch.bmm(scores.softmax(dim=-1), value.transpose(0, 1).contiguous()).transpose(0, 1).flatten(1)


def _attend_unprojected(query: Tensor, states: Tensor, key_weight: Tensor, value_weight: Tensor) -> Tensor:
    """Cross-attention that applies the key weights to the queries and the value weights to the result."""
    _, heads, width = query.shape
    probes = torch.bmm(query.transpose(0, 1).float(), key_weight.view(heads, width, -1))
    mixed = (probes @ states.T).softmax(dim=-1) @ states
    return torch.bmm(mixed, value_weight.view(heads, width, -1).mT).transpose(0, 1).flatten(1).to(query.dtype)


class _Block:
    """One transformer block's weights, as kernels. `name` is its path in transformers' T5."""

    def __init__(self, name: str, tensor: TensorSource, linear: LinearSource) -> None:
        layers = 3 if name.startswith("decoder") else 2
        attention, feed_forward = f"{name}.layer.0.SelfAttention", f"{name}.layer.{layers - 1}.DenseReluDense"
        self.norms = [tensor(f"{name}.layer.{layer}.layer_norm") for layer in range(layers)]
        self.qkv = linear([f"{attention}.{part}" for part in "qkv"])
        self.out = linear([f"{attention}.o"])
        self.up = linear([f"{feed_forward}.wi_0", f"{feed_forward}.wi_1"])
        self.down = linear([f"{feed_forward}.wo"])
        if layers == 3:
            cross = f"{name}.layer.1.EncDecAttention"
            self.cross_q, self.cross_kv = linear([f"{cross}.q"]), linear([f"{cross}.k", f"{cross}.v"])
            self.cross_out = linear([f"{cross}.o"])
            self.cross_weights = tensor(f"{cross}.k"), tensor(f"{cross}.v")


def _buckets(distances: Tensor, count: int, reach: int, bidirectional: bool) -> Tensor:
    """T5's classes of distance: exact when near, and logarithmic up to `reach`."""
    side = count // 2 if bidirectional else count
    exact, size = side // 2, distances.abs() if bidirectional else (-distances).clamp_min(0)
    far = exact + (torch.log(size.clamp_min(1) / exact) / math.log(reach / exact) * (side - exact)).long()
    return torch.where(size < exact, size, far.clamp_max(side - 1)) + side * (distances > 0) * bidirectional


class _Stack:
    """The encoder or the decoder."""

    def __init__(self, name: str, depth: int, config: Any, tensor: TensorSource, linear: LinearSource) -> None:
        self.blocks = [_Block(f"{name}.block.{index}", tensor, linear) for index in range(depth)]
        self.norm = tensor(f"{name}.final_layer_norm")
        self._reach = reach = config.relative_attention_max_distance
        by_bucket = tensor(f"{name}.block.0.layer.0.SelfAttention.relative_attention_bias").detach()
        buckets = _buckets(torch.arange(-reach, reach + 1), len(by_bucket), reach, bidirectional=name == "encoder")
        self._bias_by_distance = by_bucket[buckets].T.contiguous()

    def bias(self, length: int, dtype: torch.dtype) -> Tensor:
        """The (heads, length, length) position bias."""
        distances = torch.arange(1 - length, length).clamp(-self._reach, self._reach)
        return self._bias_by_distance[:, distances + self._reach].to(dtype).unfold(1, length, 1).flip(1).contiguous()


@dataclass
class _Encoded:
    states: Tensor
    lengths: list[int]
    masks: list[Tensor]


class PackedT5:
    """Scores and generates with a Flan-T5 model's weights. Gradients flow if the kernels let them."""

    def __init__(self, config: Any, tensor: TensorSource, linear: LinearSource, dtype: torch.dtype) -> None:
        self._config = config
        self._dtype = dtype
        self._embedding, self._head = tensor("shared"), tensor("lm_head")
        self._make_head = partial(linear, ["lm_head"])
        self._encoder = _Stack("encoder", config.num_layers, config, tensor, linear)
        self._decoder = _Stack("decoder", config.num_decoder_layers, config, tensor, linear)
        # A verdict is scored under the prompt that its reason was written under.
        self._written_under: LRUCache[Tokens, Tensor] = LRUCache(_KEPT_TOKENS, getsizeof=len)
        self._keeping = threading.Lock()

    @classmethod
    def of(cls, model: Any, linear: LinearFactory, dtype: torch.dtype) -> Self:
        layer = model.get_submodule
        packed = cls(model.config, lambda name: layer(name).weight, lambda names: linear([*map(layer, names)]), dtype)
        # Holding the head alone lets the rest of the model be freed.
        packed._make_head = partial(linear, [model.lm_head])
        return packed

    @cached_property
    def _all_logits(self) -> Linear:
        """Scoring reads a few rows of the head; only writing needs it whole."""
        return self._make_head()

    def score(self, jobs: Sequence[ScoreJob]) -> list[Tensor]:
        prompts, sources = distinct_prompts(jobs)
        encoded = self._encode(prompts)
        start = (self._config.decoder_start_token_id,)
        rows = [[start + row for row in job.rows] for job in jobs]
        texts = [sum(job_rows, ()) for job_rows in rows]
        hidden, lengths = self._embed(texts)
        biases = [self._forced_bias(job_rows, length) for job_rows, length in zip(rows, lengths, strict=True)]
        states = encoded.states.split(encoded.lengths)
        unpadded = [each[: len(prompt)].float() for each, prompt in zip(states, prompts, strict=True)]
        projected = {source for source, length in zip(sources, lengths, strict=True) if length > FEW_QUERIES}
        for block in self._decoder.blocks:
            hidden = hidden + self._self_attention(block, hidden, lengths, biases)
            queries = self._heads(block.cross_q(self._norm(hidden, block.norms[1])))[:, 0].split(lengths)
            memories = {source: self._heads(block.cross_kv(states[source]), 2).unbind(1) for source in projected}
            mixed = [
                _attend(query, memories[source][0], memories[source][1], encoded.masks[source])
                if len(query) > FEW_QUERIES
                else _attend_unprojected(query, unpadded[source], *block.cross_weights)
                for query, source in zip(queries, sources, strict=True)
            ]
            hidden = hidden + block.cross_out(torch.cat(mixed))
            hidden = hidden + self._feed_forward(block, hidden)
        return [
            job.read(output[: len(text)].split([len(row) for row in job_rows]), self._head)
            for job, job_rows, text, output in zip(jobs, rows, texts, self._output(hidden).split(lengths), strict=True)
        ]

    def generate(self, jobs: Sequence[GenerateJob]) -> list[list[int]]:
        prompts, sources = distinct_prompts(jobs)
        encoded = self._encode(prompts)
        with self._keeping, suppress(ValueError):
            # The cache refuses a prompt that is larger than itself.
            self._written_under.update(
                zip(prompts, map(torch.clone, encoded.states.split(encoded.lengths)), strict=True)
            )
        memories = [self._memories(block, encoded, prompts) for block in self._decoder.blocks]
        samplers = [Sampler(job, self._config.eos_token_id) for job in jobs]
        steps = max(job.max_tokens for job in jobs)
        bias = self._decoder.bias(steps, torch.float32)
        shape = (len(memories), 2, len(jobs), self._config.num_heads, steps, self._config.d_kv)
        past = torch.empty(shape)
        live = list(range(len(jobs)))
        tokens = [self._config.decoder_start_token_id] * len(jobs)
        for step in range(steps):
            hidden = self._embedding[tokens].float()
            for block, memory, layer_past in zip(self._decoder.blocks, memories, past, strict=True):
                hidden = self._step(
                    block,
                    hidden,
                    layer_past[:, :, :, : step + 1],
                    bias[:, step : step + 1, : step + 1],
                    [memory[sources[index]] for index in live],
                )
            logits = self._all_logits(self._output(hidden).to(self._dtype))
            tokens = [samplers[index].pick(row) for index, row in zip(live, logits, strict=True)]
            kept = [place for place, index in enumerate(live) if not samplers[index].done]
            if not kept:
                break
            if len(kept) < len(live):
                past[:, :, : len(kept), :, : step + 1] = past[:, :, kept, :, : step + 1]
                past = past[:, :, : len(kept)]
                live, tokens = [live[place] for place in kept], [tokens[place] for place in kept]
        return [sampler.tokens for sampler in samplers]

    def _memories(self, block: _Block, encoded: _Encoded, prompts: Sequence[Tokens]) -> list[Tensor]:
        """Each prompt's cross-attention keys and values, as (2, heads, tokens, width)."""
        parts = self._heads(block.cross_kv(encoded.states), 2).split(encoded.lengths)
        return [
            part[: len(prompt)].permute(1, 2, 0, 3).float().contiguous()
            for part, prompt in zip(parts, prompts, strict=True)
        ]

    def _step(self, block: _Block, hidden: Tensor, past: Tensor, bias: Tensor, memories: list[Tensor]) -> Tensor:
        """One block for one new token per sequence; writes the token's key and value into `past`."""
        query, key, value = self._heads(block.qkv(self._norm(hidden, block.norms[0])), 3).float().unbind(1)
        past[0, :, :, -1], past[1, :, :, -1] = key, value
        mixed = (query[:, :, None] @ past[0].mT + bias).softmax(dim=-1) @ past[1]
        hidden = hidden + block.out(mixed.flatten(1).to(self._dtype))
        queries = self._heads(block.cross_q(self._norm(hidden, block.norms[1]))).float().transpose(1, 2)
        mixed = torch.stack(
            [
                torch.bmm(torch.bmm(query, memory[0].mT).softmax(dim=-1), memory[1])
                for query, memory in zip(queries, memories, strict=True)
            ]
        )
        hidden = hidden + block.cross_out(mixed.flatten(1).to(self._dtype))
        return hidden + self._feed_forward(block, hidden)

    def _encode(self, prompts: Sequence[Tokens]) -> _Encoded:
        with self._keeping:
            states = {prompt: kept for prompt in prompts if (kept := self._written_under.get(prompt)) is not None}
        if fresh := [prompt for prompt in prompts if prompt not in states]:
            hidden, lengths = self._embed(fresh)
            biases = [self._encoder.bias(len(mask), self._dtype).add_(mask) for mask in map(self._mask, fresh)]
            for block in self._encoder.blocks:
                hidden = hidden + self._self_attention(block, hidden, lengths, biases)
                hidden = hidden + self._feed_forward(block, hidden)
            states |= zip(fresh, self._norm(hidden, self._encoder.norm).split(lengths), strict=True)
        parts = [states[prompt] for prompt in prompts]
        return _Encoded(torch.cat(parts), [len(part) for part in parts], [self._mask(prompt) for prompt in prompts])

    def _mask(self, prompt: Tokens) -> Tensor:
        return (torch.arange(_aligned(len(prompt), self._dtype)) >= len(prompt)).to(self._dtype) * _MASKED

    def _embed(self, texts: Sequence[Tokens]) -> tuple[Tensor, list[int]]:
        lengths = [_aligned(len(text), self._dtype) for text in texts]
        tokens = [
            token for text, length in zip(texts, lengths, strict=True) for token in text + (0,) * (length - len(text))
        ]
        return self._embedding[torch.tensor(tokens)].float(), lengths

    def _forced_bias(self, rows: Sequence[Tokens], length: int) -> Tensor:
        """Lets each token of rows laid end to end see the earlier tokens of its own row only."""
        owners = [index for index, row in enumerate(rows) for _ in row]
        owner = torch.tensor(owners + [-1] * (length - len(owners)))
        visible = (owner[:, None] == owner[None, :]).tril()
        return self._decoder.bias(length, self._dtype).masked_fill_(~visible, _MASKED)

    def _self_attention(self, block: _Block, hidden: Tensor, lengths: list[int], biases: list[Tensor]) -> Tensor:
        parts = self._heads(block.qkv(self._norm(hidden, block.norms[0])), 3).split(lengths)
        mixed = [_attend(part[:, 0], part[:, 1], part[:, 2], bias) for part, bias in zip(parts, biases, strict=True)]
        return block.out(torch.cat(mixed))

    def _feed_forward(self, block: _Block, hidden: Tensor) -> Tensor:
        gate, value = block.up(self._norm(hidden, block.norms[-1])).chunk(2, dim=-1)
        # The exact GELU is five times faster here than the tanh form, and within 0.0005 of it.
        return block.down(functional.gelu(gate.contiguous()).mul_(value))

    def _heads(self, projected: Tensor, parts: int = 1) -> Tensor:
        return projected.view(len(projected), parts, self._config.num_heads, self._config.d_kv)

    def _norm(self, hidden: Tensor, weight: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        mean_square = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).square() / hidden.shape[-1]
        scaled = hidden * (mean_square + self._config.layer_norm_epsilon).rsqrt()
        return scaled.mul_(weight).to(dtype or self._dtype)

    def _output(self, hidden: Tensor) -> Tensor:
        states = self._norm(hidden, self._decoder.norm, torch.float32)
        return states * self._config.d_model**-0.5 if self._config.scale_decoder_outputs else states
