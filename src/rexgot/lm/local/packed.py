"""T5's forward pass for the CPU, over sequences laid end to end instead of padded to the longest."""

import math
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import torch
from cachetools import LRUCache
from torch import Tensor

from rexgot.lm.local.jobs import GenerateJob, OptionsJob, Sampler, ScoreJob, Tokens, distinct_prompts
from rexgot.lm.local.kernels import Linear, LinearFactory
from rexgot.lm.local.read_once import read_once
from rexgot.lm.local.t5 import MASKED, Block, LinearSource, T5Layers, TensorSource
from rexgot.lm.local.tiles import TiledAttention

# oneDNN compiles a kernel per shape, in bfloat16 for attention too; rounding lengths up keeps the shapes few.
_ALIGN = {torch.float32: 4, torch.bfloat16: 16}
# Up to this many decoder tokens, projecting the queries costs less than projecting the whole prompt.
FEW_QUERIES = 8
_KEPT_TOKENS = 32_768


def _aligned(length: int, dtype: torch.dtype) -> int:
    """The length with padding. A very short sequence gets none."""
    if length <= FEW_QUERIES:
        return length
    return math.ceil(length / _ALIGN[dtype]) * _ALIGN[dtype]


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


@dataclass
class _Encoded:
    """The encoder's output for prompts laid end to end, with each one's padded length and the mask of its padding."""

    states: Tensor
    lengths: list[int]
    masks: list[Tensor]


