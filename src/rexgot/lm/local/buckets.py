"""The attention of `read_once` on a GPU: tiles of about one size are padded to it, and attend in one call."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from rexgot.lm.local.jobs import OptionsJob, Tokens
from rexgot.lm.local.t5 import MASKED, T5Layers
from rexgot.lm.local.tiles import runs_of

# A token's owner is the number of its option, or one of these.
_PROMPT = -1
_PADDING = -2
_FEWEST_TOKENS = 128
_FEWEST_OPTIONS = 8


@dataclass(frozen=True)
class _Tile:
    """The places of the tokens that ask and of those that they may see, and the numbers of the options among them."""

    queries: list[int]
    keys: list[int]
    options: list[int]


@dataclass(frozen=True)
class _Bucket:
    """Tiles that are padded to one shape. Each tensor has a row for each tile.

    Attributes:
        bias: The encoder's position bias and mask, as (tiles, heads, queries, keys).
        visible: The decoder's mask over the keys, with a line for each option and head.
        states: The encoder's output at the keys, once it is known.
    """

    queries: Tensor
    keys: Tensor
    options: Tensor
    bias: Tensor
    visible: Tensor
    states: Tensor | None = None

    def to(self, device: torch.device) -> "_Bucket":
        return replace(self, **{name: part.to(device) for name, part in vars(self).items() if part is not None})


class BucketedAttention:
    """Only this `Attention` sees padding; the other layers read `tokens`."""

    def __init__(self, t5: T5Layers, jobs: Sequence[OptionsJob]) -> None:
        self._t5 = t5
        self._device = t5.embedding.device
        # All padding points at the first token.
        self.tokens = [0]
        self._positions = [0]
        self._owners = [_PADDING]
        self._options = 0
        by_shape: dict[tuple[int, int], list[_Tile]] = defaultdict(list)
        for job in jobs:
            for tile in self._add_job(job):
                shape = _rounded(len(tile.queries), _FEWEST_TOKENS), _rounded(len(tile.keys), _FEWEST_TOKENS)
                by_shape[shape].append(tile)
        positions = torch.tensor(self._positions).to(self._device)
        owners = torch.tensor(self._owners).to(self._device)
        self._buckets = [self._bucket(tiles, shape, positions, owners) for shape, tiles in by_shape.items()]
        self._token_rows = _rows_of(len(self.tokens), [bucket.queries for bucket in self._buckets])
        self._option_rows = _rows_of(self._options + 1, [bucket.options + 1 for bucket in self._buckets])[1:]

    def among_tokens(self, projected: Tensor) -> Tensor:
        self._move_to(projected.device)
        queries, keys, values = projected.unbind(1)
        mixed = []
        for bucket in self._buckets:
            padded = [queries[bucket.queries], keys[bucket.keys], values[bucket.keys]]
            query, key, value = (each.transpose(1, 2) for each in padded)
            attended = scaled_dot_product_attention(query, key, value, bucket.bias, scale=1.0)
            mixed.append(attended.transpose(1, 2).flatten(0, 1))
        return torch.cat(mixed)[self._token_rows]

    def remember(self, states: Tensor) -> None:
        self._move_to(states.device)
        self._buckets = [replace(bucket, states=states[bucket.keys][:, None]) for bucket in self._buckets]

    def from_options(self, queries: Tensor) -> Tensor:
        self._move_to(queries.device)
        mixed = []
        for bucket in self._buckets:
            assert bucket.states is not None
            query = queries[bucket.options].flatten(1, 2)[:, None]
            attended = scaled_dot_product_attention(query, bucket.states, bucket.states, bucket.visible, scale=1.0)
            mixed.append(attended.reshape(-1, *queries.shape[1:]))
        return torch.cat(mixed)[self._option_rows]

    def _add_job(self, job: OptionsJob) -> list[_Tile]:
        """The prompt's own queries go into the tile of the first options, so most questions are one tile."""
        prompt = self._add_text(job.prompt, 0, _PROMPT)
        tiles: list[_Tile] = []
        for run in runs_of(job.options):
            numbers = list(range(self._options, self._options + len(run)))
            self._options += len(run)
            own = []
            for number, option in zip(numbers, run, strict=True):
                own += self._add_text(option, len(prompt), number)
            tiles.append(_Tile(own if tiles else prompt + own, prompt + own, numbers))
        return tiles

    def _add_text(self, text: Tokens, position: int, owner: int) -> list[int]:
        """Returns the places of its tokens."""
        start = len(self.tokens)
        self.tokens += text
        self._positions += range(position, position + len(text))
        self._owners += [owner] * len(text)
        return list(range(start, len(self.tokens)))

    def _bucket(self, tiles: Sequence[_Tile], shape: tuple[int, int], positions: Tensor, owners: Tensor) -> _Bucket:
        t5 = self._t5
        most_options = _rounded(max(len(tile.options) for tile in tiles), _FEWEST_OPTIONS)
        queries = self._padded([tile.queries for tile in tiles], shape[0], 0)
        keys = self._padded([tile.keys for tile in tiles], shape[1], 0)
        options = self._padded([tile.options for tile in tiles], most_options, _PROMPT)
        key_owners = owners[keys][:, None]

        def hidden_from(askers: Tensor) -> Tensor:
            return (key_owners != _PROMPT) & (key_owners != askers[:, :, None])

        distances = positions[keys][:, None] - positions[queries][:, :, None]
        bias = t5.encoder.bias_at(distances, t5.dtype).masked_fill_(hidden_from(owners[queries]), MASKED)
        visible = (hidden_from(options).to(t5.dtype) * MASKED).repeat_interleave(t5.config.num_heads, dim=1)
        return _Bucket(queries, keys, options, bias.transpose(0, 1), visible[:, None])

    def _padded(self, rows: list[list[int]], length: int, filler: int) -> Tensor:
        """The first tile is repeated, to round the number of rows too."""
        rows = rows + rows[:1] * (_rounded(len(rows), 1) - len(rows))
        return torch.tensor([row + [filler] * (length - len(row)) for row in rows]).to(self._device)

    def _move_to(self, device: torch.device) -> None:
        if device != self._device:
            self._device = device
            self._buckets = [bucket.to(device) for bucket in self._buckets]
            self._token_rows = self._token_rows.to(device)
            self._option_rows = self._option_rows.to(device)


def _rounded(size: int, least: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12 and so on. At most a third of it is padding."""
    power = 1 << (max(size, least) - 1).bit_length()
    three_quarters = power * 3 // 4
    return three_quarters if three_quarters >= max(size, least) else power


def _rows_of(count: int, padded: Sequence[Tensor]) -> Tensor:
    """For each number below `count`, the first place at which it stands in the tensors, laid end to end."""
    numbers = torch.cat([each.flatten() for each in padded]).cpu().clamp_min(0)
    rows = numbers.new_zeros(count).scatter_reduce(0, numbers, torch.arange(len(numbers)), "amin", include_self=False)
    return rows.to(padded[0].device)
