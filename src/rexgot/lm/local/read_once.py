"""Scoring all of a question's options with one pass of T5 over its prompt, on any device."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from rexgot.lm.local.jobs import OptionsJob
from rexgot.lm.local.t5 import T5Layers

# oneDNN compiles a kernel per shape; rounding the rows up keeps the shapes few.
_OPTION_ROWS = 8


class Attention(Protocol):
    """A prompt attends to itself, and an option to its prompt and itself. `tokens` has them all, end to end."""

    tokens: list[int]

    def among_tokens(self, projected: Tensor) -> Tensor:
        """The encoder's attention, from each token's query, key and value, as (tokens, 3, heads, width)."""

    def remember(self, states: Tensor) -> None:
        """Keep the encoder's output, for `from_options`."""

    def from_options(self, queries: Tensor) -> Tensor:
        """The decoder's attention to the encoder's output, from queries as (options, heads, model width)."""


def read_once(t5: T5Layers, attention: Attention, jobs: Sequence[OptionsJob]) -> list[Tensor]:
    """For each job, the log-probabilities among its labels, one line per option.

    The blocks may lie on several GPUs, and the states then follow them.
    """
    attention.remember(encode(t5, attention))
    counts = [len(job.options) for job in jobs]
    outputs = decode(t5, attention, sum(counts)).to(t5.head.device).split(counts)
    heads = {labels: t5.head[list(labels)].float().T for labels in {job.labels for job in jobs}}
    return [(output @ heads[job.labels]).log_softmax(dim=-1) for job, output in zip(jobs, outputs, strict=True)]


def encode(t5: T5Layers, attention: Attention) -> Tensor:
    """The final state of every token, in the order of `attention.tokens`."""
    hidden = t5.embedding[torch.tensor(attention.tokens).to(t5.embedding.device)].float()
    for block in t5.encoder.blocks:
        hidden = hidden.to(block.device)
        projected = t5.heads(block.qkv(t5.norm(hidden, block.norms[0])), 3)
        hidden = hidden + block.out(attention.among_tokens(projected).flatten(1))
        hidden = hidden + t5.feed_forward(block, hidden)
    return t5.norm(hidden.to(t5.encoder.norm.device), t5.encoder.norm)


def decode(t5: T5Layers, attention: Attention, options: int) -> Tensor:
    """Each option's state after one step of the decoder.

    One token attends only to itself, so self-attention is its value. Cross-attention applies the key weights to the
    query and the value weights to the result, which spares projecting the prompt.
    """
    spare = -options % _OPTION_ROWS
    hidden = t5.embedding[t5.config.decoder_start_token_id].float().expand(options + spare, -1)
    for block, (key_weight, value_weight) in zip(t5.decoder.blocks, t5.cross_weights, strict=True):
        hidden = hidden.to(block.device)
        own_values = t5.heads(block.qkv(t5.norm(hidden, block.norms[0])), 3)[:, 2]
        hidden = hidden + block.out(own_values.flatten(1).contiguous())
        queries = t5.heads(block.cross_q(t5.norm(hidden, block.norms[1])))[:, 0].transpose(0, 1)
        folded = torch.bmm(queries, key_weight).transpose(0, 1).contiguous()
        mixed = torch.nn.functional.pad(attention.from_options(folded[:options]), (0, 0, 0, 0, 0, spare))
        values = torch.bmm(mixed.transpose(0, 1), value_weight.mT)
        hidden = hidden + block.cross_out(values.transpose(0, 1).flatten(1))
        hidden = hidden + t5.feed_forward(block, hidden)
    return t5.output(hidden.to(t5.decoder.norm.device))[:options]
