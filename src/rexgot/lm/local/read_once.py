"""Scoring all of a question's options with one pass of T5 over its prompt, on any device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from rexgot.lm.local.jobs import OptionsJob, Tokens
from rexgot.lm.local.t5 import MASKED, T5Layers

# Options attend in tiles of about this many tokens, so that the work grows only as their number does.
_TILE_TOKENS = 128
# oneDNN compiles a kernel per shape; rounding the rows up keeps the shapes few.
_TOKEN_ROWS, _OPTION_ROWS = 32, 8


@dataclass(frozen=True)
class _Tile:
    """A run of tokens that attend together: a prompt, or some of its options.

    Attributes:
        prompt: For options, the place of their prompt's tile, whose tokens come first among the keys.
        bias: The encoder's position bias and mask, as (1, heads, tokens, keys).
        visible: The decoder's mask over the keys, with a line for each option and head.
    """

    tokens: Tokens
    options: int
    prompt: int | None
    bias: Tensor
    visible: Tensor | None = None

    def keys(self, parts: Sequence[Tensor], own: Tensor) -> Tensor:
        return own if self.prompt is None else torch.cat([parts[self.prompt], own])


def read_once(t5: T5Layers, jobs: Sequence[OptionsJob]) -> list[Tensor]:
    """For each job, the log-probabilities among its labels, one line per option."""
    tiles: list[_Tile] = []
    for job in jobs:
        tiles += _tiles(t5, job, len(tiles))
    outputs = _decode(t5, tiles, _encode(t5, tiles)).split([len(job.options) for job in jobs])
    return [
        (output @ t5.head[list(job.labels)].float().T).log_softmax(dim=-1)
        for job, output in zip(jobs, outputs, strict=True)
    ]


def _tiles(t5: T5Layers, job: OptionsJob, place: int) -> Iterator[_Tile]:
    device, start = t5.embedding.device, len(job.prompt)
    positions = torch.arange(start, device=device)
    yield _Tile(job.prompt, 0, None, t5.encoder.bias_at(positions - positions[:, None], t5.dtype)[None])
    for options in _runs(job.options):
        positions = torch.tensor([*range(start), *(start + at for each in options for at in range(len(each)))])
        owners = torch.tensor([-1] * start + [index for index, each in enumerate(options) for _ in each])
        positions, owners = positions.to(device), owners.to(device)
        hidden = (owners != torch.arange(len(options), device=device)[:, None]) & (owners >= 0)
        bias = t5.encoder.bias_at(positions - positions[start:, None], t5.dtype)
        yield _Tile(
            tuple(chain(*options)),
            len(options),
            place,
            bias.masked_fill_(hidden[owners[start:]], MASKED)[None],
            (hidden.to(t5.dtype) * MASKED).repeat_interleave(t5.config.num_heads, dim=0),
        )


def _runs(options: Sequence[Tokens]) -> list[list[Tokens]]:
    runs: list[list[Tokens]] = []
    for option in options:
        if not runs or sum(map(len, runs[-1])) + len(option) > _TILE_TOKENS:
            runs.append([])
        runs[-1].append(option)
    return runs


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
    """T5 does not scale its scores."""
    if query.requires_grad and query.is_cpu and bias is not None:
        # The fused kernel's backward pass is three times slower there.
        return ((query.float() @ key.float().mT + bias).softmax(dim=-1) @ value.float()).to(query.dtype)
    return scaled_dot_product_attention(query, key, value, bias, scale=1.0)


def _encode(t5: T5Layers, tiles: Sequence[_Tile]) -> Sequence[Tensor]:
    """Each tile's final states."""
    lengths = [len(tile.tokens) for tile in tiles]
    spare = -sum(lengths) % _TOKEN_ROWS
    tokens = torch.tensor([*chain.from_iterable(tile.tokens for tile in tiles), *[0] * spare])
    hidden = t5.embedding[tokens.to(t5.embedding.device)].float()
    for block in t5.encoder.blocks:
        parts = t5.heads(block.qkv(t5.norm(hidden, block.norms[0])), 3).split([*lengths, spare])
        mixed = []
        for tile, part in zip(tiles, parts, strict=False):
            query, key, value = tile.keys(parts, part).permute(1, 2, 0, 3)[:, None].unbind()
            attended = _attend(query[:, :, -len(part) :], key, value, tile.bias)
            mixed.append(attended[0].transpose(0, 1))
        hidden = hidden + block.out(torch.cat([*mixed, parts[-1][:, 0]]).flatten(1))
        hidden = hidden + t5.feed_forward(block, hidden)
    return t5.norm(hidden, t5.encoder.norm).split([*lengths, spare])


def _decode(t5: T5Layers, tiles: Sequence[_Tile], states: Sequence[Tensor]) -> Tensor:
    """Each option's state after one step of the decoder.

    One token attends only to itself, so self-attention is its value. Cross-attention applies the key weights to the
    query and the value weights to the result, which spares projecting the prompt.
    """
    read = [
        (tile, tile.keys(states, own)[None, None]) for tile, own in zip(tiles, states, strict=False) if tile.options
    ]
    counts = [tile.options for tile, _ in read]
    spare = -sum(counts) % _OPTION_ROWS
    hidden = t5.embedding[t5.config.decoder_start_token_id].float().expand(sum(counts) + spare, -1)
    for block, (key_weight, value_weight) in zip(t5.decoder.blocks, t5.cross_weights, strict=True):
        hidden = hidden + block.out(
            t5.heads(block.qkv(t5.norm(hidden, block.norms[0])), 3)[:, 2].flatten(1).contiguous()
        )
        queries = t5.heads(block.cross_q(t5.norm(hidden, block.norms[1])))[:, 0].transpose(0, 1)
        folded = torch.bmm(queries, key_weight).transpose(0, 1).contiguous().split([*counts, spare])
        mixed = [
            _attend(own.flatten(0, 1)[None, None], keys, keys, tile.visible).view_as(own)
            for (tile, keys), own in zip(read, folded, strict=False)
        ]
        values = torch.bmm(pad(torch.cat(mixed), (0, 0, 0, 0, 0, spare)).transpose(0, 1), value_weight.mT)
        hidden = hidden + block.cross_out(values.transpose(0, 1).flatten(1))
        hidden = hidden + t5.feed_forward(block, hidden)
    return t5.output(hidden)[: sum(counts)]
