"""The attention of `read_once` on a CPU: one call for each tile of tokens, with no padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from rexgot.lm.local.jobs import OptionsJob, Tokens
from rexgot.lm.local.t5 import MASKED, T5Layers

# Options attend in tiles of about this many tokens, so that the work grows only as their number does.
_TILE_TOKENS = 128
# oneDNN compiles a kernel per shape; rounding the rows up keeps the shapes few.
TOKEN_ROWS = 32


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


class TiledAttention:
    """An `Attention` of torch's own operations, so that gradients flow through it."""

    def __init__(self, t5: T5Layers, jobs: Sequence[OptionsJob]) -> None:
        self._tiles: list[_Tile] = []
        for job in jobs:
            self._tiles += _tiles(t5, job, len(self._tiles))
        lengths = [len(tile.tokens) for tile in self._tiles]
        spare = -sum(lengths) % TOKEN_ROWS
        self.tokens = [*chain.from_iterable(tile.tokens for tile in self._tiles), *[0] * spare]
        self._lengths = [*lengths, spare]
        self._memories: list[tuple[_Tile, Tensor]] = []

    def among_tokens(self, projected: Tensor) -> Tensor:
        parts = projected.split(self._lengths)
        mixed = []
        for tile, part in zip(self._tiles, parts, strict=False):
            query, key, value = tile.keys(parts, part).permute(1, 2, 0, 3)[:, None].unbind()
            attended = _attend(query[:, :, -len(part) :], key, value, tile.bias)
            mixed.append(attended[0].transpose(0, 1))
        return torch.cat([*mixed, parts[-1][:, 0]])

    def remember(self, states: Tensor) -> None:
        parts = states.split(self._lengths)
        tiles = zip(self._tiles, parts, strict=False)
        self._memories = [(tile, tile.keys(parts, own)[None, None]) for tile, own in tiles if tile.options]

    def from_options(self, queries: Tensor) -> Tensor:
        by_tile = queries.split([tile.options for tile, _ in self._memories])
        mixed = [
            _attend(own.flatten(0, 1)[None, None], states, states, tile.visible).view_as(own)
            for (tile, states), own in zip(self._memories, by_tile, strict=True)
        ]
        return torch.cat(mixed)


def runs_of(options: Sequence[Tokens]) -> list[list[Tokens]]:
    """The options, divided into tiles."""
    runs: list[list[Tokens]] = []
    for option in options:
        if not runs or sum(map(len, runs[-1])) + len(option) > _TILE_TOKENS:
            runs.append([])
        runs[-1].append(option)
    return runs


def _tiles(t5: T5Layers, job: OptionsJob, place: int) -> Iterator[_Tile]:
    start = len(job.prompt)
    positions = torch.arange(start)
    yield _Tile(job.prompt, 0, None, t5.encoder.bias_at(positions - positions[:, None], t5.dtype)[None])
    for options in runs_of(job.options):
        positions = torch.tensor([*range(start), *(start + at for each in options for at in range(len(each)))])
        owners = torch.tensor([-1] * start + [index for index, each in enumerate(options) for _ in each])
        hidden = (owners != torch.arange(len(options))[:, None]) & (owners >= 0)
        bias = t5.encoder.bias_at(positions - positions[start:, None], t5.dtype)
        yield _Tile(
            tuple(chain(*options)),
            len(options),
            place,
            bias.masked_fill_(hidden[owners[start:]], MASKED)[None],
            (hidden.to(t5.dtype) * MASKED).repeat_interleave(t5.config.num_heads, dim=0),
        )


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
    """T5 does not scale its scores."""
    if query.requires_grad:
        # The fused kernel's backward pass is three times slower.
        scores = query @ key.mT
        return (scores if bias is None else scores + bias).softmax(dim=-1) @ value
    return scaled_dot_product_attention(query, key, value, bias, scale=1.0)