class PackedT5(T5Layers):
    """Scores and generates with a Flan-T5 model's weights."""

    def __init__(self, config: Any, tensor: TensorSource, linear: LinearSource, dtype: torch.dtype) -> None:
        super().__init__(config, tensor, linear, dtype)
        self._make_head = partial(linear, ["lm_head"])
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

    def read_once(self, jobs: Sequence[OptionsJob]) -> list[Tensor]:
        return read_once(self, TiledAttention(self, jobs), jobs)

    def score(self, jobs: Sequence[ScoreJob]) -> list[Tensor]:
        """The scores of each job's labels. Its rows are laid end to end, and decoded in one pass."""
        prompts, sources = distinct_prompts(jobs)
        encoded = self._encode(prompts)
        start = (self.config.decoder_start_token_id,)
        rows = [[start + row for row in job.rows] for job in jobs]
        texts = [sum(job_rows, ()) for job_rows in rows]
        hidden, lengths = self._embed(texts)
        biases = [self._forced_bias(job_rows, length) for job_rows, length in zip(rows, lengths, strict=True)]
        outputs = self._decode(hidden, lengths, biases, encoded, prompts, sources).split(lengths)
        scores = []
        for job, job_rows, text, output in zip(jobs, rows, texts, outputs, strict=True):
            by_row = output[: len(text)].split([len(row) for row in job_rows])
            scores.append(job.read(by_row, self.head))
        return scores

    def _decode(
        self,
        hidden: Tensor,
        lengths: list[int],
        biases: list[Tensor],
        encoded: _Encoded,
        prompts: Sequence[Tokens],
        sources: Sequence[int],
    ) -> Tensor:
        """The decoder's output for whole sequences. `sources` has the index of each sequence's prompt."""
        states = encoded.states.split(encoded.lengths)
        unpadded = [each[: len(prompt)].float() for each, prompt in zip(states, prompts, strict=True)]
        projected = {source for source, length in zip(sources, lengths, strict=True) if length > FEW_QUERIES}
        for block in self.decoder.blocks:
            hidden = hidden + self._self_attention(block, hidden, lengths, biases)
            queries = self.heads(block.cross_q(self.norm(hidden, block.norms[1])))[:, 0].split(lengths)
            memories = {source: self.heads(block.cross_kv(states[source]), 2).unbind(1) for source in projected}
            mixed = [
                _attend(query, memories[source][0], memories[source][1], encoded.masks[source])
                if len(query) > FEW_QUERIES
                else _attend_unprojected(query, unpadded[source], *block.cross_weights)
                for query, source in zip(queries, sources, strict=True)
            ]
            hidden = hidden + block.cross_out(torch.cat(mixed))
            hidden = hidden + self.feed_forward(block, hidden)
        return self.output(hidden)

    def generate(self, jobs: Sequence[GenerateJob]) -> list[list[int]]:
        """The tokens of each job's reply. A finished reply leaves the batch."""
        prompts, sources = distinct_prompts(jobs)
        encoded = self._encode(prompts)
        self._keep_for_scoring(prompts, encoded)
        memories = [self._memories(block, encoded, prompts) for block in self.decoder.blocks]
        samplers = [Sampler(job, [self.config.eos_token_id]) for job in jobs]
        steps = max(job.max_tokens for job in jobs)
        bias = self.decoder.bias(steps, torch.float32)
        # By block, key or value, sequence, head and step.
        past = torch.empty(len(memories), 2, len(jobs), self.config.num_heads, steps, self.config.d_kv)
        live = list(range(len(jobs)))
        tokens = [self.config.decoder_start_token_id] * len(jobs)
        for step in range(steps):
            past_so_far = past[:, :, :, :, : step + 1]
            step_bias = bias[:, step : step + 1, : step + 1]
            live_sources = [sources[index] for index in live]
            logits = self._next_logits(tokens, past_so_far, step_bias, memories, live_sources)
            tokens = [samplers[index].pick(row) for index, row in zip(live, logits, strict=True)]
            kept = [place for place, index in enumerate(live) if not samplers[index].done]
            if not kept:
                break
            if len(kept) < len(live):
                # Moving the unfinished sequences to the front spares a copy of the unused steps.
                past_so_far[:, :, : len(kept)] = past_so_far[:, :, kept]
                past = past[:, :, : len(kept)]
                live = [live[place] for place in kept]
                tokens = [tokens[place] for place in kept]
        return [sampler.tokens for sampler in samplers]

    def _keep_for_scoring(self, prompts: Sequence[Tokens], encoded: _Encoded) -> None:
        """Keep each prompt's encoding, so that `_encode` need not compute it again."""
        states = map(torch.clone, encoded.states.split(encoded.lengths))
        # The cache refuses a prompt that is larger than itself.
        with self._keeping, suppress(ValueError):
            self._written_under.update(zip(prompts, states, strict=True))

    def _next_logits(
        self, tokens: list[int], past: Tensor, bias: Tensor, memories: list[list[Tensor]], sources: list[int]
    ) -> Tensor:
        """Run each sequence's latest token through the decoder. `memories` is by block, and then by prompt."""
        hidden = self.embedding[tokens].float()
        for block, block_past, by_prompt in zip(self.decoder.blocks, past, memories, strict=True):
            hidden = self._step(block, hidden, block_past, bias, [by_prompt[source] for source in sources])
        return self._all_logits(self.output(hidden).to(self.dtype))

    def _memories(self, block: Block, encoded: _Encoded, prompts: Sequence[Tokens]) -> list[Tensor]:
        """Each prompt's cross-attention keys and values, as (2, heads, tokens, width)."""
        parts = self.heads(block.cross_kv(encoded.states), 2).split(encoded.lengths)
        return [
            part[: len(prompt)].permute(1, 2, 0, 3).float().contiguous()
            for part, prompt in zip(parts, prompts, strict=True)
        ]

    def _step(self, block: Block, hidden: Tensor, past: Tensor, bias: Tensor, memories: list[Tensor]) -> Tensor:
        """One block for one new token per sequence; writes the token's key and value into `past`."""
        query, key, value = self.heads(block.qkv(self.norm(hidden, block.norms[0])), 3).float().unbind(1)
        past[0, :, :, -1] = key
        past[1, :, :, -1] = value
        mixed = (query[:, :, None] @ past[0].mT + bias).softmax(dim=-1) @ past[1]
        hidden = hidden + block.out(mixed.flatten(1).to(self.dtype))
        queries = self.heads(block.cross_q(self.norm(hidden, block.norms[1]))).float().transpose(1, 2)
        mixed = torch.stack(
            [
                torch.bmm(torch.bmm(query, memory[0].mT).softmax(dim=-1), memory[1])
                for query, memory in zip(queries, memories, strict=True)
            ]
        )
        hidden = hidden + block.cross_out(mixed.flatten(1).to(self.dtype))
        return hidden + self.feed_forward(block, hidden)

    def _encode(self, prompts: Sequence[Tokens]) -> _Encoded:
        """Encode the prompts, except those whose encoding was kept."""
        with self._keeping:
            states = {prompt: self._written_under[prompt] for prompt in prompts if prompt in self._written_under}
        fresh = [prompt for prompt in prompts if prompt not in states]
        if fresh:
            states.update(zip(fresh, self._run_encoder(fresh), strict=True))
        parts = [states[prompt] for prompt in prompts]
        return _Encoded(torch.cat(parts), [len(part) for part in parts], [self._mask(prompt) for prompt in prompts])

    def _run_encoder(self, prompts: Sequence[Tokens]) -> Sequence[Tensor]:
        hidden, lengths = self._embed(prompts)
        biases = [self.encoder.bias(len(mask), self.dtype).add_(mask) for mask in map(self._mask, prompts)]
        for block in self.encoder.blocks:
            hidden = hidden + self._self_attention(block, hidden, lengths, biases)
            hidden = hidden + self.feed_forward(block, hidden)
        return self.norm(hidden, self.encoder.norm).split(lengths)

    def _mask(self, prompt: Tokens) -> Tensor:
        """The bias that hides a prompt's padding from attention."""
        is_padding = torch.arange(_aligned(len(prompt), self.dtype)) >= len(prompt)
        return is_padding.to(self.dtype) * MASKED

    def _embed(self, texts: Sequence[Tokens]) -> tuple[Tensor, list[int]]:
        """The embeddings of the texts laid end to end, and each text's padded length."""
        lengths = [_aligned(len(text), self.dtype) for text in texts]
        tokens: list[int] = []
        for text, length in zip(texts, lengths, strict=True):
            tokens += text
            tokens += [0] * (length - len(text))
        return self.embedding[torch.tensor(tokens)].float(), lengths

    def _forced_bias(self, rows: Sequence[Tokens], length: int) -> Tensor:
        """Lets each token of rows laid end to end see the earlier tokens of its own row only."""
        owners = [index for index, row in enumerate(rows) for _ in row]
        owner = torch.tensor(owners + [-1] * (length - len(owners)))
        visible = (owner[:, None] == owner[None, :]).tril()
        return self.decoder.bias(length, self.dtype).masked_fill_(~visible, MASKED)

    def _self_attention(self, block: Block, hidden: Tensor, lengths: list[int], biases: list[Tensor]) -> Tensor:
        parts = self.heads(block.qkv(self.norm(hidden, block.norms[0])), 3).split(lengths)
        mixed = [_attend(part[:, 0], part[:, 1], part[:, 2], bias) for part, bias in zip(parts, biases, strict=True)]
        return block.out(torch.cat(mixed))
