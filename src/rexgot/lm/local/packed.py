"""T5's forward pass for the CPU, over sequences laid end to end instead of padded to the longest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rexgot.lm.local.jobs import GenerateJob, Sampler, ScoreJob, Tokens, distinct_prompts
from rexgot.lm.local.kernels import Linear, LinearFactory

# oneDNN compiles a kernel per shape, in bfloat16 for attention too; rounding lengths up keeps the shapes few.
_ALIGN = {torch.float32: 4, torch.bfloat16: 16}
# Up to this many decoder tokens, projecting the queries costs less than projecting the whole prompt.
FEW_QUERIES = 8
_MASKED = -1e9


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
    """One transformer block's weights, as kernels."""

    def __init__(self, block: Any, linear: LinearFactory) -> None:
        attention, feed_forward = block.layer[0].SelfAttention, block.layer[-1].DenseReluDense
        self.norms = [layer.layer_norm.weight for layer in block.layer]
        self.qkv = linear([attention.q, attention.k, attention.v])
        self.out = linear([attention.o])
        self.up = linear([feed_forward.wi_0, feed_forward.wi_1])
        self.down = linear([feed_forward.wo])
        if block.is_decoder:
            cross = block.layer[1].EncDecAttention
            self.cross_q, self.cross_kv = linear([cross.q]), linear([cross.k, cross.v])
            self.cross_out = linear([cross.o])
            self.cross_weights = cross.k.weight, cross.v.weight


class _Stack:
    """The encoder or the decoder."""

    def __init__(self, stack: Any, linear: LinearFactory) -> None:
        attention = stack.block[0].layer[0].SelfAttention
        self.blocks = [_Block(block, linear) for block in stack.block]
        self.norm = stack.final_layer_norm.weight
        self._reach = attention.relative_attention_max_distance
        buckets = attention._relative_position_bucket(
            torch.arange(-self._reach, self._reach + 1),
            bidirectional=not stack.config.is_decoder,
            num_buckets=attention.relative_attention_num_buckets,
            max_distance=self._reach,
        )
        self._bias_by_distance = attention.relative_attention_bias.weight.detach()[buckets].T.contiguous()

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

    def __init__(self, model: Any, linear: LinearFactory, dtype: torch.dtype) -> None:
        self._config = model.config
        self._dtype = dtype
        self._embedding = model.get_input_embeddings().weight
        self._head = model.get_output_embeddings().weight
        self._make_head = partial(linear, [model.get_output_embeddings()])
        self._encoder = _Stack(model.encoder, linear)
        self._decoder = _Stack(model.decoder, linear)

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
        hidden, lengths = self._embed(prompts)
        masks = [
            (torch.arange(length) >= len(prompt)).to(self._dtype) * _MASKED
            for prompt, length in zip(prompts, lengths, strict=True)
        ]
        biases = [self._encoder.bias(len(mask), self._dtype).add_(mask) for mask in masks]
        for block in self._encoder.blocks:
            hidden = hidden + self._self_attention(block, hidden, lengths, biases)
            hidden = hidden + self._feed_forward(block, hidden)
        return _Encoded(self._norm(hidden, self._encoder.norm), lengths, masks)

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
